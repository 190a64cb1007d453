import { digest } from '../../base/digest.ts';
import { own } from '../../base/values.ts';
import type { ChangeSpec } from '../../changes/content.ts';
import { ambiguityOf, isBare, templateImages } from '../../changes/images.ts';
import type { Rendering } from '../../changes/kind.ts';
import { imagesOf, rendererOf, traitsOf } from '../../changes/registry.ts';
import type { Named } from '../../resources/match.ts';
import { strategyOf } from '../../resources/resource.ts';
import type { StrategySpec } from '../../resources/strategy.ts';
import type { Plan, Target } from '../../state/plan.ts';
import { isActive, type Run } from '../../state/run.ts';
import { refusal } from '../../text/refusals.ts';
import {
  type ChangeSet,
  clusterIn,
  fullStateOf,
  isConfined,
  pastRuns,
  specById,
  updateRecord,
} from '../change-set.ts';
import { approvalsOfSpec } from '../gates/approval.ts';
import { withAnalyses } from '../plan/analyses.ts';
import { buildPlan } from '../plan/build.ts';
import { hasPodBatches } from '../run/check.ts';
import { type RunRequest, createRun } from '../run/lifecycle.ts';
import { keepContent } from './keep-content.ts';

/** The author of the runs that no person started. */
export const AUTOMATIC = 'tideway';

/** A run lists no more images than this. */
export const MOST_IMAGES = 50;

export function deliveredImages(rendering: Rendering): string[] {
  if (rendering.images) return rendering.images.slice(0, MOST_IMAGES);
  const { content } = rendering;
  return content.type === 'manifests' ? templateImages(content.change.objects).slice(0, MOST_IMAGES) : [];
}

/** A table shows only two of a run's images, so a longer list begins with those that `before` lacks. */
export function changedFirst(images: string[], before: string[] = []): string[] {
  const isOld = (image: string): number => Number(images.length > 2 && before.includes(image));
  return images.toSorted((a, b) => isOld(a) - isOld(b)).slice(0, MOST_IMAGES);
}

/** Refuses a new image for a bare container name that, as the clusters at rest were last seen, means different programs. */
function refuseIfAmbiguous(changes: ChangeSet, spec: ChangeSpec, clusters: Named[]): void {
  if (spec.type !== 'workloads') return;
  const { good } = changes.state;
  const before = good && imagesOf(specById(changes, good.specId));
  const images = Object.entries(imagesOf(spec)).filter(
    ([key, image]) => !isBare(key) || own(before, key) !== image,
  );
  for (const { name } of clusters) {
    const { record, observation } = clusterIn(changes, name);
    const seen = record?.moving === undefined ? observation?.versions : undefined;
    if (!seen || seen.length < 2) continue;
    const containers = seen.flatMap(({ name: workload, images: running }) =>
      spec.change.names?.includes(workload) === false ? [] : running.map((one) => ({ workload, ...one })),
    );
    const ambiguity = ambiguityOf(Object.fromEntries(images), containers);
    if (ambiguity) throw ambiguity.error;
  }
}

/** Stores the spec, and returns its id. */
export function keepSpec(changes: ChangeSet, spec: ChangeSpec): string {
  const id = digest(spec);
  changes.specs.set(id, spec);
  return id;
}

export type ClusterRenderer = (cluster: Named) => Rendering & Pick<Target, 'source'>;

/** What each cluster should have of a spec, with any change made in the cluster as it was last seen. */
export function clusterRendererOf(changes: ChangeSet, spec: ChangeSpec): ClusterRenderer {
  const render = rendererOf(spec);
  const { follows } = traitsOf(spec);
  return (cluster) => {
    if (!follows) return render(cluster);
    const source = clusterIn(changes, cluster.name).observation?.source?.version;
    return { ...render(cluster, source), source };
  };
}

export function strategyNamed(changes: ChangeSet, strategy = changes.spec.strategy): StrategySpec {
  const found = strategyOf({ ...changes.spec, strategy }, changes.input.fleet);
  if (!found) throw refusal('StrategyMissing', strategy);
  return found;
}

/** A spec for some clusters, under a strategy. */
export interface Delivery {
  spec: ChangeSpec;
  clusters: Named[];
  strategy: StrategySpec;
}

/** The plan that a run would have, with the content of its revisions. Throws why there can be none. */
export function planFor(
  changes: ChangeSet,
  { spec, clusters, strategy }: Delivery,
  kind: Run['kind'],
): { plan: Plan; renderings: Rendering[] } {
  const { follows, workloadNames, objects, requires: needed } = traitsOf(spec);
  const requires = isConfined(changes) && objects ? [...(needed ?? []), 'Confinement'] : needed;
  if (kind === 'Release') refuseIfAmbiguous(changes, spec, clusters);
  const render = clusterRendererOf(changes, spec);
  const renderings = new Map<string, Rendering>();
  const targetFor = (cluster: Named): Omit<Target, 'name' | 'group'> => {
    const rendering = render(cluster);
    const { revision, source, configs, variants } = rendering;
    renderings.set(revision, rendering);
    const seen = clusterIn(changes, cluster.name).observation?.source?.images;
    const held = follows && seen && [...new Set([...Object.values(imagesOf(spec)), ...seen])];
    // With configs or variants, images can differ from cluster to cluster.
    return { revision, source, configs, images: configs || variants ? deliveredImages(rendering) : held };
  };
  const coverage = { workloadNames, allowEmptyBatches: kind === 'CatchUp' };
  const plan = buildPlan(changes.spec, strategy, clusters, targetFor, coverage);
  const features = plan.traffic ? [...(requires ?? []), 'Traffic'] : requires;
  return {
    plan: withAnalyses(features ? { ...plan, requires: features } : plan, changes.input.fleet),
    renderings: [...renderings.values()],
  };
}

const MOST_COAUTHORS = 50;

/** Who has edited the rollout, or asked for a run, since its last release that succeeded, or released this very spec. */
function coauthorsOf(
  changes: ChangeSet,
  spec: ChangeSpec,
  { kind, by, coauthors = [] }: Pick<Run, 'kind' | 'by' | 'coauthors'>,
): string[] | undefined {
  const { state, input } = changes;
  if (kind === 'CatchUp') return state.good?.authors;
  // A spec that follows the clusters stays the same from one release to the next.
  const isRepeated = !traitsOf(spec).follows && digest(spec) === state.good?.specId;
  const runs = [...pastRuns(changes), state.run, state.queued].flatMap((run) =>
    run?.kind === 'Release' ? run : [],
  );
  const sinceMs = Math.max(0, ...runs.flatMap((run) => (run.succeeded ? run.createdAtMs : [])));
  // A canceled run's trigger images are taken back, but those of a failed or superseded one stay.
  const unfinished = runs.filter(
    (run) => !run.succeeded && run.createdAtMs >= sinceMs && !['Canceled', 'RolledBack'].includes(run.phase),
  );
  const names = new Set([
    ...coauthors,
    ...((isRepeated && state.good?.authors) || []),
    ...Object.entries(input.rollout.editors ?? {}).flatMap(([name, atMs]) => (atMs > sinceMs ? name : [])),
    ...unfinished.flatMap((run) => [run.by, ...(run.coauthors ?? [])]),
  ]);
  const others = [...names].filter((name) => name !== by && name !== AUTOMATIC);
  return others.length > 0 ? others.slice(0, MOST_COAUTHORS) : undefined;
}

/** Creates a release or a catch-up. If there can be none, it throws before it has changed anything. */
export function planRun(
  changes: ChangeSet,
  delivery: Delivery,
  request: Omit<RunRequest, 'images' | 'checks' | 'desired'>,
): Run {
  const { state } = changes;
  const { spec, clusters } = delivery;
  const { plan, renderings } = planFor(changes, delivery, request.kind);
  const byRevision = new Map(renderings.map((rendering) => [rendering.revision, rendering]));
  for (const { name, revision } of plan.targets) {
    const rendering = byRevision.get(revision);
    if (rendering) keepContent(changes, rendering, name);
  }
  const id = keepSpec(changes, spec);
  // A release may end before it reaches a deferred cluster, which is then still owed its catch-up.
  const owed = request.kind === 'CatchUp' ? { deferred: undefined } : {};
  for (const { name, revision } of plan.targets)
    updateRecord(changes, name, { offered: revision, specId: id, ...owed });
  if (request.kind === 'Release') state.offered = id;
  const seen = clusters.flatMap(({ name }) => clusterIn(changes, name).observation?.source?.images ?? []);
  const images = new Set([...Object.values(imagesOf(spec)), ...seen, ...renderings.flatMap(deliveredImages)]);
  // The clusters may carry the stamps of a history that this Redis has lost.
  const unproven = state.trust !== 'vouched' && !state.good;
  const coauthors = coauthorsOf(changes, spec, request);
  const isRelease = request.kind === 'Release';
  const isNew = (one: string): boolean =>
    !fullStateOf(changes).contents.has(one) && !changes.contentUse.has(one);
  const queued = isActive(state.run) && { ...plan, introduces: [id, ...byRevision.keys()].filter(isNew) };
  return createRun(changes, queued || plan, {
    ...request,
    coauthors,
    approvals: isRelease ? undefined : approvalsOfSpec(state, id),
    confined: isConfined(changes) || undefined,
    images: changedFirst([...images], state.run?.images),
    checks: unproven || traitsOf(spec).checks || hasPodBatches(plan) || plan.traffic !== undefined,
    desired: {
      specId: id,
      images: state.images,
      authors: isRelease ? [request.by, ...(coauthors ?? [])] : coauthors,
    },
  });
}
