// `tideway get versions`: what runs where, as the executors have observed it.
import memoize from 'memoize';
import { ADMINISTRATOR, allows } from '../access/allows.ts';
import { mapBounded } from '../base/concurrency.ts';
import { digest } from '../base/digest.ts';
import { TidewayError, messageOf, rejectInput } from '../base/errors.ts';
import { byText } from '../base/values.ts';
import type { Content } from '../changes/content.ts';
import { trialContent } from '../changes/custom-kind.ts';
import { changeSpecOf, rendererOf } from '../changes/registry.ts';
import type { ClusterInput } from '../engine/cluster-input.ts';
import { type Named, Selector, selects, matches } from '../resources/match.ts';
import { Rollout, RolloutSpec, specOf } from '../resources/resource.ts';
import { parseSelector } from '../resources/selector-text.ts';
import { ORIGINAL } from '../state/assignment.ts';
import { missingFeatures } from '../state/features.ts';
import { isOnline } from '../state/heartbeat.ts';
import type { RolloutState } from '../state/rollout-state.ts';
import { Run } from '../state/run.ts';
import { WorkloadVersions } from '../state/versions.ts';
import { type Store, redisNow } from '../store/connection.ts';
import { readFleet, readKind, requireResource, readClusterLabels } from '../store/resources.ts';
import { readClusters, readPastRuns, readState } from '../store/rollout-reads.ts';
import { shortRevision } from '../text/phrases.ts';
import { readCurrentSpec, readDesiredSpec } from './desired-spec.ts';
import { freshnessOf } from './run-status.ts';
import { VersionItem, VersionList, VersionsOptions } from './version-views.ts';
import { timeOf } from './views.ts';

/** A cluster that no run has reached has no observation, so its executor is asked. These bound that. */
const ASKED = { most: 50, timeoutMs: 3000 };
const ROLLOUTS_AT_ONCE = 16;
/** The longest that a list waits for executors. */
export const LONGEST_VERSIONS_MS = Math.ceil(ASKED.most / ROLLOUTS_AT_ONCE) * ASKED.timeoutMs;

interface Scope {
  store: Store;
  clusters: Named[];
  nowMs: number;
  selector: Selector | undefined;
  /** How many more executors may be asked. */
  asksLeft: number;
  /** Whether the selector has matched any cluster. */
  matched: boolean;
}

function itemsOf(
  rollout: string,
  cluster: string,
  versions: WorkloadVersions[],
  rest: Pick<VersionItem, 'revision' | 'run' | 'observedAt'>,
): VersionItem[] {
  return versions.map(({ name, kind, namespace, images }) => ({
    rollout,
    cluster,
    workload: name,
    kind,
    namespace,
    images,
    ...rest,
  }));
}

/** A record of an older version has only the serial of its run. */
function standingOf(
  { record }: ClusterInput,
  runs: Run[],
): Pick<VersionItem, 'revision' | 'run' | 'rolledBack'> {
  const revision = record?.moving ?? record?.finished;
  const serial = record?.moving === undefined ? record?.finishedIn : record.assigned?.serial;
  const run = record?.movedBy ?? runs.find((one) => one.serial === serial)?.id;
  return {
    revision: revision ? shortRevision(revision) : null,
    run: run ?? null,
    rolledBack: record?.undone && true,
  };
}

/** Manifests that were rolled back to what was there before Tideway name no workload, though its pods still run. */
function reportedVersions({ record, observation }: ClusterInput): WorkloadVersions[] | undefined {
  const versions = observation?.versions;
  return record?.finished === ORIGINAL && versions?.length === 0 ? undefined : versions;
}

/** Whether the rollout chooses workloads by a selector, and its last edit is in no run yet. */
async function hasUnreleasedSelector(
  store: Store,
  spec: RolloutSpec,
  state: RolloutState | undefined,
): Promise<boolean> {
  if (state?.offered === undefined || !(spec.workloads ?? spec.config?.workloads)?.selector) return false;
  return digest(await readDesiredSpec(store, changeSpecOf(spec), state)) !== state.offered;
}

/**
 * A delivered workload that has drifted may have lost the label by which it is watched.
 * One that an edit has added is not watched until a run reaches its cluster, and one that is yet to be adopted until it is applied.
 */
function mayLackWorkloads({ observation, record }: ClusterInput, spec: RolloutSpec): boolean {
  const { drift = [], versions = [] } = observation ?? {};
  const { names = [], selector } = spec.workloads ?? spec.config?.workloads ?? {};
  if (!spec.workloads && !spec.config && record?.finished === undefined) return true;
  if (selector && record?.offered !== record?.assigned?.revision) return true;
  return drift.length > 0 || names.some((name) => !versions.some((one) => one.name === name));
}

/** The versions as the cluster's executor sees them now, or why they are not known. */
async function askVersions(
  scope: Scope,
  rollout: string,
  cluster: Named,
  { heartbeat }: ClusterInput,
  renderer: () => Promise<(cluster: Named) => Content>,
): Promise<WorkloadVersions[] | string> {
  if (!isOnline(heartbeat, scope.nowMs)) return 'its executor is offline';
  if (missingFeatures(['WorkloadImages'], heartbeat.features).length > 0)
    return 'its executor is too old: upgrade it';
  if (scope.asksLeft-- <= 0) return 'no run has reached it yet';
  // Loaded here, because the queues slow the start of the command.
  const { askExecutor } = await import('./ask-executor.ts');
  const trial = { analyses: {}, content: (await renderer())(cluster) };
  const answer = await askExecutor(scope.store, rollout, cluster.name, trial, ASKED.timeoutMs);
  return typeof answer === 'string' ? answer : (answer.versions ?? 'its pods cannot be read');
}

async function versionsOf(scope: Scope, resource: Rollout): Promise<VersionList> {
  const { store, nowMs, selector } = scope;
  const { name: rollout, labels } = resource.metadata;
  const clusters = scope.clusters.filter(
    (cluster) =>
      matches(resource.spec.clusters, cluster) &&
      (!selector || selects(selector, { ...labels, ...cluster.labels })),
  );
  scope.matched ||= clusters.length > 0;
  const [state, past, known] = await Promise.all([
    readState(store, rollout),
    readPastRuns(store, rollout),
    readClusters(
      store,
      rollout,
      undefined,
      clusters.map(({ name }) => name),
    ),
  ]);
  const runs = [...past, ...(state?.run ? [state.run] : [])];
  const selectsUnwatched = await hasUnreleasedSelector(store, resource.spec, state);
  const renderer = memoize(async () => {
    const fleet = await readFleet(store);
    const render = rendererOf(await readCurrentSpec(store, resource, state, fleet));
    return (cluster: Named) => trialContent(render(cluster).content, fleet);
  });
  const unknown = new Map<string, string[]>();
  const items = await Promise.all(
    clusters.map(async (cluster) => {
      const found = known.get(cluster.name) ?? {};
      const reported = reportedVersions(found);
      const asked =
        !reported || selectsUnwatched || mayLackWorkloads(found, resource.spec)
          ? await askVersions(scope, rollout, cluster, found, renderer).catch(messageOf)
          : reported;
      const versions = typeof asked === 'string' ? (reported ?? asked) : asked;
      const { observedAt = timeOf(nowMs), stale } = versions === reported ? freshnessOf(found, nowMs) : {};
      if (typeof versions !== 'string')
        return itemsOf(rollout, cluster.name, versions, {
          ...standingOf(found, runs),
          observedAt,
          ...(stale && { stale }),
        });
      unknown
        .set(versions, unknown.get(versions) ?? [])
        .get(versions)
        ?.push(cluster.name);
      return [];
    }),
  );
  return {
    items: items.flat(),
    unknown: [...unknown].map(([reason, names]) => ({ rollout, clusters: names.sort(byText), reason })),
  };
}

export async function listVersions(
  store: Store,
  options: VersionsOptions,
  caller = ADMINISTRATOR,
): Promise<VersionList> {
  const selector = options.selector === undefined ? undefined : parseSelector(options.selector);
  if (options.rollout !== undefined) await requireResource(store, 'Rollout', options.rollout);
  const [{ readable, unreadable }, clusters, nowMs] = await Promise.all([
    readKind(store, 'Rollout', options.rollout),
    readClusterLabels(store),
    redisNow(store),
  ]);
  const scope = { store, clusters, nowMs, selector, asksLeft: ASKED.most, matched: false };
  const rollouts = [...readable]
    .filter(([, { resource }]) => allows(caller, 'read', resource.metadata))
    .sort(([a], [b]) => byText(a, b));
  const lists = await mapBounded(rollouts, ROLLOUTS_AT_ONCE, ([rollout, stored]) =>
    versionsOf(scope, { ...stored.resource, spec: specOf(stored) }).catch((error: unknown): VersionList => {
      // One rollout's damaged state must not hide the others.
      if (!(error instanceof TidewayError) || error.reasonCode !== 'RecordDamaged' || options.rollout)
        throw error;
      return { items: [], unknown: [{ rollout, clusters: [], reason: error.message }] };
    }),
  );
  if (selector && !scope.matched)
    rejectInput(
      `no cluster of ${options.rollout ? `rollout ${options.rollout}` : 'any rollout'} matches ${JSON.stringify(options.selector)}: compare it with \`tideway get clusters\``,
    );
  const damaged = unreadable
    .filter((one) => allows(caller, 'read', one))
    .map(({ name, problem }) => ({ rollout: name, clusters: [], reason: problem }));
  return {
    items: lists.flatMap(({ items }) => items),
    unknown: [...lists.flatMap(({ unknown }) => unknown), ...damaged],
  };
}
