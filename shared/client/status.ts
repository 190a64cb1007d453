import { cachePerObject } from '../base/cache.ts';
import { same } from '../base/digest.ts';
import { TidewayError } from '../base/errors.ts';
import { subjectOf } from '../engine/commands/subject.ts';
import type { ClusterInput } from '../engine/cluster-input.ts';
import { selectedClusters } from '../engine/plan/build.ts';
import { overrideImages } from '../engine/release/desired.ts';
import { changeTypeOf, generationOf, type Rollout, specOf, type Stored } from '../resources/resource.ts';
import type { Plan } from '../state/plan.ts';
import { type RolloutState } from '../state/rollout-state.ts';
import { isActive, type Run } from '../state/run.ts';
import { redisNow, type Store } from '../store/connection.ts';
import { readFleet, requireResource } from '../store/resources.ts';
import {
  readClusters,
  readPastRuns,
  readPlan,
  readRecordedClusters,
  readSpec,
  readState,
  readVersionsToSee,
} from '../store/rollout-reads.ts';
import { shortRevision, some } from '../text/phrases.ts';
import { configStatus, placementStatuses } from './addon-status.ts';
import { attentionOf } from './attention.ts';
import { commandsOf } from './available-commands.ts';
import { readCurrentSpec } from './desired-spec.ts';
import { runWithProgress } from './run-progress.ts';
import { freshnessOf, runStatus, runSummary, trafficOf, warningsOf } from './run-status.ts';
import {
  timeOf,
  withReasonCode,
  type ClusterStanding,
  type RolloutStatus,
  type RolloutSummary,
  type RunSummary,
} from './views.ts';

/** A rollout without its clusters: cheap to read, whatever the size of the fleet. */
export interface Overview {
  stored: Stored<Rollout>;
  /** The kind of its change, which may be a promoted one. */
  type: RolloutSummary['type'];
  state: RolloutState | undefined;
  /** Every run that is kept, a queued one included, oldest first. */
  runs: Run[];
  /** Whether a planner has seen the current spec and fleet. */
  observed: boolean;
}

async function readOverview(store: Store, name: string): Promise<Overview> {
  const [stored, versions, state, past] = await Promise.all([
    requireResource(store, 'Rollout', name),
    readVersionsToSee(store, name),
    readState(store, name),
    readPastRuns(store, name),
  ]);
  const live = [state?.run, state?.queued].flatMap((run) => run ?? []);
  const runs = [...past.filter((run) => !live.some(({ serial }) => serial === run.serial)), ...live];
  const observed =
    versions?.current.startsWith(`${generationOf(stored)}@`) === true &&
    (versions.isSettled || state?.seen === versions.current);
  const type =
    changeTypeOf(stored.resource.spec) ?? (await readCurrentSpec(store, stored.resource, state)).type;
  return {
    type: type === 'promoted' ? 'workloads' : type,
    stored,
    state,
    runs: runs.sort((a, b) => a.serial - b.serial),
    observed,
  };
}

export function findRun({ stored, runs }: Overview, id: string): Run {
  const run = runs.findLast((candidate) => candidate.id === id);
  if (run) return run;
  const latest = some(runs.map((other) => other.id).reverse(), 5);
  const kept = runs.length > 0 ? `its latest runs are ${latest}` : 'it has no run yet';
  throw new TidewayError('NotFound', `rollout ${stored.resource.metadata.name} has no run "${id}"; ${kept}`);
}

function phaseOf({ stored, state }: Overview): RolloutSummary['phase'] {
  if (state?.terminating) return 'Terminating';
  if (stored.resource.spec.disabled) return 'Disabled';
  return isActive(state?.run) ? 'Progressing' : 'Initialized';
}

function commonFields(overview: Overview): Omit<RolloutSummary, 'run'> {
  const { stored, state, runs, observed } = overview;
  const { from } = stored.resource.spec;
  const release = state?.run?.partial ? subjectOf(state, runs) : undefined;
  const isStopped =
    release?.kind === 'Release' && release.phase === 'Failed' && release.undoneBy === undefined;
  return {
    name: stored.resource.metadata.name,
    labels: stored.resource.metadata.labels,
    upstream: from === undefined ? undefined : { rollout: from, promoted: state?.promoted?.id },
    type: overview.type,
    phase: phaseOf(overview),
    conditions: state?.conditions.map(withReasonCode) ?? [],
    observed,
    images: overrideImages(state?.images ?? {}),
    queued: state?.queued ? runSummary(state.queued, runs) : null,
    stopped: isStopped ? runSummary(release, runs) : undefined,
  };
}

export function rolloutSummary(store: Store, name: string): Promise<RolloutSummary> {
  return withOverview(store, name, async (overview) => {
    const run = overview.state?.run;
    const summary = {
      ...commonFields(overview),
      run: run ? await runWithProgress(store, name, run, overview.runs) : null,
    };
    return { ...summary, attention: await attentionOf(store, overview, summary) };
  });
}

export async function runHistory(store: Store, name: string): Promise<RunSummary[]> {
  const { runs } = await readOverview(store, name);
  return runs.map((run) => runSummary(run, runs));
}

function restingStatusOf(name: string, known: ClusterInput, nowMs: number): ClusterStanding {
  const { record, observation } = known;
  const listed = (items: string[] | undefined): string[] | undefined => (items?.length ? items : undefined);
  return {
    name,
    revision: record?.finished && shortRevision(record.finished),
    images: listed(record?.finishedImages),
    ...freshnessOf(known, nowMs),
    // A cluster that was rolled back by itself gets no catch-up.
    deferred: record?.undone ? undefined : record?.deferred,
    rolledBackBy: record?.undone?.run,
    drift: listed(observation?.drift),
    held: listed(observation?.held),
    traffic: trafficOf(known),
    waiting: observation?.source?.waiting,
    warnings: warningsOf(known),
  };
}

async function addonStatus(
  store: Store,
  { stored, state }: Overview,
  known: Map<string, ClusterInput>,
  nowMs: number,
): Promise<Partial<RolloutStatus>> {
  const fleet = await readFleet(store);
  const wanted = await readCurrentSpec(store, stored.resource, state, fleet);
  if (wanted.type !== 'addon') return {};
  const good = state?.good && (await readSpec(store, state, state.good.specId));
  const selected = selectedClusters(specOf(stored), fleet);
  const clusters = selected.map((cluster) => {
    const found = known.get(cluster.name) ?? {};
    return { ...restingStatusOf(cluster.name, found, nowMs), ...configStatus(wanted, cluster, found.record) };
  });
  return {
    clusters,
    placements: placementStatuses(wanted, good?.type === 'addon' ? good : undefined, selected, known),
  };
}

/** Every cluster that the plan or the rollout knows, with its state in this run. */
async function readKnownClusters(
  store: Store,
  name: string,
  run?: Run,
  plan?: Plan,
): Promise<Map<string, ClusterInput>> {
  const recorded = await readRecordedClusters(store, name);
  const names = new Set([...(plan?.targets.map((target) => target.name) ?? []), ...recorded.sort()]);
  return readClusters(store, name, run?.serial, [...names]);
}

/** The status with `run` as its run: by default the newest that has started. */
export async function rolloutStatus(
  store: Store,
  overview: Overview,
  run = overview.state?.run,
): Promise<RolloutStatus> {
  const { stored, state, runs } = overview;
  const { name } = stored.resource.metadata;
  const readRun = cachePerObject(async (one: Run) => {
    const plan = await readPlan(store, name, one.plan);
    return { plan, clusters: await readKnownClusters(store, name, one, plan) };
  });
  const [loaded, nowMs] = await Promise.all([run && readRun(run), redisNow(store)]);
  const known = loaded?.clusters ?? (await readKnownClusters(store, name));
  if (run && [...known.values()].some(({ inRun }) => inRun && inRun.batch > run.batch))
    throw new TidewayError('Unavailable', `run ${run.id} moved on while its status was read: try again`);
  // Observations describe the present, so they are left out for an earlier run.
  const earlier = run !== state?.run;
  const runClusters = earlier
    ? new Map([...known].map(([at, { inRun, heartbeat }]) => [at, { inRun, heartbeat }]))
    : known;
  return {
    ...commonFields(overview),
    now: timeOf(nowMs),
    run: run && loaded ? runStatus(run, runs, loaded.plan, runClusters, nowMs) : null,
    clusters: [...known].flatMap(([cluster, found]) =>
      found.record ? restingStatusOf(cluster, found, nowMs) : [],
    ),
    ...(overview.type === 'addon' && (await addonStatus(store, overview, known, nowMs))),
    commands: state ? await commandsOf(stored.resource, state, runs, readRun) : [],
  };
}

/** Calls `read` with the rollout's overview. It retries if `read` fails because a commit changed the rollout meanwhile. */
export async function withOverview<T>(
  store: Store,
  name: string,
  read: (overview: Overview) => Promise<T>,
): Promise<T> {
  for (let overview = await readOverview(store, name); ;) {
    try {
      return await read(overview);
    } catch (error) {
      if (!(error instanceof TidewayError) || error.code !== 'Unavailable') throw error;
      const latest = await readOverview(store, name);
      if (same(latest.runs, overview.runs) && same(latest.state, overview.state)) throw error;
      overview = latest;
    }
  }
}
