// What Tideway reports is what is so.
import { type Case, type Check, completedIn, withoutMarks } from './case.ts';
import type { Dossier } from './dossier.ts';
import { describePods, tagIn } from './scene.ts';
import { isActive, isAtBreakpoint, keyOf } from './terms.ts';

function* falseFinishes(found: Case, dossier: Dossier) {
  for (const finish of dossier.finishes) {
    // What a rollback leaves is for the check of undo.
    if (finish.checked || finish.run.kind === 'Rollback') continue;
    // A config needs no workload.
    const absent = !found.scene.workload(finish) || found.span.has(finish, ['deleted']);
    if (absent && (dossier.rollout.change === 'config' || dossier.choseBySelector(finish))) continue;
    const completed = completedIn(found, dossier, finish).map(withoutMarks);
    if (completed.some((tag) => finish.tags.length === 0 || finish.tags.includes(tag))) continue;
    const have = describePods(dossier.rollout, found.scene.pods(finish));
    yield `run ${finish.run.id} says that ${keyOf(finish)} Succeeded, but its pods were never all Ready on ${finish.tags[0] ?? 'one revision'}: ${have}`;
  }
}

function* falseBlame({ disturbances }: Case, { status: { run }, rollout }: Dossier) {
  const written = disturbances.some(({ what }) => ['edited', 'resumed', 'deleted'].includes(what));
  if (run?.phase !== 'Paused' || written || rollout.disabled) return;
  const awaitsVerdict = run.batches[run.batch]?.analyses && run.reason.includes('no verdict');
  if (!awaitsVerdict && !/breakpoint|paused by|disabled/i.test(run.reason))
    yield `run ${run.id} is paused though no other writer touched its workloads: ${run.reason}`;
}

/** Left alone, only a DaemonSet can stay above its goal, with a superseded run's pods. */
function* falseAlarms({ disturbances, events, shape }: Case, { rollout }: Dossier) {
  for (const { type, cluster, message } of events.get(rollout.name) ?? []) {
    const provoked = disturbances.some((one) => one.cluster === cluster && one.what !== 'unselected');
    if (type === 'ExposureExceeded' && !provoked && shape.kind !== 'DaemonSet')
      yield `an event says "${message}", though nothing disturbed that cluster`;
  }
}

function* falseCounts({ scene }: Case, dossier: Dossier) {
  const { run } = dossier.status;
  if (!run || !isActive(run) || run.kind === 'Rollback') return;
  for (const row of run.clusters) {
    const tag = dossier.tagFor(row);
    if (row.stale || !tag) continue;
    for (const { name, updated, ready } of row.workloads) {
      const place = { cluster: row.name, workload: name };
      // Once another writer has replaced the template, it is open which pods count as new.
      const template = scene.workload(place)?.template;
      const replaced =
        dossier.rollout.change !== 'config' && template && tagIn(dossier.rollout, { template }) !== tag;
      const pods = scene.pods(place).filter((pod) => replaced || tagIn(dossier.rollout, pod) === tag);
      if (updated <= pods.length && ready <= pods.filter(({ serving }) => serving).length) continue;
      const have = describePods(dossier.rollout, scene.pods(place));
      yield `the status of ${run.id} keeps saying that ${keyOf(place)} has ${updated} pods of ${tag}, ${ready} of them Ready: ${have}`;
    }
  }
}

/** A step that nothing disturbed has its pods when the run says that it is through. */
function* shortSteps({ scene, disturbances, dossiers }: Case, dossier: Dossier) {
  const { run } = dossier.status;
  if (!run || !isAtBreakpoint(run) || dossiers.length > 1 || disturbances.length > 0) return;
  for (const row of run.clusters) {
    const tag = dossier.tagFor(row);
    if (!tag || row.batches[run.batch - 1] !== 'Succeeded') continue;
    if (dossier.takingsBack(row.name).some(({ rollbackOf }) => rollbackOf === run.id)) continue;
    for (const workload of dossier.workloadsFor(row)) {
      const place = { cluster: row.name, workload };
      if (!scene.pods(place).some((pod) => pod.serving && tagIn(dossier.rollout, pod) === tag))
        yield `run ${run.id} says that ${keyOf(place)} passed its batch, but no pod is Ready on ${tag}`;
    }
  }
}

function* hiddenAbsence({ scene, places }: Case, dossier: Dossier) {
  const { run, clusters } = dossier.status;
  if (run?.phase !== 'Succeeded' || run.kind === 'Rollback' || dossier.rollout.change === 'config') return;
  for (const place of places) {
    const finished = dossier.finishes.some((one) => one.run.id === run.id && keyOf(one) === keyOf(place));
    // A selector asks for no workload by name.
    if (!finished || !dossier.covers(place) || scene.workload(place) || 'selector' in dossier.rollout)
      continue;
    const standing = clusters.find(({ name }) => name === place.cluster);
    if (!standing?.drift?.length && !standing?.warnings?.length)
      yield `${keyOf(place)} is deleted, and the status of ${dossier.rollout.name} shows no drift`;
  }
}

export const truth: Check = {
  *always(found) {
    for (const dossier of found.dossiers)
      for (const rule of [falseFinishes, falseBlame, falseAlarms])
        for (const message of rule(found, dossier)) yield { promise: 'truth', message };
  },
  *eventually(found) {
    for (const dossier of found.dossiers)
      for (const rule of [falseCounts, shortSteps, hiddenAbsence])
        for (const message of rule(found, dossier)) yield { promise: 'truth', message };
  },
  rested(found) {
    for (const dossier of found.dossiers) {
      for (const finish of dossier.finishes.filter(({ checked }) => !checked)) {
        if (finish.tags.length === 0) finish.tags = completedIn(found, dossier, finish).map(withoutMarks);
        finish.checked = true;
      }
    }
  },
};
