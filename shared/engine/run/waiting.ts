// The ways in which a cluster of a run waits, and which of them count against its deadline. Every rule for a
// cluster builds on these, so the rules' input and result types are here too.
import { OFFLINE_AFTER_MS } from '../../base/limits.ts';
import type { Named } from '../../resources/match.ts';
import type { EventType } from '../../state/event.ts';
import { missingFeatures } from '../../state/features.ts';
import { type Heartbeat, isOnline } from '../../state/heartbeat.ts';
import type { Observation } from '../../state/observation.ts';
import type { Plan, Target } from '../../state/plan.ts';
import { type Reason, reasonOf } from '../../state/reason.ts';
import type { RunCluster } from '../../state/run-cluster.ts';
import type { Run } from '../../state/run.ts';
import { because, observedReason } from '../../text/reasons.ts';
import { availabilityOf } from '../../windows/availability.ts';
import type { ClusterInput } from '../cluster-input.ts';
import { policiesLacking, unreadablePolicyFor } from '../gates/approval.ts';
import type { DecisionInput } from '../input.ts';
import type { ResolvedBatch } from '../plan/batches.ts';
import { withDeadlineClock } from './run-clusters.ts';

/** All that a cluster's rules may read. It holds nothing that they could write to. */
export interface StepInput extends Pick<DecisionInput, 'nowMs' | 'graceUntilMs' | 'fleet'> {
  rollout: Named;
  run: Readonly<Run>;
  plan: Plan;
  batch: ResolvedBatch;
  target: Target;
  cluster: ClusterInput;
  /** The cluster's state in the current batch. */
  inRun: RunCluster;
}

/** What any transition may do as well. */
interface SideEffects {
  /** Ask the cluster's executor for a fresh observation. */
  confirm?: boolean;
  /** Call the webhook that `postStep` is at. */
  call?: boolean;
  /** Pause the run, unless it is paused already. */
  pause?: Run['pause'];
  /** Pause it until this cluster has its approvals. */
  wantsApproval?: boolean;
  events?: { type: EventType; message: string }[];
}

/** What should happen to a cluster next. */
export type Transition = { inRun: RunCluster } & SideEffects &
  (
    | { type: 'update'; lookAtMs?: number }
    | { type: 'passCheck'; matchedBatches: number[] }
    | { type: 'startCheck' | 'startStep' | 'completeStep' | 'alreadyFinished' | 'requeue' | 'defer' | 'fail' }
  );

function mayDefer({ run, batch }: StepInput): boolean {
  return batch.defersOffline && !batch.waves[run.wave]?.mandatory;
}

/** Goes on as `next` with the deadline's clock running. Past the deadline the cluster fails, or is deferred if offline. */
export function underDeadline(step: StepInput, next: RunCluster, lookAtMs = Infinity): Transition {
  const { nowMs, graceUntilMs, run, batch } = step;
  const { heartbeat } = step.cluster;
  const online = isOnline(heartbeat, nowMs);
  const inRun = withDeadlineClock({ ...next, untilMs: undefined }, run.phase !== 'Paused', nowMs);
  const leftMs = batch.deadlineMs - inRun.spentMs;
  const endsAtMs = Math.max((inRun.countingSinceMs ?? Infinity) + leftMs, graceUntilMs);
  const offlineAtMs = online ? heartbeat.atMs + OFFLINE_AFTER_MS : Infinity;
  if (endsAtMs > nowMs) return { type: 'update', inRun, lookAtMs: Math.min(endsAtMs, lookAtMs, offlineAtMs) };
  if (!online && mayDefer(step)) return { type: 'defer', inRun };
  return {
    type: 'fail',
    inRun: { ...inRun, ...because('DeadlineExceeded', batch.deadlineMs, inRun.reason) },
  };
}

/** Waits with the deadline's clock stopped, for something that is not the cluster's fault. */
export function waitUncounted(
  { inRun, nowMs }: StepInput,
  why: Reason,
  untilMs?: number,
  lookAtMs = untilMs,
): Transition {
  const stopped = withDeadlineClock(inRun, false, nowMs);
  return { type: 'update', inRun: { ...stopped, ...why, state: 'Waiting', untilMs }, lookAtMs };
}

/** Waits for another rollout's turn to end, for as long as the cluster is online to say so. */
export function waitInLine(step: StepInput, seen: Observation, heartbeat: Heartbeat): Transition {
  return waitUncounted(step, observedReason(seen), undefined, heartbeat.atMs + OFFLINE_AFTER_MS);
}

export function waitIfOffline(step: StepInput): Transition | undefined {
  const { nowMs, graceUntilMs, cluster } = step;
  if (isOnline(cluster.heartbeat, nowMs)) return undefined;
  const inRun: RunCluster = { ...step.inRun, ...because('Offline', cluster.heartbeat), state: 'Waiting' };
  // A cluster that falls silent in mid-ramp may have been silenced by the change, so it gets the whole deadline.
  const defers = mayDefer(step) && !inRun.slot;
  if (defers && nowMs >= graceUntilMs) return { type: 'defer', inRun };
  return underDeadline(step, inRun, defers ? graceUntilMs : Infinity);
}

/** The features that the run requires, and that the cluster's executors have not said they have. */
export function featuresLacked({ plan, target, cluster }: StepInput): string[] {
  const required = target.isRecipe ? [...(plan.requires ?? []), 'Recipes'] : plan.requires;
  return missingFeatures(required, cluster.heartbeat?.features);
}

/** The wait of a cluster that lacks an approval. It is asked for even while the cluster is closed or offline. */
export function waitIfUnapproved(step: StepInput): Transition | undefined {
  const unreadable = unreadablePolicyFor(step);
  if (unreadable)
    return waitUncounted(step, { reason: unreadable.problem, reasonCode: 'ResourceUnreadable' });
  const lacking = policiesLacking(step);
  if (lacking.length === 0) return undefined;
  return {
    ...waitUncounted(
      step,
      because(
        'Unapproved',
        lacking.map(({ metadata }) => metadata.name),
      ),
    ),
    wantsApproval: true,
  };
}

/** The wait of a cluster that cannot start a step now: it is closed or offline, or its executor is too old. */
export function waitIfUnavailable(step: StepInput): Transition | undefined {
  const { fleet, nowMs, run, target } = step;
  const resource = fleet.clusters.get(target.name)?.resource;
  if (!resource) throw new Error(`cluster ${target.name} is in a run and not in the fleet`);
  const availability = availabilityOf(resource, fleet, nowMs, run.ignoreWindows, step.rollout);
  if (!availability.open) return waitUncounted(step, reasonOf(availability), availability.opensAtMs);
  const lacked = featuresLacked(step);
  return (
    waitIfOffline(step) ??
    (lacked.length > 0 ? waitUncounted(step, because('ExecutorTooOld', lacked)) : undefined)
  );
}
