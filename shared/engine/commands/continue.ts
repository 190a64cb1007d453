import { Target } from '../../state/plan.ts';
import { CHECK_BATCH } from '../../state/run.ts';
import { some } from '../../text/phrases.ts';
import { observedReason } from '../../text/reasons.ts';
import { refusal } from '../../text/refusals.ts';
import { MOST_NAMES, clustersText, currentBatchText, releaseText, runText } from '../../text/run-names.ts';
import { clusterIn } from '../change-set.ts';
import { unreadyWorkloads } from '../cluster-input.ts';
import { isBeforeBreakpoint } from '../gates/breakpoint.ts';
import { resolveBatch } from '../plan/batches.ts';
import { stopCluster } from '../run/assignments.ts';
import type { RunContext } from '../run/context.ts';
import { setPause } from '../run/lifecycle.ts';
import { passPoint } from '../run/progress.ts';
import { releaseSlot, setRunCluster } from '../run/run-clusters.ts';
import { stepInputOf } from '../run/transition.ts';
import type { CommandRule } from './command-rule.ts';
import { type Subject, membersWhere, whyStopped } from './subject.ts';

/** Warns, in the effect of `continue`, of clusters where the change's pods are no longer Ready. */
function unreadyWarning({ clusters }: Subject): string {
  const unready = [...clusters].flatMap(([name, cluster]) =>
    cluster.inRun?.touched && cluster.inRun.state === 'Succeeded' && unreadyWorkloads(cluster).length > 0
      ? name
      : [],
  );
  return unready.length > 0 ? `; but new pods are not Ready in ${some(unready.sort(), MOST_NAMES)}` : '';
}

/** The batch's goals, and whose pause it ends. Either can change while the batch and its clusters stay the same. */
function goalsAndPauseText({ run, plan }: Subject): string {
  const goals =
    run.batch === CHECK_BATCH ? '' : `; pods go to ${resolveBatch(plan, run.batch).ramp.join(', then ')}`;
  return run.pause?.cause === 'command' ? `${goals}; it was ${run.pause.reason}` : goals;
}

/** Where another writer undid the change, the cluster starts its step again, and writes the change again. */
function restartDisturbed(context: RunContext): void {
  const { changes, plan } = context;
  for (const target of plan.targets) {
    const { inRun, record, observation } = clusterIn(changes, target.name);
    if (!inRun || observation?.verdict !== 'disturbed' || observation.fence !== record?.assigned?.fence)
      continue;
    const waiting = {
      ...releaseSlot(inRun, 'Waiting', observedReason(observation), changes.nowMs),
      slot: inRun.slot,
    };
    setRunCluster(context, target, { ...(inRun.fence === undefined ? inRun : waiting), attempt: undefined });
    stopCluster(changes, target.name);
  }
}

/** The clusters whose step `continue` lets pass, though their analysis has no verdict. */
function overdueClusters(subject: Subject): Target[] {
  const waives = subject.run.pause?.cause === 'analysis';
  return waives ? membersWhere(subject, (inRun) => inRun?.undecided === 'overdue') : [];
}

export const continueCommand: CommandRule = {
  event: 'Continued',
  describe(subject) {
    const { run } = subject;
    if (run.phase !== 'Paused') return refusal('WrongPhase', run, 'continue');
    if (run.pause?.cause === 'approval') return refusal('NeedsApproval', run);
    const clusters = membersWhere(subject, (inRun) => !inRun?.out);
    const where = `${currentBatchText(subject)}: ${clustersText(clusters)}${goalsAndPauseText(subject)}${unreadyWarning(subject)}`;
    const does =
      run.pause?.cause === 'breakpoint'
        ? `releases ${releaseText(run)} to ${where}`
        : `resumes ${runText(run)} ${isBeforeBreakpoint(subject) ? 'as far as the breakpoint of' : 'at'} ${where}`;
    const overdue = overdueClusters(subject);
    const waiver =
      overdue.length > 0
        ? `passes the step of ${clustersText(overdue)} with no verdict from its analysis, and `
        : '';
    const particulars = [run.plan, run.pause, [...clusters, ...overdue].map(({ name }) => name).join()];
    return whyStopped(subject, run.kind === 'Rollback') ?? { does: `${waiver}${does}`, particulars };
  },
  execute(context, subject) {
    const { changes, run } = context;
    for (const target of overdueClusters(subject))
      setRunCluster(context, target, { ...stepInputOf(context, target).inRun, undecided: 'waived' });
    if (run.pause?.cause === 'breakpoint') passPoint(context);
    restartDisturbed(context);
    setPause(changes, run, undefined);
    return `run ${run.id} continues`;
  },
};
