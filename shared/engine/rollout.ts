// The decisions that need the full state of a rollout.
import { traitsOf } from '../changes/registry.ts';
import type { Named } from '../resources/match.ts';
import { type Run, isActive } from '../state/run.ts';
import { because } from '../text/reasons.ts';
import { type ChangeSet, clusterIn, planOf, setCondition } from './change-set.ts';
import { subjectIn } from './commands/subject.ts';
import { cancelHandBack, handBackOthers } from './membership/hand-back.ts';
import { dropDeparted, selectedNames, stopStaleClusters, wantedClusters } from './membership/selection.ts';
import { selectedClusters } from './plan/build.ts';
import { desiredSpec } from './release/desired.ts';
import { startDueRun } from './release/due-run.ts';
import { startFollowing } from './release/following.ts';
import { watchForChanges } from './release/in-cluster-changes.ts';
import { dropUnusedTemplates } from './release/keep-content.ts';
import { AUTOMATIC } from './release/create-release.ts';
import { followUpstreamRollbacks } from './release/promotion.ts';
import { startRollback } from './release/rollback.ts';
import { followAnalysisEdits } from './run/analysis-edits.ts';
import { contextOf } from './run/context.ts';
import { trimHistory } from './run/history.ts';
import { followKindEdits } from './run/kind-edits.ts';
import { setPause, startRun } from './run/lifecycle.ts';
import { advanceRun } from './run/progress.ts';

/** One decision can end a run, roll it back, and start the next. Anything longer waits for another. */
const MOST_RUNS_AT_ONCE = 5;

function rollBackIfStrategySays(changes: ChangeSet, run: Run): void {
  if (run.phase !== 'Failed' || run.kind === 'Rollback' || traitsOf(changes.spec).irreversible) return;
  if (planOf(changes, run).strategy.onFailure !== 'Rollback') return;
  const request = { by: AUTOMATIC, why: `run ${run.id} failed`, automatic: true };
  startRollback(changes, subjectIn(changes, run), request);
}

function startQueued(changes: ChangeSet): boolean {
  const { state } = changes;
  const { queued } = state;
  if (!queued || isActive(state.run) || changes.spec.disabled) return false;
  state.queued = undefined;
  startRun(changes, queued);
  return true;
}

/** Takes runs as far as they go, one after another. Each turn that does not return has ended a run. */
function advanceRuns(changes: ChangeSet, clusters: Named[], selected: ReadonlySet<string>): void {
  const { state } = changes;
  for (let turn = 0; turn < MOST_RUNS_AT_ONCE; turn++) {
    // A new revision that supersedes the run does so before the run admits any more.
    followUpstreamRollbacks(changes);
    startDueRun(changes, clusters);
    followKindEdits(changes);
    if (!startQueued(changes) && !isActive(state.run)) return;
    const { run } = state;
    const wanted = wantedClusters(changes, selected);
    dropDeparted(changes, (name) => wanted.has(name), because('Deselected'));
    // While a rollback stood Failed, a cluster may have been forgotten, and with it what there was to undo.
    const isKnown = (name: string): boolean => clusterIn(changes, name).record?.assigned !== undefined;
    if (run?.kind === 'Rollback') dropDeparted(changes, isKnown, because('HandedBack'));
    if (isActive(run)) followAnalysisEdits(contextOf(changes, run));
    advanceRun(changes);
    if (isActive(run)) return;
    if (run) rollBackIfStrategySays(changes, run);
  }
  state.reconcileAtMs = changes.nowMs;
}

/** The decisions that concern a whole rollout: which run is due, and what each cluster outside it should do. */
export function reconcileRollout(changes: ChangeSet): void {
  const { state, input } = changes;
  const clusters = state.terminating ? [] : selectedClusters(changes.spec, input.fleet);
  const selected = selectedNames(changes, clusters);
  state.reconcileAtMs = undefined;
  state.seen = input.versions;
  if (isActive(state.run)) setPause(changes, state.run, state.run.pause);
  cancelHandBack(changes, selected);
  if (!state.terminating) advanceRuns(changes, clusters, selected);
  stopStaleClusters(changes);
  watchForChanges(changes, clusters);
  const follows = traitsOf(desiredSpec(changes)).follows !== undefined;
  const leaving = handBackOthers(changes, wantedClusters(changes, selected));
  const isOwed = leaving || [...changes.clusters.values()].some(({ record }) => record?.deferred);
  state.listening = follows || isOwed;
  const { run } = state;
  const active = isActive(run);
  state.following = undefined;
  if (follows && !isOwed && !active) startFollowing(changes, clusters);
  setCondition(changes, 'Progressing', active, active ? because('RunActive', run.id) : because('Idle'));
  trimHistory(changes);
  dropUnusedTemplates(changes);
  changes.deleted = state.terminating !== undefined && !leaving;
}
