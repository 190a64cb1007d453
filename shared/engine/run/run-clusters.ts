// One cluster's state in a run: how it is made, and how it is stored.
import type { Target } from '../../state/plan.ts';
import type { Reason } from '../../state/reason.ts';
import { type ClusterState, RunCluster } from '../../state/run-cluster.ts';
import { CHECK_BATCH, type Run } from '../../state/run.ts';
import { clusterIn, updateRecord } from '../change-set.ts';
import type { RunContext } from './context.ts';
import { count } from './counters.ts';

/** Whether the current batch has reached the cluster and is not done with it. */
export function isUnderWay(run: Run, inRun: RunCluster | undefined): inRun is RunCluster {
  return (
    inRun?.batch === run.batch && ['Waiting', 'Progressing', 'Degraded', 'Soaking'].includes(inRun.state)
  );
}

const FIELDS = RunCluster.keyof().options;

/** The nested parts are replaced when they change, so comparing them by identity will do. */
function isUnchanged(before: RunCluster, inRun: RunCluster): boolean {
  return FIELDS.every((field) => before[field] === inRun[field]);
}

/** The only way that a cluster's state in a run changes, which keeps the run's counters true. */
export function setRunCluster(
  { changes, run }: RunContext,
  target: Target,
  inRun: RunCluster,
  dueAtMs = Infinity,
): void {
  const cluster = clusterIn(changes, target.name);
  changes.due.set(target.name, Number.isFinite(dueAtMs) ? dueAtMs : null);
  if (cluster.inRun && isUnchanged(cluster.inRun, inRun)) return;
  count(run, target, cluster.inRun, -1);
  count(run, target, inRun, 1);
  changes.clusters.set(target.name, { ...cluster, inRun });
  const reached = inRun.batch !== CHECK_BATCH && inRun.state !== 'Pending' && inRun.state !== 'Waiting';
  if (reached && cluster.record?.deferred) updateRecord(changes, target.name, { deferred: undefined });
  const changed = changes.runClusters.get(run.serial) ?? new Map<string, RunCluster>();
  changes.runClusters.set(run.serial, changed.set(target.name, inRun));
}

/** A cluster's state in the current batch. It starts as Pending. */
export function enterBatch(run: Run, inRun: RunCluster | undefined): RunCluster {
  if (inRun?.batch === run.batch) return inRun;
  const { attempt, touched, skipped, analysis } = inRun ?? {};
  const carried = { attempt, touched, skipped, analysis };
  return { batch: run.batch, state: 'Pending', reason: '', slot: false, ramp: 0, spentMs: 0, ...carried };
}

/** Starts or stops the time that counts against the deadline. */
export function withDeadlineClock(inRun: RunCluster, counting: boolean, nowMs: number): RunCluster {
  if (counting) return { ...inRun, countingSinceMs: inRun.countingSinceMs ?? nowMs };
  const spentMs = inRun.spentMs + Math.max(0, nowMs - (inRun.countingSinceMs ?? nowMs));
  return { ...inRun, spentMs, countingSinceMs: undefined };
}

/** The cluster in a state in which it has no slot, no step and no running clock. */
export function releaseSlot(inRun: RunCluster, state: ClusterState, why: Reason, nowMs: number): RunCluster {
  const stopped = withDeadlineClock(inRun, false, nowMs);
  const noStep = { fence: undefined, reached: undefined, undecided: undefined, postStep: undefined };
  return { ...stopped, ...why, ...noStep, state, slot: false, untilMs: undefined };
}

/** Gives each step that is under way a new assignment. Its cluster keeps its slot. */
export function restartSteps(context: RunContext, why: Reason): void {
  const { changes, run, batch } = context;
  for (const target of batch.members) {
    const { inRun } = clusterIn(changes, target.name);
    if (!isUnderWay(run, inRun) || inRun.fence === undefined) continue;
    const waiting = releaseSlot(inRun, 'Waiting', why, changes.nowMs);
    setRunCluster(context, target, { ...waiting, slot: inRun.slot, spentMs: 0 });
  }
}
