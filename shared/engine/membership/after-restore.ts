import { NO_REASON } from '../../state/reason.ts';
import { CHECK_BATCH, type Run, isActive } from '../../state/run.ts';
import { because } from '../../text/reasons.ts';
import { type ChangeSet, type Decision, clusterIn, openChangeSet, recordEvent } from '../change-set.ts';
import { restartGate } from '../gates/apply.ts';
import type { DecisionInput } from '../input.ts';
import { stopCluster } from '../run/assignments.ts';
import { type RunContext, contextOf } from '../run/context.ts';
import { setPause } from '../run/lifecycle.ts';
import { rewindLine } from '../run/admission-order.ts';
import { isUnderWay, releaseSlot, setRunCluster } from '../run/run-clusters.ts';

/** The clocks in a backup have run on without it, so each step begins again with its whole deadline and soak. */
function resetStepClocks(context: RunContext): void {
  const { changes, run, batch } = context;
  const checking = run.batch === CHECK_BATCH;
  for (const target of batch.members) {
    const { inRun } = clusterIn(changes, target.name);
    if (!isUnderWay(run, inRun)) continue;
    const back = checking
      ? releaseSlot(inRun, 'Pending', NO_REASON, changes.nowMs)
      : releaseSlot(inRun, 'Waiting', because('Restored'), changes.nowMs);
    setRunCluster(context, target, { ...back, slot: inRun.slot && !checking, spentMs: 0 });
  }
  if (checking) rewindLine(run);
}

/** Why a freeze alone would not keep the run still. A webhook that fails can start a rollback. */
function whyFreezeIsNotEnough(run: Run): string | undefined {
  if (run.kind === 'Rollback') return 'a rollback ignores the freeze';
  if (run.ignoreWindows) return 'it ignores the freeze';
  return run.hook && 'it would call a webhook';
}

function holdStill(changes: ChangeSet, run: Run): void {
  const context = contextOf(changes, run);
  resetStepClocks(context);
  restartGate(context);
  const why = whyFreezeIsNotEnough(run);
  // A pause for approval would end by itself when its policy is edited.
  if (!why || (run.pause && run.pause.cause !== 'approval')) return;
  setPause(changes, run, { cause: 'command', ...because('PausedByRestore', why) });
  recordEvent(changes, 'RunPaused', `run ${run.id} was ${changes.state.run?.pause?.reason}`, { run: run.id });
}

/**
 * Makes a rollout from a backup safe to start in a frozen fleet: no cluster may move, and nothing can
 * start or run out of time until a person says so. Other assignments keep their old fences, so they yield to
 * whatever was done after the backup.
 */
export function decideRestored(input: DecisionInput): Decision {
  const changes = openChangeSet(input);
  const { run } = changes.state;
  if (isActive(run)) holdStill(changes, run);
  for (const name of input.clusters.keys()) stopCluster(changes, name);
  changes.state.seen = undefined;
  changes.due.clear();
  return changes;
}
