import assert from 'node:assert';
import { OFFLINE_AFTER_MS } from '../../shared/base/limits.ts';
import type { Decision } from '../../shared/engine/change-set.ts';
import type { WebhookCallId, WebhookReply } from '../../shared/engine/gates/webhook.ts';
import type { Cause, DecisionInput, UserRequest } from '../../shared/engine/input.ts';
import { emptyCache } from '../../shared/engine/load.ts';
import { reconcile } from '../../shared/engine/reconcile.ts';
import type { Commit, Committed } from '../../shared/engine/storage.ts';
import {
  generationOf,
  type Fleet,
  type Resource,
  type Rollout,
  type Stored,
} from '../../shared/resources/resource.ts';
import type { Move } from '../../shared/state/assignment.ts';
import { versionsSeen, type Answer } from '../../shared/state/rollout-state.ts';
import { isActive, type Run } from '../../shared/state/run.ts';
import type { WebhookProgress } from '../../shared/state/webhook-progress.ts';
import { Clock } from './clock.ts';
import { ModelCluster } from './cluster.ts';
import { MemoryStore, runNow } from './store.ts';

/** Monday 4 January 2027, 12:00 UTC. */
export const START_MS = Date.UTC(2027, 0, 4, 12);

const SWEEP_MS = 15_000;
const MOST_COMMITS_AT_ONCE = 1000;

class PlannerDied extends Error {}

/** How the queues and the planner's process behave. */
export interface Faults {
  /** The delay of each delivery of one job: none if it is lost, two if it is doubled. */
  deliveries(): number[];
  /** Whether the planner dies between this commit and its dispatch. */
  crashes(): boolean;
}

export const NO_FAULTS: Faults = { deliveries: () => [0], crashes: () => false };

/** Whoever is told all that happens, and may throw. */
export interface Witness {
  committed(view: DecisionInput, cause: Cause, decision: Decision): void;
  /** An executor made a step's first write. */
  wrote(cluster: ModelCluster, move: Move): void;
  /** An executor looked at its cluster under this fence, and was or was not turned back by the gate. */
  looked(cluster: ModelCluster, fence: number, turnedBack: boolean): void;
}

const SHELVES = {
  Cluster: 'clusters',
  Strategy: 'strategies',
  Schedule: 'schedules',
  AddonConfig: 'addonConfigs',
  Analysis: 'analyses',
  ApprovalPolicy: 'approvalPolicies',
  Notification: 'notifications',
} as const;

/** One rollout's real planner core, with a store, queues and clusters in memory, on a virtual clock. */
export class World {
  readonly clock: Clock;
  readonly clusters = new Map<string, ModelCluster>();
  readonly store = new MemoryStore((name) => this.clusters.get(name)?.heartbeat());
  fleet: Fleet = {
    version: '0',
    clusters: new Map(),
    strategies: new Map(),
    schedules: new Map(),
    addonConfigs: new Map(),
    analyses: new Map(),
    freeze: undefined,
    unreadable: [],
  };
  rollout: Stored<Rollout> | undefined;
  /** The other rollouts, by name, for `from` and `after`. Each has its own clusters. */
  readonly neighbours = new Map<string, World>();
  readonly storage = this.store.storage(() => {
    const { clock, graceUntilMs, rollout, fleet, nudge } = this;
    return { nowMs: clock.nowMs, graceUntilMs, rollout, fleet, nudge };
  }, this.neighbours);
  /** Who applies the rollout. */
  editor: string | undefined;
  faults = NO_FAULTS;
  witness: Witness | undefined;
  /** The webhooks' server. With no reply, the call is lost. */
  webhook: (run: Run, hook: WebhookProgress, cluster?: string) => WebhookReply | undefined = () => ({
    code: 'OK',
    message: '',
  });
  /** Called for each model cluster as it is made. */
  prepare: (cluster: ModelCluster) => void = () => {};
  /** No story or seed may need its counters repaired, unless it has damaged them itself. */
  onRepair: (what: string) => void = assert.fail;
  private downUntilMs = 0;
  private graceUntilMs = 0;
  private timer = 0;
  private nudge: string | undefined;
  private cache = emptyCache();

  /** Neighbours share one clock. */
  constructor(start: number | Clock = START_MS) {
    this.clock = typeof start === 'number' ? new Clock(start) : start;
  }

  get redisIsDown(): boolean {
    return this.clock.nowMs < this.downUntilMs;
  }

  /** Whether the planner has seen the current spec and fleet. */
  get observed(): boolean {
    return this.store.state.seen === this.versions;
  }

  private get versions(): string {
    return versionsSeen(this.rollout ? generationOf(this.rollout) : '', this.fleet.version, this.nudge);
  }

  put(...resources: Resource[]): void {
    for (const resource of resources) {
      const { name } = resource.metadata;
      if (resource.kind === 'Rollout') {
        const edit = this.editor ? { by: this.editor, atMs: this.clock.nowMs } : undefined;
        const editors = { ...this.rollout?.editors, ...(edit && { [edit.by]: edit.atMs }) };
        this.rollout = {
          uid: name,
          generation: (this.rollout?.generation ?? 0) + 1,
          resource,
          edit,
          editors,
        };
        continue;
      }
      assert(resource.kind !== 'Role', 'the engine knows no Roles');
      if (resource.kind === 'Cluster' && !this.clusters.has(name)) this.build(name);
      const shelf = new Map<string, Stored>(this.fleet[SHELVES[resource.kind]]);
      shelf.set(name, {
        ...shelf.get(name),
        uid: name,
        generation: (shelf.get(name)?.generation ?? 0) + 1,
        resource,
      });
      this.fleet = { ...this.fleet, [SHELVES[resource.kind]]: shelf };
    }
    this.edit(resources.every(({ kind }) => kind === 'Rollout') ? undefined : {});
  }

  remove(kind: keyof typeof SHELVES, name: string): void {
    const shelf = new Map<string, Stored>(this.fleet[SHELVES[kind]]);
    shelf.delete(name);
    this.edit({ [SHELVES[kind]]: shelf });
  }

  /** The cluster is rebuilt empty, and its Cluster is bound to the new one. */
  rebind(name: string): void {
    const stored = this.fleet.clusters.get(name);
    if (!stored) return;
    this.clusters.get(name)?.goOffline('it was torn down');
    this.build(name);
    this.store.assignments.delete(name);
    this.store.observations.delete(name);
    this.edit({
      clusters: new Map(this.fleet.clusters).set(name, { ...stored, binding: this.fleet.version }),
    });
    // An executor reports when it starts.
    this.report(name);
  }

  freeze(reason: string | undefined): void {
    this.edit({ freeze: reason === undefined ? undefined : { by: 'ops', reason, atMs: this.clock.nowMs } });
  }

  /** Freezes the rollouts with this `team` label, or lifts that freeze. */
  freezeTeam(team: string, reason: string | undefined): void {
    const others = this.fleet.freezes?.filter(({ selector }) => selector.matchLabels?.team !== team) ?? [];
    const freeze = { selector: { matchLabels: { team } }, by: 'ops', atMs: this.clock.nowMs };
    this.edit({ freezes: reason === undefined ? others : [...others, { ...freeze, reason }] });
  }

  /** Decides a request now, or throws its refusal. */
  ask(request: UserRequest): Answer | undefined {
    return this.settle(request);
  }

  restartPlanner(): void {
    this.cache = emptyCache();
  }

  report(cluster: string): void {
    this.send(() => this.settle({ type: 'look' }, [cluster]));
  }

  /** Adds a job, which meets the faults of the queues and waits out an outage. */
  send(job: () => void, delayMs = 0): void {
    const deliver = (): void => (this.redisIsDown ? this.clock.at(this.downUntilMs, deliver) : job());
    for (const lateMs of this.faults.deliveries()) this.clock.after(delayMs + lateMs, deliver);
  }

  sweep(): void {
    if (!this.redisIsDown && this.store.mark !== this.versions) this.settle({ type: 'sweep' });
  }

  startSweeping(): void {
    this.clock.after(SWEEP_MS, () => {
      this.sweep();
      this.startSweeping();
    });
  }

  /** Nothing is decided or heard for a while. The planner is back before the executors are. */
  loseRedis(ms: number, executorsLagMs = 0): void {
    const outage = `outage at ${this.clock.nowMs}`;
    this.downUntilMs = this.clock.nowMs + ms;
    this.graceUntilMs = this.downUntilMs + OFFLINE_AFTER_MS;
    this.clock.after(ms, () => this.sweep());
    for (const cluster of this.clusters.values()) {
      cluster.goOffline(outage);
      this.clock.after(ms + executorsLagMs, () => cluster.comeOnline(outage));
    }
  }

  private downstreams(): World[] {
    const name = this.rollout?.resource.metadata.name ?? '';
    return [...this.neighbours.values()].filter(({ rollout }) => {
      const { from, after = [] } = rollout?.resource.spec ?? {};
      return from === name || after.includes(name);
    });
  }

  private build(name: string): void {
    const cluster = new ModelCluster(this, name);
    this.clusters.set(name, cluster);
    this.prepare(cluster);
  }

  private edit(change: Partial<Fleet> | undefined): void {
    if (change) this.fleet = { ...this.fleet, ...change, version: String(Number(this.fleet.version) + 1) };
    this.send(() => this.settle({ type: 'look' }));
  }

  /** Runs the planner's own loop. A planner that dies after a commit adds no jobs, and loses its cache. */
  private settle(cause: Cause, clusters: string[] = [], rearm = false): Answer | undefined {
    let answer: Answer | undefined;
    let commits = 0;
    const dispatch = ({ input, cause: decided, decision, nudges }: Commit, { wakeAtMs }: Committed): void => {
      if (++commits > MOST_COMMITS_AT_ONCE)
        throw new Error('the planner keeps deciding, and never has enough');
      if (decision.events.some(({ type }) => type === 'CountersRepaired'))
        this.onRepair('the counters of a run disagreed with its clusters');
      this.witness?.committed(input, decided, decision);
      answer ??= decision.answer;
      // A nudge is stored with the commit, and its job is added afterwards.
      const nudged = nudges ? this.downstreams() : [];
      for (const other of nudged) other.nudge = String(Number(other.nudge ?? 0) + 1);
      if (this.faults.crashes()) throw new PlannerDied();
      for (const other of nudged) other.send(() => other.settle({ type: 'look' }));
      this.dispatch(decision, wakeAtMs);
    };
    const onAnswer = (given: Answer): void => void (answer = given);
    try {
      runNow(
        reconcile(
          { storage: this.storage, cache: this.cache, dispatch },
          { cause, clusters, rearm, onAnswer },
        ),
      );
    } catch (error) {
      if (!(error instanceof PlannerDied)) throw error;
      this.restartPlanner();
    }
    return answer;
  }

  private dispatch({ passes, webhookCalls }: Decision, wakeAtMs: number | undefined): void {
    for (const [name, { confirm }] of passes) this.send(() => this.clusters.get(name)?.pass(confirm));
    for (const id of webhookCalls) this.send(() => this.callHook(id));
    if (wakeAtMs === undefined) return;
    // A rollout has one timer job, and a new one replaces it.
    const timer = ++this.timer;
    const fire = (): unknown => timer === this.timer && this.settle({ type: 'look' }, [], true);
    this.send(fire, Math.max(0, wakeAtMs - this.clock.nowMs));
  }

  private callHook({ call, cluster }: WebhookCallId): void {
    const { run } = this.store.state;
    if (!isActive(run)) return;
    const hook =
      cluster === undefined ? run.hook : this.store.rows.get(run.serial)?.get(cluster)?.postStep?.hook;
    const reply = hook?.call === call ? this.webhook(run, hook, cluster) : undefined;
    if (reply) this.send(() => this.settle({ type: 'hook', call, cluster, reply }));
  }
}
