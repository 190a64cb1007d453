// The pods that are not on a finished revision never outnumber the goal of the step that was admitted.
import { completedIn, withoutMarks, type Case, type Check } from './case.ts';
import type { Admission, Dossier } from './dossier.ts';
import type { Pod } from './objects.ts';
import { describePods, revisionIn, tagIn, type Scene } from './scene.ts';
import { FIRST_TAG, isAtBreakpoint, isBroken, isCustom, keyOf, podsOf, type Place } from './terms.ts';

function isPartial({ span }: Case, { amount, partial }: Admission, place: Place): boolean {
  return partial?.[place.workload] ?? span.sizes(place).every((size) => podsOf(amount, size) < size);
}

function goalOf(found: Case, admissions: Admission[], place: Place, sizes: number[]): number {
  const goals = admissions
    .filter(({ cluster }) => cluster === place.cluster)
    .flatMap((admission) => {
      // A step that asked for every pod when it was admitted does so at any size.
      if (admission.amount === '100%' || !isPartial(found, admission, place)) return Infinity;
      return sizes.map((size) => Math.min(podsOf(admission.amount, size), size - 1));
    });
  return Math.max(0, ...goals);
}

/** Templates that another writer put on a workload that nothing held, so that Kubernetes rolled them. */
function rolledAlone({ span }: Case, dossier: Dossier, place: Place): string[] {
  const { rollout, runs } = dossier;
  if (rollout.change === 'config') return [];
  const rolled = span
    .done(place, ['rolled by Kubernetes'])
    .map(({ template }) => revisionIn(rollout, { template: template! }));
  // An edit of something else does not make a run's image the owner's.
  const released =
    rollout.change === 'hold'
      ? []
      : [...runs.values()].flatMap(({ clusters }) => clusters.map((row) => dossier.tagFor(row)));
  return rolled.filter((revision) => revision === FIRST_TAG || !released.includes(revision));
}

/** A cluster that was handed back and is selected again is new, so the data that it had then counts as finished. */
function takenAsFinished({ disturbances }: Case, { rollout }: Dossier, place: Place): string[] {
  if (rollout.change !== 'config') return [];
  return disturbances.flatMap((one) => (keyOf(one) === keyOf(place) && one.data) || []);
}

function unfinished(found: Case, dossier: Dossier, place: Place, scene: Scene): Pod[] {
  const settled = new Set([
    ...dossier.standing(place).settled,
    ...rolledAlone(found, dossier, place),
    ...takenAsFinished(found, dossier, place),
  ]);
  // A rollback may give a cluster that joined late what the others had finished.
  if ([...dossier.runs.values()].some(({ kind }) => kind === 'Rollback'))
    for (const { tags } of dossier.finishes) for (const tag of tags) settled.add(tag);
  // A pod that must be replaced before it goes is detached, and stands beside its replacement for a moment.

  return scene.pods(place).filter((pod) => !settled.has(revisionIn(dossier.rollout, pod)) && pod.owner);
}

/** How many unfinished pods Kubernetes or another writer may have added, which Tideway cannot prevent. */
function excused(found: Case, { rollout }: Dossier, place: Place, rv: number): number {
  const { span, shape, dossiers } = found;
  if (span.has(place, ['resumed', 'deleted', 'left in mid-step', 'edited in a rollback'], rv))
    return Infinity;
  const [added, lost] = [span.podsIn(place, ['scaled up'], rv), span.podsIn(place, ['lost pods'], rv)];

  const missing = Math.max(0, (span.start.workload(place)?.size ?? 0) - span.start.pods(place).length);
  // Every pod that starts after a config was written has the new data.
  if (rollout.change === 'config') {
    const templates = new Set(span.start.pods(place).map(({ template }) => JSON.stringify(template)));
    const rolls = dossiers.length > 1 || span.has(place, ['edited'], rv) || templates.size > 1;
    return rolls ? Infinity : added + lost + missing;
  }
  if (shape.kind === 'DaemonSet') {
    // A pod that a config rollout has just evicted comes back on a template that was edited meanwhile.
    const restarts =
      dossiers.some((one) => one.rollout.change === 'config') && span.has(place, ['edited'], rv);
    return added + lost + (restarts ? podsOf(shape.maxUnavailable, shape.size) : 0);
  }
  if (added > 0 && Math.min(...span.sizes(place, rv)) <= 1) return Infinity;
  // A custom kind's partition counts its old pods, so the pods that a scale adds are new.
  if (shape.kind === 'Deployment' || isCustom(found)) return added;
  const inMidStep = dossiers.some(({ admissions }) => admissions.some(({ partial }) => !partial));
  return inMidStep ? added : 0;
}

function* rises(found: Case, dossier: Dossier, place: Place) {
  const { rollout, admissions } = dossier;
  for (const { write, before, scene } of found.span.replay(place)) {
    if (write.kind !== 'Pod' || (before && (before as Pod).restarts === write.restarts)) continue;
    const pods = unfinished(found, dossier, place, scene);
    if (!pods.some(({ uid }) => uid === write.uid)) continue;
    const admitted = admissions.filter(({ rv }) => rv < write.rv);
    const goal = goalOf(found, admitted, place, found.span.sizes(place, write.rv));
    const { carried, settled } = dossier.standing(place);
    // Pods never go back to a broken template that only stands in for a finished one. Its own pods are replaced instead.
    const replacesBroken = found.span.start
      .pods(place)
      .some((pod) => settled.has(revisionIn(rollout, pod)) && isBroken(tagIn(rollout, pod)));
    const allowed = replacesBroken ? goal + carried : Math.max(goal, carried);
    const bound = allowed + excused(found, dossier, place, write.rv);
    if (pods.length <= bound) continue;
    const have = describePods(rollout, scene.pods(place));
    yield `${keyOf(place)} rose to ${pods.length} unfinished pods at revision ${write.rv}, above the ${bound} that ${rollout.name} was allowed: ${have}`;
  }
}

function isTold({ events, disturbances }: Case, { rollout }: Dossier, place: Place): boolean {
  const told = events
    .get(rollout.name)
    ?.some((one) => one.type === 'ExposureExceeded' && one.cluster === place.cluster);
  return told === true && disturbances.some((one) => keyOf(one) === keyOf(place));
}

/** Where Kubernetes has left no finished pod, and that was told, the revisions that stand in for a finished one. */
function stranded(found: Case, dossier: Dossier, place: Place): string[] {
  const { scene } = found;
  const [workload, pods] = [scene.workload(place), scene.pods(place)];
  if (!workload || !isTold(found, dossier, place)) return [];
  // A template that Kubernetes began to roll in the same span has not been finished.
  const alone = rolledAlone(found, dossier, place);
  const off = unfinished(found, dossier, place, scene);
  const isFinished = (pod: Pod) => !off.includes(pod) && !alone.includes(revisionIn(dossier.rollout, pod));
  if (pods.some(isFinished) || off.length === 0) return [];
  const running = [...new Set(pods.map((pod) => revisionIn(dossier.rollout, pod)))];
  return running.filter((one) => running.length === 1 || one !== revisionIn(dossier.rollout, workload));
}

/** An excess that Tideway could not prevent must be taken back, or else be told. */
function* lasting(found: Case, dossier: Dossier, place: Place) {
  const { scene, span, shape } = found;
  const { rollout, status, admissions } = dossier;
  const workload = scene.workload(place);
  if (!workload || !status.run || !dossier.covers(place) || rollout.change === 'config') return;
  if (span.has(place, ['left in mid-step'])) return;
  const { run } = status;
  const row = run.clusters.find(({ name }) => name === place.cluster);
  const own = admissions.filter((one) => one.run === run.id && one.cluster === place.cluster);
  const through = isAtBreakpoint(run) && own.length > 0 && row?.batches[run.batch - 1] === 'Succeeded';
  // A DaemonSet cannot give pods back, so it may keep those of an earlier, larger step.
  const exact = through && shape.kind !== 'DaemonSet' && dossier.workloadsFor(row).includes(place.workload);
  // A custom kind keeps the pods of a superseded run until its controller replaces them.
  const abandoned = isCustom(found)
    ? unfinished(found, dossier, place, scene).filter(
        (pod) => revisionIn(rollout, pod) !== revisionIn(rollout, workload),
      )
    : [];
  const bound = exact
    ? goalOf(found, own, place, span.sizes(place)) + abandoned.length
    : Math.max(goalOf(found, admissions, place, span.sizes(place)), dossier.standing(place).carried);
  // A run may have finished, and the next begun, since the last rest.
  const ended = dossier.finishes.flatMap((one) =>
    keyOf(one) === keyOf(place) && !one.checked ? one.tags : [],
  );
  const finished = [
    ...completedIn(found, dossier, place).filter((one) => ended.includes(withoutMarks(one))),
    ...stranded(found, dossier, place).filter((one) => one !== revisionIn(rollout, workload)),
  ];
  // A superseded step to 100% may have been completed by the workload's controller. Its pods are then the old ones.
  const superseded = admissions.filter((one) => one.run !== run.id);
  const rolled = goalOf(found, superseded, place, []) === Infinity ? completedIn(found, dossier, place) : [];
  const isNewest = (pod: Pod) =>
    revisionIn(rollout, pod) === revisionIn(rollout, workload) &&
    pod.template.patch === workload.template.patch;
  const count = unfinished(found, dossier, place, scene).filter((pod) => {
    const revision = revisionIn(rollout, pod);
    return !finished.includes(revision) && (isNewest(pod) || !rolled.includes(revision));
  }).length;
  const noneSpared =
    through &&
    count > 0 &&
    scene.pods(place).every(isNewest) &&
    own.every((one) => isPartial(found, one, place));
  if (count <= bound && !noneSpared) return;
  const warned = status.clusters.find(({ name }) => name === place.cluster)?.warnings?.length;
  const provoked = found.disturbances.some((one) => keyOf(one) === keyOf(place));
  if (warned && isTold(found, dossier, place)) return;
  const silence = provoked ? `, with no ${warned ? 'ExposureExceeded event' : 'warning in the status'}` : '';
  const limit = noneSpared ? 'though its step was partial' : `where ${rollout.name} was allowed ${bound}`;
  yield `${keyOf(place)} stays at ${count} unfinished pods ${limit}${silence}: ${describePods(rollout, scene.pods(place))}`;
}

function* withdrawnImages({ runs, withdrawn, rollout }: Dossier, tagsIn: Dossier['tagsIn']) {
  for (const [tag, earlier] of withdrawn)
    for (const run of runs.values())
      if (run.kind !== 'Rollback' && !earlier.has(run.id) && tagsIn(run.images).includes(tag))
        yield `run ${run.id} of ${rollout.name} releases ${tag}, whose trigger was canceled`;
}

export const exposure: Check = {
  *always(found) {
    for (const dossier of found.dossiers) {
      const messages = [
        ...found.places.flatMap((place) => [...rises(found, dossier, place)]),
        ...withdrawnImages(dossier, (images) => dossier.tagsIn(images)),
      ];
      for (const message of messages) yield { promise: 'exposure', message };
    }
  },
  *eventually(found) {
    for (const dossier of found.dossiers)
      for (const place of found.places)
        for (const message of lasting(found, dossier, place)) yield { promise: 'exposure', message };
  },
  rested(found) {
    for (const dossier of found.dossiers) {
      const { rollout, admissions, status } = dossier;
      for (const place of found.places) {
        const standing = dossier.standing(place);
        const left = found.span.has(place, ['left in mid-step']);
        const whole = left || goalOf(found, admissions, place, []) === Infinity;
        const completed = whole ? completedIn(found, dossier, place) : [];
        const alone = rolledAlone(found, dossier, place);
        for (const revision of [...completed, ...alone]) standing.settled.add(revision);
        for (const revision of [...(left ? completed : []), ...alone])
          standing.foreign.add(withoutMarks(revision));
        // Under hold, the finished template is known only from its pods, and so goes with their ReplicaSet.
        const forgets = rollout.change === 'hold' && found.span.has(place, ['deleted']);
        for (const revision of stranded(found, dossier, place)) {
          standing.settled.add(revision);
          if (forgets) standing.foreign.add(withoutMarks(revision));
        }
        const workload = found.scene.workload(place);
        // A plain step that is stuck on broken pods is still Kubernetes' to go on with.
        const rolls =
          rollout.change !== 'config' &&
          workload?.held === false &&
          !standing.settled.has(revisionIn(rollout, workload));
        standing.carried = rolls ? Infinity : unfinished(found, dossier, place, found.scene).length;
      }
      for (const admission of admissions) {
        const row = status.run?.clusters.find(({ name }) => name === admission.cluster);
        if (['Pending', 'Waiting'].includes(row?.batches[admission.batch] ?? '')) continue;
        const places = found.places.filter(({ cluster }) => cluster === admission.cluster);
        admission.partial ??= Object.fromEntries(
          places.map((one) => [one.workload, isPartial(found, admission, one)]),
        );
      }
      dossier.admissions = admissions.filter(({ run }) => run === status.run?.id);
    }
  },
};
