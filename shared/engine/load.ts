// Reads the input of a decision: a few clusters for a report or a timer, and the full state for anything else.

import { wait, type Awaitable, type Procedure } from '../base/procedure.ts';
import { ChangeSpec } from '../changes/content.ts';
import { generationOf } from '../resources/resource.ts';
import { Plan } from '../state/plan.ts';
import { RolloutState, versionsSeen } from '../state/rollout-state.ts';
import { isActive } from '../state/run.ts';
import { subjectOf } from './commands/subject.ts';
import type { Cause, DecisionInput, FullState, Upstream } from './input.ts';
import { selectedClusters } from './plan/build.ts';
import { duePromotion, upstreamRunFor, whyNotPromotable } from './release/upstream-runs.ts';
import { nextCandidates } from './run/admission.ts';
import type { RolloutStorage } from './storage.ts';

/** What a planner remembers of a rollout. The state is used only while the store still has its version. */
export interface Cache {
  version: string;
  state: RolloutState | undefined;
  plans: Map<string, Plan>;
  specs: Map<string, ChangeSpec>;
}

export function emptyCache(): Cache {
  return { version: '', state: undefined, plans: new Map(), specs: new Map() };
}

export interface LoadRequest {
  cause: Cause;
  /** Clusters that asked to be looked at. */
  clusters?: string[];
  /** Load the full state, even if the cause does not call for it. */
  full?: boolean;
}

/** `decide` can also ask for the full state afterwards. */
function needsFullState(
  { state, versions, nowMs }: DecisionInput,
  { cause, clusters }: LoadRequest,
): boolean {
  if (cause.type !== 'look' && cause.type !== 'hook') return true;
  if (state.seen !== versions || nowMs >= (state.reconcileAtMs ?? Infinity)) return true;
  return state.listening && !isActive(state.run) && !(state.following && clusters?.length);
}

/** Leaves exactly `ids` in `cached`, reading the ones that it lacks. */
function* keepOnly<T>(
  cached: Map<string, T>,
  ids: (string | undefined)[],
  read: (id: string) => Awaitable<T>,
): Procedure<void> {
  for (const id of cached.keys()) if (!ids.includes(id)) cached.delete(id);
  for (const id of ids) if (id !== undefined && !cached.has(id)) cached.set(id, yield* wait(read(id)));
}

function* loadUpstreams(
  storage: RolloutStorage,
  { rollout, state }: DecisionInput,
  cause: Cause,
): Procedure<Pick<FullState, 'from' | 'after'>> {
  const { spec } = rollout.resource;
  const after = new Map<string, Upstream | undefined>();
  for (const name of spec.after ?? []) after.set(name, yield* wait(storage.readUpstream(name)));
  const from = spec.from === undefined ? undefined : yield* wait(storage.readUpstream(spec.from));
  if (!from?.state) return { from, after };
  const run =
    cause.type === 'promote' ? upstreamRunFor(from, cause.promotion.run) : duePromotion(spec, state, from);
  const specId = run && !whyNotPromotable(run) ? run.desired?.specId : undefined;
  return {
    from: { ...from, spec: specId ? yield* wait(storage.readSpec(from.state, specId)) : undefined },
    after,
  };
}

function* loadFullState(
  storage: RolloutStorage,
  cache: Cache,
  input: DecisionInput,
  cause: Cause,
): Procedure<DecisionInput> {
  const { state, rollout, fleet } = input;
  const { past, recorded, contents } = yield* wait(storage.readHistory());
  const command = cause.type === 'command' ? cause.command : undefined;
  const subject = command ? subjectOf(state, past, command) : state.run;
  const target = [...past, state.run].findLast((run) => run && run.id === command?.to);
  const runs = [state.run, state.queued, subject, target, ...past.filter(({ kept }) => kept)];
  // These leave the history with the next run, and their plans say what content goes with them.
  const expiring = past.slice(0, Math.max(0, past.length + 1 - rollout.resource.spec.historyLimit));
  const planIds = [...runs, ...expiring.filter(({ startedAtMs }) => startedAtMs === undefined)].map(
    (run) => run?.plan,
  );
  const specIds = [state.good, state.pin, ...runs.flatMap((run) => [run?.desired, run?.before])].map(
    (ref) => ref?.specId,
  );
  yield* keepOnly(cache.plans, planIds, (id) => storage.readPlan(id));
  yield* keepOnly(cache.specs, specIds, (id) => storage.readSpec(state, id));

  const names = new Set<string>();
  for (const plan of cache.plans.values()) for (const { name } of plan.targets) names.add(name);
  for (const { name } of selectedClusters(rollout.resource.spec, fleet)) names.add(name);
  for (const name of recorded) names.add(name);
  const clusters = yield* wait(storage.readClusters(subject?.serial, [...names]));
  const upstreams = yield* loadUpstreams(storage, input, cause);
  const full = { past, loadedRunSerial: subject?.serial, specs: cache.specs, contents, ...upstreams };
  return { ...input, clusters, full };
}

/**
 * Returns nothing if the rollout does not exist. A report costs one round trip: the head, with the clusters
 * that are named, due, or next in line. Further reads may mix moments. The commit's version check catches that,
 * and `retryIfOvertaken` does if the decision throws.
 */
export function* load(
  storage: RolloutStorage,
  cache: Cache,
  request: LoadRequest,
): Procedure<DecisionInput | undefined> {
  const { cause, full } = request;
  const clusters =
    cause.type === 'hook' && cause.cluster !== undefined ? [cause.cluster] : (request.clusters ?? []);
  const knownRun = cache.state?.run;
  const knownPlan = knownRun && cache.plans.get(knownRun.plan);
  const next =
    knownPlan && isActive(knownRun) ? nextCandidates(knownPlan, knownRun, clusters.length + 1) : [];
  const head = yield* wait(storage.readHead(cache.version, [...clusters, ...next]));
  if (head.version !== cache.version) [cache.version, cache.state] = [head.version, head.state];
  const resources = yield* wait(storage.readResources(head));
  if (!resources) return undefined;

  const input: DecisionInput = {
    ...resources,
    nowMs: head.nowMs,
    graceUntilMs: head.graceUntilMs,
    versions: versionsSeen(generationOf(resources.rollout), head.fleetVersion, head.nudge),
    state: cache.state ?? storage.newState(),
    plans: cache.plans,
    clusters: head.clusters,
  };
  if (full || needsFullState(input, request)) return yield* loadFullState(storage, cache, input, cause);
  const { run } = input.state;
  if (isActive(run) && !cache.plans.has(run.plan))
    cache.plans.set(run.plan, yield* wait(storage.readPlan(run.plan)));
  return input;
}

const MOST_ATTEMPTS = 10;

/**
 * Runs `attempt`, which loads into `cache` and decides. If another planner commits between two of its reads, a plan
 * can be missing, or the clusters can be ahead of the run. So an error counts only if nothing was committed meanwhile.
 */
export function* retryIfOvertaken<T>(
  storage: RolloutStorage,
  cache: Cache,
  attempt: () => Procedure<T>,
): Procedure<T> {
  for (let attempts = 1, failedAt: string | undefined; ; attempts++) {
    try {
      return yield* attempt();
    } catch (error) {
      const version = yield* wait(storage.readVersion());
      if (version === cache.version || version === failedAt || attempts === MOST_ATTEMPTS) throw error;
      failedAt = version;
    }
  }
}
