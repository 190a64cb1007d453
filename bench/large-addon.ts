import { setTimeout as sleep } from 'node:timers/promises';
import { simulatedNames } from './fleet-names.ts';
import { type Installation, webRollout, withOwnRedis } from './installation.ts';
import { peakMiB, timed } from './measure.ts';
import type { Row } from './table.ts';

const CLUSTERS = 600;

/** About 1 MB: 50 ConfigMaps of 300 short values. Each names its cluster in a label and in its data. */
function largeAddon(): object {
  const settings = Array.from({ length: 300 }, (_, at) => [`setting-${at}`, `${at}`.padEnd(50, '.')]);
  const objects = Array.from({ length: 50 }, (_, at) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: `agent-${at}`, labels: { cluster: '{{CLUSTER_NAME}}' } },
    data: { ...Object.fromEntries(settings), cluster: '{{CLUSTER_NAME}}' },
  }));
  const strategy = { pace: { maxConcurrency: '10%' } };
  const spec = { clusters: { selector: {} }, strategy, addon: { namespace: 'agent', objects } };
  return { kind: 'Rollout', metadata: { name: 'agent' }, spec };
}

async function redisMiB({ store }: Installation, field: string): Promise<number> {
  return Number(new RegExp(`^${field}:(\\d+)`, 'm').exec(await store.redis.info('memory'))?.[1]) / 2 ** 20;
}

export function benchLargeAddon(): Promise<Row[]> {
  return withOwnRedis(async (tideway) => {
    const planner = await tideway.service('planner');
    const clusters = simulatedNames(CLUSTERS);
    await tideway.apply(clusters, webRollout('web', 'default', '10%'));
    await tideway.script('many-clusters.ts', 'executors', String(CLUSTERS));
    await tideway.apply([], largeAddon());
    const running = timed(() => tideway.succeeded('agent', 'agent-1'));
    await sleep(100);
    const otherMs = await timed(() =>
      tideway.trigger('web', 'other').then(() => tideway.started('web', 'other')),
    );
    return [
      ['A 1 MB add-on that differs on each of 600 clusters', await running, 'ms', 'runs'],
      ["Another rollout's run starts meanwhile", otherMs, 'ms', ''],
      ["Planner's peak memory for that", peakMiB(planner), 'MiB', 'under 512'],
      ["Redis's peak memory for that", await redisMiB(tideway, 'used_memory_peak'), 'MiB', 'under 100'],
      ["Redis's memory after it", await redisMiB(tideway, 'used_memory'), 'MiB', 'under 100'],
    ];
  });
}
