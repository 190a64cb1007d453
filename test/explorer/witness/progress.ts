// Nothing waits for ever, unless it waits for a person and says so.
import { lacksVerdict } from './analysis.ts';
import type { Case, Check } from './case.ts';
import type { Dossier } from './dossier.ts';
import { type Scene, tagIn } from './scene.ts';
import { type Place, type Row, type Run, failsHook, isActive, isBroken, isCustom, keyOf } from './terms.ts';

/** Longer deadlines are never reached in a sequence. */
const SHORT_DEADLINE_MS = 60_000;

/** A partial step cannot pass a broken pod of a StatefulSet, and must say so. */
export const BLOCKED_BY_ORDER = 'no pod starts behind it';

const hasShortDeadline = ({ batches }: Run): boolean =>
  batches.some(({ deadlineMs }) => deadlineMs !== null && deadlineMs < SHORT_DEADLINE_MS);

/** The check of analyses says whether it was deserved. */
const hasBadVerdict = ({ clusters }: Run): boolean =>
  clusters.some(
    ({ reasonCode, analysis }) =>
      reasonCode === 'AnalysisFailed' || (reasonCode === 'RolledBackHere' && analysis?.verdict === 'Bad'),
  );

const hasFailedHook = (dossier: Dossier, { kind, clusters }: Run): boolean =>
  kind !== 'Rollback' && clusters.some((row) => failsHook(dossier.tagFor(row)));

/** What Kubernetes has yet to do for a workload. */
export function unsettled(scene: Scene, place: Place): string | undefined {
  const [workload, pods, sets] = [scene.workload(place), scene.allPods(place), scene.replicaSets(place)];
  if (!workload) return pods.length + sets.length > 0 ? 'is deleted, and its pods are not' : undefined;
  if (pods.some(({ terminating, serving, doomed }) => terminating || serving === doomed))
    return 'has pods in flux';
  if (workload.pulsing) return 'is left in a pulse';
  if (!workload.observed) return 'has not been seen by its controller';
  for (const { uid, size, counts, observed, kind } of workload.kind === 'Deployment' ? sets : [workload]) {
    const own = pods.filter(({ owner }) => owner === uid);
    const ready = own.filter(({ serving }) => serving).length;
    const sized = kind === 'StatefulSet' && own.some(({ doomed }) => doomed) ? true : own.length === size;
    if (!observed || !sized || counts.pods !== own.length || counts.ready !== ready) return 'is being scaled';
  }
  const rolled = workload.counts.updated === workload.size && workload.counts.pods === workload.size;
  return workload.held || rolled || pods.some(({ doomed }) => doomed) ? undefined : 'is being rolled';
}

function bringsBroken(dossier: Dossier): boolean {
  return dossier.status.run?.clusters.some((row) => isBroken(dossier.tagFor(row))) ?? false;
}

/**
 * Every pod of a custom kind can break at once, and then nothing holds it. So it can be handed back, which forgets its
 * past, and a second rollout can take a turn on it, whose rollback does not mend the first one's container.
 */
function cannotUndo({ scene, disturbances }: Case, { rollout, status }: Dossier, places: Place[]): boolean {
  const isOthers = places.every((place) => scene.pods(place).every((pod) => !isBroken(tagIn(rollout, pod))));
  const wasForgotten = disturbances.some(
    ({ cluster, what }) => what === 'unselected' && cluster === places[0]?.cluster,
  );
  return status.run?.kind === 'Rollback' && (isOthers || wasForgotten);
}

/** Whether a cluster in a live run can go no further without a person. */
function isStuck(found: Case, dossier: Dossier, row: Row, seen: Dossier[]): boolean {
  if (row.reasonCode === 'TrafficSettling') return false;
  const { run } = dossier.status;
  const other = found.dossiers.find(
    (one) => one !== dossier && row.reason.includes(`rollout ${one.rollout.name}`),
  );
  if (
    other &&
    !seen.includes(other) &&
    // A wait for another rollout's turn uses up no deadline.
    (/whose run|roll it back/.test(row.reason) || !hasShortDeadline(run!)) &&
    !awaited(found, other, [...seen, dossier])
  ) {
    if (other.status.run?.phase !== 'Succeeded' || !found.healed) return true;
  }
  if (row.state === 'Waiting' && (found.frozen || run!.phase === 'Paused')) return true;
  if (run!.phase === 'Progressing' && hasShortDeadline(run!)) return false;
  const finalizing = found.scene.bindings(row.name).some(({ terminating }) => terminating);
  if (finalizing && row.reason.includes('is being deleted')) return true;
  const places = found.places.filter(({ cluster }) => cluster === row.name);
  const doomed = places.some((place) => found.scene.pods(place).some((pod) => pod.doomed));
  if (doomed && found.shape.kind === 'StatefulSet' && row.reason.includes(BLOCKED_BY_ORDER)) return true;
  // The other rollout's fix for them may wait for a person.
  if (doomed && found.dossiers.some((one) => one !== dossier && one.status.run?.phase === 'Paused'))
    return true;
  if (doomed && isCustom(found) && cannotUndo(found, dossier, places)) return true;
  // Once all is healed, a rollback or a good release must replace broken pods.
  if (doomed && (!found.healed || found.dossiers.some(bringsBroken))) return true;
  return run!.phase === 'Paused' && !/breakpoint|paused by|disabled/i.test(run!.reason);
}

/** What a rollout has yet to do by itself. */
function awaited(found: Case, dossier: Dossier, seen: Dossier[] = []): string | undefined {
  const { rollout, status } = dossier;
  const { run, queued, observed } = status;
  if (!observed) return 'no planner has seen its spec';
  if (!run || !isActive(run))
    return queued && !rollout.disabled ? `run ${queued.id} stays queued` : undefined;
  const open = run.clusters.filter(({ state }) =>
    ['Waiting', 'Progressing', 'Degraded', 'Soaking'].includes(state),
  );
  const stuck = open.filter((row) =>
    row.state === 'Soaking'
      ? lacksVerdict(found, dossier, row) && (run.phase === 'Paused' || !hasShortDeadline(run))
      : isStuck(found, dossier, row, seen),
  );
  // A cluster may wait for its turn behind one that is stuck.
  const moving = open.filter(
    (row) => !stuck.includes(row) && (row.state !== 'Waiting' || stuck.length === 0),
  );
  if (moving.length === 0 && (run.phase === 'Paused' || stuck.length > 0)) return undefined;
  const rows = run.clusters.map(
    ({ name, state, reason }) => `${name} is ${state}${reason && ` (${reason})`}`,
  );
  return `run ${run.id} stays ${run.phase}: ${rows.join(', ')}`;
}

function* unheld({ places, scene }: Case, dossier: Dossier) {
  const { rollout, status } = dossier;
  if (rollout.change !== 'hold' || isActive(status.run)) return;
  for (const place of places) {
    const workload = scene.workload(place);
    const whole = workload && scene.pods(place).every(({ serving }) => serving) && workload.size > 0;
    if (dossier.covers(place) && whole && !workload.held)
      yield `${keyOf(place)} is not held by ${rollout.name}`;
  }
}

export const progress: Check = {
  *always({ dossiers, disturbances }) {
    if (disturbances.some(({ what }) => what === 'deleted')) return;
    for (const dossier of dossiers)
      for (const run of dossier.runs.values())
        if (
          run.phase === 'Failed' &&
          !hasShortDeadline(run) &&
          !hasBadVerdict(run) &&
          !hasFailedHook(dossier, run) &&
          !dossier.wasStopped(run)
        )
          yield {
            promise: run.kind === 'Rollback' ? 'undo' : 'progress',
            message: `run ${run.id} failed for no cause: ${run.reason}`,
          };
  },
  *eventually(found) {
    for (const dossier of found.dossiers) {
      const message = awaited(found, dossier);
      if (message) yield { promise: dossier.status.run?.kind === 'Rollback' ? 'undo' : 'progress', message };
      for (const one of unheld(found, dossier)) yield { promise: 'exposure', message: one };
    }
  },
};

/** Late among the checks, since a workload that Kubernetes never settles mostly has a better explanation. */
export const controllers: Check = {
  *eventually({ places, scene, span, shape }) {
    for (const place of places) {
      // A DaemonSet's spec does not change when a node joins or leaves, so it seems observed before it is.
      const nodes =
        shape.kind === 'DaemonSet' ? span.done(place, ['scaled up', 'scaled down']).at(-1)?.size : undefined;
      const behind = nodes !== undefined && (scene.workload(place)?.size ?? nodes) !== nodes;
      const what = behind ? 'has not seen a change of its nodes' : unsettled(scene, place);
      if (what) yield { promise: 'progress', message: `${keyOf(place)} ${what}` };
    }
  },
};
