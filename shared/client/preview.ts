import type { Caller } from '../access/allows.ts';
import { digest } from '../base/digest.ts';
import { TidewayError } from '../base/errors.ts';
import { runProcedure } from '../base/procedure.ts';
import { byText } from '../base/values.ts';
import type { Rendering } from '../changes/kind.ts';
import { hasFinished } from '../engine/cluster-input.ts';
import { covers, policiesFor } from '../engine/gates/approval.ts';
import type { DecisionInput } from '../engine/input.ts';
import { resolveBatch, stepsOf } from '../engine/plan/batches.ts';
import { predict, type Prediction } from '../engine/predict.ts';
import { matches } from '../resources/match.ts';
import type { Source } from '../resources/parse.ts';
import { type Fleet, type Rollout, specOf, type Stored } from '../resources/resource.ts';
import type { Images } from '../resources/scalars.ts';
import { ORIGINAL } from '../state/assignment.ts';
import type { Plan } from '../state/plan.ts';
import { contentKey, RolloutState } from '../state/rollout-state.ts';
import type { Store } from '../store/connection.ts';
import { readContent } from '../store/content.ts';
import { readResources } from '../store/resources.ts';
import { rolloutStorage } from '../store/rollout-storage.ts';
import { shortRevision } from '../text/phrases.ts';
import { availabilityOf, withCountdown } from '../windows/availability.ts';
import { previewConfig, type ConfigPreview } from './config-preview.ts';
import { type HookPreview, hookPreviews } from './delivery-notes.ts';
import { type ClusterDryRuns, dryRunsOf } from './dry-runs.ts';
import { objectChanges, type ObjectChange } from './manifest-diff.ts';
import { movingWorkloads, podsOfBatch, type PodsPreview } from './preview-pods.ts';
import { batchShapes } from './run-status.ts';
import { validateApply, type ValidatedApply } from './validate-apply.ts';
import type { BatchShape } from './views.ts';

/** The change that some clusters would get, compared with the revision that Tideway last finished there. */
export interface RevisionChange {
  clusters: string[];
  from: string | undefined;
  to: string;
  objects: ObjectChange[];
  config?: ConfigPreview;
  variants?: string[];
  hooks?: HookPreview[];
  /** Changes by other writers in clusters that had this revision. A trigger would repair them. */
  drift?: string[];
}

export interface ClusterPreview {
  name: string;
  group?: string;
  /** It has finished this revision already, and would not be touched. */
  untouched: boolean;
  /** Why it could not start now. */
  waits?: string;
  /** The ApprovalPolicies that it would wait for. */
  approvals?: string[];
  /** The pod count at each step, for the workloads whose size is known. */
  pods: PodsPreview[];
}

export interface RolloutPreview {
  name: string;
  /** Whether applying would start a run, and if not, what would. */
  outcome: string;
  /** That run would be a catch-up. The batches then hold only its clusters. */
  catchUp?: true;
  /** Images that triggers brought, which would still override those in the spec. */
  triggerImages: Images;
  batches: (BatchShape & { clusters: ClusterPreview[] })[];
  transitions: RevisionChange[];
  /** What the clusters themselves answered, if they were asked. */
  dryRuns?: ClusterDryRuns[];
}

export interface PlanOptions {
  server?: boolean;
}

export interface Preview {
  resources: ValidatedApply['resources'];
  rollouts: RolloutPreview[];
  warnings: string[];
}

function batchPreviews(
  plan: Plan,
  { clusters, fleet, nowMs, rollout }: DecisionInput,
  renderings: Map<string, Rendering>,
  edits: Map<string, ObjectChange[]>,
): RolloutPreview['batches'] {
  return batchShapes(plan).map((shape, index) => ({
    ...shape,
    clusters: resolveBatch(plan, index).members.map(({ name, group, revision }) => {
      const found = clusters.get(name) ?? {};
      const cluster = fleet.clusters.get(name)?.resource;
      const availability = cluster && availabilityOf(cluster, fleet, nowMs, false, rollout.resource.metadata);
      const content = renderings.get(revision)?.content;
      const workloads = content
        ? movingWorkloads(found.observation?.workloads ?? [], content, edits.get(name))
        : [];
      const approvals = policiesFor(fleet, rollout.resource.metadata).flatMap(({ metadata, spec }) =>
        covers(fleet, spec.clusters, { name }) ? metadata.name : [],
      );
      return {
        name,
        approvals: approvals.length > 0 ? approvals : undefined,
        group: plan.groups[group] || undefined,
        untouched: hasFinished(found, revision),
        waits:
          availability?.open === false
            ? withCountdown(availability.reason, availability.opensAtMs, nowMs)
            : undefined,
        pods: podsOfBatch(stepsOf(plan, name), index, workloads),
      };
    }),
  }));
}

/** The reason codes for which `plan` uses different words than the Triggered condition. */
const NO_RUN: Record<string, string> = {
  NoClusters: 'it matches no cluster',
  StrategyMissing: 'its Strategy is missing',
  NothingToRelease: 'it waits for a trigger to bring an image',
  NothingPromoted: 'it waits for a promotion',
  NoneWaiting: 'it waits for a change in the clusters',
  NoEdit: 'it waits for a change in the clusters',
  UpToDate: 'this spec has had its run; a trigger starts another',
};

const STARTS_A_RUN = 'applying starts a run';

function outcomeOf({ input, run, why, spec, release }: Prediction, transitions: RevisionChange[]): string {
  if (run) return STARTS_A_RUN;
  if (release && transitions.length === 0) return 'no run: every cluster has this revision already';
  if (why.reasonCode !== 'RunStarted') return `no run: ${NO_RUN[why.reasonCode ?? ''] ?? why.reason}`;
  const same = [input.state.queued, input.state.run].find((one) => one?.desired?.specId === digest(spec));
  return same ? `no run: run ${same.id} has this spec already` : `no run: ${why.reason}`;
}

async function transitionOf(
  store: Store,
  state: RolloutState,
  from: string | undefined,
  to: Rendering,
): Promise<RevisionChange> {
  const { revision, content } = to;
  const before = from ? await readContent(store, contentKey(state, from)) : undefined;
  const configBefore = before?.type === 'config' ? before.change : undefined;
  return {
    clusters: [],
    from: from && shortRevision(from),
    to: shortRevision(revision),
    objects: objectChanges(before, content, false),
    variants: to.variants,
    hooks: hookPreviews(content, from === undefined),
    config: content.type === 'config' ? previewConfig(content.change, configBefore) : undefined,
  };
}

async function previewRollout(
  store: Store,
  rollout: Stored<Rollout>,
  fleet: Fleet,
  { server }: PlanOptions,
): Promise<RolloutPreview> {
  const { name } = rollout.resource.metadata;
  const prediction = await runProcedure(predict(rolloutStorage(store, name), { rollout, fleet }));
  const { input, release, triggerImages } = prediction;
  const renderings = new Map(release?.renderings.map((rendering) => [rendering.revision, rendering]));
  const byRevisions = new Map<string, RevisionChange>();
  const edits = new Map<string, ObjectChange[]>();
  const targets = release?.plan.targets.toSorted((a, b) => byText(a.name, b.name)) ?? [];
  for (const { name: cluster, revision } of targets) {
    const known = input.clusters.get(cluster) ?? {};
    const to = renderings.get(revision);
    if (!to || hasFinished(known, revision)) continue;
    const from = known.record?.finished === ORIGINAL ? undefined : known.record?.finished;
    const key = `${from}/${revision}`;
    const transition = byRevisions.get(key) ?? (await transitionOf(store, input.state, from, to));
    byRevisions.set(key, transition);
    transition.clusters.push(cluster);
    for (const what of (from === revision && known.observation?.drift) || [])
      (transition.drift ??= []).push(`${cluster}: ${what}`);
    if (to.content.type === 'manifests' && from && from !== revision) edits.set(cluster, transition.objects);
  }
  const transitions = [...byRevisions.values()];
  const batches = release ? batchPreviews(release.plan, input, renderings, edits) : [];
  const catchUp = prediction.run?.kind === 'CatchUp' || undefined;
  const { from, triggerPolicy } = rollout.resource.spec;
  const later =
    from && triggerPolicy === 'Auto' && !prediction.run ? `; the next release of ${from} will start one` : '';
  return {
    name,
    outcome: `${outcomeOf(prediction, transitions)}${later}`,
    catchUp,
    triggerImages,
    batches: catchUp ? batches.map((batch) => ({ ...batch, breakpoint: false })) : batches,
    transitions,
    dryRuns: server && release ? await dryRunsOf(store, name, input, release.plan, renderings) : undefined,
  };
}

/** What applying would do. It changes nothing. */
export async function preview(
  store: Store,
  sources: readonly Source[],
  options: PlanOptions = {},
  caller?: Caller,
): Promise<Preview> {
  const { resources, changed, rollouts, fleet, warnings } = await validateApply(store, sources, { caller });
  const previews = await Promise.all(
    rollouts.map((rollout) => previewRollout(store, rollout, fleet, options)),
  );
  // A new or edited Cluster can start a run of any other rollout that selects it.
  const clusters = changed.flatMap(({ resource }) => (resource.kind === 'Cluster' ? resource.metadata : []));
  for (const [name, other] of clusters.length > 0 ? await readResources(store, 'Rollout') : []) {
    const selects = clusters.some((cluster) => matches(specOf(other).clusters, cluster));
    if (!selects || previews.some((one) => one.name === name)) continue;
    // The apply would succeed even if this rollout is damaged or cannot run.
    const found = await previewRollout(store, other, fleet, {}).catch((error: unknown) => {
      if (!(error instanceof TidewayError)) throw error;
    });
    if (found?.outcome === STARTS_A_RUN) previews.push(found);
  }
  return { resources, rollouts: previews, warnings };
}
