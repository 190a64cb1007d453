import type { TestContext } from 'vitest';
import { type RelayHooks, startRelay } from '../../sandbox/relay.ts';
import { startExecutor } from '../../services/executor/executor.ts';
import { connectKubernetes } from '../../services/executor/kubernetes-driver.ts';
import { type Installation, testLog } from './installation.ts';
import { sharedFleet } from './kube.ts';

/** Replaces the executor of c1 with one whose requests go through a relay, which lists them. */
export async function relayExecutor(
  { onTestFinished }: TestContext,
  { store, executors, run }: Installation,
  hooks: RelayHooks = {},
) {
  const requests: URL[] = [];
  const relay = await startRelay(sharedFleet().clusters[0], {
    ...hooks,
    asked(request, response) {
      requests.push(new URL(request.url, 'http://relay'));
      return hooks.asked?.(request, response);
    },
  });
  onTestFinished(() => relay.stop());
  await executors.get('c1').stop();
  const cluster = connectKubernetes({ kubeconfig: relay.kubeconfig, log: testLog });
  const executor = run(await startExecutor({ store, log: testLog, name: 'c1', cluster }));
  const matching = (plural, isWatch) =>
    requests.filter(
      ({ pathname, searchParams }) => pathname.endsWith(plural) && searchParams.has('watch') === isWatch,
    );
  return {
    relay,
    executor,
    requests,
    /** Without those that only ask for a version to watch from. */
    lists: (plural) =>
      matching(plural, false).filter(({ searchParams }) => searchParams.get('limit') !== '1'),
    watches: (plural) => matching(plural, true),
  };
}
