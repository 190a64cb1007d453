import { same } from '../../base/digest.ts';
import { traitsOf } from '../../changes/registry.ts';
import type { Amendment } from '../../resources/requests.ts';
import { type Amount, EVERYTHING } from '../../resources/scalars.ts';
import { rampOf, type StrategySpec, weightOf } from '../../resources/strategy.ts';
import type { Plan } from '../../state/plan.ts';
import { NO_REASON } from '../../state/reason.ts';
import { type Run, isActive } from '../../state/run.ts';
import { because } from '../../text/reasons.ts';
import { refusal } from '../../text/refusals.ts';
import { batchTitle, currentBatchText, runText } from '../../text/run-names.ts';
import { clusterIn } from '../change-set.ts';
import { withAnalyses } from '../plan/analyses.ts';
import { resolveBatch, stepsOf } from '../plan/batches.ts';
import { checkStrategyFits, membersOf } from '../plan/build.ts';
import { desiredSpec } from '../release/desired.ts';
import { replacePlan } from '../run/analysis-edits.ts';
import { hasPodBatches } from '../run/check.ts';
import { type RunContext, contextOf } from '../run/context.ts';
import { rewindLine } from '../run/admission-order.ts';
import { isUnderWay, releaseSlot, setRunCluster } from '../run/run-clusters.ts';
import type { CommandRule } from './command-rule.ts';

/** A count and a percentage compare differently for each size, so only 100% is known to be above a count. */
function isAtLeast(next: Amount | undefined, before: Amount): boolean {
  if (next === EVERYTHING) return true;
  return (
    typeof next === typeof before && Number.parseInt(String(next), 10) >= Number.parseInt(String(before), 10)
  );
}

function hasBegun(run: Run): boolean {
  return run.batch >= 0 && run.point !== 'after' && run.point !== 'breakpoint';
}

function refuseIfRewritesPast(run: Run, before: StrategySpec, next: StrategySpec): void {
  for (let index = 0; index <= run.batch; index++) {
    const [was, now] = [before.batches[index], next.batches[index]];
    const title = batchTitle(before, index);
    if (!was || !now) throw refusal('BatchDropped', title);
    if (index < run.batch && !same(was, now)) throw refusal('BatchFinished', title);
    if (index < run.batch || !hasBegun(run)) continue;
    if (!same({ ...was, replicas: 0, weight: 0 }, { ...now, replicas: 0, weight: 0 }))
      throw refusal('BatchUnderWay', title);
    const [old, raised] = [rampOf(was), rampOf(now)];
    // A cluster takes up a new weight only with a new goal.
    if (old.some((amount, at) => amount === raised[at] && weightOf(was, at) !== weightOf(now, at)))
      throw refusal('BatchUnderWay', title);
    if (!old.every((amount, at) => isAtLeast(raised[Math.min(at, raised.length - 1)], amount)))
      throw refusal('ReplicasLowered', title, old);
  }
}

/** A batch under way keeps the pace that it began with, whatever becomes of the strategy's. */
function pacesToKeep({ run, plan }: RunContext, next: StrategySpec): Plan['paces'] {
  const fixed = run.batch + Number(hasBegun(run));
  return next.batches
    .slice(0, Math.max(0, fixed))
    .map((batch, index) => plan.paces?.[index] ?? { ...plan.strategy.pace, ...batch.pace });
}

/**
 * Gives the current wave's clusters the raised amounts. Those under way keep their slots, and finished ones queue
 * again. Earlier waves get the larger goal with their next batch.
 */
function raiseGoals(context: RunContext, before: Amount[]): void {
  const { changes, run, batch } = context;
  const at = Math.min(run.wave, batch.waves.length - 1);
  const wave = batch.waves[at];
  if (!wave || run.point === 'PreBatch' || same(before, batch.ramp)) return;
  const degraded = batch.members.filter(({ name }) => clusterIn(changes, name).inRun?.state === 'Degraded');
  const names = degraded.map(({ name }) => name);
  if (names.length > 0) throw refusal('ClustersDegraded', names);
  for (const target of batch.members.slice(wave.from, wave.to)) {
    const { inRun, record } = clusterIn(changes, target.name);
    if (inRun?.batch !== run.batch || inRun.out || record?.moving === undefined) continue;
    const ramp = Math.min(inRun.ramp, batch.ramp.length - 1);
    if (inRun.state === 'Succeeded') {
      const pending = releaseSlot(inRun, 'Pending', NO_REASON, changes.nowMs);
      setRunCluster(context, target, { ...pending, ramp, spentMs: 0 });
    } else if (ramp !== inRun.ramp || batch.ramp[ramp] !== before[ramp]) {
      const waiting = releaseSlot(inRun, 'Waiting', because('GoalRaised'), changes.nowMs);
      const raised = { ...waiting, slot: inRun.slot, spentMs: 0 };
      setRunCluster(context, target, { ...(isUnderWay(run, inRun) ? raised : inRun), ramp });
    }
  }
  Object.assign(run, { point: 'clusters', hook: undefined });
  rewindLine(run, at, wave.from);
}

/** Every cluster must still come to 100%, though it is through with this batch or its labels have changed. */
function refuseIfLeftShort({ changes, run, plan }: RunContext): void {
  const short = plan.targets.find(
    ({ name }) =>
      !clusterIn(changes, name).inRun?.out &&
      !stepsOf(plan, name).some(({ replicas }) => replicas === EVERYTHING),
  );
  if (short) throw refusal('ClusterLeftShort', short.name);
  const batch = resolveBatch(plan, run.batch);
  const through = batch.members.slice(
    0,
    hasBegun(run) ? batch.waves[Math.min(run.wave, batch.waves.length - 1)]?.from : 0,
  );
  const stranded = through.find(({ name }) => {
    const { inRun, record } = clusterIn(changes, name);
    return !inRun?.out && record?.moving !== undefined && stepsOf(plan, name).at(-1)?.batch === run.batch;
  });
  if (stranded) throw refusal('ClusterPastLastBatch', stranded.name);
}

/** Labels may have changed since the run began. The `begun` batches keep their clusters, whatever they match now. */
function rematch({ changes, run, plan }: RunContext, strategy: StrategySpec, begun: number): Plan['members'] {
  const clusters = plan.targets.map(
    ({ name }) => changes.input.fleet.clusters.get(name)?.resource.metadata ?? { name },
  );
  const batches = strategy.batches.map((batch, index) =>
    index < begun ? { ...batch, optional: true } : batch,
  );
  const { workloadNames } = traitsOf(desiredSpec(changes));
  return membersOf({ ...strategy, batches }, clusters, {
    workloadNames,
    allowEmptyBatches: run.kind === 'CatchUp',
  }).map((found, index) => (index < begun ? (plan.members[index] ?? null) : found));
}

/** Gives the run a new plan. False if the strategy changed nothing. */
function amend(context: RunContext, given: Amendment): boolean {
  const { changes, run, plan } = context;
  const before = plan.strategy;
  const { pace = before.pace, onFailure = before.onFailure, webhooks = before.webhooks } = given;
  const { analysis = before.analysis, batches = before.batches } = given;
  const strategy = { pace, onFailure, webhooks, analysis, batches };
  if (same(strategy, before)) return false;
  refuseIfRewritesPast(run, before, strategy);
  const calling = run.hook ?? [...changes.clusters.values()].find(({ inRun }) => inRun?.postStep?.hook);
  if (calling && !same(before.webhooks, webhooks)) throw refusal('WebhookUnderWay');
  checkStrategyFits({ ...changes.spec, traffic: plan.traffic }, strategy);
  const paces = pacesToKeep(context, strategy);
  const members = same(strategy.batches, before.batches)
    ? plan.members
    : rematch(context, strategy, paces?.length ?? 0);
  const amended = withAnalyses({ ...plan, strategy, members, paces }, changes.input.fleet, run.batch);
  refuseIfLeftShort({ ...context, plan: amended });
  replacePlan(context, amended);
  run.unmatched = undefined;
  if (run.pause?.cause === 'breakpoint')
    run.pause = { ...run.pause, ...because('Breakpoint', batchTitle(strategy, run.batch)) };
  if (hasPodBatches(amended)) run.rank ??= changes.nowMs;
  if (hasBegun(run)) raiseGoals(contextOf(changes, run), resolveBatch(plan, run.batch).ramp);
  return true;
}

export const amendCommand: CommandRule = {
  event: 'Amended',
  describe(subject) {
    const { run } = subject;
    if (!isActive(run)) return refusal('WrongPhase', run, 'amend');
    if (run.kind === 'Rollback') return refusal('RollbackHasNoStrategy', run);
    const does = `replaces the strategy of ${runText(run)} from ${currentBatchText(subject)} on`;
    return { does, particulars: [run.plan, run.point === 'breakpoint'] };
  },
  execute(context, _subject, { strategy = {} }) {
    const { id } = context.run;
    return amend(context, strategy)
      ? `run ${id} has the new strategy`
      : `no change: run ${id} has that strategy already`;
  },
};
