// A process that stands for a fleet: `executors COUNT` over simulated clusters, or `bare COUNT` for the baseline.
import { Worker } from 'bullmq';
import { simulatedCluster } from '../sandbox/simulated.ts';
import { startExecutor } from '../services/executor/executor.ts';
import { mapBounded } from '../shared/base/concurrency.ts';
import { createLogger } from '../shared/base/log.ts';
import { queueOf } from '../shared/queues/queues.ts';
import { openServiceStore } from '../shared/store/connection.ts';
import { BARE_REPORTS, KEPT_JOBS, bareQueue, simulatedNames } from './fleet-names.ts';

/** Thousands of idle workers in one process would spend its core on looking for stalled jobs, and each waits for all the others. */
const CROWDED = { stalledInterval: 300_000, drainDelay: 300, lockDuration: 120_000 };

const [kind, count] = process.argv.slice(2);
const log = createLogger('error', 2);
const { TIDEWAY_REDIS_URL: redis = '', TIDEWAY_PREFIX: prefix } = process.env;
const store = await openServiceStore({ redis, prefix }, log);

await mapBounded(simulatedNames(Number(count)), 50, async (name) => {
  if (kind === 'executors')
    return startExecutor({ store, log, name, cluster: simulatedCluster(), tuning: CROWDED });
  const report = (): Promise<unknown> => queueOf(store, BARE_REPORTS).add('report', { cluster: name });
  const options = { connection: store.redis, prefix, skipVersionCheck: true, ...KEPT_JOBS, ...CROWDED };
  return new Worker(bareQueue(name), () => report().then(() => {}), options).waitUntilReady();
});
console.log('started');
