import { setTimeout as sleep } from 'node:timers/promises';
import { startRelay } from '../sandbox/relay.ts';
import { mapBounded } from '../shared/base/concurrency.ts';
import { webRollout } from './installation.ts';
import { cpuMs, peakMiB } from './measure.ts';
import { createWeb, onRealFleet } from './real-fleet.ts';
import type { Row } from './table.ts';

const UNRELATED_PODS = 5000;
const RELEASES = 5;
const REST = { settleMs: 15_000, measuredMs: 60_000 };

/** What the services cost: an executor's memory in a crowded namespace, and everything at rest. */
export function benchFootprint(): Promise<Row[]> {
  return onRealFleet(async (tideway, [cluster]) => {
    const namespace = tideway.store.prefix;
    await createWeb(cluster.api, namespace);
    await mapBounded([...Array(UNRELATED_PODS).keys()], 16, (at) =>
      cluster.api.post(`/api/v1/namespaces/${namespace}/pods`, {
        metadata: { name: `other-${at}` },
        spec: { containers: [{ name: 'other', image: 'other:1' }] },
      }),
    );
    let requests = 0;
    const relay = await startRelay(cluster, {
      asked: ({ url }) => void (requests += Number(url !== '/version')),
    });
    tideway.atEnd(() => relay.stop());
    const planner = await tideway.service('planner');
    const scheduler = await tideway.service('scheduler');
    const dashboard = await tideway.service('dashboard', '--port', '0');
    const executor = await tideway.service('executor', '--cluster', 'one', ...cluster.flags);
    await tideway.apply(['one'], webRollout('web', namespace, 1));
    for (let release = 2; release < 2 + RELEASES; release++) {
      const { run } = await tideway.client.trigger('web', { images: { web: `web:${release}` } });
      await tideway.succeeded('web', run);
    }
    // A second replica, whose requests can be counted.
    await tideway.service('executor', '--cluster', 'one', '--kubeconfig', relay.kubeconfig);
    await sleep(REST.settleMs);
    const services = Object.entries({ planner, executor, scheduler, dashboard });
    const before = { requests, cpu: services.map(([, child]) => cpuMs(child)) };
    await sleep(REST.measuredMs);
    return [
      ["Executor's peak memory beside 5,000 pods", peakMiB(executor), 'MiB', 'under 90'],
      [
        'Requests in a minute at rest, other than for the version',
        requests - before.requests,
        'requests',
        'none',
      ],
      ...services.map(([name, child], at): Row => {
        const percent = (100 * (cpuMs(child) - (before.cpu[at] ?? NaN))) / REST.measuredMs;
        return [`The ${name} at rest`, percent, '% of a core', 'under 1'];
      }),
    ];
  });
}
