// These tests slow a control plane's controllers or give it webhooks, so they have one of their own.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { pinned, startAdmission } from '../../sandbox/admission.ts';
import { accessTo, writeFleetFile } from '../../sandbox/fleet-file.ts';
import { startFleet } from '../../sandbox/fleet.ts';
import { startRelay } from '../../sandbox/relay.ts';
import { connectKubernetes } from '../../services/executor/kubernetes-driver.ts';
import { runCli } from '../support/cli.ts';
import { eventually } from '../support/eventually.ts';
import { startInstallation, testLog } from '../support/installation.ts';
import { createNamespace, createReady, deployment, kube, uniqueName, workloadPath } from '../support/kube.ts';
import { configMap, definition, deliveryOn } from '../support/manifests.ts';
import { startDelivery } from '../support/manifests.ts';
import { limits, marksOf, startWeb, stepwise, to } from '../support/workloads.ts';

let cluster;

beforeAll(async () => {
  const fleet = await startFleet({ clusters: ['c1'], lateControllers: true });
  [cluster] = fleet.clusters;
  const file = join(fleet.dir, 'fleet.json');
  writeFleetFile(file, accessTo(fleet));
  vi.stubEnv('TIDEWAY_TEST_FLEET', file);
  return async () => {
    vi.unstubAllEnvs();
    await fleet.stop();
  };
});

const isHeld = (web) =>
  eventually(async () => expect(marksOf(await web.get())).toContain('tideway.dev/held-by'));

describe.concurrent('among late controllers and admission webhooks', () => {
  test('a batch of half the pods has exactly half, and never more', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 10, ...limits(5, 0) });
    const pods = await web.record();
    cluster.delayControllers(web.namespace, 3000);
    await web.roll(stepwise('50%', '100%'), to('app:2'));
    await web.client.wait('web', { timeoutMs: 90_000 });
    expect(pods.mostWithImage('app:2')).toBeLessThanOrEqual(5);
    const run = await web.ends('Paused', { timeoutMs: 1 });

    cluster.delayControllers(web.namespace, 0);
    await eventually(async () => {
      const { metadata, status } = await web.get();
      expect(status).toMatchObject({ observedGeneration: metadata.generation, replicas: 10 });
    });
    expect(pods.mostWithImage('app:2')).toBe(5);
    expect(run.clusters[0].workloads).toMatchObject([{ goal: 5, updated: 5, ready: 5 }]);
    await web.settlesAt({ 'app:1': 5, 'app:2': 5 });
  });

  test('a delivered Deployment that its owner has just made again gets its first pods before a batch', async (context) => {
    const app = await startDelivery(context);
    const version = (image) => deployment({ name: 'web', image, replicas: 3 });
    await app.deliver([version('app:1')]);
    cluster.delayControllers(app.namespace, 60_000);
    await app.remove(version('app:1'));
    await app.create(version('app:1'));
    const pods = await app.record();
    await app.start([version('app:2')], { strategy: stepwise(1, '100%'), change: { force: true } });
    await app.until('app', ({ run }) => expect(run.clusters[0].reason).toContain('has not acted yet'));
    cluster.delayControllers(app.namespace, 0);
    await app.ends('Paused');
    expect(pods.mostWithImage('app:2')).toBe(1);
  });

  test('held Deployments that are deleted and created again get their pods', async (context) => {
    const web = await startWeb(context, 'Deployment');
    const { api, namespace } = web;
    const deployments = workloadPath('Deployment', namespace);
    // More than the controller has workers, so that it comes to some only after all that it missed.
    const names = Array.from({ length: 10 }, (_, at) => `app-${at}`);
    const labels = { team: 'shop' };
    const selected = '?labelSelector=team%3Dshop';
    const allAre = (check) =>
      eventually(async () => {
        const { items } = await api.get(`${deployments}${selected}`);
        expect(items.filter(check).map(({ metadata }) => metadata.name)).toEqual(names);
      });
    const held = (one) => marksOf(one).includes('tideway.dev/held-by');
    await Promise.all(names.map((name) => createReady(api, namespace, deployment({ name, labels }))));
    await web.roll({}, { names, hold: true });
    await allAre(held);
    await api.delete(`${deployments}${selected}`);
    await eventually(async () =>
      expect((await api.get(`/apis/apps/v1/namespaces/${namespace}/replicasets`)).items).toHaveLength(1),
    );

    // The controller hears nothing for 5 s, and then all at once.
    cluster.delayControllers(namespace, 60_000);
    await Promise.all(names.map((name) => api.post(deployments, deployment({ name, labels }))));
    await sleep(5000);
    cluster.delayControllers(namespace, 0);
    await allAre(({ status }) => status.readyReplicas === 1);
    await allAre(held);
  });

  test.for([
    ['a release', {}, 'app:2'],
    ['a hold', { hold: true }, undefined],
  ])('%s succeeds though a webhook adds a digest to its image', async ([, change, image], context) => {
    const admission = await startAdmission(cluster);
    context.onTestFinished(() => admission.stop());
    const web = await startWeb(context, 'Deployment', { replicas: 2, image: pinned('app:1') });
    await admission.pinImages(web.namespace);
    await web.roll({ batches: [{ replicas: [1, '100%'] }] }, { ...change, ...(image && to(image)) });
    if (!image) {
      await isHeld(web);
      await web.setImage('app:2');
    }

    const { env } = web;
    const { code, stdout } = await runCli(['wait', 'web', '--image', 'app:2', '--timeout', '60s'], { env });
    expect(code, stdout).toBe(0);
    await web.settlesAt({ [pinned('app:2')]: 2 });
  });
});

/** Converts between versions that differ in name only, until `fail`. */
async function startConversion({ onTestFinished }) {
  const [cert, key] = ['crt', 'key'].map((type) => readFileSync(join(cluster.dir, `apiserver.${type}`)));
  let down = false;
  const server = createServer({ cert, key }, (request, response) => {
    if (down) return void response.destroy();
    json(request).then(
      ({ apiVersion, kind, request: { uid, objects, desiredAPIVersion } }) => {
        const convertedObjects = objects.map((object) => ({ ...object, apiVersion: desiredAPIVersion }));
        const answer = { uid, convertedObjects, result: { status: 'Success' } };
        response.setHeader('content-type', 'application/json');
        response.end(JSON.stringify({ apiVersion, kind, response: answer }));
      },
      () => response.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const clientConfig = { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(cluster.ca) };
  return {
    conversion: { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'], clientConfig } },
    fail: () => (down = true),
  };
}

// It comes last, since a kind that cannot be listed also stalls the cluster's garbage collector.
test('a conversion webhook that goes down troubles only the rollout that needs it', async (context) => {
  const { onTestFinished } = context;
  let refused = false;
  const relay = await startRelay(cluster, {
    // The API server's own refusals are passed on without Retry-After, which would add a minute of waiting.
    answered({ url }, status, response) {
      refused ||= status >= 429 && url.includes('/widgets');
      if (status !== 429 || !url.includes('/widgets')) return false;
      response.writeHead(status, { 'content-type': 'application/json' });
      response.end(JSON.stringify({ kind: 'Status', code: status, message: 'storage is (re)initializing' }));
      return true;
    },
  });
  onTestFinished(() => relay.stop());
  const namespace = await createNamespace(['c1'], onTestFinished);
  const clusters = { c1: connectKubernetes({ kubeconfig: relay.kubeconfig, log: testLog }) };
  const app = deliveryOn(context, { ...(await startInstallation({ clusters, onTestFinished })), namespace });
  const { conversion, fail } = await startConversion(context);
  const group = `${uniqueName('test')}.example.com`;
  const widgets = definition(group);
  const [stored] = widgets.spec.versions;
  const versions = [stored, { ...stored, name: 'v2', storage: false }];
  await app.create({ ...widgets, spec: { ...widgets.spec, versions, conversion } });
  const widget = (version) => ({
    apiVersion: `${group}/${version}`,
    kind: 'Widget',
    metadata: { name: 'w' },
  });
  const collection = `/apis/${group}/v2/namespaces/${app.namespace}/widgets`;
  await eventually(() => kube('c1').get(collection));
  await app.deliver([widget('v2')]);

  fail();
  refused = false;
  // A change of the definition has the API server fill its caches anew, for which it needs the webhook.
  await kube('c1').patch(app.pathOf(widgets), { spec: { names: { shortNames: ['wd'] } } });
  await eventually(async () =>
    expect((await app.get(widgets)).status.acceptedNames.shortNames).toEqual(['wd']),
  );
  relay.cut();
  await eventually(() => expect(refused, 'a read of widgets was refused').toBe(true));
  const lastSeen = async () => (await app.client.get('Cluster', 'c1'))[0].status.lastSeen;
  // The first heartbeat may have been on its way already.
  for (const _ of ['first', 'second']) {
    const before = await lastSeen();
    await eventually(async () => expect(await lastSeen(), 'the last heartbeat').not.toBe(before));
  }
  await app.deliver([configMap('other')], { name: 'other' });
  await app.until('app', (status) => expect(String(status.clusters[0].warnings)).toMatch(/widget/i));
  expect((await app.client.status('other')).clusters[0].warnings).toBeUndefined();
});
