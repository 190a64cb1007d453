import type { ChangeSpec, StoredContent } from '../changes/content.ts';
import type { Named } from '../resources/match.ts';
import { changeTypeOf, type RolloutSpec, specOf } from '../resources/resource.ts';
import type { Assignment } from '../state/assignment.ts';
import type { ClusterRecord } from '../state/cluster-record.ts';
import type { Event, EventType } from '../state/event.ts';
import type { Notice } from '../state/notice.ts';
import type { Plan } from '../state/plan.ts';
import type { Reason } from '../state/reason.ts';
import type { Answer, ConditionType, RolloutState } from '../state/rollout-state.ts';
import type { RunCluster } from '../state/run-cluster.ts';
import type { Run } from '../state/run.ts';
import type { ClusterInput } from './cluster-input.ts';
import type { WebhookCallId } from './gates/webhook.ts';
import type { DecisionInput, FullState } from './input.ts';

export interface PassRequest {
  run?: string;
  batch?: number;
  confirm?: boolean;
}

/** What to commit as one, and then to dispatch. Null removes. */
export interface Decision {
  state: RolloutState;
  /** By run serial, then by cluster. */
  runClusters: Map<number, Map<string, RunCluster>>;
  records: Map<string, ClusterRecord | null>;
  assignments: Map<string, Assignment | null>;
  /** When to look at a cluster again. `resetDue` comes first, and drops every earlier time. */
  due: Map<string, number | null>;
  resetDue: boolean;
  plans: Map<string, Plan | null>;
  past: Map<number, Run | null>;
  /** New content and ChangeSpecs by id, and the serial of the last run that needs each. */
  contents: Map<string, StoredContent>;
  specs: Map<string, ChangeSpec>;
  contentUse: Map<string, number | null>;
  events: Event[];
  notices: Notice[];
  passes: Map<string, PassRequest>;
  webhookCalls: WebhookCallId[];
  answer?: Answer;
  /** It was only asked what it would do: give the answer, and commit nothing. */
  dryRun?: boolean;
  /** The rollout has been handed back, and all that is stored of it can go. */
  deleted: boolean;
  /** Clusters to load before deciding again, since there is more to do at once. */
  loadNext: string[];
  /** The decision cannot be made on part of the rollout: drop it, and decide on the full state. */
  needsFullState: boolean;
}

/** A decision in the making. It reads as the input with the changes so far, and never alters the input. */
export interface ChangeSet extends Decision {
  input: DecisionInput;
  name: string;
  /** Its name and labels. */
  rollout: Named;
  spec: RolloutSpec;
  nowMs: number;
  clusters: Map<string, ClusterInput>;
  /** How many more clusters this decision may admit. */
  admissionsLeft: number;
  /** When the gate that the run waits at must be evaluated again. */
  gateWakeAtMs?: number;
}

/** The most clusters that one commit admits; more take further commits. */
export const SLICE_SIZE = 250;

/** Copies only the parts that a decision changes in place. A deep copy would cost more than the rules. */
export function copyRun(run: Run): Run {
  return { ...run, counts: { ...run.counts }, failed: { ...run.failed }, hook: run.hook && { ...run.hook } };
}

export function openChangeSet(input: DecisionInput): ChangeSet {
  const { run, queued, conditions } = input.state;
  return {
    input,
    name: input.rollout.resource.metadata.name,
    rollout: input.rollout.resource.metadata,
    spec: specOf(input.rollout),
    nowMs: input.nowMs,
    clusters: new Map(input.clusters),
    admissionsLeft: SLICE_SIZE,
    state: {
      ...input.state,
      run: run && copyRun(run),
      queued: queued && copyRun(queued),
      conditions: [...conditions],
    },
    runClusters: new Map(),
    records: new Map(),
    assignments: new Map(),
    due: new Map(),
    resetDue: false,
    plans: new Map(),
    past: new Map(),
    contents: new Map(),
    specs: new Map(),
    contentUse: new Map(),
    events: [],
    notices: [],
    passes: new Map(),
    webhookCalls: [],
    deleted: false,
    loadNext: [],
    needsFullState: false,
  };
}

export function clusterIn(changes: ChangeSet, cluster: string): ClusterInput {
  return changes.clusters.get(cluster) ?? {};
}

export function planOf(changes: ChangeSet, run: Run): Plan {
  const plan = changes.plans.get(run.plan) ?? changes.input.plans.get(run.plan);
  if (!plan) throw new Error(`the plan of run ${run.id} was not loaded`);
  return plan;
}

export function fullStateOf(changes: ChangeSet): FullState {
  if (!changes.input.full) throw new Error('a decision needed the whole rollout, and only part was loaded');
  return changes.input.full;
}

export function pastRuns(changes: ChangeSet): Run[] {
  const runs = new Map<number, Run | null>([
    ...fullStateOf(changes).past.map((run) => [run.serial, run] as const),
    ...changes.past,
  ]);
  return [...runs.values()].flatMap((run) => run ?? []).sort((a, b) => a.serial - b.serial);
}

/** Changes the current run and the past ones that pass the test. */
export function updateRuns(changes: ChangeSet, test: (run: Run) => boolean, change: Partial<Run>): void {
  const { run: current } = changes.state;
  if (current && test(current)) Object.assign(current, change);
  for (const run of pastRuns(changes).filter(test)) changes.past.set(run.serial, { ...run, ...change });
}

export function specById(changes: ChangeSet, id: string): ChangeSpec {
  const spec = fullStateOf(changes).specs.get(id) ?? changes.specs.get(id);
  if (!spec) throw new Error(`spec ${id} was not loaded`);
  return spec;
}

export function setRecord(changes: ChangeSet, cluster: string, record: ClusterRecord | null): void {
  const bound = record && { ...record, binding: changes.input.fleet.clusters.get(cluster)?.binding };
  changes.clusters.set(cluster, { ...clusterIn(changes, cluster), record: bound ?? undefined });
  changes.records.set(cluster, bound);
}

export function updateRecord(changes: ChangeSet, cluster: string, change: ClusterRecord): void {
  setRecord(changes, cluster, { ...clusterIn(changes, cluster).record, ...change });
}

/** The next fence: above every earlier one, and above any from before a failover or a wipe. */
export function nextFence({ state, nowMs }: ChangeSet): number {
  return (state.fence = Math.max(state.fence + 1, nowMs * 1000));
}

/** A fleet that fails at once would otherwise push every other event out. */
const MOST_CLUSTER_EVENTS = 20;

export function recordEvent(
  changes: ChangeSet,
  type: EventType,
  message: string,
  about: Partial<Event> = {},
): void {
  if (about.cluster !== undefined && changes.events.length >= MOST_CLUSTER_EVENTS) return;
  const { name: rollout, labels = {} } = changes.rollout;
  changes.events.push({ atMs: changes.nowMs, type, message, rollout, labels, ...about });
}

/** Whether the change was applied under a Role, here or upstream. */
export function isConfined({ input, state, spec }: ChangeSet): boolean {
  return input.rollout.reach !== undefined || (state.confined === true && !changeTypeOf(spec));
}

export function setCondition(changes: ChangeSet, type: ConditionType, holds: boolean, why: Reason): void {
  const { conditions } = changes.state;
  const status = holds ? 'True' : 'False';
  const at = conditions.findIndex((condition) => condition.type === type);
  const before = conditions[at];
  const lastTransitionTime =
    before?.status === status ? before.lastTransitionTime : new Date(changes.nowMs).toISOString();
  const fields = {
    type,
    status,
    reason: why.reasonCode ?? type,
    message: why.reason,
    lastTransitionTime,
  } as const;
  conditions[at < 0 ? conditions.length : at] = { ...before, ...fields };
}

/** Asks for the whole rollout to be reconciled by this time, though nothing else happens. */
export function reconcileAt({ state }: ChangeSet, atMs: number | undefined): void {
  if (atMs !== undefined) state.reconcileAtMs = Math.min(state.reconcileAtMs ?? Infinity, atMs);
}
