// The planner's loop for one rollout: load, decide, commit, dispatch. The simulation runs this same loop.

import { TidewayError } from '../base/errors.ts';
import { TRIGGER_ID_TTL_MS } from '../base/limits.ts';
import { wait, type Awaitable, type Procedure } from '../base/procedure.ts';
import { Answer } from '../state/rollout-state.ts';
import { refusal } from '../text/refusals.ts';
import type { Decision } from './change-set.ts';
import { effectOf } from './commands/expect.ts';
import { decide } from './decide.ts';
import type { DecisionInput, UserRequest } from './input.ts';
import { emptyCache, load, retryIfOvertaken, type Cache, type LoadRequest } from './load.ts';
import { renderAhead } from './render-ahead.ts';
import { commitOf, type Commit, type Committed, type RolloutStorage } from './storage.ts';

/** Something for the planner to decide about one rollout. */
export interface ReconcileRequest extends LoadRequest {
  /** The timer job has fired or may be lost, so another must be added. */
  rearm?: boolean;
  /** A user's request is not acted on after its sender has stopped waiting. */
  expiresAtMs?: number;
  /** Called after the first commit, however many more the rest of the work takes. Never called for a missing rollout. */
  onAnswer?: (answer: Answer) => void;
}

export interface ReconcileTarget {
  storage: RolloutStorage;
  cache: Cache;
  /** Adds the jobs that a commit calls for. */
  dispatch(commit: Commit, committed: Committed): Awaitable<void>;
}

const MOST_CONFLICTS = 100;

/** The answer to a request that has been acted on already. Throws if the request has expired. */
function* earlierAnswer(
  storage: RolloutStorage,
  { state, nowMs }: DecisionInput,
  request: UserRequest,
  expiresAtMs = Infinity,
): Procedure<Answer | undefined> {
  const earlier = state.answered.find(({ token }) => token === request.token);
  if (earlier) return earlier.answer;
  if (nowMs > expiresAtMs) throw refusal('Expired');
  if (request.type !== 'trigger' || request.trigger.id === undefined) return undefined;
  const { id, dryRun } = request.trigger;
  const takenAtMs = yield* wait(storage.readTriggerTime(id));
  if (takenAtMs === undefined || nowMs - takenAtMs > TRIGGER_ID_TTL_MS) return undefined;
  const preview = dryRun && effectOf(`starts nothing, since run ${id} was triggered before`);
  return { run: id, message: `run ${id} was triggered before, so nothing new starts`, ...preview };
}

type Outcome = { earlier: Answer } | { input: DecisionInput; decision: Decision };

/** Returns nothing if the rollout does not exist. */
function* loadAndDecide(
  { storage, cache }: ReconcileTarget,
  request: LoadRequest,
  expiresAtMs: number | undefined,
): Procedure<Outcome | undefined> {
  const { cause } = request;
  const input = yield* load(storage, cache, request);
  if (!input) return undefined;
  const earlier = 'token' in cause && (yield* earlierAnswer(storage, input, cause, expiresAtMs));
  if (earlier) return { earlier };
  if (input.full) yield* renderAhead(storage, input, cause);
  return { input, decision: decide(input, cause) };
}

function remember(cache: Cache, decision: Decision, version: string): void {
  Object.assign(cache, decision.deleted ? emptyCache() : { version, state: decision.state });
  for (const [id, plan] of decision.plans) if (plan) cache.plans.set(id, plan);
  for (const [id, spec] of decision.specs) cache.specs.set(id, spec);
}

/** Decides and commits until there is no more to do at once. */
export function* reconcile(target: ReconcileTarget, request: ReconcileRequest): Procedure<void> {
  const { storage, cache } = target;
  let next: LoadRequest = request;
  let earlier: Answer | undefined;
  for (let conflicts = 0; conflicts < MOST_CONFLICTS;) {
    const { cause } = next;
    const outcome = yield* retryIfOvertaken(storage, cache, () =>
      loadAndDecide(target, next, request.expiresAtMs),
    );
    if (!outcome) return void Object.assign(cache, emptyCache());
    if ('earlier' in outcome) {
      earlier = outcome.earlier;
      // The first delivery may have lost its jobs between the commit and the dispatch.
      next = { cause: { type: 'sweep' } };
      continue;
    }

    const { input, decision } = outcome;
    if (decision.dryRun && decision.answer) return request.onAnswer?.(decision.answer);
    if (decision.needsFullState) {
      next = { ...next, full: true };
      continue;
    }
    const rearm = request.rearm === true || cause.type === 'sweep';
    const commit = commitOf({ input, cause, decision, version: cache.version, rearm });
    const committed = yield* wait(storage.commit(commit));
    if (!committed) {
      conflicts++;
      continue;
    }
    remember(cache, decision, committed.version);
    yield* wait(target.dispatch(commit, committed));

    const answer = decision.answer ?? earlier;
    if (answer) request.onAnswer?.(answer);
    if (decision.loadNext.length === 0) return;
    next = { cause: { type: 'look' }, clusters: decision.loadNext };
  }
  throw new TidewayError('Unavailable', 'other planners kept deciding this rollout first: try again', {
    reasonCode: 'Contended',
  });
}
