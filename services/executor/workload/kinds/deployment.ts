/*
 * Exact batches from the built-in controller. With a minReadySeconds that no pod can reach, new pods serve but
 * never count as available, so the controller stops at maxSurge + maxUnavailable of them. The Deployment rests
 * paused, and moves in pulses: unpause with those two limits set for the next few pods, then park.
 *
 * A controller can be seconds late, and then acts on each version of the Deployment in turn. So every decision waits
 * until it has seen the last write, and a pulse is parked only once it has been carried out.
 */
import { type Workload, isObserved, isOwnedBy } from '../../kube/objects.ts';
import type { Goal } from '../rules/goal.ts';
import {
  baseReplicaSet,
  byAge,
  hasReplicas,
  replicasOf,
  revisionNumberOf,
  splitReplicaSets,
  totalReplicas,
} from '../rules/replica-sets.ts';
import { type Settings, borrowedSettings, liveSettings } from '../rules/settings.ts';
import {
  type PodCounts,
  INT32_MAX,
  isOfBase,
  type KindRules,
  type NextWrite,
  type WorkloadSnapshot,
  type CleanUp,
  splitPods,
  podCount,
  sizeOf,
} from '../rules/snapshot.ts';
import { type Limits, nextGiveBack } from './deployment-give-back.ts';

const NEVER_AVAILABLE = INT32_MAX - 1;
const PULSE_SETTINGS = { minReadySeconds: NEVER_AVAILABLE, progressDeadlineSeconds: INT32_MAX };

const isRecreate = (workload: Workload): boolean => workload.spec.strategy?.type === 'Recreate';

/** The owner's limits in pods, within the window. A surge is preferred, since it costs no availability. */
export function limitsOf(workload: Workload, own: Settings, window: number): Limits {
  const size = sizeOf(workload);
  const surge = podCount(own.maxSurge, size, 'up');
  const unavailable = podCount(own.maxUnavailable, size, 'down') || (surge === 0 ? 1 : 0);
  const within = Math.min(surge, window);
  return { surge: within, unavailable: Math.min(unavailable, window - within) };
}

/** The maxSurge that the controller goes by, in pods. */
function liveSurge(workload: Workload): number {
  return podCount(liveSettings(workload).maxSurge, sizeOf(workload), 'up');
}

/** The settings for a step to 100%: the owner's, with tighter limits if the sliding window is smaller. */
function releasedSettings(workload: Workload, own: Settings, { window }: Goal): Settings {
  const [tight, loose] = [limitsOf(workload, own, window), limitsOf(workload, own, Infinity)];
  const tightens = !isRecreate(workload) && tight.surge + tight.unavailable < loose.surge + loose.unavailable;
  return {
    ...(own.paused && { paused: false }),
    ...(tightens && { maxSurge: tight.surge, maxUnavailable: tight.unavailable }),
  };
}

/**
 * A paused Deployment with several ReplicaSets is kept at replicas + maxSurge pods. So maxSurge must stay at the
 * value that the controller last used. It cannot be derived from the ReplicaSets, which a late controller may still change.
 */
function heldSettings(snapshot: WorkloadSnapshot): Settings {
  const { workload, own, replicaSets } = snapshot;
  const borrowed = borrowedSettings(workload);
  const staysSingle =
    borrowed.maxSurge === undefined || (workload.spec.paused === true && isObserved(workload));
  if (isRecreate(workload) || (replicaSets.filter(hasReplicas).length < 2 && staysSingle))
    return { paused: true };
  const pulsed = isPulsing(workload) && isPulseComplete(snapshot, borrowed);
  const maxSurge = Math.max(liveSurge(workload), pulsed ? totalReplicas(replicaSets) - sizeOf(workload) : 0);
  // The server refuses 0 for both.
  const bothZero = maxSurge === 0 && podCount(own.maxUnavailable, 100, 'up') === 0;
  return { paused: true, maxSurge, ...(bothZero && { maxUnavailable: 1 }) };
}

/** An old ReplicaSet that still has the pulse's minReadySeconds looks unavailable, so the controller would delete its healthy pods first. */
function hasLeftoverMinReady(set: Workload): boolean {
  return set.spec.minReadySeconds === NEVER_AVAILABLE && replicasOf(set) > 0;
}

/** After a scale to 0 and back, a paused Deployment starts its matching or its newest ReplicaSet. So empty ones that it must not start are removed. */
function cleanUp(snapshot: WorkloadSnapshot, { moved }: PodCounts): CleanUp {
  const { fresh, others } = splitReplicaSets(snapshot);
  const { replicaSets, workload } = snapshot;
  const empty = sizeOf(workload) === 0;
  const newest =
    replicaSets.toSorted(byAge).findLast(hasReplicas) ?? (empty ? baseReplicaSet(snapshot) : undefined);
  const holds = borrowedSettings(workload).paused === true && isObserved(workload) && (empty || !moved);
  const wouldMislead = (set: Workload): boolean =>
    newest !== undefined &&
    set !== newest &&
    replicasOf(set) === 0 &&
    !set.status?.replicas &&
    (set === fresh || byAge(set, newest) > 0);
  return { fix: others.filter(hasLeftoverMinReady), remove: holds ? replicaSets.filter(wouldMislead) : [] };
}

/** Whether the ReplicaSets' specs have come as far as these limits let them. */
export function isPulseComplete(snapshot: WorkloadSnapshot, { maxSurge, maxUnavailable }: Settings): boolean {
  const { fresh, others } = splitReplicaSets(snapshot);
  const size = sizeOf(snapshot.workload);
  const [surge, unavailable] = [Number(maxSurge), Number(maxUnavailable)];
  return (
    replicasOf(fresh) >= Math.min(size, surge + unavailable) &&
    totalReplicas(others) <= Math.max(0, size - unavailable)
  );
}

export function isPulsing(workload: Workload): boolean {
  return !workload.spec.paused && workload.spec.minReadySeconds === NEVER_AVAILABLE;
}

/** The settings between two pulses: held, and still with the pulse's minReadySeconds if it has that. */
export function parkedSettings(snapshot: WorkloadSnapshot): Settings {
  const armed = snapshot.workload.spec.minReadySeconds === NEVER_AVAILABLE;
  return { ...heldSettings(snapshot), ...(armed && PULSE_SETTINGS) };
}

/** Whether a pulse is open that keeps within the goal, and that the controller has yet to carry out. */
export function isPulseDue(snapshot: WorkloadSnapshot, goal: Goal): boolean {
  const { workload } = snapshot;
  const limits = borrowedSettings(workload);
  const fits = !goal.all && Number(limits.maxSurge) + Number(limits.maxUnavailable) <= goal.pods;
  return isPulsing(workload) && fits && !(isObserved(workload) && isPulseComplete(snapshot, limits));
}

/** Whether the controller has brought the ReplicaSets of a paused Deployment to the total that it keeps them at. */
function isScaled({ workload, replicaSets }: WorkloadSnapshot): boolean {
  const surge = replicaSets.filter(hasReplicas).length > 1 ? liveSurge(workload) : 0;
  return totalReplicas(replicaSets) === sizeOf(workload) + surge;
}

/** Whether the controllers have yet to carry out a change of a paused Deployment's ReplicaSets. */
export function isScaling(snapshot: WorkloadSnapshot): boolean {
  return (
    snapshot.workload.spec.paused === true && !(isScaled(snapshot) && snapshot.replicaSets.every(isObserved))
  );
}

/** The controller trusts a ReplicaSet's status, and would delete too many pods if the status is stale. */
function hasStaleStatus(set: Workload): boolean {
  return !isObserved(set) || (set.status?.availableReplicas ?? 0) > replicasOf(set);
}

/** Whether pods that were given back are still there. They count against the goal until they are deleted. */
function isShedding(snapshot: WorkloadSnapshot, set: Workload): boolean {
  if (isOfBase(snapshot, set.spec.template)) return false;
  return snapshot.pods.filter((pod) => isOwnedBy(pod, set)).length > replicasOf(set);
}

function nextWrite(snapshot: WorkloadSnapshot, { size, ready }: PodCounts, goal: Goal): NextWrite {
  const { workload, own } = snapshot;
  const { fresh, others } = splitReplicaSets(snapshot);
  const waiting = { settings: parkedSettings(snapshot), detach: [], recheck: true };
  if (workload.spec.paused && others.some((set) => hasLeftoverMinReady(set) || hasStaleStatus(set)))
    return waiting;
  if (goal.all) return { settings: releasedSettings(workload, own, goal) };
  if (!workload.spec.paused || !isObserved(workload) || !isScaled(snapshot)) return waiting;

  const limits = limitsOf(workload, own, goal.window);
  const back = !goal.keepsExcess && nextGiveBack(snapshot, goal.pods, limits);
  if (back) return { settings: parkedSettings(snapshot), ...back };
  if (snapshot.replicaSets.some((set) => isShedding(snapshot, set))) return waiting;
  // It can be above its goal with no old pod left to give back to.
  const pods = Math.min(size, Math.max(goal.pods, replicasOf(fresh)));
  if (ready >= pods && totalReplicas(snapshot.replicaSets) === size)
    return { settings: heldSettings(snapshot), done: true };
  const { surge, unavailable } = limits;
  const maxUnavailable = Math.min(pods, Math.max(ready + unavailable, size - totalReplicas(others)));
  const maxSurge = Math.max(
    0,
    Math.min(surge, pods - maxUnavailable, ready + unavailable + surge - maxUnavailable),
  );
  if (isPulseComplete(snapshot, { maxSurge, maxUnavailable })) return { settings: parkedSettings(snapshot) };
  // New pods that still counted as available would let the controller take more old ones than the goal allows.
  const counted =
    fresh &&
    (fresh.status?.availableReplicas ||
      (hasReplicas(fresh) && (fresh.spec.minReadySeconds !== NEVER_AVAILABLE || !isObserved(fresh))));
  if (counted) return { settings: { ...heldSettings(snapshot), ...PULSE_SETTINGS }, recheck: true };
  return { settings: { paused: false, ...PULSE_SETTINGS, maxSurge, maxUnavailable } };
}

export const deployment: KindRules = {
  history: 'ReplicaSet',
  isComplete(workload) {
    const { replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = workload.status ?? {};
    return (
      isObserved(workload) &&
      [replicas, updatedReplicas, availableReplicas].every((n) => n === sizeOf(workload))
    );
  },
  refusal(workload, own, goal, hold) {
    if (own.paused && !hold) return 'is paused by its owner: resume it, or set hold: true';
    if (goal.all || goal.pods === 0 || !isRecreate(workload)) return undefined;
    return 'has strategy Recreate, which cannot take a partial batch: give it replicas: 100%, or use RollingUpdate';
  },
  rollsByItself: (workload, own, goal) =>
    goal.all && Object.keys(releasedSettings(workload, own, goal)).length === 0,
  maxUnavailable: (workload, own) =>
    isRecreate(workload) ? Infinity : limitsOf(workload, own, Infinity).unavailable,
  countPods(snapshot) {
    const { fresh, others } = splitReplicaSets(snapshot);
    const counted = splitPods(snapshot, (pod) => fresh !== undefined && isOwnedBy(pod, fresh));
    return { ...counted, moved: fresh !== undefined && totalReplicas(others) === 0 };
  },
  templateOf: ({ replicaSets }, pod) => replicaSets.find((set) => isOwnedBy(pod, set))?.spec.template,
  revisionNumberOf: ({ replicaSets }, pod) =>
    revisionNumberOf(replicaSets.find((set) => isOwnedBy(pod, set))),
  heldSettings,
  nextWrite,
  cleanUp,
};
