import { same } from '../../base/digest.ts';
import { own } from '../../base/values.ts';
import { traitsOf } from '../../changes/registry.ts';
import type { Named } from '../../resources/match.ts';
import { type Trigger, Guard } from '../../resources/requests.ts';
import { strategyOf, changeTypeOf } from '../../resources/resource.ts';
import { missingContainerOf } from '../../state/legacy-records.ts';
import type { Plan } from '../../state/plan.ts';
import type { Answer } from '../../state/rollout-state.ts';
import { type Run, isActive } from '../../state/run.ts';
import { counted } from '../../text/phrases.ts';
import { refusal } from '../../text/refusals.ts';
import { clustersText, releaseText, runText } from '../../text/run-names.ts';
import { availabilityOf } from '../../windows/availability.ts';
import { type ChangeSet, clusterIn, planOf, recordEvent, specById } from '../change-set.ts';
import { type Effect, checkGuard, effectOf } from '../commands/expect.ts';
import { whyStopped } from '../commands/subject.ts';
import { resolveBatch } from '../plan/batches.ts';
import { selectedClusters } from '../plan/build.ts';
import { enqueue, wouldSupersede } from '../run/queue.ts';
import { addTriggerImages, desiredSpec } from './desired.ts';
import { planRun, strategyNamed } from './create-release.ts';
import { refuseIfUnreadable } from './unreadable-resources.ts';

/**
 * The image of a container that is mistyped, or that has left with its workload, would fail every later trigger. An
 * image that has been released to the same workloads is neither, even if some cluster lacks its container now.
 */
function dropStrayImages(changes: ChangeSet, clusters: Named[]): void {
  const { state } = changes;
  const { good } = state;
  const chosenBefore = good && traitsOf(specById(changes, good.specId)).workloads;
  const released = same(chosenBefore, traitsOf(desiredSpec(changes)).workloads) ? good?.images : undefined;
  const failures = clusters.flatMap(({ name }) => clusterIn(changes, name).inRun ?? []);
  const missing = new Set(failures.map(missingContainerOf));
  const isStray = (container: string): boolean => missing.has(container) && !own(released, container);
  state.images = Object.fromEntries(Object.entries(state.images).filter(([name]) => !isStray(name)));
}

/** The first cluster that passes the test, and the clusters that the plan has go before it. */
function firstInPlan(
  plan: Plan,
  test: (cluster: string) => boolean,
): { first: string; ahead: string[] } | undefined {
  const ahead = new Set<string>();
  for (const batch of plan.strategy.batches.keys()) {
    const { members, waves } = resolveBatch(plan, batch);
    for (const { from, to, limit } of waves) {
      const names = members.slice(from, to).map(({ name }) => name);
      const at = names.findIndex(test);
      // Clusters that start at the same time do not count as ahead.
      for (const name of at < 0 ? names : at < limit ? [] : names.slice(0, at)) ahead.add(name);
      if (at >= 0) return { first: names[at] ?? '', ahead: [...ahead] };
    }
  }
  return undefined;
}

/** Under `hold`, clusters with no new template pass at once. So refuse if no cluster ahead runs the template that a later one would get. */
function refuseIfUntried(changes: ChangeSet, plan: Plan): void {
  const sourceOf = (cluster: string) => clusterIn(changes, cluster).observation?.source;
  const found = firstInPlan(plan, (cluster) => (sourceOf(cluster)?.waiting ?? 'none') !== 'none');
  const images = (found && sourceOf(found.first)?.images) ?? [];
  const runsThem = (cluster: string): boolean =>
    images.every((image) => sourceOf(cluster)?.images.includes(image));
  if (!found || found.ahead.length === 0 || found.ahead.some(runsThem)) return;
  throw refusal('TemplateUntried', found.first, images, found.ahead);
}

/** Whether a window or a freeze keeps the run from some cluster that it has yet to finish. */
function isKeptWaiting(changes: ChangeSet, run: Run): boolean {
  const { fleet } = changes.input;
  return planOf(changes, run).targets.some(({ name, revision }) => {
    const cluster = fleet.clusters.get(name)?.resource;
    const { inRun, record } = clusterIn(changes, name);
    if (!cluster || inRun?.out || record?.finished === revision) return false;
    return (
      !availabilityOf(cluster, fleet, changes.nowMs, run.ignoreWindows, changes.rollout).open &&
      availabilityOf(cluster, fleet, changes.nowMs, true).open
    );
  });
}

/** A trigger that ignores windows also supersedes a run that waits for one. */
function supersedes(
  changes: ChangeSet,
  { supersede, ignoreWindows }: Pick<Trigger, 'supersede' | 'ignoreWindows'>,
): boolean {
  const { run } = changes.state;
  const urgent = ignoreWindows === true && isActive(run) && isKeptWaiting(changes, run);
  return supersede ?? (changes.spec.onNewRevision === 'Supersede' || urgent);
}

function triggerEffect(changes: ChangeSet, run: Run, supersede: boolean): Effect {
  const { run: active, queued, history } = changes.state;
  const plan = planOf(changes, run);
  const { batches } = plan.strategy;
  const stops = batches.filter(({ breakpoint }) => breakpoint).length;
  const parts = [
    `releases ${releaseText(run)} to ${clustersText(plan.targets)}`,
    `in ${batches.length} ${batches.length === 1 ? 'batch' : 'batches'}${stops > 0 ? ` with ${counted(stops, 'breakpoint')}` : ''}`,
    run.ownStrategy && 'under a strategy of its own',
    run.ignoreWindows && 'ignoring windows and a freeze',
    isActive(active) && `${wouldSupersede(active, supersede) ? 'in place of' : 'after'} ${runText(active)}`,
    queued && `and drops the queued ${runText(queued)}`,
  ];
  return effectOf(parts.filter(Boolean).join(', '), history, run.serial, JSON.stringify(plan));
}

/** The clusters of a release that a person asks for. Throws if there can be none now. */
export function clustersToRelease(changes: ChangeSet): Named[] {
  const { state, spec, name } = changes;
  const stopped = whyStopped({ rollout: name, spec, state }, false);
  if (stopped) throw stopped;
  refuseIfUnreadable(changes);
  const clusters = selectedClusters(spec, changes.input.fleet);
  if (clusters.length === 0) throw refusal('NoClusters', name);
  return clusters;
}

/** Checks the request's guard, and then starts or queues its run. */
export function startRequested(
  changes: ChangeSet,
  run: Run,
  verb: string,
  request: Pick<Trigger, 'supersede' | 'ignoreWindows'> & Guard,
): Answer {
  const supersede = supersedes(changes, request);
  const guarded = request.expect !== undefined || request.dryRun;
  const preview = guarded && checkGuard(verb, triggerEffect(changes, run, supersede), request);
  if (preview) return { ...preview, run: run.id };
  enqueue(changes, run, supersede);
  const active = changes.state.run;
  return {
    run: run.id,
    message: isActive(active) ? `run ${run.id} is queued behind ${active.id}` : `run ${run.id} started`,
  };
}

export function onTrigger(changes: ChangeSet, trigger: Trigger): Answer {
  const { state, spec, name } = changes;
  const clusters = clustersToRelease(changes);
  const { images = {} } = trigger;
  const current = desiredSpec(changes);
  if (current.type === 'promoted') throw refusal('NothingPromoted');
  if (Object.keys(images).length > 0 && !traitsOf(current).images) throw refusal('TakesNoImages', name);
  if (trigger.images) dropStrayImages(changes, clusters);
  // With no change of its own, the rollout's spec is what it was last promoted.
  if (trigger.fromSpec) Object.assign(state, { images: {}, pin: changeTypeOf(spec) ? undefined : state.pin });
  addTriggerImages(changes, images);
  const desired = desiredSpec(changes);
  const { writes, follows } = traitsOf(desired);
  if (!writes && !follows) throw refusal('NothingToRelease', name);
  const strategy = strategyNamed(changes, trigger.strategy);
  state.trust = 'vouched';
  const { id, by = 'a trigger', reason: why, ignoreWindows } = trigger;
  const ownStrategy = !same(strategy, strategyOf(spec, changes.input.fleet)) || undefined;
  const request = { kind: 'Release', triggered: true, id, by, why, ignoreWindows, ownStrategy } as const;
  const run = planRun(changes, { spec: desired, clusters, strategy }, request);
  if (follows === 'every' && !why?.trim()) refuseIfUntried(changes, planOf(changes, run));
  if (ignoreWindows)
    recordEvent(changes, 'WindowsIgnored', `run ${run.id} ignores windows and freezes`, {
      run: run.id,
      by,
      reason: why,
    });
  if (ownStrategy) {
    const which =
      typeof trigger.strategy === 'string' ? `Strategy ${trigger.strategy}` : 'a strategy of its own';
    const breakpoints = strategy.batches.filter(({ breakpoint }) => breakpoint).length;
    const message = `run ${run.id} has ${which} in place of the rollout's, with ${counted(breakpoints, 'breakpoint')}`;
    recordEvent(changes, 'StrategyOverridden', message, { run: run.id, by, reason: why });
  }
  return startRequested(changes, run, 'trigger', trigger);
}
