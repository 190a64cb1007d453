import type { ClusterInput } from '../engine/cluster-input.ts';
import { resolveBatch } from '../engine/plan/batches.ts';
import { undecidedReason } from '../engine/run/verdicts.ts';
import { EVERYTHING } from '../resources/scalars.ts';
import { weightOf } from '../resources/strategy.ts';
import { decidingMetric } from '../state/analysis.ts';
import { isOnline } from '../state/heartbeat.ts';
import { Observation } from '../state/observation.ts';
import type { Plan, Target } from '../state/plan.ts';
import { NO_REASON, reasonOf, type Reason } from '../state/reason.ts';
import type { ClusterState, RunCluster } from '../state/run-cluster.ts';
import { CHECK_BATCH, isActive, type Run, type RunPhase } from '../state/run.ts';
import { shortRevision, someNames } from '../text/phrases.ts';
import { because, observedReason } from '../text/reasons.ts';
import { batchTitle, webhookText } from '../text/run-names.ts';
import { analysisStatus } from './analysis-views.ts';
import {
  timeOf,
  type BatchShape,
  type ClusterProgress,
  type RunStatus,
  type RunSummary,
  RolloutStatus,
} from './views.ts';

const finite = (value: number): number | null => (Number.isFinite(value) ? value : null);

export function batchShapes(plan: Plan): BatchShape[] {
  return plan.strategy.batches.map((written, index) => {
    const { name, breakpoint, headers } = written;
    const batch = resolveBatch(plan, index);
    return {
      name,
      replicas: batch.ramp,
      weights:
        written.weight === undefined
          ? undefined
          : batch.ramp.map((amount, at) => (amount === EVERYTHING ? 100 : (weightOf(written, at) ?? null))),
      headers,
      breakpoint,
      pace: batch.type,
      maxConcurrency: finite(batch.limit),
      maxFailures: batch.waves.find((wave) => !wave.mandatory)?.budget ?? 0,
      soakMs: batch.soakMs,
      analyses: batch.analyses && Object.keys(batch.analyses),
      deadlineMs: finite(batch.deadlineMs),
      total: batch.members.length,
    };
  });
}

/** The reason for a run's phase, without the details of its clusters. */
function runReason(run: Run, plan: Plan | undefined): Reason {
  if (run.phase === 'Queued') return because('Queued');
  if (!isActive(run)) return reasonOf(run);
  if (run.phase === 'Paused') return run.pause ? reasonOf(run.pause) : because('Disabled');
  if (run.point === 'after') return because('WaitingForUpstream', run.waitsFor ?? []);
  if (run.batch === CHECK_BATCH) return because('CheckingClusters');
  const title = plan ? batchTitle(plan.strategy, run.batch) : `batch ${run.batch + 1}`;
  if (!plan || !run.hook) return because('BatchUnderWay', title);
  return because('WaitingForWebhook', title, webhookText(plan, run.hook), run.hook.message);
}

/** If there is no reason code, as in a record of an older version, the name of the state is the code. */
function withDefaultCode({ reason, reasonCode }: Reason, state: string): Record<keyof Reason, string> {
  return { reason, reasonCode: reasonCode ?? state };
}

/** `others` are all the rollout's runs. They give the ids of a rollback and of the run that it undoes. */
export function runSummary(run: Run, others: readonly Run[], plan?: Plan): RunSummary {
  const idOf = (serial: number | undefined): string | undefined =>
    others.find((other) => other.serial === serial)?.id;
  return {
    id: run.id,
    kind: run.kind,
    revision: shortRevision(run.revision),
    phase: run.phase,
    ...withDefaultCode(runReason(run, plan), run.phase),
    batch: Math.max(0, run.batch),
    images: run.images,
    by: run.by,
    why: run.why,
    createdAt: timeOf(run.createdAtMs),
    startedAt: timeOf(run.startedAtMs),
    endedAt: timeOf(run.endedAtMs),
    rollbackOf: idOf(run.undoes),
    rolledBackBy: idOf(run.undoneBy),
    rollbackPhase: others.find(({ serial }) => serial === run.undoneBy)?.phase,
    partial: run.partial,
    promotedFrom: run.promotes && { rollout: run.promotes.rollout, run: run.promotes.id },
    ownStrategy: run.ownStrategy,
    approvals: run.approvals?.map(({ policy, by, atMs }) => ({ policy, by, at: timeOf(atMs) })),
  };
}

/** A RunCluster holds the state in the last batch that reached the cluster. The other batches' states follow from it. */
function stateIn(batch: number, inRun: RunCluster | undefined, finished: boolean): ClusterState {
  if (!inRun) return 'Pending';
  if (inRun.batch === batch) return inRun.state;
  if (inRun.batch > batch) return inRun.skipped?.includes(batch) ? 'Skipped' : 'Succeeded';
  return inRun.out ? 'Skipped' : finished ? 'Succeeded' : 'Pending';
}

export function warningsOf({ observation }: ClusterInput): string[] | undefined {
  const { warnings = [], overexposed = [], blindSinceMs, reason = '' } = observation ?? {};
  const all = new Set([...warnings, ...overexposed, ...(blindSinceMs === undefined ? [] : [reason])]);
  return all.size > 0 ? [...all] : undefined;
}

export function trafficOf({ observation }: ClusterInput): ClusterProgress['traffic'] {
  const { route = '', weight, headers } = observation?.routes?.find((one) => one.weight !== undefined) ?? {};
  return weight === undefined ? undefined : { route, weight, headers };
}

export function freshnessOf(
  { observation, heartbeat }: ClusterInput,
  nowMs: number,
): Pick<ClusterProgress, 'observedAt' | 'stale'> {
  if (!observation) return {};
  const stale = !isOnline(heartbeat, nowMs) || observation.blindSinceMs !== undefined;
  return { observedAt: timeOf(observation.blindSinceMs ?? observation.atMs), stale: stale || undefined };
}

/** An observation can be newer than the planner's last look at it. */
function liveReason({ state, reasonCode }: RunCluster, observation: Observation): Reason | undefined {
  if (state === 'Progressing') return observedReason(observation);
  const why = undecidedReason(observation);
  const isBad = decidingMetric(observation.metrics)?.verdict === 'Bad';
  return state === 'Soaking' && why.reasonCode === reasonCode && !isBad ? why : undefined;
}

/** Whether the cluster's pods are counted by another template: after a partial rollback, or an edit under `hold`. */
function hasMovedOn(run: Run, target: Target, { record, observation }: ClusterInput): boolean {
  if ((record?.moving ?? record?.finished ?? target.revision) !== target.revision) return true;
  const held = isActive(run) ? undefined : observation?.source?.images;
  return !!held?.length && (target.images ?? run.images).some((image) => !held.includes(image));
}

function clusterProgress(
  run: Run,
  plan: Plan,
  target: Target,
  known: ClusterInput,
  nowMs: number,
): ClusterProgress {
  const { record, observation, heartbeat } = known;
  const checked = known.inRun?.batch === CHECK_BATCH ? known.inRun : undefined;
  const passedCheck = checked && !checked.out && !['Failed', 'Waiting'].includes(checked.state);
  const inRun = passedCheck ? undefined : known.inRun;
  const finished =
    inRun?.state === 'Succeeded' && record?.finished === target.revision && record.moving === undefined;
  const batches = plan.members.map((members, index) =>
    members && !resolveBatch(plan, index).positions.has(target.name) ? null : stateIn(index, inRun, finished),
  );
  const awaitsTurn =
    !inRun || (!inRun.out && inRun.batch < run.batch && batches.includes('Pending', run.batch));
  const current = awaitsTurn ? undefined : inRun;
  const moving = current?.fence !== undefined && current.fence === observation?.fence;
  // Until this run has moved the cluster, its pod counts belong to an earlier run.
  const counts = inRun?.state === 'Progressing' ? moving : inRun?.state === 'Succeeded' || inRun?.touched;
  const online = isOnline(heartbeat, nowMs);
  const idle = !online && isActive(run) ? { reason: 'offline', reasonCode: 'Offline' } : NO_REASON;
  const state = current?.state ?? 'Pending';
  const reason = (moving && liveReason(current, observation)) || (current ? reasonOf(current) : idle);
  const metrics = (moving && observation.metrics) || inRun?.analysis?.metrics;
  const interrupted = !isActive(run) && ['Waiting', 'Progressing', 'Soaking'].includes(state);
  return {
    name: target.name,
    state,
    ...withDefaultCode(interrupted ? because('RunEnded') : reason, state),
    until: isActive(run) ? timeOf(current?.untilMs) : undefined,
    group: plan.groups[target.group] || undefined,
    revision: shortRevision(target.revision),
    images: target.images ?? run.images,
    ...freshnessOf(known, nowMs),
    online,
    lastSeen: timeOf(heartbeat?.atMs),
    batches,
    workloads: (counts && !hasMovedOn(run, target, known) && observation?.workloads) || [],
    analysis: metrics && analysisStatus(metrics),
    traffic: trafficOf(known),
    warnings: warningsOf(known),
  };
}

function countStates(states: (ClusterState | null | undefined)[]): RunStatus['counts'] {
  const counts: RunStatus['counts'] = {};
  for (const state of states) if (state) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}

const AWAITED_STATES: ClusterState[] = ['Degraded', 'Progressing', 'Soaking', 'Waiting'];

/** The clusters that a live run is waiting on, and why. */
function waitingOn(
  clusters: ClusterProgress[],
): Pick<ClusterProgress, 'reason' | 'reasonCode' | 'until'> | undefined {
  for (const state of AWAITED_STATES) {
    const found = clusters.filter((cluster) => cluster.state === state);
    const [first] = found;
    if (first) return { ...first, reason: `${someNames(found, 1)}: ${first.reason || state}` };
  }
  return undefined;
}

export function runStatus(
  run: Run,
  others: readonly Run[],
  plan: Plan,
  known: ReadonlyMap<string, ClusterInput>,
  nowMs: number,
): RunStatus {
  const clusters = plan.targets.flatMap((target) => {
    const found = known.get(target.name) ?? {};
    return found.inRun?.left ? [] : clusterProgress(run, plan, target, found, nowMs);
  });
  const summary = runSummary(run, others, plan);
  const waits = run.phase === 'Progressing' && run.point === 'clusters' ? waitingOn(clusters) : undefined;
  const batchState = (index: number): RunPhase | 'Pending' =>
    index < summary.batch ? 'Succeeded' : index > summary.batch ? 'Pending' : run.phase;
  const batches = batchShapes(plan).map((shape, index) => ({
    ...shape,
    state: batchState(index),
    counts: countStates(clusters.map((cluster) => cluster.batches[index])),
  }));
  return {
    ...summary,
    reason: waits ? `${summary.reason}: ${waits.reason}` : summary.reason,
    reasonCode: (waits ?? summary).reasonCode,
    until: waits?.until,
    counts: countStates(clusters.map(({ state }) => state)),
    batches,
    clusters,
  };
}

/** The values of metrics change with no notice, so such a status must be read again from time to time. */
export function isMeasuring({ run }: Pick<RolloutStatus, 'run'>): boolean {
  const isLive = run?.phase === 'Progressing' || run?.phase === 'Paused';
  return isLive && run.clusters.some(({ state, analysis }) => state === 'Soaking' && analysis);
}
