// Which clusters a rollback moves, and what each of them goes back to.
import { ORIGINAL } from '../../state/assignment.ts';
import type { ClusterRecord } from '../../state/cluster-record.ts';
import type { Plan, Release, Target } from '../../state/plan.ts';
import type { Run } from '../../state/run.ts';
import { type ClusterInput, isNewCluster, restsOn } from '../cluster-input.ts';
import type { Subject } from '../commands/subject.ts';
import { targetOf } from '../plan/batches.ts';

/** One cluster of a rollback. Without a release it has no past to return to, and gets the earlier spec. */
export interface RollbackTarget {
  name: string;
  release: Release | undefined;
}

export function lastFinished(record: ClusterRecord | undefined): Release {
  const { finished = ORIGINAL, finishedConfigs, finishedImages } = record ?? {};
  return { revision: finished, configs: finishedConfigs, images: finishedImages };
}

export function releaseOf(run: Run, { revision, configs, images = run.images }: Target): Release {
  return { revision, configs, images };
}

/** What each cluster had when a run that succeeded ended. */
function releasesAfter(run: Run, plan: Plan): (cluster: string) => Release | undefined {
  const behind = new Map(
    plan.leftBehind?.flatMap(({ clusters, ...result }) => clusters.map((name) => [name, result] as const)),
  );
  return (cluster) => {
    const target = targetOf(plan, cluster);
    return behind.get(cluster) ?? (target && releaseOf(run, target));
  };
}

/** Where undoing the run takes a cluster; false if the cluster stays as it is. */
function releaseBeforeRun(
  { run, plan, overtaken }: Subject,
  name: string,
  { inRun, record }: ClusterInput,
): Release | undefined | false {
  const planned = targetOf(plan, name);
  // What it had before this run, or got from it, may be the very revision that was taken back since.
  const takenBackTo = record?.undone && record.undone.serial > run.serial ? record.undone.release : undefined;
  if (run.kind === 'Rollback') {
    // What is left of a rollback that was cut short.
    const release = planned && (takenBackTo ?? releaseOf(run, planned));
    if (release && !restsOn(record, release.revision)) return release;
  } else if (takenBackTo) {
    return takenBackTo;
  } else if (inRun?.touched) {
    const { from: revision, configs, images, fence } = inRun.touched;
    const isPast =
      overtaken && (record?.finishedFence ?? 0) > fence && record?.finished !== planned?.revision;
    return !isPast && { revision, configs, images };
  } else if (overtaken) {
    return false;
  } else if (run.kind === 'Release' && run.succeeded) {
    // A catch-up has since carried this run's change to a new or a deferred cluster.
    const has = record?.moving ?? record?.finished;
    const since =
      record?.moving === undefined ? (record?.finishedFence ?? 0) : (record.movingFence ?? Infinity);
    const hadBefore = since < (run.startedAtMs ?? 0) * 1000;
    if (!hadBefore && (!planned || (inRun?.state === 'Skipped' && has === planned.revision)))
      return undefined;
  }
  // An earlier run, since superseded or canceled, left it half-way.
  return record?.moving !== undefined && lastFinished(record);
}

/** The clusters that a rollback moves, last touched first, each with what it gets. */
export function rollbackTargetsOf(subject: Subject): RollbackTarget[] {
  const { run, plan, earlier, only, overtaken } = subject;
  const then = earlier && releasesAfter(earlier.run, earlier.plan);
  const found: [RollbackTarget, number][] = [];
  for (const [name, cluster] of subject.clusters) {
    const { inRun, record, observation } = cluster;
    if (isNewCluster(record) || only?.has(name) === false) continue;
    // A partial rollback is resumed in its own clusters, though others are half-way too.
    if (run.partial && !earlier && !targetOf(plan, name)) continue;
    // A deselected cluster that is half-updated cannot be handed back until it is rolled back.
    const stranded =
      record?.unwanted === 'deselected' && record.moving !== undefined && observation?.held?.length;
    if (record?.unwanted && !stranded) continue;
    const result = record?.unwanted
      ? lastFinished(record)
      : then
        ? then(name)
        : releaseBeforeRun(subject, name, cluster);
    const isBack = (only || overtaken) && result && restsOn(record, result.revision);
    if (result !== false && !isBack)
      found.push([
        { name, release: result },
        inRun?.touched?.fence ?? (result ? 0 : Number.MAX_SAFE_INTEGER),
      ]);
  }
  return found
    .sort(([a, aFence], [b, bFence]) => bFence - aFence || (a.name < b.name ? -1 : 1))
    .map(([one]) => one);
}
