import { titleOf } from '../../../shared/changes/object-identity.ts';
import type { WorkloadProgress } from '../../../shared/state/observation.ts';
import { isObserved, type Pod, type Workload } from '../kube/objects.ts';
import { nextAvailableInMs, type Problem } from '../kube/pods.ts';
import type { PassResult } from '../pass/cluster-driver.ts';
import { PassClient } from '../pass/pass-client.ts';
import { skippedNodesWarning } from './rules/dead-nodes.ts';
import { exposureWarning, hasLeakedTemplate, strandedWarning } from './rules/exposure.ts';
import { awaitsPods, type Intent, whyGoalIsUnmet } from './rules/next-write.ts';
import { isBorrowed } from './rules/settings.ts';
import {
  minReadySecondsOf,
  type NextWrite,
  type PodCounts,
  sizeOf,
  updatedCount,
  type WorkloadSnapshot,
} from './rules/snapshot.ts';

/** Where one workload stands at the end of a pass. */
export interface WorkloadResult {
  title: string;
  progress?: WorkloadProgress;
  /** Why its goal is not reached. Absent when it is, or when it has none. */
  problem?: Problem;
  /** It would roll if Tideway let go of it. */
  held?: boolean;
  /** Whether its template differs from its pods' and none has moved. Absent when it has no pods. */
  waiting?: boolean;
  /** Under `hold`, pods have its template, though no run has released that. */
  leaked?: boolean;
  /** The pods that have the change, where they were read. */
  pods?: Pod[];
  /** It has more new pods than it should; `exposure` also if it had when the pass began. */
  overexposed?: string;
  exposure?: string;
  warning?: string;
  recheckMs?: number;
}

const REPLICA_SET_RECHECK_MS = 250;

/** Where a workload stands, with `next` as what is left to write. */
export function workloadResult(
  snapshot: WorkloadSnapshot,
  counts: Omit<PodCounts, 'moved'>,
  intent: Intent,
  next: NextWrite,
): WorkloadResult {
  const { workload, pods, own, nowMs, deadNodes = [] } = snapshot;
  const { size, updated, old, ready } = counts;
  const { kind, metadata } = workload;
  const goal = Math.min(intent.goal?.pods ?? 0, deadNodes.length > 0 ? size : Infinity);
  const unmet = intent.goal !== undefined && !next.done;
  const availableInMs = unmet ? nextAvailableInMs(pods, minReadySecondsOf(workload, own), nowMs) : undefined;
  const isParked = intent.hold && !intent.goal;
  return {
    title: titleOf(workload),
    progress: { kind, name: metadata.name, size, goal, updated: updated.length, ready },
    problem: unmet ? whyGoalIsUnmet(snapshot, counts, goal, next.waits) : undefined,
    warning: (isParked && strandedWarning(snapshot, counts)) || skippedNodesWarning(deadNodes),
    held: isBorrowed(workload) && old.length > 0,
    waiting: pods.length > 0 ? updated.length === 0 : undefined,
    leaked: isParked && hasLeakedTemplate(snapshot, counts),
    pods: updated,
    overexposed: exposureWarning(snapshot, counts, intent),
    recheckMs: next.recheck || (unmet && awaitsPods(snapshot)) ? REPLICA_SET_RECHECK_MS : availableInMs,
  };
}

/** What the workloads of a change come to, taken together. */
export function combineResults(results: WorkloadResult[]): PassResult {
  const problems = results.flatMap(({ title, problem }) => (problem ? { title, ...problem } : []));
  const worst = problems.find(({ broken }) => broken) ?? problems[0];
  const more = problems.length > 1 ? ` (and ${problems.length - 1} more)` : '';
  const rechecks = results.flatMap(({ recheckMs }) => recheckMs ?? []);
  return {
    verdict: worst ? (worst.broken ? 'degraded' : 'progressing') : 'done',
    reason: worst ? `${worst.title}: ${worst.reason}${more}` : '',
    workloads: results.flatMap(({ progress }) => progress ?? []),
    held: results.flatMap(({ title, held }) => (held ? title : [])),
    pods: results.flatMap(({ pods }) => pods ?? []),
    starting: problems.every(({ starting }) => starting),
    warnings: results.flatMap(({ title, warning }) => (warning ? `${title}: ${warning}` : [])),
    overexposed: results.flatMap(({ overexposed }) => overexposed ?? []),
    exposure: results.find(({ exposure }) => exposure)?.exposure,
    recheckMs: rechecks.length > 0 ? Math.min(...rechecks) : undefined,
  };
}

/** At rest, pods are counted by their workload's status. `updatedOf` says how many have the rollout's change. */
export function progressAtRest(
  { context }: PassClient,
  workloads: Workload[],
  updatedOf: (workload: Workload) => number = updatedCount,
): WorkloadProgress[] {
  const before = new Map(
    context.previous?.workloads?.map((progress) => [`${progress.kind}/${progress.name}`, progress]),
  );
  return workloads.map((workload) => {
    const { kind, metadata, status } = workload;
    const size = sizeOf(workload);
    const updated = Math.min(size, updatedOf(workload));
    const ready = Math.min(updated, status?.readyReplicas ?? status?.numberReady ?? 0);
    const last = isObserved(workload) ? undefined : before.get(`${kind}/${metadata.name}`);
    return last ?? { kind, name: metadata.name, size, goal: size, updated, ready };
  });
}
