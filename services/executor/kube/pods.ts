import { type ContainerStatus, type Pod, conditionOf } from './objects.ts';

/** Why a pod is not Ready. `broken` means that waiting alone is unlikely to fix it. */
export interface Problem {
  reason: string;
  broken: boolean;
  /** Pods are starting, and nothing is known to block them. */
  starting?: boolean;
}

const STARTING = new Set(['ContainerCreating', 'PodInitializing']);

export function isLive(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && !hasEnded(pod);
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Failed' || status?.phase === 'Succeeded';
}

export function isReady(pod: Pod): boolean {
  return conditionOf(pod, 'Ready')?.status === 'True';
}

export function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

const msOf = (time: string | undefined): number => Date.parse(time ?? '') || 0;

/** When the pod has been Ready for long enough to count. */
export function availableAtMs(pod: Pod, minReadySeconds: number): number {
  if (!isReady(pod)) return Infinity;
  return minReadySeconds && msOf(conditionOf(pod, 'Ready')?.lastTransitionTime) + minReadySeconds * 1000;
}

/** How long until one more of the pods counts as available, which no watch event announces. */
export function nextAvailableInMs(pods: Pod[], minReadySeconds: number, nowMs: number): number | undefined {
  const times = pods.map((pod) => availableAtMs(pod, minReadySeconds)).filter((atMs) => atMs > nowMs);
  const soonestMs = Math.min(...times);
  return Number.isFinite(soonestMs) ? soonestMs - nowMs : undefined;
}

/** The last time that any of the pods became Ready or started a container. */
export function lastPodStartMs(pods: Pod[]): number {
  const times = pods.flatMap((pod) => [
    conditionOf(pod, 'Ready')?.lastTransitionTime,
    ...statusesOf(pod).map(({ state }) => state?.running?.startedAt),
  ]);
  return times.reduce((latest, time) => Math.max(latest, msOf(time)), 0);
}

function containerProblem({ name, state, lastState }: ContainerStatus): string | undefined {
  const { waiting, terminated } = state ?? {};
  if (terminated?.exitCode) return `container ${name} exited with code ${terminated.exitCode}`;
  if (!waiting?.reason || STARTING.has(waiting.reason)) return undefined;
  const last = lastState?.terminated;
  const detail =
    waiting.reason === 'CrashLoopBackOff'
      ? last && `exit code ${last.exitCode}${last.reason === 'OOMKilled' ? ', out of memory' : ''}`
      : waiting.message;
  return `container ${name} is in ${waiting.reason}${detail ? ` (${detail})` : ''}`;
}

function problemOf(pod: Pod, noun: string): Problem {
  const title = `${noun} ${pod.metadata.name}`;
  const failure = statusesOf(pod).map(containerProblem).find(Boolean);
  if (failure) return { reason: `${title}: ${failure}`, broken: true };
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False')
    return {
      reason: `${title} cannot be scheduled: ${scheduled.message ?? scheduled.reason}`,
      broken: false,
    };
  const running = pod.status?.phase === 'Running';
  return { reason: `${title} ${running ? 'runs, and is not Ready yet' : 'is starting'}`, broken: false };
}

/** The worst trouble among the pods that are not Ready. */
export function worstProblem(pods: Pod[], noun = 'pod'): Problem | undefined {
  const problems = pods.filter((pod) => !isReady(pod)).map((pod) => problemOf(pod, noun));
  return problems.find(({ broken }) => broken) ?? problems[0];
}

/** A StatefulSet's pod ends in its ordinal. Others have none, and count as 0. */
export function ordinalOf({ metadata }: Pod): number {
  const named = metadata.labels?.['statefulset.kubernetes.io/pod-name'] !== undefined;
  return named ? Number(/\d+$/.exec(metadata.name)?.[0] ?? 0) : 0;
}
