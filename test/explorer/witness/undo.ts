// A rollback gives each cluster the last revision that it finished, and leaves none half-updated.
import { type Case, type Check, completedIn, withoutMarks } from './case.ts';
import type { Dossier, Finish } from './dossier.ts';
import { describePods, tagIn } from './scene.ts';
import { FIRST_TAG, type Finding, type Place, type Run, keyOf } from './terms.ts';

const tagsOf = (found: Case, dossier: Dossier, finish: Finish | undefined): string[] =>
  !finish
    ? [FIRST_TAG]
    : finish.tags.length > 0
      ? finish.tags
      : completedIn(found, dossier, finish).map(withoutMarks);

/** What a place may have after a rollback. It is one tag, unless the witness cannot tell which. */
function targets(found: Case, dossier: Dossier, rollback: Run, place: Place): string[] {
  const order = [...dossier.runs.keys()];
  const undone = dossier.runs.get(rollback.rollbackOf ?? '');
  const earlier = dossier.finishes.filter(({ run }) => order.indexOf(run.id) < order.indexOf(rollback.id));
  const everFinished = [FIRST_TAG, ...earlier.flatMap((one) => tagsOf(found, dossier, one))];
  const { foreign } = dossier.standing(place);
  const own = earlier.filter((one) => keyOf(one) === keyOf(place));
  const to = dossier.runs.get(dossier.returns.get(rollback.id) ?? '');
  if (to?.clusters.some(({ name }) => name === place.cluster)) {
    const then = own.findLast(({ run }) => order.indexOf(run.id) <= order.indexOf(to.id));
    return [...tagsOf(found, dossier, then), ...foreign];
  }
  if (to || !undone) return [...everFinished, ...foreign];
  // What the cluster had before the undone run may be the very revision that a partial rollback took back.
  const takenBack = dossier
    .takingsBack(place.cluster)
    .findLast(
      ({ id }) =>
        order.indexOf(id) > order.indexOf(undone.id) && order.indexOf(id) < order.indexOf(rollback.id),
    );
  if (takenBack) return targets(found, dossier, takenBack, place);

  const before = own.filter(({ run }) => order.indexOf(run.id) < order.indexOf(undone.id));
  const last = tagsOf(found, dossier, before.at(-1));
  const undoneTags = undone.clusters.flatMap((row) => dossier.tagFor(row) ?? []);
  // A cluster that joined late goes to what the others had, and a run that changed no tag may have changed a patch.
  const caughtUp = own.slice(before.length).some(({ run }) => run.kind === 'CatchUp');
  const others = caughtUp || last.some((tag) => undoneTags.includes(tag)) ? everFinished : [];
  return [...last, ...others.filter((tag) => !undoneTags.includes(tag)), ...foreign];
}

/** A partial rollback leaves the other clusters as they are. That of a superseded run leaves none with its change. */
function* bystander(found: Case, dossier: Dossier, rollback: Run, place: Place): Generator<Finding> {
  const { rollout, partials, runs } = dossier;
  const asked = partials.get(rollback.id);
  const disturbed = found.disturbances.some((one) => keyOf(one) === keyOf(place));
  if (!asked?.fromRest || disturbed || found.dossiers.length > 1) return;
  const [before, now] = [found.span.start, found.scene].map((scene) =>
    describePods(rollout, scene.pods(place)),
  );
  if (before !== now)
    yield {
      promise: 'undo',
      message: `rollback ${rollback.id} is not for ${place.cluster}, and ${keyOf(place)} went from ${before} to ${now}`,
    };
  const undone = runs.get(rollback.rollbackOf ?? '');
  if (!asked.cluster && undone && hasChangeOf(found, dossier, undone, place))
    yield {
      promise: 'undo',
      message: `rollback ${rollback.id} leaves out ${keyOf(place)}, which has ${now}`,
    };
}

/** A cluster that was rolled back by itself stays so until a release starts, or a rollback to a named run. */
function* relapses(found: Case, dossier: Dossier, place: Place): Generator<Finding> {
  const { rollout, runs, returns } = dossier;
  const rollback = dossier.takingsBack(place.cluster).at(-1);
  const finish = dossier.finishes.find((one) => one.run.id === rollback?.id && keyOf(one) === keyOf(place));
  if (!rollback || !finish?.checked || found.disturbances.some((one) => keyOf(one) === keyOf(place))) return;
  const since = [...runs.values()].filter(({ startedAt }) => startedAt && startedAt > rollback.startedAt!);
  if (since.some(({ id, kind }) => kind === 'Release' || returns.has(id))) return;
  const allowed = targets(found, dossier, rollback, place);
  const pods = found.scene.pods(place);
  if (pods.some((pod) => !allowed.includes(tagIn(rollout, pod))))
    yield {
      promise: 'undo',
      message: `${keyOf(place)} does not stay as rollback ${rollback.id} left it: ${describePods(rollout, pods)}`,
    };
}

function* leftovers(found: Case, dossier: Dossier): Generator<Finding> {
  const { rollout, status, finishes } = dossier;
  const { run } = status;
  if (run?.kind !== 'Rollback' || run.phase !== 'Succeeded') return;
  // Only the rest that follows a rollback shows its work alone.
  if (!finishes.some((one) => one.run.id === run.id && !one.checked)) return;
  for (const place of found.places) {
    const row = run.clusters.find(({ name }) => name === place.cluster);
    const disturbed = found.span.has(place, ['edited', 'resumed', 'deleted', 'left in mid-step']);
    const pods = found.scene.pods(place);
    if (!dossier.covers(place) || disturbed || pods.length === 0 || (row && row.state !== 'Succeeded'))
      continue;
    if (run.partial && !row) {
      yield* bystander(found, dossier, run, place);
      continue;
    }
    const allowed = [...new Set(targets(found, dossier, run, place))];
    const tags = [...new Set(pods.map((pod) => tagIn(rollout, pod)))];
    const unreached = !row || (row.warnings?.length && row.workloads.every(({ goal }) => goal === 0));
    // Under hold, a DaemonSet's lost pod comes back on a template that no run has released.
    const strayed =
      unreached &&
      rollout.change === 'hold' &&
      found.disturbances.some((one) => keyOf(one) === keyOf(place) && one.what !== 'edited');
    // A cluster that was handed back has lost its record of what came before Tideway, so the rollback omits it or says so.
    const forgotten =
      allowed[0] === FIRST_TAG &&
      tags.length === 1 &&
      found.disturbances.some((one) => keyOf(one) === keyOf(place) && one.what === 'unselected') &&
      (!row ||
        status.clusters.some(
          ({ name, warnings }) => name === place.cluster && /nothing was put back/.test(String(warnings)),
        ));
    if (strayed || forgotten) continue;
    if (tags.length > 1 || !allowed.includes(tags[0]!)) {
      const message = `after rollback ${run.id}, ${keyOf(place)} should be whole on ${allowed.join(' or ')}, but has ${describePods(rollout, pods)}`;
      yield { promise: 'undo', message };
    }
    const said = dossier.tagsIn(row?.images ?? run.images);
    if (row && place.workload === 'web' && said.length > 0 && !said.includes(tags[0]!)) {
      const message = `rollback ${run.id} says that it gave ${place.cluster} ${said.join(', ')}, but ${keyOf(place)} runs ${tags.join(', ')}`;
      yield { promise: 'truth', message };
    }
  }
}

function* unprovenCatchUps(found: Case, dossier: Dossier): Generator<Finding> {
  const order = [...dossier.runs.keys()];
  for (const run of dossier.runs.values()) {
    if (run.kind !== 'CatchUp') continue;
    const earlier = dossier.finishes.filter((one) => order.indexOf(one.run.id) < order.indexOf(run.id));
    const foreign = found.places.flatMap((place) => [...dossier.standing(place).foreign]);
    const proven = [FIRST_TAG, ...foreign, ...earlier.flatMap((one) => tagsOf(found, dossier, one))];
    const tag = run.clusters.map((row) => dossier.tagFor(row)).find((one) => one && !proven.includes(one));
    if (tag && !found.span.disturbances.some(({ what }) => what === 'left in mid-step'))
      yield { promise: 'undo', message: `catch-up ${run.id} brings ${tag}, which no cluster has finished` };
  }
}

export const undo: Check = {
  *always(found) {
    for (const dossier of found.dossiers) yield* unprovenCatchUps(found, dossier);
  },
  *eventually(found) {
    for (const dossier of found.dossiers) {
      yield* leftovers(found, dossier);
      for (const place of found.places) yield* relapses(found, dossier, place);
    }
  },
};

/** Whether a place that is still selected certainly has pods that this run brought. */
export function hasChangeOf(
  { scene, disturbances }: Case,
  dossier: Dossier,
  run: Run,
  place: Place,
): boolean {
  const { rollout, finishes } = dossier;
  const row = run.clusters.find(({ name }) => name === place.cluster);
  const tag = row && dossier.tagFor(row);
  if (!tag || tag === FIRST_TAG || !dossier.covers(place)) return false;
  // Pods that another writer or an earlier run brought are not this run's work.
  if (disturbances.some((one) => keyOf(one) === keyOf(place))) return false;
  if (finishes.some((one) => one.run.id !== run.id && one.run.kind !== 'CatchUp' && one.tags.includes(tag)))
    return false;
  return scene.pods(place).some((pod) => tagIn(rollout, pod) === tag);
}

/** Whether the last release has certainly changed a cluster that is still selected. */
export function hasWorkToUndo(found: Case, dossier: Dossier): boolean {
  const { lastRelease: run } = dossier;
  if (!run || (run.kind === 'Rollback' && !['Canceled', 'Failed'].includes(run.phase))) return false;
  const undone = run.kind === 'Rollback' ? dossier.runs.get(run.rollbackOf ?? '') : run;
  return undone !== undefined && found.places.some((place) => hasChangeOf(found, dossier, undone, place));
}
