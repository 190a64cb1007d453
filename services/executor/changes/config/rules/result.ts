import { titleOf } from '../../../../../shared/changes/object-identity.ts';
import { counted } from '../../../../../shared/text/phrases.ts';
import type { Pod, Workload } from '../../../kube/objects.ts';
import { type Problem, worstProblem } from '../../../kube/pods.ts';
import type { WorkloadResult } from '../../../workload/result.ts';
import { orphansText } from '../../../workload/rules/dead-nodes.ts';
import type { Goal } from '../../../workload/rules/goal.ts';
import { sizeOf } from '../../../workload/rules/snapshot.ts';
import { isRestarting } from './restart-in-place.ts';
import type { ConsumerPod } from './restarts.ts';

/** What came of the action on one pod. It is empty if the action is done or under way. */
export interface ActionOutcome {
  /** Why the action is impossible. */
  fault?: string;
  waits?: string;
  recheckMs?: number;
}

/** `stuck` once only pods are left whose action is impossible. */
export type ConsumerResult = WorkloadResult & { stuck: boolean };

/** The exit and the back-off of a container that was told to restart are no harm. */
function problemAmong(pods: Pod[]): Problem | undefined {
  const restarting = pods.find(isRestarting);
  return (
    worstProblem(pods.filter((pod) => !isRestarting(pod))) ??
    (restarting && { reason: `pod ${restarting.metadata.name} is restarting`, broken: false })
  );
}

export function consumerResult(
  {
    workload,
    goal,
    consumerPods,
    surged = [],
    orphans,
  }: { workload: Workload; goal: Goal; consumerPods: ConsumerPod[]; surged?: Pod[]; orphans?: number },
  outcomes: ActionOutcome[],
): ConsumerResult {
  const size = sizeOf(workload);
  const updated = consumerPods.filter(({ action }) => !action || action === 'label');
  const pods = updated.map(({ pod }) => pod);
  const ready = updated.filter(({ available }) => available).length;
  const done =
    surged.length === 0 &&
    ready >= Math.min(size, Math.max(goal.pods, updated.length)) &&
    (!goal.all || updated.length === consumerPods.length);
  const faults = outcomes.flatMap(({ fault }) => fault ?? []);
  const worst = problemAmong(pods);
  const others = faults.length > 1 ? ` (and ${faults.length - 1} more)` : '';
  const harm = faults[0] ? `${faults[0]}${others}` : worst?.broken ? worst.reason : undefined;
  const missing =
    consumerPods.length < size ? `${counted(size - consumerPods.length, 'pod')} yet to be created` : '';
  const besides =
    outcomes.find(({ waits }) => waits)?.waits ?? worst?.reason ?? orphansText(orphans) ?? missing;
  const counts = `${ready} of ${goal.pods} pods are Ready with the new config${besides ? `; ${besides}` : ''}`;
  const { kind, metadata } = workload;
  return {
    title: titleOf(workload),
    progress: { kind, name: metadata.name, size, goal: goal.pods, updated: updated.length, ready },
    problem: done ? undefined : { reason: harm ?? counts, broken: harm !== undefined, starting: true },
    stuck: faults.length > 0 && faults.length === outcomes.length,
    pods,
  };
}
