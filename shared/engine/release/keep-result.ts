// What a run that has succeeded leaves for later rollbacks and catch-ups.
import { rendererOf, traitsOf } from '../../changes/registry.ts';
import type { Plan, Target } from '../../state/plan.ts';
import type { Run } from '../../state/run.ts';
import { type ChangeSet, clusterIn, pastRuns, planOf, specById, updateRecord } from '../change-set.ts';
import { targetOf } from '../plan/batches.ts';
import { storePlan } from '../run/history.ts';
import { lastFinished } from './rollback-targets.ts';

/** Whether some cluster has finished what the run changes. Skipping can end a run without that. */
function isProven(changes: ChangeSet, { targets }: Plan): boolean {
  const finished = targets.filter(
    ({ name, revision }) => clusterIn(changes, name).record?.finished === revision,
  );
  const revisions = new Set(finished.map(({ revision }) => revision));
  const wasMoved = ({ name }: Target): boolean => clusterIn(changes, name).inRun?.touched !== undefined;
  return finished.some(wasMoved) || targets.every(({ revision }) => revisions.has(revision));
}

/** The clusters whose last finished revision is not the one that the run's plan, or else its spec, gives them. */
function leftBehind(changes: ChangeSet, run: Run, plan: Plan): NonNullable<Plan['leftBehind']> {
  const spec = run.desired && specById(changes, run.desired.specId);
  const render = spec && !traitsOf(spec).follows ? rendererOf(spec) : undefined;
  const byRevision = new Map<string, NonNullable<Plan['leftBehind']>[number]>();
  for (const [name, { record }] of changes.clusters) {
    const cluster = changes.input.fleet.clusters.get(name)?.resource.metadata;
    const planned = targetOf(plan, name);
    if (!record || (!planned && (!cluster || record.finished === undefined))) continue;
    const result = lastFinished(record);
    if (result.revision === (planned ?? (cluster && render?.(cluster)))?.revision) continue;
    const group = byRevision.get(result.revision) ?? { ...result, clusters: [] };
    group.clusters.push(name);
    byRevision.set(result.revision, group);
  }
  return [...byRevision.values()];
}

/** A cluster that was forgotten during the run has no result, so a rollback to this run would bring it something new. */
function withTrial(changes: ChangeSet, target: Target): Target {
  const { record } = clusterIn(changes, target.name);
  if (!record) return { ...target, untried: true };
  return target.untried && record.finished === target.revision ? { ...target, untried: undefined } : target;
}

/** A cluster that was away when a release was planned, or that left it, is owed that release when it is back. */
function deferAbsent(changes: ChangeSet, plan: Plan): void {
  for (const [name, { record, inRun }] of changes.clusters) {
    const target = targetOf(plan, name);
    const missed = !target || (inRun?.left && (record?.moving ?? record?.finished) !== target.revision);
    if (record && missed && !record.deferred) updateRecord(changes, name, { deferred: true });
  }
}

/** Clusters that were rolled back by themselves follow the others again from the next run that is for them all. */
function endPartialRollbacks(changes: ChangeSet, run: Run): void {
  // A run that was queued during a rollback has the lower serial, and started after it.
  const startedBefore = pastRuns(changes).filter(
    ({ startedAtMs = Infinity }) => startedAtMs < (run.startedAtMs ?? 0),
  );
  const newest = Math.max(run.serial, ...startedBefore.map(({ serial }) => serial));
  for (const [name, { record }] of changes.clusters)
    if (record?.undone && record.undone.serial <= newest) updateRecord(changes, name, { undone: undefined });
}

/** Keeps what a rollback or a catch-up needs of a run that has succeeded. */
export function keepResult(changes: ChangeSet, run: Run): void {
  const plan = planOf(changes, run);
  if (!isProven(changes, plan)) return;
  run.succeeded = true;
  if (run.kind === 'Release') {
    changes.state.good = run.desired;
    deferAbsent(changes, plan);
  }
  if (run.kind !== 'CatchUp' && !run.partial) endPartialRollbacks(changes, run);
  const behind = leftBehind(changes, run, plan);
  const targets = plan.targets.map((target) => withTrial(changes, target));
  if (behind.length === 0 && targets.every((target, at) => target === plan.targets[at])) return;
  changes.plans.set(run.plan, null);
  run.plan = storePlan(changes, { ...plan, targets, leftBehind: behind });
}
