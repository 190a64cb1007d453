// `tideway diff`: which revisions to compare in each cluster.
import memoize from 'memoize';
import { digest } from '../base/digest.ts';
import { TidewayError } from '../base/errors.ts';
import { byText } from '../base/values.ts';
import { Content } from '../changes/content.ts';
import type { ContainerImage } from '../changes/images.ts';
import { rendererOf, traitsOf } from '../changes/registry.ts';
import type { ClusterInput } from '../engine/cluster-input.ts';
import { targetOf } from '../engine/plan/batches.ts';
import { lastFinished, releaseOf } from '../engine/release/rollback-targets.ts';
import { ORIGINAL } from '../state/assignment.ts';
import { Plan, Release } from '../state/plan.ts';
import { RolloutState, contentKey } from '../state/rollout-state.ts';
import { CHECK_BATCH, DesiredRef, isActive, Run } from '../state/run.ts';
import type { Store } from '../store/connection.ts';
import { readContent } from '../store/content.ts';
import { readFleet } from '../store/resources.ts';
import { readClusters, readPlan, readSpec } from '../store/rollout-reads.ts';
import { type Side, diffRevisions, originalImages } from './revision-diff.ts';
import { type Overview, findRun } from './status.ts';
import { RevisionDiff, RunDiff } from './version-views.ts';

/** A revision that may not be stored as content, since it was only rendered. */
type Choice = Release & { content?: Content };
type Chooser = (cluster: string) => Choice | undefined;

const BEFORE_TIDEWAY: Choice = { revision: ORIGINAL };

/** What a spec gives each cluster. A change that is made in the clusters cannot be worked out from its spec. */
async function renderedFrom(
  store: Store,
  state: RolloutState,
  ref: DesiredRef | undefined,
): Promise<Chooser> {
  if (!ref) return () => BEFORE_TIDEWAY;
  const [spec, fleet] = await Promise.all([readSpec(store, state, ref.specId), readFleet(store)]);
  const render = rendererOf(spec);
  return (name) =>
    traitsOf(spec).follows ? undefined : render(fleet.clusters.get(name)?.resource.metadata ?? { name });
}

function planned(run: Run, plan: Plan): Chooser {
  return (name) => {
    const target = targetOf(plan, name);
    return target && releaseOf(run, target);
  };
}

/** What each cluster will have been given when a new run starts. `waits` is whether that lets the active run finish. */
export async function givenBeforeNextRun(
  store: Store,
  rollout: string,
  { run }: RolloutState,
  known: ReadonlyMap<string, ClusterInput>,
  waits: boolean,
): Promise<Chooser> {
  const latest = run && planned(run, await readPlan(store, rollout, run.plan));
  return (name) => {
    const { record } = known.get(name) ?? {};
    const target = latest?.(name);
    if (target && ((waits && isActive(run)) || target.revision === record?.moving)) return target;
    return record?.moving === undefined ? lastFinished(record) : { revision: record.moving };
  };
}

/** What each cluster had when the run moved it, or has now if the run is yet to. */
async function beforeRun(
  store: Store,
  state: RolloutState,
  run: Run,
  plan: Plan,
  known: Map<string, ClusterInput>,
): Promise<Chooser> {
  const isOpen = run.serial === state.run?.serial;
  const otherwise = isOpen ? undefined : await renderedFrom(store, state, run.before);
  return (name) => {
    const { inRun, record } = known.get(name) ?? {};
    const { from, images } = inRun?.touched ?? {};
    if (from !== undefined) return { revision: from, images };
    if (!otherwise) return lastFinished(record);
    return inRun?.state === 'Succeeded' && inRun.batch !== CHECK_BATCH
      ? planned(run, plan)(name)
      : otherwise(name);
  };
}

/** A rollback comes from what the undone run gave the cluster, also where that was never finished. */
async function beforeRollback(
  store: Store,
  { stored, runs }: Overview,
  run: Run,
): Promise<Chooser | undefined> {
  const undone = runs.find(({ serial }) => serial === run.undoes);
  return undone && planned(undone, await readPlan(store, stored.resource.metadata.name, undone.plan));
}

/** What a run gives each cluster, also one that was not in it. */
async function afterRun(store: Store, state: RolloutState, run: Run, plan: Plan): Promise<Chooser> {
  const otherwise = await renderedFrom(store, state, run.desired);
  const behind = (name: string): Choice | undefined =>
    plan.leftBehind?.find(({ clusters }) => clusters.includes(name));
  return (name) => planned(run, plan)(name) ?? behind(name) ?? otherwise(name);
}

/** With no id, of the newest run. With one, of that run. With two, from the first to the second. */
export async function diffRuns(store: Store, overview: Overview, ids: string[]): Promise<RunDiff> {
  const { state, stored } = overview;
  const rollout = stored.resource.metadata.name;
  const named = ids.map((id) => findRun(overview, id));
  const run = named.at(-1) ?? state?.run ?? state?.queued;
  if (!state || !run)
    throw new TidewayError(
      'NotFound',
      `rollout ${rollout} has had no run: \`tideway plan\` shows what a file would change`,
    );
  const base = named.at(-2);
  const [plan, basePlan] = await Promise.all([
    readPlan(store, rollout, run.plan),
    base && readPlan(store, rollout, base.plan),
  ]);
  const names = [...new Set([...plan.targets, ...(basePlan?.targets ?? [])].map(({ name }) => name))].sort(
    byText,
  );
  const known = await readClusters(store, rollout, run.serial, names);
  const [undone, earlier, after] = await Promise.all([
    base ? undefined : beforeRollback(store, overview, run),
    base && basePlan
      ? afterRun(store, state, base, basePlan)
      : run.phase === 'Queued'
        ? givenBeforeNextRun(store, rollout, state, known, true)
        : beforeRun(store, state, run, plan, known),
    base ? afterRun(store, state, run, plan) : planned(run, plan),
  ]);

  const sidesOf = (name: string): [Choice | undefined, Choice | undefined] => {
    const hadIt = !base && known.get(name)?.inRun?.reasonCode === 'AlreadyFinished';
    return [hadIt ? after(name) : (undone?.(name) ?? earlier(name)), after(name)];
  };
  return {
    rollout,
    base: base?.id,
    run: run.id,
    ...(await diffClusters(store, state, names, known, sidesOf)),
  };
}

/** What differs in each cluster, with clusters that have the same difference together. */
export async function diffClusters(
  store: Store,
  state: RolloutState,
  names: string[],
  known: ReadonlyMap<string, ClusterInput>,
  sidesOf: (cluster: string) => [Choice | undefined, Choice | undefined],
): Promise<Pick<RunDiff, 'changes' | 'unchanged'>> {
  const groups = new Map<
    string,
    { from: Choice; to: Choice; original: ContainerImage[]; clusters: string[] }
  >();
  for (const name of names) {
    const [from, to] = sidesOf(name);
    if (!from || !to || from.revision === to.revision) continue;
    const original = originalImages(known.get(name)?.observation?.versions);
    const key = JSON.stringify([from.revision, from.images, to.revision, to.images, original]);
    groups
      .set(key, groups.get(key) ?? { from, to, original, clusters: [] })
      .get(key)
      ?.clusters.push(name);
  }
  const contentOf = memoize((revision: string) => readContent(store, contentKey(state, revision)));
  const sideOf = async (choice: Choice): Promise<Side> => ({
    ...choice,
    content: choice.content ?? (choice.revision === ORIGINAL ? undefined : await contentOf(choice.revision)),
  });
  const changes = new Map<string, RevisionDiff>();
  for (const { from, to, original, clusters } of groups.values()) {
    const diff = diffRevisions(await sideOf(from), await sideOf(to), original);
    const key = digest(diff);
    changes.set(key, { clusters: [...(changes.get(key)?.clusters ?? []), ...clusters], ...diff });
  }
  const changed = [...changes.values()].reduce((count, { clusters }) => count + clusters.length, 0);
  return {
    changes: [...changes.values()],
    unchanged: names.length - changed,
  };
}
