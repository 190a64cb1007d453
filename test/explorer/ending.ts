// Every sequence ends with its faults healed, and then with a rollback or with a release that must get through.
import { hasStatus } from '../../sandbox/api.ts';
import { command } from './actions/commands.ts';
import { unfreeze } from './actions/freezes.ts';
import { release } from './actions/user.ts';
import { persist } from './installation.ts';
import { UNHELD } from './manifests.ts';
import { lacksVerdict } from './witness/analysis.ts';
import type { Case } from './witness/case.ts';
import type { Workload } from './witness/objects.ts';
import { BLOCKED_BY_ORDER } from './witness/progress.ts';
import { describePods, tagIn } from './witness/scene.ts';
import {
  BrokenPromise,
  CLUSTERS,
  type Finding,
  type Place,
  type Row,
  isActive,
  isBroken,
  keyOf,
} from './witness/terms.ts';
import type { Steered, World } from './world.ts';

const FIX = 'v99';
/** More than the breakpoints of an active and a queued run, with a pause for another writer in each cluster. */
const MOST_APPROVALS = 12;

export async function heal(world: World): Promise<void> {
  const faults = world.untilEnd.splice(0);
  if (faults.length > 0) world.say('heal every fault');
  for (const end of faults) await end();
  await unfreeze(world);
  if (!world.witness.atRest) await world.rest();
  // The ending leaves one version, and now there may be several.
  await world.compareVersions();
}

/** With no deadline, a soak that has no data stays open until a person acts. */
async function dropAnalysisWithNoData(world: World): Promise<void> {
  const { main, witness } = world;
  const { run } = main.status;
  if (run?.phase !== 'Progressing' || !run.clusters.some((row) => lacksVerdict(witness.found, main, row)))
    return;
  world.say(`amend ${main.rollout.name} with analysis: []`);
  await persist(() => world.client.command(main.rollout.name, 'amend', { strategy: { analysis: [] } }));
  await world.rest();
}

/** Approves whatever waits for a person, until nothing does. */
async function approveAll(world: World): Promise<void> {
  for (let round = 0; round < MOST_APPROVALS; round++) {
    await dropAnalysisWithNoData(world);
    const paused = world.dossiers.filter(
      ({ status, rollout }) => status.run?.phase === 'Paused' && !rollout.disabled,
    );
    if (paused.length === 0) return;
    for (const dossier of paused) await command(world, dossier, 'continue');
    await world.rest();
  }
  throw new BrokenPromise({ promise: 'progress', message: 'the run pauses again after each continue' });
}

/** The workloads are as their owner set them, apart from their size and template. */
function* borrowed(
  world: World,
  { scene, places, disturbances }: Case,
  promise: Finding['promise'],
): Generator<Finding> {
  for (const place of places) {
    const now = scene.workload(place);
    const made = world.recording.writes.find((write) => write.uid === now?.uid) as Workload;
    // What another writer spells out becomes the owner's. For the built-in kinds, that is the default anyway.
    const wasResumed = disturbances.some((one) => keyOf(one) === keyOf(place) && one.what === 'resumed');
    const isAsResumed = wasResumed && now?.settings === JSON.stringify(UNHELD.CollaSet);
    if (now && now.settings !== made.settings && !isAsResumed)
      yield {
        promise,
        message: `${keyOf(place)} is left with ${now.settings}, and its owner had ${made.settings}`,
      };
    if (now && scene.pods(place).length !== now.size)
      yield {
        promise,
        message: `${keyOf(place)} is left with ${scene.pods(place).length} pods for a size of ${now.size}`,
      };
  }
}

async function ownerCanApply(world: World): Promise<void> {
  for (const place of world.places.filter((one) => world.main.covers(one))) {
    await world.chart(place, FIX, 'dryRun=All').catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
      if (!/conflicts? with \\"tideway/.test(String(error))) return;
      const message = `after the rollback, the owner's server-side apply of ${keyOf(place)} conflicts with tideway`;
      throw new BrokenPromise({ promise: 'undo', message });
    });
  }
}

async function rollBack(world: World): Promise<void> {
  const { witness, main } = world;
  const sent: Steered[] = [];
  for (const dossier of world.dossiers) if (await command(world, dossier, 'rollback')) sent.push(dossier);
  if (sent.length === 0) return;
  witness.healed = sent.length === world.dossiers.length;
  await world.rest();
  const whole = world.dossiers.every(
    ({ status: { run } }) => run?.kind === 'Rollback' && run.phase === 'Succeeded',
  );
  if (!whole) return;
  if (main.rollout.change === 'hold') return ownerCanApply(world);
  // A workload that the rollout has let go of half-way, or that another writer has changed, stays held.
  const untouched = witness.found.disturbances.every(({ what }) =>
    ['scaled up', 'scaled down', 'lost pods'].includes(what),
  );
  if (untouched) await world.rest((found) => borrowed(world, found, 'undo'));
}

function* unfinished(world: World, { scene }: Case): Generator<Finding> {
  for (const dossier of world.dossiers) {
    const { rollout, status } = dossier;
    if (status.run && (isActive(status.run) || status.run.phase === 'Failed'))
      yield {
        promise: 'progress',
        message: `run ${status.run.id} is ${status.run.phase}: ${status.run.reason}`,
      };
    for (const place of world.places.filter((one) => dossier.covers(one))) {
      const pods = scene.pods(place);
      const tags = new Set(pods.map((pod) => tagIn(rollout, pod)));
      if (
        tags.size > 1 ||
        pods.some(({ serving }) => !serving) ||
        (rollout.tag === FIX && pods.length > 0 && !tags.has(FIX))
      )
        yield {
          promise: 'progress',
          message: `${keyOf(place)} does not get to the end of ${rollout.name}: ${describePods(rollout, pods)}`,
        };
    }
  }
}

async function fix(world: World, dossier: Steered): Promise<void> {
  const { rollout } = dossier;
  if (isActive(dossier.status.run) && dossier.status.run?.kind !== 'Rollback' && !rollout.supersede)
    await command(world, dossier, 'cancel');
  await release(world, dossier, FIX);
  rollout.tag = FIX;
}

/** Under hold, a template that is written during a step to 100% goes to the pods, and then waits for no run there. */
const hasRolledAlone = ({ main }: World, { scene }: Case, place: Place): boolean =>
  main.rollout.change === 'hold' && scene.pods(place).every((pod) => tagIn(main.rollout, pod) === FIX);

function asksForTrigger(world: World): boolean {
  const { found } = world.witness;
  const places = world.places.filter((place) => world.main.covers(place));
  return (
    world.main.status.conditions.some(({ reason }) => reason === 'NotAllWaiting') &&
    places.every((place) => found.scene.workload(place)?.template.app === FIX) &&
    places.some((place) => hasRolledAlone(world, found, place))
  );
}

function* unreleased(world: World, found: Case): Generator<Finding> {
  const { main } = world;
  const { run, queued } = main.status;
  const brings = (row: Row) => main.tagFor(row) === FIX || row.images?.some((one) => one.includes(FIX));
  const rolled = world.places.every((place) => !main.covers(place) || hasRolledAlone(world, found, place));
  if (!run?.clusters.some(brings) && !queued && !rolled && !asksForTrigger(world))
    yield { promise: 'progress', message: `no run of ${main.rollout.name} brings ${FIX}` };
}

async function finish(world: World): Promise<void> {
  const { main, witness } = world;
  if (main.rollout.disabled) {
    world.say(`apply ${main.rollout.name} with disabled: false`);
    await world.apply(main, { disabled: false });
    await world.rest();
  }
  // A deselected cluster stays held while it is half-updated, and a second rollout would wait for it.
  if (world.dossiers.length > 1 && main.rollout.clusters.length < CLUSTERS.length) {
    world.say(`apply ${main.rollout.name} for every cluster`);
    await world.apply(main, { clusters: CLUSTERS });
    await world.rest();
  }
  const broken = main.status.run?.clusters.some((row) => isBroken(main.tagFor(row)));
  if (!broken) await approveAll(world);
  if ([...unfinished(world, witness.found)].length > 0) {
    // A run that the first rollout's broken pods have stopped keeps its turn until its deadline, and these have none.
    const [, second] = world.dossiers;
    const { places, scene } = witness.found;
    const hasBrokenPods = places.some((place) => scene.pods(place).some(({ doomed }) => doomed));
    if (second && hasBrokenPods) await command(world, second, 'cancel');
    // Under hold, the first rollout's fix starts late. The second's must not start before it, and meet those pods.
    const postponed = hasBrokenPods && main.rollout.change === 'hold' ? second : undefined;
    for (const dossier of world.dossiers.filter((one) => one !== postponed)) {
      await fix(world, dossier);
      // The second rollout keeps its earlier place in line, so a config's fix must have its turn before that one starts.
      if (second && dossier.rollout.change === 'config') await world.rest();
    }
    witness.healed = true;
    // Under hold, a run starts only once the executors have seen the new templates.
    await world.rest((found) => unreleased(world, found));
    const blocked = main.status.run?.clusters.some(({ reason }) => reason.includes(BLOCKED_BY_ORDER));
    if (blocked || asksForTrigger(world)) {
      world.say(`trigger ${main.rollout.name}${blocked ? ' with strategy {}' : ''}, as its status advises`);
      const options = {
        id: `${main.rollout.name}-fix`,
        reason: 'advised',
        ...(blocked && { strategy: {}, supersede: true }),
      };
      await persist(() => world.client.trigger(main.rollout.name, options));
      await world.rest();
    }
    await approveAll(world);
    if (postponed) {
      await fix(world, postponed);
      await world.rest();
      await approveAll(world);
    }
    await world.rest((found) => unfinished(world, found));
  }
}

/** A finished run gives the owner's settings back. Under hold, deleting the rollout does. */
async function handBack(world: World): Promise<void> {
  const { witness } = world;
  const { main } = world;
  if (main.rollout.tag !== FIX || !world.places.every((place) => main.covers(place))) return;
  if (main.rollout.change === 'hold') {
    world.say('delete the rollouts');
    for (const { rollout } of witness.dossiers.splice(0))
      await persist(() => world.client.delete('Rollout', rollout.name, { release: true }));
  }
  await world.rest((found) => borrowed(world, found, 'undo'));
}

export const ENDINGS = {
  async rollback(world: World) {
    await rollBack(world);
    await world.compareVersions();
  },
  async finish(world: World) {
    await finish(world);
    await world.compareVersions();
    await handBack(world);
  },
};
