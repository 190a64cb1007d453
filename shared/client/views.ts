import * as z from 'zod';
import { ROLE_VERBS } from '../resources/access.ts';
import { VERBS } from '../resources/requests.ts';
import { Amount } from '../resources/scalars.ts';
import { StoredEvent } from '../state/event.ts';
import { WorkloadProgress } from '../state/observation.ts';
import { Condition } from '../state/rollout-state.ts';
import { ClusterState } from '../state/run-cluster.ts';
import { Run, RunPhase } from '../state/run.ts';
import { AnalysisStatus } from './analysis-views.ts';

const Time = z.iso.datetime();
const Counts = z.partialRecord(ClusterState, z.number());

export function timeOf(atMs: number): string;
export function timeOf(atMs: number | undefined): string | undefined;
export function timeOf(atMs: number | undefined): string | undefined {
  return atMs === undefined ? undefined : new Date(atMs).toISOString();
}

/** A sentence for people, and a stable CamelCase code for programs. */
const reason = { reason: z.string(), reasonCode: z.string() };

/** A condition's `reason` is already a code, as in Kubernetes. `reasonCode` repeats it. */
const ConditionView = Condition.extend(reason);

export function withReasonCode<T extends { reason: string }>(condition: T): T & { reasonCode: string } {
  return { ...condition, reasonCode: condition.reason };
}

export const RunSummary = z.object({
  id: z.string(),
  kind: Run.shape.kind,
  revision: z.string(),
  phase: RunPhase,
  ...reason,
  /** The index of the current batch, from 0. */
  batch: z.number(),
  images: z.array(z.string()),
  by: z.string(),
  why: z.string().optional(),
  createdAt: Time,
  startedAt: Time.optional(),
  endedAt: Time.optional(),
  /** The ids of the run that this one rolls back, and of the run that rolls this one back. */
  rollbackOf: z.string().optional(),
  rolledBackBy: z.string().optional(),
  rollbackPhase: RunPhase.optional(),
  /** Of a rollback: it is for some clusters only. */
  partial: z.boolean().optional(),
  /** The upstream run whose change it releases. */
  promotedFrom: z.object({ rollout: z.string(), run: z.string() }).optional(),
  /** Its trigger brought a strategy in place of the rollout's. */
  ownStrategy: z.boolean().optional(),
  approvals: z.array(z.object({ policy: z.string(), by: z.string(), at: Time })).optional(),
});
export type RunSummary = z.infer<typeof RunSummary>;

/** When the executor last observed the cluster. Unless `stale` is set, its watches have seen no change since. */
const observed = {
  observedAt: Time.optional(),
  /** The executor cannot reach the cluster or is offline, so the observation may be out of date. */
  stale: z.boolean().optional(),
};

/** A command that applies now. */
const command = {
  effect: z.string(),
  /** If this value is sent with the command, the command is refused when its effect has changed. */
  expect: z.string(),
};

export const RunCommand = z.object({
  verb: z.enum(VERBS),
  ...command,
  /** Set where the command acts on a queued run alone. */
  run: z.string().optional(),
});
export type RunCommand = z.infer<typeof RunCommand>;

/** The share of a route's requests, in percent, that the new pods get now, and the headers that also reach them. */
const TrafficStatus = z.object({
  route: z.string(),
  weight: z.number(),
  headers: z.record(z.string(), z.string()).optional(),
});

export const ClusterProgress = z.object({
  name: z.string(),
  state: ClusterState,
  ...reason,
  /** When the wait or soak ends, if that is known. */
  until: Time.optional(),
  group: z.string().optional(),
  revision: z.string(),
  /** What the run gives this cluster. */
  images: z.array(z.string()).optional(),
  ...observed,
  online: z.boolean(),
  lastSeen: Time.optional(),
  /** Its state in each batch; null where it is not a member. */
  batches: z.array(ClusterState.nullable()),
  workloads: z.array(WorkloadProgress),
  /** Of the soak under way, or else of its last step that had an analysis. */
  analysis: AnalysisStatus.optional(),
  traffic: TrafficStatus.optional(),
  warnings: z.array(z.string()).optional(),
});
export type ClusterProgress = z.infer<typeof ClusterProgress>;

/** A batch with its amounts worked out. Null is no limit. */
export const BatchShape = z.object({
  name: z.string().optional(),
  replicas: z.array(Amount),
  /** For each of `replicas`, in percent. Null is the share of Ready pods. */
  weights: z.array(z.number().nullable()).optional(),
  headers: z.record(z.string(), z.string()).optional(),
  breakpoint: z.boolean(),
  pace: z.string(),
  maxConcurrency: z.number().nullable(),
  maxFailures: z.number(),
  soakMs: z.number(),
  /** The Analyses that run during each soak. */
  analyses: z.array(z.string()).optional(),
  deadlineMs: z.number().nullable(),
  total: z.number(),
});
export type BatchShape = z.infer<typeof BatchShape>;

export const RunStatus = RunSummary.extend({
  until: Time.optional(),
  counts: Counts,
  batches: z.array(BatchShape.extend({ state: z.enum(['Pending', ...RunPhase.options]), counts: Counts })),
  clusters: z.array(ClusterProgress),
});
export type RunStatus = z.infer<typeof RunStatus>;

const ConfigVersion = z.object({ name: z.string(), type: z.string(), hash: z.string() });

export const ConfigReferenceStatus = z.object({
  name: z.string(),
  type: z.string(),
  desiredHash: z.string(),
  lastAppliedHash: z.string().optional(),
  lastObservedGeneration: z.number(),
});

/** A cluster's state in a rollout, independent of any run. */
export const ClusterStanding = z.object({
  name: z.string(),
  /** The last revision that it finished. */
  revision: z.string().optional(),
  images: z.array(z.string()).optional(),
  ...observed,
  deferred: z.boolean().optional(),
  /** The id of the partial rollback that took it back. It stays so until the next release. */
  rolledBackBy: z.string().optional(),
  drift: z.array(z.string()).optional(),
  /** Workloads with a template that has not been released to all their pods. */
  held: z.array(z.string()).optional(),
  traffic: TrafficStatus.optional(),
  /** Under `hold`: how many of its workloads wait with a new template. */
  waiting: z.enum(['all', 'some', 'none']).optional(),
  warnings: z.array(z.string()).optional(),
  configReferences: z.array(ConfigReferenceStatus).optional(),
  /** The configs that it is to get, where it has not been given them yet. */
  nextConfigs: z.array(ConfigVersion).optional(),
  conditions: z.array(ConditionView.omit({ lastTransitionTime: true })).optional(),
});
export type ClusterStanding = z.infer<typeof ClusterStanding>;

export const PlacementStatus = z.object({
  name: z.string(),
  total: z.number(),
  finished: z.number(),
  desiredConfigs: z.array(ConfigVersion),
  lastKnownGoodConfigs: z.array(ConfigVersion),
});
export type PlacementStatus = z.infer<typeof PlacementStatus>;

export const RolloutSummary = z.object({
  name: z.string(),
  type: z.enum(['workloads', 'manifests', 'config', 'addon']),
  phase: z.enum(['Initialized', 'Progressing', 'Disabled', 'Terminating']),
  conditions: z.array(ConditionView),
  /** Whether a planner has seen the current spec and fleet. */
  observed: z.boolean(),
  /** Images that triggers brought, which override those in the spec. */
  images: z.record(z.string(), z.string()),
  /** `counts` is of the current batch, which has `total` clusters. */
  run: RunSummary.extend({ counts: Counts, total: z.number(), batchCount: z.number() }).nullable(),
  queued: RunSummary.nullable(),
  /** If `run` is a partial rollback: the Failed release that it leaves in the other clusters. */
  stopped: RunSummary.optional(),
  labels: z.record(z.string(), z.string()).optional(),
  /** The rollout in `spec.from`, and the id of its newest run that has been promoted. */
  upstream: z.object({ rollout: z.string(), promoted: z.string().optional() }).optional(),
  /** In a list: why it needs a person, or what it waits for. */
  attention: z.object({ needsPerson: z.boolean(), cause: z.string(), until: Time.optional() }).optional(),
});
export type RolloutSummary = z.infer<typeof RolloutSummary>;

export const RolloutStatus = RolloutSummary.extend({
  /** Redis's clock when this was read; count down from it. */
  now: Time,
  run: RunStatus.nullable(),
  clusters: z.array(ClusterStanding),
  placements: z.array(PlacementStatus).optional(),
  commands: z.array(RunCommand),
  /** The verbs that the caller has for this rollout. */
  verbs: z.array(z.enum(ROLE_VERBS)).optional(),
});
export type RolloutStatus = z.infer<typeof RolloutStatus>;

export const ClusterStatus = z.object({
  online: z.boolean(),
  lastSeen: Time.optional(),
  /** The UID of the `kube-system` namespace that it is bound to. */
  uid: z.string().optional(),
  /** The UID that a recently refused executor saw. */
  otherUid: z.string().optional(),
  /** An executor works without being allowed to read the UID. */
  unbound: z.boolean().optional(),
  /** Whether any Schedule matches it. `activeSchedule` says whether the matching Schedules leave it open now. */
  scheduled: z.boolean(),
  activeSchedule: z.boolean(),
  schedules: z.array(z.string()),
  /** Whether a new step may start. A closed window, a pause or a freeze prevents that. */
  open: z.boolean(),
  /** The state and its next edge in words, such as "open until Tue 02:00 CET". */
  window: z.string(),
  nextEdge: Time.optional(),
  /** Why it is closed. */
  reasonCode: z.string().optional(),
  /** While a freeze or a pause closes it: what its Schedules alone say. */
  hours: z.object({ window: z.string(), nextEdge: Time.optional() }).optional(),
});
export type ClusterStatus = z.infer<typeof ClusterStatus>;

export const ScheduleStatus = z.object({
  active: z.boolean(),
  nextStartTime: Time.optional(),
  /** The next edge in words, such as "starts Mon 22:00 CET". */
  window: z.string(),
  nextEdge: Time.optional(),
  matchingClusters: z.array(z.string()),
  conditions: z.array(ConditionView.omit({ lastTransitionTime: true })),
});
export type ScheduleStatus = z.infer<typeof ScheduleStatus>;

export const FleetStatus = z.object({
  now: Time,
  freeze: z.object({ by: z.string(), reason: z.string(), at: Time }).nullable(),
  /** The freezes of some rollouts. `selector` is what `unfreeze -l` takes. */
  freezes: z
    .array(
      z.object({
        selector: z.string(),
        by: z.string(),
        reason: z.string(),
        at: Time,
        /** Whether the caller may lift it. */
        liftable: z.boolean().optional(),
      }),
    )
    .optional(),
  planner: z.boolean(),
  scheduler: z.boolean(),
  commands: z.array(z.object({ verb: z.enum(['freeze', 'unfreeze']), ...command })),
});
export type FleetStatus = z.infer<typeof FleetStatus>;

export const EventView = z.object({
  time: Time /** To ask for the events after this one. */,
  id: z.string().optional(),
  ...StoredEvent.omit({ atMs: true, labels: true, adminOnly: true }).shape,
});
export type EventView = z.infer<typeof EventView>;
