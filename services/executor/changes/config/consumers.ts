import { titleOf } from '../../../../shared/changes/object-identity.ts';
import { withObjectName } from '../../kube/errors.ts';
import type { Pod, Workload } from '../../kube/objects.ts';
import { isReady } from '../../kube/pods.ts';
import { blocked, refused, type PassResult } from '../../pass/cluster-driver.ts';
import { carriesFence, LABEL, labelOf, stampOf } from '../../pass/labels.ts';
import { mapRequests, readChildren, workloadScope } from '../../workload/read.ts';
import { combineResults } from '../../workload/result.ts';
import { uncountedNodes } from '../../workload/rules/dead-nodes.ts';
import { admissionLabel, type Goal } from '../../workload/rules/goal.ts';
import { ownSettings } from '../../workload/rules/settings.ts';
import { minReadySecondsOf, sizeOf } from '../../workload/rules/snapshot.ts';
import { actOnPods, BUDGET_RECHECK_MS } from './pod-actions.ts';
import type { ConfigUpdate } from './pod-labels.ts';
import { podNeedOf } from './rules/pod-need.ts';
import {
  actionFor,
  availableAgainAtMs,
  isDown,
  isRolling,
  nextPods,
  ownLimitOf,
  replacedPods,
  restartsInPlace,
  type ConsumerPod,
} from './rules/restarts.ts';
import { consumerResult, type ActionOutcome } from './rules/result.ts';
import { restartNeedOf, versionIn, versionLabel } from './rules/version-history.ts';

interface ConsumerGoal {
  workload: Workload;
  goal: Goal;
}

interface Consumer extends ConsumerGoal {
  consumerPods: ConsumerPod[];
  due: ConsumerPod[];
  /** Old pods that serve until their replacements do. */
  surged: Pod[];
  orphans: number | undefined;
  /** Its restarts wait for its own controller. */
  waits: boolean;
  /** When each of its pods counts as available, which no watch event announces. */
  backInMs: number[];
}

async function readConsumer(
  { client, move, config, history }: ConfigUpdate,
  { workload, goal }: ConsumerGoal,
): Promise<Consumer> {
  const { context } = client;
  const { change } = context.content;
  const { pods, surged, deadNodes, orphans } = await readChildren(client, workload, { withRevisions: false });
  const limit = ownLimitOf(workload, change);
  const minReadySeconds = minReadySecondsOf(workload, ownSettings(workload));
  const inPlace = restartsInPlace(workload, change);
  const nowMs = context.now();
  const consumerPods = pods.map((pod): ConsumerPod => {
    const version = versionIn(pod, change, history);
    const stale = version !== history.version;
    const refusal = stale && !change.data && restartNeedOf(history, version).refused;
    if (refusal) throw refused(`${titleOf(config)}: ${refusal}`);
    const need = stale ? podNeedOf(pod.spec, change, history, version) : undefined;
    const action = need ? actionFor(change, need, need.uses) : stale ? 'label' : undefined;
    const surges = limit.surges && isReady(pod) ? workload : undefined;
    const superseded = version !== (history.base ?? version);
    const available = availableAgainAtMs(pod, minReadySeconds) <= nowMs;
    return { pod, version, action, surges, inPlace, superseded, available };
  });
  if (limit.pods === 0 && consumerPods.some(({ pod, action }) => action === 'restart' && isReady(pod))) {
    const remedy = 'allow 1, or set policy: Parallel';
    throw refused(
      `${titleOf(workload)} has maxUnavailable: 0, and a restart takes a pod down: ${remedy}`,
      'StepNotPossible',
    );
  }
  const waits = consumerPods.some(({ action }) => action === 'restart') && isRolling(workload);
  const size = sizeOf(workload) + uncountedNodes(workload, deadNodes);
  const next = nextPods(consumerPods, size, goal, change, orphans ? 0 : limit.pods);
  // A rollout that the config has broken would never finish, so a rollback still restarts the pods that are down.
  const due = waits ? next.filter((consumerPod) => move.purpose === 'rollback' && isDown(consumerPod)) : next;
  const backInMs = pods.map((pod) => availableAgainAtMs(pod, minReadySeconds) - nowMs).filter((ms) => ms > 0);
  return { workload, goal, consumerPods, due, surged, orphans, waits, backInMs };
}

/** Evicts the detached pods that have been replaced. */
async function finishSurges(
  { client }: ConfigUpdate,
  { workload, consumerPods, surged }: Consumer,
): Promise<ActionOutcome[]> {
  // A controller that is rolling counts on the same spare pods.
  const replaced = replacedPods(surged, isRolling(workload) ? [] : consumerPods, sizeOf(workload));
  if (replaced.length === 0) return [];
  const writer = await client.authorizeWrite([workload]);
  const refusals = await mapRequests(replaced, (pod) => withObjectName(pod, writer.evict(pod)));
  return refusals.flatMap((waits) => (waits ? { waits, recheckMs: BUDGET_RECHECK_MS } : []));
}

/** Takes the workloads' pods as far towards their goals as they can go now. They go together, as budgets are shared. */
export async function restartConsumers(update: ConfigUpdate, targets: ConsumerGoal[]): Promise<PassResult> {
  const { client, move, history } = update;
  const consumers = await mapRequests(targets, (target) => readConsumer(update, target));
  const workloads = targets.map(({ workload }) => workload);
  // A stamp on one that is still rolling would keep out the very run that could fix its template.
  const unstamped = consumers.flatMap(({ workload, waits }) =>
    waits || carriesFence(workload, move) ? [] : workload,
  );
  const label = versionLabel(client.context.content.change);
  const unlabelled = consumers
    .flatMap(({ consumerPods }) => consumerPods)
    .filter(({ pod, action = 'label' }) => action === 'label' && labelOf(pod, label) !== history.version);
  const pods = [...consumers.flatMap(({ due }) => due), ...unlabelled];
  let outcomes = new Map<ConsumerPod, ActionOutcome>();
  if (unstamped.length + pods.length > 0) {
    const writer = await client.authorizeWrite(workloads);
    await mapRequests(unstamped, (workload) => {
      const labels = { ...stampOf(move), ...admissionLabel(move, workload, LABEL.restartStep) };
      return writer.patch(workloadScope(workload), workload, { labels });
    });
    outcomes = await actOnPods({ ...update, writer }, pods);
  }
  const unfinished = await mapRequests(consumers, (one) => finishSurges(update, one));

  const results = consumers.map((consumer, at) => {
    const { consumerPods, due, waits } = consumer;
    const mine = consumerPods.flatMap((consumerPod) => {
      const outcome = outcomes.get(consumerPod);
      return outcome && (due.includes(consumerPod) || outcome.fault) ? outcome : [];
    });
    return { ...consumerResult(consumer, [...mine, ...(unfinished[at] ?? [])]), waits };
  });
  const problems = results.filter(({ problem }) => problem);
  const waiting = problems.find(({ waits }) => waits);
  if (waiting && !problems.some(({ problem }) => problem?.broken))
    throw blocked(`waits for ${waiting.title} to finish rolling out its template`);
  const rechecks = [...outcomes.values(), ...unfinished.flat()].map(({ recheckMs = Infinity }) => recheckMs);
  const recheckMs = Math.min(...rechecks, ...consumers.flatMap(({ backInMs }) => backInMs));
  return {
    ...combineResults(results),
    ...(problems.length > 0 && problems.every(({ stuck }) => stuck) && { verdict: 'refused' }),
    recheckMs: Number.isFinite(recheckMs) ? recheckMs : undefined,
  };
}
