// Real control planes for the benchmarks that need Kubernetes.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { makeTempFolder } from '../cli/processes/cleanup.ts';
import { startServer } from '../cli/processes/spawn.ts';
import { type Api, createApi } from '../sandbox/api.ts';
import type { NamedCluster } from '../sandbox/control-plane.ts';
import { readFleetFile, TEST_CLUSTERS } from '../sandbox/fleet-file.ts';
import { deploymentsIn, isComplete, webDeployment } from '../sandbox/web.ts';
import { ROOT } from '../scripts/bundle.ts';
import { Installation } from './installation.ts';
import type { Row } from './table.ts';

export interface Cluster extends NamedCluster {
  api: Api;
  /** Points an executor or kubectl at the cluster. */
  flags: string[];
}

type Benchmark = (tideway: Installation, clusters: [Cluster, ...Cluster[]], file: string) => Promise<Row[]>;

/** The simulated nodes get a process of their own, so that their work never delays the clock. */
export async function onRealFleet(measure: Benchmark, names = TEST_CLUSTERS): Promise<Row[]> {
  const folder = makeTempFolder('tideway-bench-');
  const file = join(folder.path, 'fleet.json');
  const args = ['--import', 'tsx', join(ROOT, 'sandbox/serve.ts'), file, ...names];
  const command = { program: process.execPath, args, logFile: `${file}.log` };
  const fleet = await startServer(command, 'The fleet is up');
  try {
    const { redisUrl, kubeconfig, clusters } = readFleetFile(file);
    const [first, ...others] = clusters.map((cluster) => ({
      ...cluster,
      api: createApi(cluster),
      flags: ['--kubeconfig', kubeconfig, '--context', cluster.name],
    }));
    if (!first) throw new Error('the fleet has no cluster');
    return await Installation.use(redisUrl, (tideway) => measure(tideway, [first, ...others], file));
  } finally {
    await fleet.stop();
    await folder.remove();
  }
}

/** Starts a planner, and gives each cluster an executor and a Cluster resource. */
export async function startServices(tideway: Installation, clusters: Cluster[]): Promise<void> {
  await tideway.service('planner');
  for (const { name, flags } of clusters) await tideway.service('executor', '--cluster', name, ...flags);
  await tideway.apply(clusters.map(({ name }) => name));
}

/** Creates the namespace with a Deployment `web`, and waits until that is complete. */
export async function createWeb(api: Api, namespace: string, spec: object = {}): Promise<void> {
  await api.post('/api/v1/namespaces', { metadata: { name: namespace } });
  const web = webDeployment({ image: 'web:1' }, { replicas: 3, revisionHistoryLimit: 2, ...spec });
  await api.post(deploymentsIn(namespace), web);
  while (!isComplete(await api.get(`${deploymentsIn(namespace)}/web`))) await sleep(50);
}
