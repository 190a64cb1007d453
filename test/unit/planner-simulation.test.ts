import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { buildSimulation } from '../simulation/build.ts';
import { MUTATIONS } from '../simulation/mutations.ts';

const SEEDS = 300;

/** The search for a planted fault stops at the first seed that breaks its invariant. */
const SEEDS_TO_SEARCH = 2000;

/** The failures among some seeds, found only as they are asked for. */
async function* failures(simulate, seeds, tally = {}, first = 1) {
  for (let seed = first; seed < first + seeds; seed++) {
    const failure = await simulate(seed, tally);
    if (failure) yield failure;
  }
}

test.for([3396, 9287, 29696, 30124, 55077, 59617, 60837, 81644])(
  'seed %i, which a long run found, passes',
  async (seed) => {
    expect(await (await buildSimulation())(seed, {})).toBeUndefined();
  },
);

test('no seed breaks an invariant (replay one with `npm run simulate -- SEED`)', async () => {
  const tally = {};
  const found = [];
  for await (const failure of failures(await buildSimulation(), SEEDS, tally)) found.push(failure);
  expect(found).toEqual([]);
  const faults = ['lostJobs', 'doubledJobs', 'lateJobs', 'plannerCrashes', 'outages', 'clusterFaults'];
  const outcomes = ['Succeeded', 'Failed', 'Canceled', 'Superseded', 'RolledBack'].map(
    (end) => `Release ${end}`,
  );
  const changes = ['sourceEdits', 'reselections', 'rebinds', 'deletedWorkloads', 'waitsInLine'];
  const requests = ['dryRuns', 'listedCommands', 'staleRefusals', 'healedRollbacks', 'clusterRollbacks'];
  const soaks = ['analysedSteps', 'harmfulSteps', 'restartedSoaks', 'postStepCalls'];
  const teams = ['approvals', 'approvedSteps', 'teamFreezes', 'teamSchedules'];
  for (const met of [
    ...teams,
    ...faults,
    ...changes,
    ...requests,
    ...soaks,
    ...outcomes,
    'CatchUp Succeeded',
    'Rollback Succeeded',
  ])
    expect(tally[met], met).toBeGreaterThan(10);
  for (const met of [
    'commandsInCatchUps',
    'rejections',
    'healedRetries',
    'supersededRollbacks',
    'healedRollbacksTo',
    'passesWithNoData',
    'failuresWithNoData',
  ])
    expect(tally[met], met).toBeGreaterThan(3);
});

test('a crash counts against the budget though an older executor reports it', async () => {
  const simulate = await buildSimulation();
  expect(await simulate(19_955, {})).toBeUndefined();
});

test('a seed plays the same each time', async () => {
  const simulate = await buildSimulation();
  const transcripts = [[], []];
  for (const lines of transcripts) await simulate(7, {}, (line) => lines.push(line));
  expect(transcripts[0].length).toBeGreaterThan(5);
  expect(transcripts[1]).toEqual(transcripts[0]);
});

test('the checker shares no code with the product', async () => {
  const absWorkingDir = fileURLToPath(new URL('../simulation', import.meta.url));
  const options = { absWorkingDir, entryPoints: ['checker.ts'], bundle: true, write: false, metafile: true };
  const { metafile } = await build(options);
  expect(Object.keys(metafile.inputs).sort()).toEqual([
    'approvals.ts',
    'checker.ts',
    'dossiers.ts',
    'partials.ts',
    'requests.ts',
    'soaks.ts',
    'terms.ts',
    'undo.ts',
    'violation.ts',
  ]);
});

test.each(MUTATIONS)('the checker catches a core that $fault, as $breaks', async (mutation) => {
  // One fault can break several invariants, and which comes first depends on the seed.
  const broken = new Set();
  const simulate = await buildSimulation(mutation);
  for await (const { invariant } of failures(simulate, SEEDS_TO_SEARCH, {}, mutation.firstSeed))
    if (broken.add(invariant).has(mutation.breaks)) break;
  expect([...broken]).toContain(mutation.breaks);
});
