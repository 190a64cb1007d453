import { Worker } from 'bullmq';
import { queueOf } from '../shared/queues/queues.ts';
import { numeral } from '../shared/text/phrases.ts';
import { BARE_REPORTS, KEPT_JOBS, bareQueue, simulatedNames } from './fleet-names.ts';
import { webRollout, withOwnRedis } from './installation.ts';
import { inRounds, peakMiB, timed } from './measure.ts';
import { type Row, median } from './table.ts';

const MANY = { rollouts: 500, clusters: 20 };

/** By the number of clusters that one round moves. */
const ROUNDS = {
  100: { warm: 30, counted: 21 },
  1000: { warm: 3, counted: 7 },
  10_000: { warm: 1, counted: 3 },
};
type Size = keyof typeof ROUNDS;

/** The baseline: one BullMQ job out and one report back for each cluster, a tenth of them at a time. */
function bareBullMq(size: Size): Promise<number[]> {
  return withOwnRedis(async (tideway) => {
    const { store } = tideway;
    await tideway.script('many-clusters.ts', 'bare', String(size));
    let onReport = async (): Promise<unknown> => undefined;
    const options = { connection: store.redis, prefix: store.prefix, concurrency: 256, ...KEPT_JOBS };
    const worker = new Worker(BARE_REPORTS, () => onReport().then(() => {}), options);
    tideway.atEnd(() => worker.close());
    const round = (): Promise<void> =>
      new Promise((resolve) => {
        const waiting = simulatedNames(size).reverse();
        const next = async (): Promise<unknown> => {
          const name = waiting.pop();
          return name && queueOf(store, bareQueue(name)).add('step', {});
        };
        let reports = 0;
        onReport = async () => (++reports === size ? resolve() : next());
        for (let slot = 0; slot < size / 10; slot++) void next();
      });
    return inRounds(ROUNDS[size], () => timed(round));
  });
}

/** One rollout over `size` simulated clusters. */
function fanOut(size: Size) {
  return withOwnRedis(async (tideway) => {
    const planner = await tideway.simulate(size, webRollout('web', 'default', '10%'));
    const commands: number[] = [];
    const times = await inRounds(ROUNDS[size], async (at) => {
      const id = `r${at}`;
      const before = await tideway.redisCommands();
      const ms = await timed(() => tideway.trigger('web', id).then(() => tideway.succeeded('web', id)));
      commands.push((await tideway.redisCommands()) - before);
      return ms;
    });
    const statusMs = await inRounds({ counted: 5 }, () => timed(() => tideway.cli('status', 'web')));
    const perCluster = { ms: times.map((ms) => ms / size), commands: median(commands) / size };
    return { size, times, perCluster, plannerMiB: peakMiB(planner), statusMs };
  });
}

/** The time for all the rollouts, and how long each one's run took. */
function manyRollouts(): Promise<{ times: number[]; runMs: number[] }> {
  return withOwnRedis(async (tideway) => {
    const names = Array.from({ length: MANY.rollouts }, (_, at) => `app-${at}`);
    await tideway.simulate(MANY.clusters, ...names.map((name) => webRollout(name, name, '10%')));
    const times = await inRounds(ROUNDS[10_000], (at) =>
      timed(async () => {
        await Promise.all(names.map((name) => tideway.trigger(name, `r${at}`)));
        for (const name of names) await tideway.succeeded(name, `r${at}`);
      }),
    );
    const runs = await Promise.all(names.map(async (name) => (await tideway.client.history(name)).at(-1)));
    const runMs = runs.map((run) => Date.parse(run?.endedAt ?? '') - Date.parse(run?.startedAt ?? ''));
    return { times, runMs };
  });
}

export async function benchFanOut(): Promise<Row[]> {
  const bare = await bareBullMq(1000);
  const { times, plannerMiB } = await fanOut(1000);
  return [
    ['Fan-out over 1,000 clusters', times, 'ms', 'at most 1.6x', ['bare BullMQ', bare]],
    ["Planner's peak memory at 1,000", plannerMiB, 'MiB', 'under 200'],
  ];
}

export async function benchScale(): Promise<Row[]> {
  const [small, usual, large] = [await fanOut(100), await fanOut(1000), await fanOut(10_000)];
  const many = await manyRollouts();
  const usualMs = ['of 1,000', usual.perCluster.ms] as const;
  const usualCommands = ['of 1,000', usual.perCluster.commands] as const;
  return [
    ...[small, large].flatMap(({ size, perCluster: { ms, commands } }): Row[] => [
      [`Time for each of ${numeral(size)} clusters`, ms, 'ms', 'within 1.5x', usualMs],
      [`Redis commands for each of ${numeral(size)}`, commands, 'commands', 'within 1.5x', usualCommands],
    ]),
    ['500 rollouts over 20 clusters', many.times, 'ms', 'within 1.5x', ['one over 10,000', large.times]],
    ['One run among those 500', many.runMs, 'ms', 'none starved'],
    ["Planner's peak memory at 10,000", large.plannerMiB, 'MiB', 'under 500'],
    ['`status` of 10,000 clusters', large.statusMs, 'ms', 'under 1,000'],
  ];
}
