// A run from its creation to its end.
import { digest } from '../../base/digest.ts';
import { traitsOf } from '../../changes/registry.ts';
import type { Plan } from '../../state/plan.ts';
import { reasonOf, type Reason } from '../../state/reason.ts';
import { CHECK_BATCH, type EndPhase, type Run } from '../../state/run.ts';
import { counted } from '../../text/phrases.ts';
import { because } from '../../text/reasons.ts';
import { runName } from '../../text/run-names.ts';
import { clusterIn, pastRuns, planOf, recordEvent, type ChangeSet } from '../change-set.ts';
import { hasFinished } from '../cluster-input.ts';
import { approvedWithout } from '../gates/approval.ts';
import { desiredSpec } from '../release/desired.ts';
import { withRecipesMarked } from '../release/keep-content.ts';
import { keepResult } from '../release/keep-result.ts';
import { batchesToMatch, hasPodBatches } from './check.ts';
import { acceptAsFinished, hasRevision } from './confirm.ts';
import { keepContentOfRun, storePlan } from './history.ts';

type Optional =
  | 'id'
  | 'triggered'
  | 'desired'
  | 'why'
  | 'ignoreWindows'
  | 'ownStrategy'
  | 'undoes'
  | 'automatic'
  | 'partial'
  | 'promotes'
  | 'coauthors'
  | 'approvals'
  | 'confined';

export interface RunRequest extends Pick<Run, 'kind' | 'by' | 'images'>, Partial<Pick<Run, Optional>> {
  /** Look at every cluster before the first write. */
  checks: boolean;
}

function unusedRunId(changes: ChangeSet): string {
  const { state } = changes;
  const taken = new Set([state.run, state.queued, ...pastRuns(changes)].map((run) => run?.id));
  while (taken.has(`${changes.name}-${state.serial}`)) state.serial++;
  return `${changes.name}-${state.serial}`;
}

export function createRun(changes: ChangeSet, plan: Plan, { checks, ...request }: RunRequest): Run {
  changes.state.serial++;
  const id = request.id ?? unusedRunId(changes);
  const revisions = [...new Set(plan.targets.map(({ revision }) => revision))].sort();
  const run: Run = {
    ...request,
    serial: changes.state.serial,
    id,
    triggered: request.triggered ?? false,
    ignoreWindows: request.ignoreWindows ?? false,
    plan: storePlan(changes, withRecipesMarked(changes, plan)),
    revision: revisions.length === 1 ? (revisions[0] ?? '') : digest(revisions),
    phase: 'Queued',
    createdAtMs: changes.nowMs,
    batch: checks ? CHECK_BATCH : 0,
    point: checks ? 'clusters' : 'breakpoint',
    unmatched: checks && request.kind === 'Release' ? batchesToMatch(plan) : undefined,
    wave: 0,
    cursor: 0,
    counts: {},
    slots: 0,
    failed: {},
  };
  keepContentOfRun(changes, run);
  return run;
}

/** Sets or lifts the pause. While its rollout is disabled, a run stays paused, unless it is a rollback. */
export function setPause(changes: ChangeSet, run: Run, pause: Run['pause']): void {
  // A webhook is not called during a pause, so its deadline starts again after one.
  if (run.hook && run.phase === 'Paused') run.hook.startedAtMs = changes.nowMs;
  run.pause = pause && { ...pause, sinceMs: pause.sinceMs ?? changes.nowMs };
  run.phase = pause || (changes.spec.disabled && run.kind !== 'Rollback') ? 'Paused' : 'Progressing';
}

/** Makes `run` the one whose clusters are loaded and whose timers count. */
export function makeCurrent(changes: ChangeSet, run: Run): void {
  const { state } = changes;
  if (state.run && state.run.serial !== run.serial) changes.past.set(state.run.serial, state.run);
  state.run = run;
  changes.due.clear();
  changes.resetDue = true;
}

/** A run that takes over half-updated workloads keeps their place in line: those behind it wait for them. */
function rankOf(changes: ChangeSet, run: Run): number | undefined {
  if (!hasPodBatches(planOf(changes, run))) return undefined;
  const takesOver = [...changes.clusters.values()].some(({ record }) => record?.moving !== undefined);
  // A config holds no workload, so nothing waits for its half-finished restarts.
  const last = takesOver && !traitsOf(desiredSpec(changes)).restartsOnly ? changes.state.run : undefined;
  return last?.rank ?? last?.startedAtMs ?? changes.nowMs;
}

/** Every run begins at its first batch, with fresh cluster states, counters and timers. */
export function startRun(changes: ChangeSet, run: Run): void {
  run.rank = rankOf(changes, run);
  makeCurrent(changes, run);
  for (const [name, cluster] of changes.clusters)
    changes.clusters.set(name, { ...cluster, inRun: undefined });
  run.startedAtMs = changes.nowMs;
  run.before = changes.state.good;
  setPause(changes, run, undefined);
  keepContentOfRun(changes, run);
  const { targets, strategy } = planOf(changes, run);
  // Every cluster can have finished a revision that a webhook then failed.
  const needsWebhooks = strategy.webhooks?.length && run.desired?.specId !== changes.state.good?.specId;
  if (
    run.kind !== 'Rollback' &&
    !needsWebhooks &&
    targets.every(({ name, revision }) => hasFinished(clusterIn(changes, name), revision))
  )
    Object.assign(run, { needless: true, batch: CHECK_BATCH, point: 'clusters' });
  // The same spec now stands for another template or config, which nobody has approved.
  if (run.kind === 'Release' && !run.needless && targets.some(({ source }) => source !== undefined))
    changes.state.approved = approvedWithout(changes.state, run.desired?.specId);
  if (run.kind !== 'Rollback' && changes.spec.after?.length) run.point = 'after';
  const size = counted(targets.length, 'cluster');
  const windows = run.ignoreWindows && run.kind !== 'Rollback' ? ', ignoring windows' : '';
  const message = `${runName(run)} started over ${size}${windows}`;
  recordEvent(changes, 'RunStarted', message, { run: run.id, by: run.by, reason: run.why });
}

export function allHaveRevision(changes: ChangeSet, run: Run): boolean {
  const { targets } = planOf(changes, run);
  return targets.every(
    ({ name, revision }) => hasRevision(run, clusterIn(changes, name), revision) === 'yes',
  );
}

/** A run with nothing to do ends after its check. It stops at no breakpoint and calls no webhook. */
export function endNeedlessRun(changes: ChangeSet, run: Run): void {
  const { strategy, targets, members } = planOf(changes, run);
  const batch = strategy.batches.length - 1;
  const inRun = {
    batch,
    state: 'Succeeded',
    ...because('AlreadyFinished'),
    slot: false,
    ramp: 0,
    spentMs: 0,
  } as const;
  changes.runClusters.set(run.serial, new Map(targets.map(({ name }) => [name, inRun])));
  for (const target of targets) acceptAsFinished(changes, target);
  Object.assign(run, { batch, counts: { Succeeded: members[batch]?.length ?? targets.length } });
  endRun(changes, run, 'Succeeded', because('NothingToDo'));
}

export function endRun(changes: ChangeSet, run: Run, phase: EndPhase, why: Reason): void {
  Object.assign(run, why, { phase, endedAtMs: changes.nowMs, pause: undefined });
  const ended = phase === 'RolledBack' ? 'was rolled back' : phase.toLowerCase();
  recordEvent(changes, `Run${phase}`, `run ${run.id} ${ended}${why.reason && `: ${why.reason}`}`, {
    run: run.id,
  });
  if (run.serial !== changes.state.run?.serial) return void changes.past.set(run.serial, run);
  changes.due.clear();
  changes.resetDue = true;
  // What follows a run commits with its end, so that nobody sees a failure without its rollback.
  if (!changes.input.full) return void (changes.needsFullState = true);
  if (phase !== 'Succeeded') return;
  keepResult(changes, run);
  const undone = pastRuns(changes).find(
    ({ serial, undoneBy }) => serial === run.undoes && undoneBy === run.serial,
  );
  const cause =
    undone?.phase === 'Failed' ? reasonOf(undone) : { reason: run.why ?? '', reasonCode: undefined };
  if (undone) endRun(changes, { ...undone }, 'RolledBack', cause);
}
