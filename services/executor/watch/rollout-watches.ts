import { canonical } from '../../../shared/base/digest.ts';
import type { Content } from '../../../shared/changes/content.ts';
import { type Selector, selects } from '../../../shared/resources/match.ts';
import { EVERYTHING } from '../../../shared/resources/scalars.ts';
import { type Assignment, routesOf } from '../../../shared/state/assignment.ts';
import type { KubeObject, Workload } from '../kube/objects.ts';
import { type Scope, scopeOf } from '../kube/paths.ts';
import type { Depth, Watches } from '../kube/watches.ts';
import type { OnChange } from '../pass/cluster-driver.ts';
import { carriesFence } from '../pass/labels.ts';
import { childScope, presentInOrder } from '../workload/read.ts';
import { isWorkload, rulesOf } from '../workload/rules/next-write.ts';
import { isBorrowed } from '../workload/rules/settings.ts';
import { FEW_WORKLOADS } from '../workload/shared-lists.ts';
import { NextPulses } from './next-pulses.ts';
import { PodCache } from './pod-cache.ts';

/** Something to watch for a rollout. */
export interface WatchSpec {
  scope: Scope;
  depth: Depth;
  /** Filters the scope's objects. `saw` is called with each one that passes. */
  concerns?: (object: KubeObject) => boolean;
  saw?: (object: KubeObject) => void;
}

/**
 * `gatherMs` is how long watch events are collected before a pass, unless one can finish the step. Pods are watched
 * from `podsAfterMs` on. In a plain step passes only report, so both are longer.
 */
const TIMINGS = { driven: { gatherMs: 60, podsAfterMs: 150 }, plain: { gatherMs: 500, podsAfterMs: 500 } };
/** A pass reads every workload, so passes that only report come less often where there are many. */
const GATHER_MS_PER_WORKLOAD = 20;

/** A plain step replaces all pods with no hold and no sliding window, so the workload's controller does it alone. */
function isPlain(assignment: Assignment, content: Content): boolean {
  if (content.type !== 'workloads' || content.change.hold || content.customKind || assignment.mode !== 'move')
    return false;
  if (routesOf(assignment).length > 0) return false;
  const step = assignment.steps[assignment.step];
  return step?.replicas === EVERYTHING && step.slidingWindow === undefined;
}

interface SeenObject {
  /** Changes with the spec, the labels or the counts of pods, and not with the rest of the status. */
  fingerprint: string;
  pods: { scope: Scope; selector: Selector } | undefined;
  /** Kept only in a plain step, to detect that the step is complete. */
  workload: Workload | undefined;
}

interface RunningWatch {
  spec: WatchSpec;
  stop: AbortController;
  seen: Map<string, SeenObject>;
}

function seenOf(object: KubeObject, keepWorkload: boolean): SeenObject {
  const { generation, resourceVersion, labels } = object.metadata;
  const { conditions: _, ...counts } = (isWorkload(object) && object.status) || {};
  return {
    fingerprint: canonical([generation ?? resourceVersion, labels, counts]),
    pods: isWorkload(object)
      ? { scope: childScope('Pod', object), selector: object.spec.selector }
      : undefined,
    workload: keepWorkload && isWorkload(object) ? object : undefined,
  };
}

/** A watch for each workload's pods, or one for all of a namespace that has many workloads. */
function podWatches(wanted: NonNullable<SeenObject['pods']>[]): WatchSpec[] {
  return [...new Set(wanted.map(({ scope }) => scope.namespace))].flatMap((namespace): WatchSpec[] => {
    const here = wanted.filter(({ scope }) => scope.namespace === namespace);
    if (here.length <= FEW_WORKLOADS) return here.map(({ scope }) => ({ scope, depth: 'changes' }));
    const concerns = ({ metadata }: KubeObject): boolean =>
      here.some(({ selector }) => selects(selector, metadata.labels));
    return [{ scope: scopeOf('Pod', namespace), depth: 'changes', concerns }];
  });
}

/** One rollout's watches: what it names, and, during a step, the pods of the workloads among that. */
export class RolloutWatches {
  readonly pods: PodCache;
  readonly pulses = new NextPulses();
  private readonly running = new Map<string, RunningWatch>();
  private readonly waiters = new Set<() => void>();
  private specs: WatchSpec[] = [];
  private onChange: OnChange = () => {};
  private podsTimer: NodeJS.Timeout | undefined;
  private withPods = false;
  private idle = false;
  private plain = false;
  private assignment: Assignment | undefined;

  constructor(
    private readonly watches: Watches,
    private readonly onWorkload: (workload: Workload) => void,
  ) {
    this.pods = new PodCache(watches, {
      onPod: () => this.withPods && this.onChange(this.gatherMs),
      onScopes: () => this.syncWatches(),
      isAtRest: () => this.isAtRest,
    });
  }

  get isAtRest(): boolean {
    return this.assignment?.mode === 'rest';
  }

  private get timing(): typeof TIMINGS.plain {
    return this.plain || this.idle ? TIMINGS.plain : TIMINGS.driven;
  }

  /** The least time between passes that only report on many workloads. Otherwise 0. */
  get spacingMs(): number {
    const workloads = this.plain || this.idle ? this.allSeen().filter(({ pods }) => pods).length : 0;
    return workloads > FEW_WORKLOADS ? workloads * GATHER_MS_PER_WORKLOAD : 0;
  }

  private get gatherMs(): number {
    return Math.max(this.timing.gatherMs, this.spacingMs);
  }

  setAssignment(assignment: Assignment, content: Content, onChange: OnChange): void {
    this.onChange = onChange;
    this.assignment = assignment;
    const holds = content.type === 'workloads' && content.change.hold;
    this.idle = assignment.mode === 'rest' && assignment.finished && !holds;
    this.plain = isPlain(assignment, content);
    clearTimeout(this.podsTimer);
    this.podsTimer = setTimeout(() => {
      this.withPods = assignment.mode === 'move';
      this.syncWatches();
      // A finished cluster gets its `rest` assignment without a job, so ask for a pass to find any drift.
      if (assignment.mode === 'rest') onChange(this.timing.gatherMs);
    }, this.timing.podsAfterMs);
  }

  watch(specs: WatchSpec[]): void {
    this.specs = specs;
    this.syncWatches();
  }

  /**
   * The workloads, if the watch has seen them all complete under this assignment. Their stamps prove that the
   * watch has seen the step's writes, so a step with no soak can end without reading them again.
   */
  completed(assignment: Assignment | undefined): Workload[] | undefined {
    if (assignment?.mode !== 'move' || assignment.soaks) return undefined;
    const workloads = this.allSeen().map(({ workload }) => workload);
    const isDone = (workload: Workload | undefined): workload is Workload =>
      workload !== undefined && carriesFence(workload, assignment) && rulesOf(workload).isComplete(workload);
    return workloads.length > 0 && workloads.every(isDone) ? presentInOrder(workloads) : undefined;
  }

  /** Resolves at the next urgent change, or after the time. */
  nextChange(timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer);
        this.waiters.delete(done);
        resolve();
      };
      const timer = setTimeout(done, timeoutMs);
      this.waiters.add(done);
    });
  }

  stop(): void {
    clearTimeout(this.podsTimer);
    this.withPods = false;
    void this.pulses.cancel();
    this.pods.close();
    this.watch([]);
  }

  private allSeen(): SeenObject[] {
    return [...this.running.values()].flatMap(({ seen }) => [...seen.values()]);
  }

  private syncWatches(): void {
    const seen = this.withPods ? this.allSeen() : [];
    const pods = podWatches(
      seen.flatMap((one) => (one.pods && !this.pods.has(one.pods.scope) ? one.pods : [])),
    );
    const wanted = new Map([...this.specs, ...pods].map((one) => [canonical([one.scope, one.depth]), one]));
    for (const [key, { stop }] of this.running) {
      if (wanted.has(key)) continue;
      stop.abort();
      this.running.delete(key);
    }
    for (const [key, spec] of wanted) {
      const running = this.running.get(key);
      if (running) running.spec = spec;
      else this.running.set(key, this.start(spec));
    }
  }

  /** Whether a pass may have a write to make, or a step to end. */
  private isUrgent(workload: Workload): boolean {
    if (isBorrowed(workload)) return true;
    const isComplete = (one?: Workload): boolean => one === undefined || rulesOf(one).isComplete(one);
    return isComplete(workload) && this.allSeen().every((seen) => isComplete(seen.workload));
  }

  private start(spec: WatchSpec): RunningWatch {
    const running: RunningWatch = { spec, stop: new AbortController(), seen: new Map() };
    const { seen } = running;
    const hasObjects = spec.depth === 'objects';
    const remember = (object: KubeObject, deleted: boolean): void => {
      const concerned = !deleted && (running.spec.concerns?.(object) ?? true);
      if (concerned) running.spec.saw?.(object);
      if (concerned && hasObjects && isWorkload(object)) {
        this.onWorkload(object);
        this.pulses.onWorkload(object);
      }
      if (!concerned) seen.delete(object.metadata.uid);
      // Nothing is kept of pods, which come and go.
      else if (spec.scope.kind !== 'Pod') seen.set(object.metadata.uid, seenOf(object, this.plain));
    };
    const reset = (objects: KubeObject[]): void => {
      seen.clear();
      for (const object of objects) remember(object, false);
      if (hasObjects) this.syncWatches();
      this.onChange(this.gatherMs);
    };
    const changed = (object: KubeObject, deleted: boolean): void => {
      if (spec.scope.kind === 'Pod' && running.spec.concerns?.(object) === false) return;
      const before = seen.get(object.metadata.uid);
      remember(object, deleted);
      const after = seen.get(object.metadata.uid);
      if (hasObjects && !before && !after) return;
      if (hasObjects && (!before || !after)) this.syncWatches();
      if (this.idle && before && before.fingerprint === after?.fingerprint) return;
      const urgent = hasObjects && isWorkload(object) && this.isUrgent(object);
      if (urgent) for (const done of this.waiters) done();
      if (!urgent || this.idle) this.onChange(this.gatherMs);
      else this.onChange(this.completed(this.assignment) ? 'ended' : 0);
    };
    // While the watch is down, passes poll instead, and report the failure.
    const failing = (): void => this.onChange(this.gatherMs);
    void this.watches.watch(
      spec.scope,
      spec.depth,
      { reset, changed, failing, isAtRest: () => this.isAtRest },
      running.stop.signal,
    );
    return running;
  }
}
