import { setTimeout as sleep } from 'node:timers/promises';
import { findPrograms } from '../cli/processes/programs.ts';
import { deploymentsIn, isComplete, setWebImage } from '../sandbox/web.ts';
import { QUEUES, queueOf } from '../shared/queues/queues.ts';
import { distantRedis } from './distance.ts';
import { type Installation, exec, webRollout } from './installation.ts';
import { inRounds, timed } from './measure.ts';
import { type Cluster, createWeb, onRealFleet, startServices } from './real-fleet.ts';
import type { Row } from './table.ts';

/** Lets the old pods go and the executors come to rest, so that each release starts on a quiet machine. */
const SETTLE_MS = 1200;
/** The first releases of new processes, whose code the JIT has yet to compile. */
const COLD_RELEASES = 9;

/**
 * Deploys `web` in each cluster, and returns a function that times one release of it. The times come from
 * watching when each cluster's Deployment is written and when it is complete.
 */
async function releaseTimer(
  tideway: Installation,
  clusters: Cluster[],
  namespace: string,
  settleMs = SETTLE_MS,
) {
  await Promise.all(clusters.map(({ api }) => createWeb(api, namespace)));
  let generation = 1;
  let written: number[] = [];
  let complete: number[] = [];
  let finish = (): void => {};
  for (const [at, { api }] of clusters.entries()) {
    const watch = await api.watch(deploymentsIn(namespace), (_type, object) => {
      if (object.metadata.generation !== generation) return;
      written[at] ??= performance.now();
      if (!isComplete(object)) return;
      complete[at] ??= performance.now();
      if (at === clusters.length - 1) finish();
    });
    tideway.atEnd(() => watch.stop());
  }
  return async (release: (image: string) => Promise<unknown>) => {
    await sleep(settleMs);
    [generation, written, complete] = [generation + 1, [], []];
    const began = performance.now();
    await Promise.all([new Promise<void>((resolve) => (finish = resolve)), release(`web:${generation}`)]);
    const [first = NaN, ...later] = written;
    return { handOffs: later.map((atMs, at) => atMs - (complete[at] ?? NaN)), firstWrite: first - began };
  };
}

async function kubectlLoop(kubectl: string, clusters: Cluster[], namespace: string, image: string) {
  for (const { flags } of clusters) {
    await exec(kubectl, [...flags, '-n', namespace, 'set', 'image', 'deployment/web', `web=${image}`]);
    await exec(kubectl, [...flags, '-n', namespace, 'rollout', 'status', 'deployment/web']);
  }
}

/** The time from sending a command to its answer, which follows its commit. */
async function timeCommands({ client }: Installation): Promise<number[]> {
  await client.trigger('web', { images: { web: 'web:unready' } });
  return inRounds({ counted: 50 }, (at) => timed(() => client.command('web', at % 2 ? 'continue' : 'pause')));
}

export function benchHandOff(): Promise<Row[]> {
  return onRealFleet(async (tideway, clusters, fleetFile) => {
    const timeTideway = await releaseTimer(tideway, clusters, 'by-tideway');
    const timeScript = await releaseTimer(tideway, clusters, 'by-script');
    const timeKubectl = await releaseTimer(tideway, clusters, 'by-kubectl');
    await tideway.script('watch-and-patch.ts', fleetFile, 'by-script');
    await startServices(tideway, clusters);
    await tideway.apply([], webRollout('web', 'by-tideway', 1));
    const triggers = queueOf(tideway.store, QUEUES.triggers);

    // The two take turns, so that the machine's noise falls on both.
    const rounds = await inRounds({ counted: COLD_RELEASES + 30 }, async () => ({
      ours: await timeTideway((web) => triggers.add('trigger', { rollout: 'web', images: { web } })),
      script: await timeScript((web) => setWebImage(clusters[0].api, 'by-script', web)),
    }));
    const { kubectl } = await findPrograms(['kubectl']);
    const loops = await inRounds({ counted: 5 }, () =>
      timeKubectl((web) => kubectlLoop(kubectl, clusters, 'by-kubectl', web)),
    );

    const [cold, warm] = [rounds.slice(0, COLD_RELEASES), rounds.slice(COLD_RELEASES)];
    const handOffs = (some: typeof rounds): number[] => some.flatMap(({ ours }) => ours.handOffs);
    const byScript = (some: typeof rounds) =>
      ['watch and patch', some.flatMap(({ script }) => script.handOffs)] as const;
    return [
      ['Hand-off between clusters, from a cold start', handOffs(cold), 'ms', 'at most 3x', byScript(cold)],
      ['Hand-off after that', handOffs(warm), 'ms', 'at most 3x', byScript(warm)],
      ['The same', handOffs(warm), 'ms', '', ['kubectl loop', loops.flatMap((loop) => loop.handOffs)]],
      ['Trigger to first write', warm.map(({ ours }) => ours.firstWrite), 'ms', 'at most 4x', byScript(warm)],
      ['A command takes effect', await timeCommands(tideway), 'ms', 'under 100'],
    ];
  });
}

const ROUND_TRIP_MS = 150;

/** The pods take 2 s to be Ready, so that a step's end is not seen by the pass that starts it. */
export function benchDistance(): Promise<Row[]> {
  return onRealFleet(async (tideway, clusters) => {
    const timeRelease = await releaseTimer(tideway, clusters, 'far', SETTLE_MS + 10 * ROUND_TRIP_MS);
    const redis = await distantRedis(tideway, ROUND_TRIP_MS);
    await startServices(
      tideway,
      clusters.map((one) => ({ ...one, flags: [...one.flags, '--redis', redis] })),
    );
    await tideway.apply([], webRollout('web', 'far', 1));
    const rounds = await inRounds({ warm: 1, counted: 5 }, () =>
      timeRelease((web) => tideway.client.trigger('web', { images: { web: `${web}-slow` } })),
    );
    const handOffs = rounds.flatMap((round) => round.handOffs);
    return [
      [
        'Hand-off with executors 150 ms from Redis',
        handOffs,
        'ms',
        'at most 4x',
        ['a round trip', ROUND_TRIP_MS],
      ],
    ];
  });
}

/** One batch of 11 pods, one pod at a time. Each pulse is timed from the status that shows the last pod Ready. */
export function benchPulse(): Promise<Row[]> {
  return onRealFleet(
    async (tideway, [cluster]) => {
      const rollingUpdate = { maxSurge: 0, maxUnavailable: 1 };
      await createWeb(cluster.api, 'far', { replicas: 12, strategy: { rollingUpdate } });
      const redis = await distantRedis(tideway, ROUND_TRIP_MS);
      await startServices(tideway, [{ ...cluster, flags: [...cluster.flags, '--redis', redis] }]);
      const pulses: number[] = [];
      let [ready, readyAtMs] = [Infinity, NaN];
      const watch = await cluster.api.watch(deploymentsIn('far'), (_type, { spec, status }) => {
        const nowMs = performance.now();
        if (!spec?.paused && readyAtMs) pulses.push(nowMs - readyAtMs);
        if (!spec?.paused) readyAtMs = NaN;
        else if (Number(status?.readyReplicas) > ready) readyAtMs = nowMs;
        ready = Number(status?.readyReplicas);
      });
      tideway.atEnd(() => watch.stop());
      await tideway.apply([], webRollout('web', 'far', 1));
      const strategy = { batches: [{ replicas: 11 }, { breakpoint: true }] };
      await tideway.client.trigger('web', { images: { web: 'web:2-slow' }, strategy });
      while ((await tideway.client.status('web')).run?.phase !== 'Paused') await sleep(500);
      const name = 'A pulse with the executor 150 ms from Redis';
      return [[name, pulses, 'ms', 'at most 2x', ['a round trip', ROUND_TRIP_MS]]];
    },
    ['one'],
  );
}
