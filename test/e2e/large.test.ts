import { Transform } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { simulatedCluster } from '../../sandbox/simulated.ts';
import { listInPages } from '../../services/executor/kube/lists.ts';
import { Credentials } from '../../services/executor/kube/credentials.ts';
import { Kube } from '../../services/executor/kube/http.ts';
import { scopeOf } from '../../services/executor/kube/paths.ts';
import { mapBounded } from '../../shared/base/concurrency.ts';
import { NO_METERS } from '../../shared/base/meters.ts';
import { eventually } from '../support/eventually.ts';
import { startInstallation } from '../support/installation.ts';
import { createNamespace, createReady, deployment, kube, sharedFleet } from '../support/kube.ts';
import { relayExecutor } from '../support/relayed.ts';
import { backupOf, restoreInto } from '../support/stored.ts';
import { limits, startWeb, stepwise, to } from '../support/workloads.ts';

describe.concurrent('large workloads', () => {
  test('50 pods go in exact batches from a watch, and are given back', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 50, ...limits(2, 0) });
    const seen = await relayExecutor(context, web);
    const pods = await web.record();
    await web.roll(stepwise(6, '100%'), to('app:2'));
    await web.ends('Paused');
    await web.settlesAt({ 'app:1': 44, 'app:2': 6 });
    expect(seen.lists('pods').length).toBeLessThan(seen.lists('replicasets').length / 2);

    await web.client.trigger('web', { ...to('app:3'), strategy: stepwise(2, '100%'), supersede: true });
    await web.ends('Paused');
    await web.settlesAt({ 'app:1': 48, 'app:3': 2 });
    expect([pods.mostWithImage('app:2'), pods.mostWithImage('app:3'), pods.fewestReady()]).toEqual([
      6, 2, 50,
    ]);
  });

  test('a batch ends on what is listed if the watch of its pods is silent', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 50, ...limits(2, 0) });
    const dropPods = () =>
      new Transform({
        transform: (chunk, _, done) => done(null, chunk.includes('"kind":"Pod"') ? '' : chunk),
      });
    await relayExecutor(context, web, { filterWatch: dropPods });
    await web.roll(stepwise(3, '100%'), to('app:2'));
    expect((await web.ends('Paused')).clusters[0].workloads).toMatchObject([{ updated: 3, ready: 3 }]);
    await web.settlesAt({ 'app:1': 47, 'app:2': 3 });
  });

  test('ten Deployments are read in one list, and share a watch that still finds a broken pod', async (context) => {
    const web = await startWeb(context, 'Deployment');
    const others = Array.from({ length: 10 }, (_, at) => `web-${at}`);
    await Promise.all(others.map((name) => createReady(web.api, web.namespace, deployment({ name }))));
    const seen = await relayExecutor(context, web);
    await web.roll({}, { names: others, images: { app: 'app:2', 'web-7/app': 'app:crash' } });
    await web.until('web', ({ run }) =>
      expect(run.clusters[0]).toMatchObject({ state: 'Degraded', reason: expect.stringContaining('web-7') }),
    );
    await eventually(() =>
      expect(new Set(seen.watches('pods').map((url) => url.searchParams.get('labelSelector')))).toEqual(
        new Set([null]),
      ),
    );
    expect(seen.lists('pods').map((url) => url.searchParams.get('labelSelector'))).not.toContain('app=web-7');
    await web.command('rollback');
    await web.ends('Succeeded');
    expect(await web.get()).toMatchObject({ metadata: { generation: 1 } });
  });

  test('a list is read whole, in pages', async ({ onTestFinished }) => {
    const namespace = await createNamespace(['c2'], onTestFinished);
    const names = Array.from({ length: 260 }, (_, at) => `item-${at + 100}`);
    await mapBounded(names, 8, (name) =>
      kube('c2').post(`/api/v1/namespaces/${namespace}/secrets`, { metadata: { name } }),
    );
    const credentials = new Credentials(sharedFleet().kubeconfig, 'c2');
    onTestFinished(() => credentials.close());
    const { items } = await listInPages(new Kube(credentials, NO_METERS), scopeOf('Secret', namespace));
    expect(items.map(({ metadata }) => metadata.name)).toEqual(names);
  });
});

test('an add-on that is stored as recipes reaches each cluster, and survives a backup and a rollback', async () => {
  const got = {};
  const recording = (name) => {
    const cluster = simulatedCluster();
    const pass = (context) => {
      const { version, file } = context.content.change.objects[0].data;
      if (context.assignment.mode === 'move') got[name] = `${version} ${file.split(' ')[0]}`;
      return cluster.pass(context);
    };
    return [name, { ...cluster, pass }];
  };
  const names = Array.from({ length: 10 }, (_, at) => `c${at}`);
  const install = () => startInstallation({ clusters: Object.fromEntries(names.map(recording)) });
  const have = (version) => Object.fromEntries(names.map((name) => [name, `${version} ${name}`]));
  const addon = (version) => {
    const data = { version, file: `{{CLUSTER_NAME}} ${'x'.repeat(1_000_000)}` };
    const objects = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'agent' }, data }];
    return {
      kind: 'Rollout',
      metadata: { name: 'app' },
      spec: { clusters: { selector: {} }, strategy: {}, addon: { objects } },
    };
  };
  const source = await install();
  for (const version of ['1', '2']) {
    await source.apply(addon(version));
    await source.until('app', ({ run }) =>
      expect([run.id, run.phase]).toEqual([`app-${version}`, 'Succeeded']),
    );
  }
  expect(got).toEqual(have('2'));

  const [target, backup] = [await install(), await backupOf(source)];
  expect(backup.match(/recipe/g)).toHaveLength(4);
  await restoreInto(target, backup, true);
  await target.client.unfreeze();
  const { run } = await target.client.command('app', 'rollback');
  expect((await target.client.wait('app', { run })).outcome).toBe('Succeeded');
  expect(got).toEqual(have('1'));
});
