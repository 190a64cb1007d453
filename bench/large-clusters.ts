// What a release costs a cluster that has many workloads, or a large one.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from '../sandbox/api.ts';
import { startRelay } from '../sandbox/relay.ts';
import { deploymentsIn, isComplete, webDeployment } from '../sandbox/web.ts';
import { mapBounded } from '../shared/base/concurrency.ts';
import type { Installation } from './installation.ts';
import { inRounds, peakMiB } from './measure.ts';
import { type Cluster, createWeb, onRealFleet, startServices } from './real-fleet.ts';
import type { Row } from './table.ts';

const DEPLOYMENTS = Array.from({ length: 250 }, (_, at) => `web-${at}`);
const BATCH = 20;
/** Lets the old pods go, and counts what an executor reads once it is at rest. */
const SETTLE_MS = 5000;

async function serverCpuMs(api: Api): Promise<number> {
  return Number(/^process_cpu_seconds_total (\S+)/m.exec(await api.getText('/metrics'))?.[1]) * 1000;
}

/** Creates the Deployments, and returns a function that measures the API server's time for one release of them all. */
async function releaseMeter(tideway: Installation, api: Api, namespace: string) {
  await api.post('/api/v1/namespaces', { metadata: { name: namespace } });
  const complete = new Map<string, number | undefined>();
  const watch = await api.watch(deploymentsIn(namespace), (_type, object) => {
    if (isComplete(object)) complete.set(object.metadata.name, object.metadata.generation);
  });
  tideway.atEnd(() => watch.stop());
  let generation = 0;
  async function measure(release: (image: string) => Promise<unknown>): Promise<number> {
    const before = await serverCpuMs(api);
    await release(`web:${++generation}`);
    while (DEPLOYMENTS.some((name) => complete.get(name) !== generation)) await sleep(100);
    await sleep(SETTLE_MS);
    return (await serverCpuMs(api)) - before;
  }
  await measure((image) =>
    mapBounded(DEPLOYMENTS, 8, (name) =>
      api.post(deploymentsIn(namespace), webDeployment({ image }, { replicas: 1 }, name)),
    ),
  );
  return measure;
}

export function benchManyDeployments(): Promise<Row[]> {
  return onRealFleet(
    async (tideway, [cluster]) => {
      const { api } = cluster;
      const byTideway = await releaseMeter(tideway, api, 'by-tideway');
      const byLoop = await releaseMeter(tideway, api, 'by-loop');
      await startServices(tideway, [cluster]);
      const workloads = { kind: 'Deployment', namespace: 'by-tideway', names: DEPLOYMENTS };
      const spec = { clusters: { selector: {} }, strategy: {}, workloads };
      await tideway.apply([], { kind: 'Rollout', metadata: { name: 'web' }, spec });
      const rounds = await inRounds({ counted: 3 }, async () => ({
        loop: await byLoop((image) =>
          mapBounded(DEPLOYMENTS, 1, (name) => {
            const template = { spec: { containers: [{ name: 'web', image }] } };
            return api.patch(`${deploymentsIn('by-loop')}/${name}`, { spec: { template } }, 'strategic');
          }),
        ),
        ours: await byTideway(async (web) =>
          tideway.succeeded('web', (await tideway.client.trigger('web', { images: { web } })).run),
        ),
      }));
      const loop = ['a loop of patches', rounds.map((one) => one.loop)] as const;
      const name = "The API server's CPU for a release of 250 Deployments";
      return [[name, rounds.map(({ ours }) => ours), 'ms', 'at most 2x', loop]];
    },
    ['one'],
  );
}

/** What a new executor reads for one batch, less one list of the Deployment's pods. */
async function oneBatch(tideway: Installation, cluster: Cluster, size: number) {
  const name = `pods-${size}`;
  await createWeb(cluster.api, name, { replicas: size });
  const firstList = (await cluster.api.getText(`/api/v1/namespaces/${name}/pods`)).length;
  let bytes = 0;
  const relay = await startRelay(cluster, { carried: (more) => (bytes += more) });
  tideway.atEnd(() => relay.stop());
  const executor = await tideway.service('executor', '--cluster', name, '--kubeconfig', relay.kubeconfig);
  const workloads = { kind: 'Deployment', namespace: name, names: ['web'] };
  const strategy = { batches: [{ replicas: BATCH }, { breakpoint: true }] };
  const spec = { clusters: { names: [name] }, strategy, workloads };
  await tideway.apply([name], { kind: 'Rollout', metadata: { name }, spec });
  await tideway.client.trigger(name, { images: { web: 'web:2' } });
  while ((await tideway.client.status(name)).run?.phase !== 'Paused') await sleep(200);
  await sleep(SETTLE_MS);
  return { readMiB: (bytes - firstList) / 2 ** 20, peak: peakMiB(executor) };
}

export function benchLargeDeployment(): Promise<Row[]> {
  return onRealFleet(
    async (tideway, [cluster]) => {
      await tideway.service('planner');
      const [small, large] = [await oneBatch(tideway, cluster, 100), await oneBatch(tideway, cluster, 1000)];
      const name = 'Read for a batch of 20 pods of 1,000, after the first list';
      return [
        [name, large.readMiB, 'MiB', 'at most 2x', ['of 100', small.readMiB]],
        ["Executor's peak memory for that", large.peak, 'MiB', 'under 128', ['of 100', small.peak]],
      ];
    },
    ['one'],
  );
}
