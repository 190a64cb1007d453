// Builds and starts the run that undoes another.
import { digest } from '../../base/digest.ts';
import { imagesOf, traitsOf } from '../../changes/registry.ts';
import { addsWorkloads } from '../../changes/workloads.ts';
import type { Named } from '../../resources/match.ts';
import { StrategySpec, type Pace } from '../../resources/strategy.ts';
import { ORIGINAL } from '../../state/assignment.ts';
import type { Feature } from '../../state/features.ts';
import type { Plan, Release, Target } from '../../state/plan.ts';
import { isActive, type DesiredRef, type Run } from '../../state/run.ts';
import { because } from '../../text/reasons.ts';
import { pastRuns, specById, type ChangeSet, updateRuns } from '../change-set.ts';
import { type Subject, subjectOf } from '../commands/subject.ts';
import { approvalsOfSpec } from '../gates/approval.ts';
import { resolveBatch, targetOf } from '../plan/batches.ts';
import { createRun, startRun, endRun } from '../run/lifecycle.ts';
import { dropQueued, endForAnotherRun } from '../run/queue.ts';
import { clusterRendererOf, changedFirst, deliveredImages } from './create-release.ts';
import { desiredSpec, setOverrides, pinSpec, revertTriggerImages } from './desired.ts';
import { keepContent } from './keep-content.ts';
import { isPartial, leaveOut } from './partial-rollback.ts';
import { rollbackTargetsOf } from './rollback-targets.ts';
import { usesResource } from './unreadable-resources.ts';

/** A rollback that is cut short leaves a cluster half-way, so it gets at least the default deadline. */
const SHORTEST_DEADLINE_MS = 600_000;

export interface RollbackRequest {
  by: string;
  why: string | undefined;
  automatic: boolean;
}

/** A rollback has one batch, with the undone run's concurrency. Without `--to`, a failed cluster does not stop the others. */
function rollbackStrategy(plan: Plan, run: Run, to: Run | undefined): StrategySpec {
  const batches = plan.strategy.batches.map((_, batch) => resolveBatch(plan, batch));
  const { waves, limit } = resolveBatch(plan, Math.max(0, run.batch));
  const widest =
    waves.length > 1 ? waves.reduce((most, { from, to: end }) => Math.max(most, end - from), 1) : Infinity;
  const concurrency = Math.min(limit, widest);
  const deadlineMs = Math.max(SHORTEST_DEADLINE_MS, ...batches.map((batch) => batch.deadlineMs));
  const pace: Pace = {
    type: 'Progressive',
    maxConcurrency: Number.isFinite(concurrency) ? concurrency : undefined,
    progressDeadline: Number.isFinite(deadlineMs) ? `${deadlineMs}ms` : 'None',
    maxFailures: to ? plan.strategy.pace?.maxFailures : '100%',
  };
  return StrategySpec.parse({ pace });
}

/** What a cluster gets when no record says what it had: the earlier spec, or else what was there before Tideway. */
function fallbackRelease(changes: ChangeSet, desired: DesiredRef | undefined): (cluster: Named) => Release {
  const spec = desired && specById(changes, desired.specId);
  if (!spec || traitsOf(spec).follows) return () => ({ revision: ORIGINAL });
  const render = clusterRendererOf(changes, spec);
  return (cluster) => {
    const rendering = render(cluster);
    keepContent(changes, rendering, cluster.name);
    return {
      revision: rendering.revision,
      configs: rendering.configs,
      images: [...new Set([...Object.values(imagesOf(spec)), ...deliveredImages(rendering)])],
    };
  };
}

function targetsOf(changes: ChangeSet, subject: Subject, desired: DesiredRef | undefined): Target[] {
  const otherwise = fallbackRelease(changes, desired);
  // What an older version recorded has no images, but the run that brought the revision has.
  const known = new Map(pastRuns(changes).map(({ revision, images }) => [revision, images]));
  const source = subject.earlier?.plan ?? (subject.run.kind === 'Rollback' ? subject.plan : undefined);
  return rollbackTargetsOf(subject).flatMap(({ name, release: result }) => {
    const cluster = changes.input.fleet.clusters.get(name)?.resource.metadata;
    if (!cluster) return [];
    const { revision, configs, images = known.get(revision) ?? [] } = result ?? otherwise(cluster);
    const planned = source && targetOf(source, name);
    const isUntried = !result || (planned?.untried && planned.revision === revision);
    const untried = revision !== ORIGINAL && isUntried ? true : undefined;
    return { name, group: 0, revision, configs, images, untried };
  });
}

/** Pins the rollout to the earlier spec, unless a newer one has been asked for since the run that is undone. */
function pinToPrevious(changes: ChangeSet, desired: DesiredRef | undefined, automatic: boolean): void {
  const { state } = changes;
  state.good = desired;
  if (automatic && state.queued) return;
  if (
    changes.input.fleet.unreadable.some(
      ({ kind, name }) => kind === 'AddonConfig' && usesResource(changes.spec, kind, name),
    )
  ) {
    // The written spec cannot be worked out. An add-on has no trigger images, so it is the last one that was offered.
    const over = state.pin?.over ?? state.offered;
    if (over)
      Object.assign(state, { pin: { over, specId: desired?.specId }, offered: desired?.specId ?? over });
    return;
  }
  if (digest(desiredSpec(changes)) !== state.offered) return;
  pinSpec(changes, desired?.specId);
  setOverrides(changes, desired?.images);
  state.offered = digest(desiredSpec(changes));
}

function featuresToUndo(
  changes: ChangeSet,
  undone: Run,
  desired: DesiredRef | undefined,
): Feature[] | undefined {
  const [earlier, later] = [desired, undone.desired].map((ref) => ref && specById(changes, ref.specId));
  const features = new Set([earlier, later].flatMap((spec) => (spec && traitsOf(spec).requires) ?? []));
  if ([...changes.clusters.values()].some(({ record }) => record?.routes)) features.add('Traffic');
  if (earlier && later && addsWorkloads(earlier, later)) features.add('RestoreUnnamedWorkloads');
  return features.size > 0 ? [...features] : undefined;
}

/** Ends the active run, and notes in the undone run which run undoes it. */
function makeWayFor(changes: ChangeSet, rollback: Run, { run: undone, only, overtaken }: Subject): void {
  const active = changes.state.run;
  const why = because('RollbackStarted', rollback.by);
  if (isActive(active)) {
    const isCanceled = active.serial === undone.serial || (rollback.partial && active.kind === 'Release');
    endForAnotherRun(changes, active, isCanceled ? 'Canceled' : 'Superseded', why);
    if (rollback.partial && active.kind === 'Release' && !changes.state.queued)
      revertTriggerImages(changes, changes.state.good);
  }
  // A retry of the newer run would go on from steps that its clusters no longer stand at.
  const newer = overtaken ? subjectOf(changes.state, pastRuns(changes), { verb: 'rollback' }) : undefined;
  if (newer?.phase === 'Failed' && newer.kind === 'Release')
    endRun(changes, newer === active ? newer : { ...newer }, 'Canceled', why);
  // Resuming a rollback of some clusters undoes no more of the release than that did.
  const isUndone = ({ serial, undoneBy }: Run): boolean =>
    serial === rollback.undoes && (!undone.partial || undoneBy === undone.serial);
  if (!only) updateRuns(changes, isUndone, { undoneBy: rollback.serial });
}

/** Starts the run that undoes the subject, whose clusters must be loaded, unless there is nothing to undo. */
export function startRollback(
  changes: ChangeSet,
  subject: Subject,
  request: RollbackRequest,
): Run | undefined {
  const { run: undone, plan, earlier } = subject;
  const resumes = undone.kind === 'Rollback' && !earlier;
  const desired = earlier ? earlier.run.desired : resumes ? undone.desired : undone.before;
  const targets = targetsOf(changes, subject, desired);
  if (targets.length === 0) return undefined;
  const partial = isPartial(subject) || undefined;
  if (subject.only) leaveOut(changes, undone, targets, request.by);
  const firstUndone = earlier ? earlier.run.serial + 1 : undone.serial;
  const isTakenBack = ({ serial, kind }: Run): boolean =>
    kind === 'Release' && serial >= firstUndone && serial <= undone.serial;
  if (partial || earlier) updateRuns(changes, isTakenBack, { withdrawn: true });
  if (!partial && (earlier || undone.kind === 'Release')) pinToPrevious(changes, desired, request.automatic);
  if (!partial && !request.automatic) dropQueued(changes, 'Canceled', because('RollbackStarted', request.by));
  const strategy = resumes ? plan.strategy : rollbackStrategy(plan, undone, earlier?.run);
  const endedAtMs = earlier?.run.endedAtMs;
  const undoesAfter = resumes ? plan.undoesAfter : endedAtMs && (endedAtMs + 1) * 1000;
  const requires = resumes ? plan.requires : featuresToUndo(changes, undone, desired);
  const run = createRun(
    changes,
    { strategy, groups: [''], targets, members: [null], undoesAfter, requires },
    {
      ...request,
      kind: 'Rollback',
      partial,
      desired: partial ? changes.state.good : desired,
      coauthors: resumes ? undone.coauthors : desired?.authors,
      approvals: resumes ? undone.approvals : approvalsOfSpec(changes.state, desired?.specId),
      images: changedFirst([...new Set(targets.flatMap(({ images }) => images ?? []))], undone.images),
      ignoreWindows: true,
      undoes: undone.kind !== 'Rollback' ? undone.serial : resumes ? undone.undoes : undefined,
      checks: false,
    },
  );
  makeWayFor(changes, run, subject);
  startRun(changes, run);
  return run;
}
