import { byText } from '../../../../shared/base/values.ts';
import { type Pod, type Workload, isObserved } from '../../kube/objects.ts';
import { misscheduledOf, nodeOf, orphansText, uncountedNodes } from '../rules/dead-nodes.ts';
import type { Goal } from '../rules/goal.ts';
import type { Settings } from '../rules/settings.ts';
import {
  type KindRules,
  type NextWrite,
  type PodCounts,
  type WorkloadSnapshot,
  hasWantedRevision,
  isAvailable,
  isOfBase,
  podCount,
  revisionNumber,
  revisionTemplate,
  sizeOf,
  splitPods,
} from '../rules/snapshot.ts';

/** Not a full hold: a deleted pod, or a new node, gets the pending template. */
const HELD = { type: 'OnDelete' };

function maxUnavailableOf(workload: Workload): number {
  const own = workload.spec.updateStrategy?.rollingUpdate?.maxUnavailable ?? 1;
  return podCount(own, Math.max(1, sizeOf(workload)), 'up');
}

function rollsByItself(workload: Workload, own: Settings, goal: Goal): boolean {
  return goal.all && own.type !== 'OnDelete' && maxUnavailableOf(workload) <= goal.window;
}

/** The dead nodes that a step does not wait for. More than `maxUnavailable` of them are an outage, and it waits for all. */
function skippedNodes(snapshot: WorkloadSnapshot): Set<string | undefined> {
  const { workload, deadNodes = [], pods } = snapshot;
  const updated = new Set(pods.filter(hasWantedRevision(snapshot)).map(nodeOf));
  const skipped = deadNodes.filter(({ name, isSuspect }) => !(isSuspect && updated.has(name)));
  const isOutage = deadNodes.length > maxUnavailableOf(workload) || deadNodes.length >= sizeOf(workload);
  return new Set(isOutage ? [] : skipped.map(({ name }) => name));
}

function nextWrite(
  snapshot: WorkloadSnapshot,
  { size, updated, old, ready }: PodCounts,
  goal: Goal,
): NextWrite {
  const { workload, own, deadNodes = [] } = snapshot;
  const pods = [...updated, ...old];
  if (rollsByItself(workload, own, goal)) return { settings: {} };
  const wanted = Math.min(size, Math.max(goal.pods, updated.length));
  if (!goal.all && ready >= wanted && pods.length >= size) return { settings: HELD, done: true };
  if (!isObserved(workload) || workload.spec.updateStrategy?.type !== HELD.type) return { settings: HELD };
  const waits = orphansText(snapshot.orphans);
  if (waits) return { settings: HELD, waits };
  // A node without a pod will get a new one.
  const lacking = Math.max(0, size + uncountedNodes(workload, deadNodes) - pods.length);
  const remaining = goal.all ? old.length : goal.pods - updated.length - lacking;
  // A dead node counts even if it is tainted, as it does in the controller's rolling update, which a rollback needs.
  const down =
    sizeOf(workload) + misscheduledOf(workload) - pods.filter((pod) => isAvailable(pod, snapshot)).length;
  const spare = Math.min(maxUnavailableOf(workload), goal.window) - down;
  // Pods of a superseded template go first. No other goes while they would put the total above the goal.
  const isFinished = (pod: Pod): boolean => goal.all || isOfBase(snapshot, revisionTemplate(snapshot, pod));
  const superseded = old.filter((pod) => !isFinished(pod));
  // Every replica picks the same pods. One that is down already costs nothing more.
  const inOrder = (some: Pod[]): Pod[] =>
    some.toSorted(
      (a, b) =>
        Number(isAvailable(a, snapshot)) - Number(isAvailable(b, snapshot)) ||
        byText(a.metadata.name, b.metadata.name),
    );
  const due = [...inOrder(superseded), ...inOrder(old.filter(isFinished))]
    .filter((pod) => !deadNodes.some(({ name }) => name === nodeOf(pod)))
    .slice(0, Math.max(0, remaining));
  const evict = [
    ...due.filter((pod) => !isAvailable(pod, snapshot)),
    ...due.filter((pod) => isAvailable(pod, snapshot)).slice(0, Math.max(0, spare)),
  ];
  return { settings: HELD, evict };
}

export const daemonSet: KindRules = {
  history: 'ControllerRevision',
  isComplete(workload) {
    const { updatedNumberScheduled = 0, numberAvailable = 0 } = workload.status ?? {};
    return isObserved(workload) && Math.min(updatedNumberScheduled, numberAvailable) >= sizeOf(workload);
  },
  refusal(workload, own, goal) {
    if (rollsByItself(workload, own, goal) || maxUnavailableOf(workload) > 0) return undefined;
    return 'has maxUnavailable: 0, and a partial batch must evict its pods: give it replicas: 100%, or allow 1';
  },
  rollsByItself,
  maxUnavailable: maxUnavailableOf,
  revisionNumberOf: revisionNumber,
  countPods(snapshot) {
    const skipped = skippedNodes(snapshot);
    const pods = snapshot.pods.filter((pod) => !skipped.has(nodeOf(pod)));
    const counted = splitPods({ ...snapshot, pods }, hasWantedRevision(snapshot));
    // A dead node's taint may have taken it out of the size already.
    const size = counted.size - Math.max(0, skipped.size - misscheduledOf(snapshot.workload));
    return { ...counted, size, moved: counted.old.length === 0 };
  },
  templateOf: revisionTemplate,
  heldSettings: () => HELD,
  nextWrite,
};
