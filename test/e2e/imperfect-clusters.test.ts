import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { conf, mounting, startDb } from '../support/config.ts';
import { eventually } from '../support/eventually.ts';
import { daemonSet, isServing, kube, uniqueName, watchPods, workloadPath } from '../support/kube.ts';
import { configMap, definition, startDelivery, web } from '../support/manifests.ts';
import { startWeb, stepwise, to } from '../support/workloads.ts';

const api = () => kube('c1');
const DEAD = { conditions: [{ type: 'Ready', status: 'Unknown' }] };

/** Five nodes whose taint keeps the other tests' DaemonSets off. Returns the pod spec that runs on them. */
async function createPool(context) {
  const pool = uniqueName('pool');
  const names = [1, 2, 3, 4, 5].map((number) => `${pool}-${number}`);
  context.onTestFinished(() => api().delete(`/api/v1/nodes?labelSelector=pool%3D${pool}`));
  for (const name of names)
    await api().post('/api/v1/nodes', {
      metadata: { name, labels: { pool } },
      spec: { taints: [{ key: pool, effect: 'NoSchedule' }] },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    });
  return { nodeSelector: { pool }, tolerations: [{ key: pool, operator: 'Exists' }] };
}

/** The pod on a node with this taint stays, but its DaemonSet no longer counts the node. */
async function taint(node, key) {
  const { spec } = await api().get(`/api/v1/nodes/${node}`);
  const taints = [...spec.taints, { key, effect: 'NoSchedule' }];
  await api().patch(`/api/v1/nodes/${node}`, { spec: { taints } });
}

/** The controller counts the nodes again only when something wakes it. */
const wantsNodes = (path, count) =>
  eventually(async () => {
    const { status } = await api().patch(path, { metadata: { annotations: { woken: uniqueName('at') } } });
    expect(status.desiredNumberScheduled).toBe(count);
  });

async function startWithDeadNode(context, maxUnavailable) {
  const agent = await startWeb(context, 'DaemonSet', {
    podSpec: await createPool(context),
    updateStrategy: { rollingUpdate: { maxUnavailable } },
  });
  // The first by name, which a canary would take. The sandbox has no node controller to mark it.
  const [{ metadata, spec }] = await agent.pods();
  await api().patch(`/api/v1/nodes/${spec.nodeName}/status`, { status: DEAD }, 'strategic');
  const unready = { status: { conditions: [{ type: 'Ready', status: 'False' }] } };
  await api().patch(
    `/api/v1/namespaces/${agent.namespace}/pods/${metadata.name}/status`,
    unready,
    'strategic',
  );
  await eventually(async () => expect((await agent.get()).status.numberAvailable).toBe(4));
  return { ...agent, dead: spec.nodeName, serving: () => agent.images('c1', isServing) };
}

describe.concurrent('a DaemonSet on five nodes, one of them dead', () => {
  test('a canary goes to a live node, and the rest follow within maxUnavailable', async (context) => {
    const agent = await startWithDeadNode(context, 2);
    const pods = await agent.record();
    await agent.roll(stepwise(1, '100%'), to('app:2'));
    await agent.ends('Paused');
    expect(await agent.serving()).toEqual({ 'app:1': 3, 'app:2': 1 });

    await agent.command('continue');
    await agent.ends('Succeeded');
    expect(await agent.serving()).toEqual({ 'app:2': 4 });
    expect(pods.fewestReady()).toBe(3);
    expect((await agent.client.status('web')).clusters[0].warnings).toEqual([
      expect.stringContaining(agent.dead),
    ]);
  });

  test('a plain 100% succeeds and names the node, and so does its rollback', async (context) => {
    const agent = await startWithDeadNode(context, 2);
    await agent.roll({}, to('app:2'));
    await agent.ends('Succeeded');
    expect(await agent.serving()).toEqual({ 'app:2': 4 });
    expect((await agent.client.status('web')).clusters[0].warnings).toEqual([
      expect.stringContaining(agent.dead),
    ]);

    await agent.command('rollback');
    await agent.ends('Succeeded');
    expect(await agent.serving()).toEqual({ 'app:1': 4 });
  });

  test.for([[1], ['100%']])(
    'with maxUnavailable 1, a step to %s takes no live pod down, and names the node',
    async ([replicas], context) => {
      const agent = await startWithDeadNode(context, 1);
      const batches = [{ replicas: [...new Set([replicas, '100%'])] }];
      await agent.roll({ batches, pace: { progressDeadline: '4s' } }, to('app:2'));
      expect((await agent.ends('Failed')).reason).toContain(`node ${agent.dead} is not Ready`);
      expect(await agent.serving()).toEqual({ 'app:1': 4 });
    },
  );

  const startTainted = async (context, maxUnavailable) => {
    const agent = await startWithDeadNode(context, maxUnavailable);
    await taint(agent.dead, 'node.kubernetes.io/unreachable');
    await wantsNodes(agent.path, 4);
    return agent;
  };

  test('the taint that Kubernetes gives the node does not count it out twice', async (context) => {
    const agent = await startTainted(context, 2);
    await agent.roll(stepwise(1, '100%'), to('app:2'));
    const { clusters } = await agent.ends('Paused');
    expect(clusters[0].workloads).toMatchObject([{ size: 4, updated: 1 }]);
    await agent.command('rollback');
    await agent.ends('Succeeded');
    expect(await agent.serving()).toEqual({ 'app:1': 4 });
  });

  test('that taint lets no canary out, if the controller could not roll it back', async (context) => {
    const agent = await startTainted(context, 1);
    await agent.roll({ ...stepwise(1, '100%'), pace: { progressDeadline: '4s' } }, to('app:2'));
    expect((await agent.ends('Failed')).reason).toContain(`node ${agent.dead} is not Ready`);
    expect(await agent.serving()).toEqual({ 'app:1': 4 });
  });
});

describe.concurrent('a DaemonSet with pods on two nodes that it no longer counts', () => {
  const lastTwo = (pods) => pods.slice(-2);
  const deleteNodes = (pods) =>
    Promise.all(pods.map(({ spec }) => api().delete(`/api/v1/nodes/${spec.nodeName}`)));
  /** The sandbox has no controller that removes the pods of deleted nodes. */
  const collect = (pods) =>
    Promise.all(
      pods.map(({ metadata: { namespace, name } }) =>
        api().delete(`/api/v1/namespaces/${namespace}/pods/${name}?gracePeriodSeconds=0`),
      ),
    );
  const says = (client, name, text) =>
    eventually(async () => expect((await client.status(name)).run?.clusters[0].reason).toContain(text));

  test('a step waits until the pods of deleted nodes are gone', async (context) => {
    const agent = await startWeb(context, 'DaemonSet', { podSpec: await createPool(context) });
    const orphans = lastTwo(await agent.pods());
    await deleteNodes(orphans);
    await wantsNodes(agent.path, 3);
    const pods = await agent.record();
    await agent.roll(stepwise(2, '100%'), to('app:2'));
    await says(agent.client, 'web', '2 pods of deleted nodes');
    expect(pods.fewestReady()).toBe(5);

    await collect(orphans);
    await agent.ends('Paused');
    await agent.settlesAt({ 'app:1': 1, 'app:2': 2 });
    expect(pods.fewestReady()).toBe(2);
  });

  test("so do a config's restarts", async (context) => {
    const { podSpec, ...mounts } = mounting();
    const agent = daemonSet({
      name: 'agent',
      ...mounts,
      podSpec: { ...podSpec, ...(await createPool(context)) },
    });
    const db = await startDb(context, { workloads: [agent] });
    const orphans = lastTwo(await db.pods());
    await deleteNodes(orphans);
    await wantsNodes(workloadPath('DaemonSet', db.namespace, 'agent'), 3);
    const pods = await watchPods(api(), db.namespace, 'agent', context.onTestFinished);
    await db.roll({ data: conf('8MB') });
    await says(db.client, 'db', '2 pods of deleted nodes');

    await collect(orphans);
    await db.reaches(1, 'Succeeded');
    expect(pods.fewestReady()).toBe(2);
  });

  test('the pods on tainted nodes let no more go down', async (context) => {
    const agent = await startWeb(context, 'DaemonSet', { podSpec: await createPool(context) });
    for (const { spec } of lastTwo(await agent.pods())) await taint(spec.nodeName, 'retired');
    await wantsNodes(agent.path, 3);
    const pods = await agent.record();
    await agent.roll(stepwise(2, '100%'), to('app:2'));
    await agent.ends('Paused');
    await agent.settlesAt({ 'app:1': 3, 'app:2': 2 });
    expect(pods.fewestReady()).toBe(4);
  });

  test("under its owner's OnDelete, a step to 100% also takes the pods on tainted nodes", async (context) => {
    const fields = { podSpec: await createPool(context), updateStrategy: { type: 'OnDelete' } };
    const agent = await startWeb(context, 'DaemonSet', fields);
    for (const { spec } of lastTwo(await agent.pods())) await taint(spec.nodeName, 'retired');
    await wantsNodes(agent.path, 3);
    await agent.roll({ pace: { progressDeadline: '30s' } }, to('app:2'));
    await agent.ends('Succeeded');
    await agent.settlesAt({ 'app:2': 3 });
  });
});

test.concurrent.for([
  ['a budget with maxUnavailable', [{ maxUnavailable: 1 }]],
  ['two budgets', [{ minAvailable: 1 }, { minAvailable: 1 }]],
])('a DaemonSet under %s rolls within its own limits', async ([, budgets], context) => {
  const agent = await startWeb(context, 'DaemonSet');
  for (const [at, limit] of budgets.entries())
    await api().post(`/apis/policy/v1/namespaces/${agent.namespace}/poddisruptionbudgets`, {
      metadata: { name: `budget-${at}` },
      spec: { selector: { matchLabels: { app: 'web' } }, ...limit },
    });
  const pods = await agent.record();
  await agent.roll({ batches: [{ replicas: [1, 2, '100%'] }] }, to('app:2'));
  await agent.ends('Succeeded');
  expect(await agent.images()).toEqual({ 'app:2': 3 });
  expect(pods.fewestReady()).toBe(2);
});

test.concurrent(
  'an unused claim counts as healthy only if its class waits for a first consumer',
  async (context) => {
    const { deliver } = await startDelivery(context);
    async function claim(name, volumeBindingMode) {
      const storageClassName = uniqueName('class');
      const path = '/apis/storage.k8s.io/v1/storageclasses';
      await api().post(path, {
        metadata: { name: storageClassName },
        provisioner: 'example.com/disk',
        volumeBindingMode,
      });
      context.onTestFinished(() => api().delete(`${path}/${storageClassName}`));
      const spec = {
        storageClassName,
        accessModes: ['ReadWriteOnce'],
        resources: { requests: { storage: '1Gi' } },
      };
      return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec };
    }
    const [late, now] = [await claim('late', 'WaitForFirstConsumer'), await claim('now', 'Immediate')];
    await deliver([late]);
    const run = await deliver([late, now], { strategy: { pace: { progressDeadline: '2s' } } }, 'Failed');
    expect(run.reason).toMatch(/PersistentVolumeClaim \S+\/now/);
  },
);

/** A delivery with a kind of its own. Nothing answers for a Widget but the test. */
async function startWidgets(context) {
  const app = await startDelivery(context);
  const group = `${app.namespace}.example.com`;
  const crd = definition(group);
  context.onTestFinished(() => app.remove(crd));
  const widget = (metadata = {}) => ({
    apiVersion: `${group}/v1`,
    kind: 'Widget',
    metadata: { name: 'one', ...metadata },
  });
  async function answer(condition) {
    await api().patch(`${app.pathOf(widget())}/status`, {
      status: { conditions: [{ status: 'True', ...condition }] },
    });
  }
  async function install(objects, options = {}) {
    await app.start(objects, options);
    await eventually(() => answer({ type: 'Ready' }));
    await app.ends('Succeeded');
  }
  return { ...app, crd, widget, answer, install };
}

describe.concurrent('a custom resource', () => {
  test('fails its run if its controller first answers Stalled, after 2 s', async (context) => {
    const { crd, widget, answer, deliver, start, get, ends } = await startWidgets(context);
    await deliver([crd]);
    await start([crd, widget()], { strategy: { pace: { progressDeadline: '8s' } } });
    await eventually(async () => expect(await get(widget())).toBeDefined());
    // The controller's delay is the input here.
    await sleep(2000);
    await answer({ type: 'Stalled', message: 'no such size' });
    expect((await ends('Failed')).reason).toMatch(/Widget \S+one: is stalled.*no such size/);
  });

  test.for(['an edit', 'deleting the rollout'])(
    'is gone before its operator is, when %s drops both',
    async (how, context) => {
      const { crd, widget, install, start, get, pathOf, client, until, ends } = await startWidgets(context);
      const [operator, settings] = [web('operator:1'), configMap('settings')];
      const options = { deletionPolicy: 'Delete' };
      await install([widget({ finalizers: ['example.com/clean-up'] }), operator, settings, crd], options);

      if (how === 'an edit') await start([crd], options);
      else await client.delete('Rollout', 'app');
      await until('app', (status) =>
        expect(JSON.stringify(status)).toContain('waits for its finalizer example.com/clean-up'),
      );
      expect((await get(operator)).metadata.deletionTimestamp).toBeUndefined();
      expect(await get(settings)).toBeDefined();

      await api().patch(pathOf(widget()), { metadata: { finalizers: null } });
      if (how === 'an edit') await ends('Succeeded');
      else expect(await client.deleted('app', 60_000)).toBe(true);
      expect([await get(widget()), await get(operator), await get(settings)]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
    },
  );

  test('is pruned though the version that it was applied in is no longer served', async (context) => {
    const { crd, widget, install, deliver, get, pathOf } = await startWidgets(context);
    const [v1] = crd.spec.versions;
    const withVersions = (...versions) => ({ ...crd, spec: { ...crd.spec, versions } });
    const inV2 = { ...widget(), apiVersion: `${crd.spec.group}/v2` };
    await install([crd, widget()]);

    await deliver([withVersions({ ...v1, served: false, storage: false }, { ...v1, name: 'v2' })]);
    expect((await api().get(pathOf(inV2).replace(/\/one$/, ''))).items).toEqual([]);
    expect(await get(crd)).toBeDefined();
  });
});
