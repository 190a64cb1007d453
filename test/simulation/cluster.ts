import { OFFLINE_AFTER_MS } from '../../shared/base/limits.ts';
import type { ChangeSpec, Content } from '../../shared/changes/content.ts';
import { imagesOf } from '../../shared/changes/registry.ts';
import { resolveAmount } from '../../shared/resources/scalars.ts';
import { ORIGINAL, type Assignment, type Move } from '../../shared/state/assignment.ts';
import { FEATURES } from '../../shared/state/features.ts';
import type { Heartbeat } from '../../shared/state/heartbeat.ts';
import type { Observation } from '../../shared/state/observation.ts';
import { availabilityOf } from '../../shared/windows/availability.ts';
import { type Obstacle, metricsOf, turningPointsMs } from './metrics.ts';
import type { Trouble } from './trouble.ts';
import type { World } from './world.ts';

const BEAT_MS = 5000;

type Finding = Pick<Observation, 'verdict' | 'reason' | 'inLine' | 'drift' | 'workloads'>;

const IN_LINE: Finding = { verdict: 'blocked', reason: 'waits for rollout other', inLine: true };
const ABSENT = 'Deployment web does not exist';

const isHold = (content: Content | ChangeSpec): boolean =>
  content.type === 'workloads' && content.change.hold;

/** A cluster with one workload, and an executor that keeps to what an assignment means. */
export class ModelCluster {
  readonly name: string;
  size = 10;
  /** How long new pods take to be Ready. */
  stepMs = 10_000;
  revision = ORIGINAL;
  image = ORIGINAL;
  /** The pods that have been told to run `revision`. */
  updated = this.size;
  /** Each step that it began. */
  readonly writes: { atMs: number; image: string; pods: number; run: string }[] = [];
  /** An image with "crash" in its name crashes, and one with "errors" gets a Bad verdict, for as long as this holds. */
  imagesCrash = true;
  /** What a check reports as the batches that match its workload; by default all. */
  matchedBatches: number[] | undefined;
  /** Since when its executor has been heard with no gap of 30 s. */
  aliveSinceMs: number;
  private trouble: Trouble | undefined;
  private obstacle: Obstacle | undefined;
  private source: Observation['source'];
  private readyAtMs = 0;
  private wellSinceMs = 0;
  /** As of the last pass, so that a break between two passes shows. */
  private lastHealthySinceMs: number | undefined;
  private begunFence = 0;
  /** The image that it had at each revision that it finished, which a rollback under `hold` puts back. */
  private readonly snapshots = new Map<string, string>();
  private finishedFence = 0;
  /** What silences the executor, and its last heartbeat before that. */
  private readonly silences = new Set<string>();
  private lastBeatMs = 0;
  private readonly world: World;

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
    this.aliveSinceMs = world.clock.nowMs;
  }

  /** What its executor says that it can do. */
  features: readonly string[] = FEATURES;

  heartbeat(): Heartbeat {
    const { nowMs } = this.world.clock;
    const atMs =
      this.silences.size > 0 ? this.lastBeatMs : Math.max(this.lastBeatMs, nowMs - (nowMs % BEAT_MS));
    return { atMs, sinceMs: this.aliveSinceMs, features: this.features };
  }

  /** Since when the pods that it was told to run have all been healthy, if they are. */
  healthySinceMs(): number | undefined {
    const ill =
      this.crashes() ||
      this.trouble === 'unready' ||
      this.trouble === 'deleted' ||
      this.world.clock.nowMs < this.readyAtMs;
    return ill ? undefined : Math.max(this.readyAtMs, this.wellSinceMs);
  }

  suffer(trouble: Trouble | undefined): void {
    if (this.healthySinceMs() === undefined) this.wellSinceMs = this.world.clock.nowMs;
    this.trouble = trouble;
    this.wake();
  }

  /** Changes what its executor learns from Prometheus. */
  obstruct(obstacle: Obstacle | undefined): void {
    this.obstacle = obstacle;
    this.wake();
  }

  /** Another version of the executor takes over. */
  replaceExecutor(features: readonly string[]): void {
    this.features = features;
    this.wake();
    this.world.report(this.name);
  }

  heal(): void {
    this.suffer(undefined);
    this.imagesCrash = false;
  }

  /** Someone changes a held template, or a followed config, in the cluster. */
  editSource(version: string, waiting: 'all' | 'none' = 'all'): void {
    if (version === this.source?.version) return;
    this.source = { version, sinceMs: this.world.clock.nowMs, waiting, images: [version] };
    this.wake();
  }

  goOffline(why = 'executor'): void {
    this.lastBeatMs = this.heartbeat().atMs;
    this.silences.add(why);
  }

  comeOnline(why = 'executor'): void {
    if (!this.silences.delete(why) || this.silences.size > 0) return;
    const { nowMs } = this.world.clock;
    const wasOffline = nowMs - this.lastBeatMs >= OFFLINE_AFTER_MS;
    if (wasOffline) this.aliveSinceMs = nowMs;
    this.lastBeatMs = nowMs;
    this.wake();
    if (wasOffline) this.world.report(this.name);
  }

  /** Read, make the next write, record what was seen, and report it if it is news. */
  pass(confirm = false): void {
    const { store, clock, witness } = this.world;
    const assignment = store.assignments.get(this.name);
    if (!assignment || this.silences.size > 0) return;
    const { fence } = assignment;
    const stored = store.observations.get(this.name);
    const last = stored?.fence === fence ? stored : undefined;
    // Whatever the assignment, its content must still be there to read.
    const content = store.content(assignment.content);
    const found = this.carryOut(assignment, content, last);
    const healthySinceMs = this.healthySinceMs();
    const unbroken =
      last?.verdict === found.verdict &&
      this.lastHealthySinceMs === healthySinceMs &&
      last.inLine === found.inLine &&
      last.drift?.[0] === found.drift?.[0];
    const sinceMs =
      found.verdict === 'done' ? ((unbroken ? last.sinceMs : undefined) ?? clock.nowMs) : undefined;
    const matchedBatches =
      assignment.mode === 'check'
        ? (this.matchedBatches ?? assignment.steps.map((step) => step.batch))
        : undefined;
    const source = assignment.mode === 'leave' ? undefined : this.source;
    const metrics = assignment.mode === 'move' ? this.measure(assignment, sinceMs, last) : undefined;
    store.observations.set(this.name, {
      ...found,
      metrics,
      features: 'requires' in assignment && assignment.requires ? [...this.features] : undefined,
      held: this.isHeld(content) ? ['Deployment web'] : undefined,
      atMs: clock.nowMs,
      fence,
      sinceMs,
      matchedBatches,
      source,
    });
    this.lastHealthySinceMs = healthySinceMs;
    witness?.looked(this, fence, found.verdict === 'closed');
    const verdicts = [metrics, last?.metrics].map((all) => all?.map(({ verdict }) => verdict).join());
    const isNews = !unbroken || last.source !== source || verdicts[0] !== verdicts[1];
    if (confirm || isNews) this.world.report(this.name);
  }

  private measure(
    { analysis }: Move,
    sinceMs: number | undefined,
    last: Observation | undefined,
  ): Observation['metrics'] {
    if (!analysis || !this.features.includes('Analysis') || (sinceMs ?? last?.metrics) === undefined)
      return undefined;
    const { nowMs } = this.world.clock;
    if (sinceMs !== undefined && (sinceMs !== last?.sinceMs || !last.metrics))
      for (const afterMs of turningPointsMs(analysis)) this.wake(sinceMs + afterMs);
    const harms = this.imagesCrash && this.image.includes('errors');
    const obstacle = this.obstacle ?? (harms ? { verdict: 'Bad' } : undefined);
    return metricsOf({ ...analysis, healthyMs: sinceMs && nowMs - sinceMs, obstacle }, last?.metrics);
  }

  /** A watch event, which no queue can lose. */
  private wake(atMs = 0): void {
    this.world.clock.at(atMs, () => this.pass());
  }

  private crashes(): boolean {
    return this.trouble === 'crashing' || (this.imagesCrash && this.image.includes('crash'));
  }

  /** Whether pods would roll if Tideway let go. A config's pods are restarted by nobody else. */
  private isHeld(content: Content | ChangeSpec): boolean {
    if (content.type === 'config') return false;
    return this.updated < this.size || (isHold(content) && this.source?.waiting === 'all');
  }

  private carryOut(
    assignment: Assignment,
    content: Content | ChangeSpec,
    last: Observation | undefined,
  ): Finding {
    if ('cautious' in assignment && assignment.cautious && this.trouble === 'stamped')
      return { verdict: 'unknownHistory', reason: 'Deployment web was stamped by another history' };
    switch (assignment.mode) {
      case 'move':
        return this.move(assignment, content, last);
      case 'check':
        if (this.trouble === 'unfit')
          return { verdict: 'refused', reason: 'Deployment web cannot take a partial batch' };
        return this.trouble === 'inLine' ? IN_LINE : { verdict: 'done', reason: '' };
      case 'rest':
        return this.rest();
      case 'leave':
        if (!this.isHeld(content)) return { verdict: 'done', reason: '' };
        if (!assignment.release) return { verdict: 'progressing', reason: 'Deployment web stays held' };
        this.updated = this.size;
        this.source &&= { ...this.source, waiting: 'none' };
        return { verdict: 'done', reason: '' };
    }
  }

  private rest(): Finding {
    if (this.trouble === 'deleted') return { verdict: 'done', reason: '', drift: [ABSENT] };
    const { size, updated } = this;
    const ready = this.healthySinceMs() === undefined ? 0 : updated;
    return {
      verdict: 'done',
      reason: '',
      workloads: [{ kind: 'Deployment', name: 'web', size, goal: updated, updated, ready }],
    };
  }

  private move(move: Move, content: Content | ChangeSpec, last: Observation | undefined): Finding {
    if (last?.verdict === 'closed' || last?.verdict === 'disturbed')
      return { verdict: last.verdict, reason: last.reason };
    const source = 'source' in content ? content.source : undefined;
    if (move.purpose !== 'rollback' && source !== undefined && source !== this.source?.version)
      return { verdict: 'progressing', reason: 'it has changed again' };
    if (this.begunFence !== move.fence) {
      const { fleet, clock } = this.world;
      const cluster = fleet.clusters.get(this.name)?.resource;
      const rollout = { name: move.rollout, labels: move.labels };
      const gate = cluster && availabilityOf(cluster, fleet, clock.nowMs, move.ignoreWindows, rollout);
      if (!gate?.open) return { verdict: 'closed', reason: gate?.reason ?? 'the cluster was deleted' };
      if (this.trouble === 'forbidden')
        return { verdict: 'refused', reason: 'forbidden to patch Deployment web' };
      if (this.trouble === 'deleted') return { verdict: 'refused', reason: ABSENT };
      if (this.trouble === 'inLine') return IN_LINE;
      if (this.trouble === 'busy') return { verdict: 'blocked', reason: 'waits for rollout other' };
      this.write(move, content);
    }
    if (isHold(content) && this.source?.waiting === 'all')
      return { verdict: 'disturbed', reason: 'kubectl changed the template of Deployment web' };
    if (this.trouble === 'deleted') return { verdict: 'refused', reason: ABSENT };
    if (this.trouble === 'reverted')
      return { verdict: 'disturbed', reason: 'argocd reverted Deployment web' };
    if (this.crashes()) return { verdict: 'degraded', reason: 'CrashLoopBackOff' };
    if (this.healthySinceMs() === undefined) return { verdict: 'progressing', reason: 'pods are not Ready' };
    return { verdict: 'done', reason: '' };
  }

  private write(move: Move, content: Content | ChangeSpec): void {
    const { clock, witness } = this.world;
    if (!move.steps[move.step]) throw new Error(`${this.name} was sent to a step that its run does not have`);
    const amounts = move.steps
      .slice(0, move.step + 1)
      .map(({ replicas }) => resolveAmount(replicas, this.size));
    const had = move.revision === this.revision && this.source?.waiting !== 'all' ? this.updated : -1;
    const goal = Math.max(had, Math.min(this.size, Math.max(...amounts)));
    if (goal > had) this.wake((this.readyAtMs = clock.nowMs + this.stepMs));
    if (move.from.fence !== this.finishedFence) this.snapshots.set(move.from.revision, this.image);
    this.finishedFence = move.from.fence;
    const original =
      isHold(content) && move.undoesAfter && move.from.revision !== move.revision ? ORIGINAL : undefined;
    const restored =
      move.purpose === 'rollback' ? (this.snapshots.get(move.revision) ?? original) : undefined;
    const image =
      (content.type === 'workloads' ? imagesOf(content).web : undefined) ??
      restored ??
      this.source?.images[0];
    this.image = move.revision === ORIGINAL ? ORIGINAL : (image ?? move.revision);
    this.source &&= { ...this.source, waiting: 'none', images: [this.image] };
    // A template that is put back is a version of its own.
    if (this.source && move.purpose === 'rollback' && isHold(content))
      this.source.version = `${this.image} again`;
    this.revision = move.revision;
    this.updated = goal;
    this.begunFence = move.fence;
    this.writes.push({ atMs: clock.nowMs, image: this.image, pods: goal, run: move.run });
    witness?.wrote(this, move);
  }
}
