import { cachePerObject } from '../../../../shared/base/cache.ts';
import { canonical, digest } from '../../../../shared/base/digest.ts';
import { isRecord } from '../../../../shared/base/values.ts';
import { resolveAmount } from '../../../../shared/resources/scalars.ts';
import { customKindOf } from '../../kube/custom-kinds.ts';
import type { ControllerRevision, Pod, PodTemplate, Workload } from '../../kube/objects.ts';
import { availableAtMs } from '../../kube/pods.ts';
import type { DeadNode } from './dead-nodes.ts';
import type { Goal } from './goal.ts';
import type { Settings, Value } from './settings.ts';

/** All that was read of one workload. */
export interface WorkloadSnapshot {
  workload: Workload;
  own: Settings;
  /** The template that its pods should have, which may not have been written yet. */
  template: PodTemplate;
  /** Its pods that are neither terminating nor finished. */
  pods: Pod[];
  /** Its pods that this rollout has detached from their ReplicaSets. They serve, and are not among `pods`. */
  surged: Pod[];
  /** The pods may be from a watch, or from a list that the pass made earlier. */
  mayLag?: boolean;
  /** The hash of the last template that it finished. Known only from a partial step on. */
  base?: string;
  replicaSets: Workload[];
  revisions: ControllerRevision[];
  /** Of a DaemonSet: the nodes that should run it, and are not Ready. */
  deadNodes?: DeadNode[];
  /** Of a DaemonSet: how many of its pods are on nodes that have been deleted. */
  orphans?: number;
  nowMs: number;
}

/** The pods, by whether they have the wanted template. */
export interface PodCounts {
  size: number;
  updated: Pod[];
  old: Pod[];
  /** How many of the updated ones are available. */
  ready: number;
  /** The workload's controller has nothing left to replace. */
  moved: boolean;
}

/** What to write next. `settings` lists every setting that is borrowed afterwards; the others return to their owner. */
export interface NextWrite {
  settings: Settings;
  /** The goal is reached, once the settings are written. */
  done?: boolean;
  evict?: Pod[];
  /** A ReplicaSet to scale, so that the controller moves pods back to the last finished template. */
  scale?: { set: Workload; replicas: number };
  /** Pods to detach from their ReplicaSet. If this is absent, detached pods are attached again. */
  detach?: Pod[];
  /** What it waits for, where the pods' counts do not say. */
  waits?: string;
  /** It waits for a ReplicaSet's status, which no watch announces. */
  recheck?: boolean;
}

/** ReplicaSets to give their own `minReadySeconds` back, and empty ones to delete. */
export interface CleanUp {
  fix: Workload[];
  remove: Workload[];
}

/** One kind of workload. Each function is pure. */
export interface KindRules {
  history: 'ReplicaSet' | 'ControllerRevision' | 'none';
  /** Whether its status alone shows every pod updated and available. */
  isComplete(workload: Workload): boolean;
  /** Why this workload cannot take a step with this goal, if so. */
  refusal(workload: Workload, own: Settings, goal: Goal, hold: boolean): string | undefined;
  /** Whether, once its template is written, its own controller does all that the goal asks. */
  rollsByItself(workload: Workload, own: Settings, goal: Goal): boolean;
  /** How many pods its owner lets be down at once; Infinity where the kind or its strategy does not say. */
  maxUnavailable(workload: Workload, own: Settings): number;
  countPods(snapshot: WorkloadSnapshot): PodCounts;
  templateOf(snapshot: WorkloadSnapshot, pod: Pod): PodTemplate | undefined;
  /** Rises with each template that the workload is given. */
  revisionNumberOf(snapshot: WorkloadSnapshot, pod: Pod): number;
  /** The settings under which nothing moves. */
  heldSettings(snapshot: WorkloadSnapshot): Settings;
  nextWrite(snapshot: WorkloadSnapshot, counts: PodCounts, goal: Goal, undoing: boolean): NextWrite;
  cleanUp?(snapshot: WorkloadSnapshot, counts: PodCounts): CleanUp;
}

export const GIVING_BACK = 'giving pods back to its last finished template';
export const INT32_MAX = 2_147_483_647;

export function sizeOf(workload: Workload): number {
  const { kind, spec, status } = workload;
  return kind === 'DaemonSet' && !customKindOf(workload)
    ? (status?.desiredNumberScheduled ?? 0)
    : (spec.replicas ?? 1);
}

export function podCount(value: Value, size: number, rounding: 'up' | 'down'): number {
  return typeof value === 'string' || typeof value === 'number' ? resolveAmount(value, size, rounding) : 0;
}

export function isAvailable(pod: Pod, { own, workload, nowMs }: WorkloadSnapshot): boolean {
  return availableAtMs(pod, minReadySecondsOf(workload, own)) <= nowMs;
}

export function minReadySecondsOf(workload: Workload, own: Settings): number {
  return workload.kind === 'Deployment' ? Number(own.minReadySeconds) : (workload.spec.minReadySeconds ?? 0);
}

export function splitPods(
  snapshot: WorkloadSnapshot,
  isUpdated: (pod: Pod) => boolean,
): Omit<PodCounts, 'moved'> {
  const updated = snapshot.pods.filter(isUpdated);
  return {
    size: sizeOf(snapshot.workload),
    updated,
    old: snapshot.pods.filter((pod) => !isUpdated(pod)),
    ready: updated.filter((pod) => isAvailable(pod, snapshot)).length,
  };
}

/** A template without what a controller adds to its copy. */
export function withoutControllerFields({ metadata, spec }: PodTemplate): PodTemplate {
  const { 'pod-template-hash': _, ...labels } = metadata?.labels ?? {};
  const given = Object.entries(metadata ?? {}).filter(
    ([, value]) => value && (!isRecord(value) || Object.keys(value).length > 0),
  );
  return { metadata: { ...Object.fromEntries(given), labels }, spec };
}

export function sameTemplate(a: PodTemplate, b: PodTemplate): boolean {
  return a === b || canonical(withoutControllerFields(a)) === canonical(withoutControllerFields(b));
}

export const templateDigest = cachePerObject((template: PodTemplate) =>
  digest(withoutControllerFields(template)),
);

export function revisionOf({ metadata }: Pod | ControllerRevision): string | undefined {
  return metadata.labels?.['controller-revision-hash'];
}

/** A StatefulSet's pods name their ControllerRevision, and a DaemonSet's carry its hash. */
function controllerRevisionOf({ revisions }: WorkloadSnapshot, pod: Pod): ControllerRevision | undefined {
  const id = revisionOf(pod);
  return revisions.find((one) => one.metadata.name === id || (id && revisionOf(one) === id));
}

export function revisionTemplate(snapshot: WorkloadSnapshot, pod: Pod): PodTemplate | undefined {
  return controllerRevisionOf(snapshot, pod)?.data?.spec?.template;
}

export function revisionNumber(snapshot: WorkloadSnapshot, pod: Pod): number {
  return controllerRevisionOf(snapshot, pod)?.revision ?? 0;
}

export function hasWantedRevision(snapshot: WorkloadSnapshot): (pod: Pod) => boolean {
  const wanted = snapshot.revisions.filter(
    ({ data }) => data?.spec?.template && sameTemplate(data.spec.template, snapshot.template),
  );
  const ids = new Set(wanted.flatMap((one) => [one.metadata.name, revisionOf(one) ?? '']));
  return (pod) => ids.has(revisionOf(pod) ?? 'none');
}

export function isOfBase({ base }: WorkloadSnapshot, template: PodTemplate | undefined): boolean {
  return base === undefined || (template !== undefined && templateDigest(template) === base);
}

/** How many pods have its template, by its status. */
export function updatedCount({ status }: Workload): number {
  return status?.updatedReplicas ?? status?.updatedNumberScheduled ?? 0;
}
