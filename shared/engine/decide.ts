import type { Answer } from '../state/rollout-state.ts';
import { isActive } from '../state/run.ts';
import { type ChangeSet, type Decision, openChangeSet, recordEvent, updateRecord } from './change-set.ts';
import { onCommand } from './commands/execute.ts';
import { applyWebhookReply } from './gates/apply.ts';
import { type Cause, type DecisionInput, type UserRequest, WHOLE_ROLLOUT } from './input.ts';
import { assertCounters, refuseUnknownFeatures, repairCounters } from './invariants.ts';
import { onDeletion } from './membership/deletion.ts';
import { forgetRebound } from './membership/selection.ts';
import { completeEvents } from './notices.ts';
import { dropOvertaken } from './release/desired.ts';
import { followReports } from './release/following.ts';
import { onPromotion } from './release/promotion.ts';
import { onTrigger } from './release/trigger.ts';
import { reconcileRollout } from './rollout.ts';
import { contextOf } from './run/context.ts';
import { advanceRun } from './run/progress.ts';
import { redispatch } from './run/redispatch.ts';
import { isUnderWay } from './run/run-clusters.ts';

const ANSWERS_KEPT = 8;

function executeRequest(changes: ChangeSet, request: UserRequest): Answer {
  switch (request.type) {
    case 'trigger':
      return onTrigger(changes, request.trigger);
    case 'promote':
      return onPromotion(changes, request.promotion);
    case 'command':
      return onCommand(changes, request.command);
    case 'delete':
      return onDeletion(changes, request.deletion);
  }
}

function senderOf(cause: Cause): { by?: string; note?: string } | undefined {
  if (cause.type === 'trigger') return cause.trigger;
  if (cause.type === 'promote') return cause.promotion;
  if (cause.type === 'command') return cause.command;
  return cause.type === 'delete' ? cause.deletion : undefined;
}

/** The answer is stored, so that a job that is delivered twice acts once. */
function answerRequest(changes: ChangeSet, request: UserRequest): Answer {
  const { state } = changes;
  const answer = executeRequest(changes, request);
  state.answered = [...state.answered, { token: request.token, answer }].slice(-ANSWERS_KEPT);
  return answer;
}

/** Records one event for each breach of the bound on new pods. */
function recordExposureEvents(changes: ChangeSet): void {
  for (const [cluster, { record, observation }] of changes.clusters) {
    const exposure = observation?.exposure;
    if (!record || observation?.fence !== record.assigned?.fence || exposure === record.exposure) continue;
    updateRecord(changes, cluster, { exposure });
    if (exposure)
      recordEvent(changes, 'ExposureExceeded', `${cluster}: ${exposure}`, {
        run: changes.state.run?.id,
        cluster,
      });
  }
}

function setWakeTimes(changes: ChangeSet): void {
  const { run, reconcileAtMs = Infinity } = changes.state;
  // If this planner dies before it has loaded the next clusters, the timer lets another planner go on.
  const nextSliceAtMs = changes.loadNext.length > 0 ? changes.nowMs + 1000 : Infinity;
  const atMs = Math.min(reconcileAtMs, changes.gateWakeAtMs ?? Infinity, nextSliceAtMs);
  changes.due.set(WHOLE_ROLLOUT, Number.isFinite(atMs) ? atMs : null);
  for (const [name, { inRun }] of changes.input.clusters) {
    if (!changes.due.has(name) && !changes.resetDue && !(isActive(run) && isUnderWay(run, inRun)))
      changes.due.set(name, null);
  }
}

/**
 * All of the planner's rules. Given what is stored and the time, it returns what to store and to dispatch, or
 * throws a TidewayError if the request does not apply.
 */
export function decide(input: DecisionInput, cause: Cause): Decision {
  const changes = openChangeSet(input);
  const { run } = changes.state;
  refuseUnknownFeatures(input);
  if (input.full) {
    repairCounters(changes);
    dropOvertaken(changes);
    forgetRebound(changes);
  }
  recordExposureEvents(changes);
  if ('token' in cause) changes.answer = answerRequest(changes, cause);
  if (changes.answer?.effect !== undefined) return { ...changes, dryRun: true };
  if (cause.type === 'hook' && isActive(run)) applyWebhookReply(contextOf(changes, run), cause, cause.reply);
  if (input.full) {
    reconcileRollout(changes);
    if (cause.type === 'sweep') redispatch(changes);
    changes.needsFullState = false;
    assertCounters(changes);
  } else if (changes.state.following && !isActive(run)) {
    followReports(changes);
  } else {
    advanceRun(changes);
  }
  setWakeTimes(changes);
  completeEvents(changes, senderOf(cause));
  return changes;
}
