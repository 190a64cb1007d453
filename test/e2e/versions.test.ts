import { describe, expect, test } from 'vitest';
import { LABEL } from '../../services/executor/pass/labels.ts';
import { FILE, conf, mounting } from '../support/config.ts';
import { eventually } from '../support/eventually.ts';
import { job } from '../support/hooks.ts';
import { createReady, daemonSet, deployment, kube, statefulSet } from '../support/kube.ts';
import { configMap, startDelivery, web } from '../support/manifests.ts';
import { FLEET, only, startReleases } from '../support/releases.ts';
import { stepwise } from '../support/workloads.ts';

const WEBS = ['c1/web', 'c2/web', 'c3/web'];
const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });

describe.concurrent('versions', () => {
  test.for(['after a run', 'before its turn'])(
    'follow a delivered workload that its owner has made again %s',
    async (when, context) => {
      const app = await startDelivery(context);
      const runs = (expected) =>
        eventually(
          async () => {
            const { items } = await app.client.versions({ rollout: 'app' });
            expect(items.flatMap(({ images }) => images)).toMatchObject(expected);
          },
          { timeoutMs: 30_000 },
        );
      await app.deliver([web('app:1', { replicas: 2 })]);
      const batches = [{ replicas: 1, breakpoint: when === 'before its turn' }, { breakpoint: true }];
      await app.deliver([web('app:3', { replicas: 2 })], { strategy: { batches } }, 'Paused');
      if (when === 'after a run') await app.command('cancel', 'Canceled');
      await app.remove(web('app:1'));
      await runs([]);
      await app.create(web('app:2'));
      await runs([{ image: 'app:2', pods: 1 }]);
      await app.edit(web('app:2'), { spec: { replicas: 2 } });
      await runs([{ image: 'app:2', pods: 2 }]);
    },
  );

  test('agree with the pods before any run, with three versions live, and after edits by others', async (context) => {
    const app = await startReleases(context);
    const { client, namespace } = app;
    const object = web('web:1', { replicas: 2 });
    await Promise.all(FLEET.map((cluster) => createReady(kube(cluster), namespace, object)));
    const workloads = { kind: 'Deployment', namespace, names: ['web'] };
    await app.apply(app.rollout('web', { workloads }));
    await client.label('c3', { labels: { region: 'ap' } });
    expect(await app.agrees('web', WEBS)).toMatchObject(FLEET.map(() => ({ revision: null, run: null })));

    await app.release('web', 'two', { app: 'web:2' });
    const back = await app.rollBack('web', only('c3'));
    const strategy = { batches: [{ replicas: 1, ...only('c1') }, stepwise(1, '100%').batches[1]] };
    await app.release('web', 'three', { app: 'web:3' }, 'Paused', { strategy });
    await app.runs('web', { c1: ['web:2', 'web:3'], c2: 'web:2', c3: 'web:1' });
    const items = await app.agrees('web', WEBS);
    expect(items.map(({ run }) => run)).toEqual(['three', 'two', back.id]);
    expect((await client.versions({ selector: 'region=ap' })).items).toMatchObject([{ cluster: 'c3' }]);
    await expect(client.versions({ selector: 'region=mars' })).rejects.toThrow(/no cluster.*region=mars/);
    await expect(client.versions({ rollout: 'wbe' })).rejects.toThrow(/wbe/);

    await client.command('web', 'continue');
    await app.runReaches('web', 'three', 'Succeeded');
    await app.edit(object, { spec: { replicas: 3 } }, 'c1');
    await app.edit(object, web('web:by-hand', { replicas: 2 }), 'c2');
    await app.edit(object, { spec: { replicas: 0 } }, 'c3');
    await eventually(async () => expect(await app.images('web', 'c1')).toHaveLength(3));
    await app.runs('web', { c1: 'web:3', c2: 'web:by-hand', c3: [] });
    await app.agrees('web', WEBS);
    await app.remove(object, 'c3');
    await app.agrees('web', ['c1/web', 'c2/web']);
  });

  test.for([
    ['name', { names: ['api', 'web'] }],
    ['selector', { selector: { matchLabels: { team: 'a' } } }],
  ])('list a workload that an edit adds by %s, though the edit has no run yet', async ([, more], context) => {
    const app = await startReleases(context, ['c1']);
    const { namespace } = app;
    for (const name of ['api', 'web'])
      await createReady(kube('c1'), namespace, deployment({ name, labels: { team: 'a' } }));
    const choose = (choice) =>
      app.apply(
        app.rollout('web', {
          workloads: { kind: 'Deployment', namespace, ...choice },
          triggerPolicy: 'Manual',
        }),
      );
    await choose({ names: ['web'] });
    await app.release('web', 'two', { app: 'app:2' });
    await app.agrees('web', ['c1/web']);
    await choose(more);
    await app.agrees('web', ['c1/api', 'c1/web']);
  });

  test('cover a StatefulSet half-way, a DaemonSet, init containers, and the users of a config', async (context) => {
    const app = await startReleases(context, ['c1']);
    const { client, namespace } = app;
    await app.create(configMap('db-config', conf('4MB')));
    const initContainers = [{ name: 'migrate', image: 'migrate:1' }];
    const db = statefulSet({ name: 'db', replicas: 2, ...mounting('ConfigMap', {}, { initContainers }) });
    await Promise.all(
      [db, daemonSet({ name: 'agent' })].map((one) => createReady(kube('c1'), namespace, one)),
    );
    const config = (workMem) =>
      app.rollout('config', {
        config: { kind: 'ConfigMap', namespace, name: 'db-config', data: conf(workMem) },
      });
    await app.apply(
      app.rollout('db', { workloads: { kind: 'StatefulSet', namespace, names: ['db'] } }),
      app.rollout('agent', { workloads: { kind: 'DaemonSet', namespace, names: ['agent'] } }),
      config('8MB'),
    );
    await app.ends('Succeeded', 'config');
    await app.apply(config('16MB'));
    await app.ends('Succeeded', 'config');
    expect((await client.diff('config')).changes).toMatchObject([
      { clusters: ['c1'], config: [{ key: FILE, name: 'work_mem', before: '8MB', after: '16MB' }] },
    ]);

    const strategy = stepwise(1, '100%');
    await Promise.all(
      ['db', 'agent'].map((name) => app.release(name, 'two', { app: 'app:2' }, 'Paused', { strategy })),
    );
    await app.runs('db', { c1: ['app:1', 'app:2'] });
    await app.agrees('db', ['c1/db']);
    await app.agrees('agent', ['c1/agent']);
    await app.agrees('config', ['c1/db']);
    expect((await client.diff('db')).changes).toMatchObject([
      { from: null, images: [{ container: 'app', before: 'app:1', after: 'app:2' }] },
    ]);
  });
});

test('versions list a workload that a failed first run never adopted', async (context) => {
  const app = await startReleases(context, ['c1']);
  await createReady(kube('c1'), app.namespace, web('app:1'));
  const hook = job('migrate', 'app:missing', { annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } });
  await app.deliver([web('app:2'), hook], { strategy: { pace: { progressDeadline: '2s' } } }, 'Failed');
  await app.agrees('app', ['c1/web']);
});

test("versions stop counting another rollout's detached pod, though its Deployment does not change", async (context) => {
  const app = await startReleases(context, ['c1']);
  await app.deliver([web('app:1')]);
  const pods = `/api/v1/namespaces/${app.namespace}/pods`;
  const { apiVersion, kind, metadata, spec } = await app.get(web());
  await kube('c1').post(pods, {
    metadata: {
      name: 'detached',
      labels: { ...spec.selector.matchLabels, [LABEL.surge]: 'other' },
      ownerReferences: [{ apiVersion, kind, name: 'web', uid: metadata.uid, controller: true }],
    },
    spec: spec.template.spec,
  });
  await app.edit(web(), { metadata: { labels: { touched: 'true' } } });
  const counts = (wanted) =>
    eventually(async () => expect((await app.client.versions()).items[0].images[0].pods).toBe(wanted), {
      timeoutMs: 20_000,
    });
  await counts(spec.replicas + 1);
  await kube('c1').delete(`${pods}/detached`);
  await counts(spec.replicas);
});

describe.concurrent('diff and history', () => {
  test('name the images, objects, fields, author and reason of an edit, and mask Secrets', async (context) => {
    const app = await startReleases(context, ['c1']);
    const { client } = app;
    const first = [web('web:1'), secret('login', { password: 'hunter2' }), configMap('old')];
    const { id: one } = await app.deliver(first);
    const second = [
      web('web:2', { replicas: 2 }),
      secret('login', { password: 'swordfish' }),
      configMap('new'),
    ];
    const rollout = app.rolloutOf(second);
    rollout.metadata = { name: 'app', labels: { team: 'a' }, annotations: { owner: 'Team A' } };
    await client.apply(rollout, { reason: 'more capacity' });
    const two = await app.ends('Succeeded');
    expect(two).toMatchObject({ by: 'tester', why: 'more capacity', images: ['web:2'] });
    expect(await client.get('Rollout', undefined, { selector: 'team=a' })).toMatchObject([
      { metadata: rollout.metadata },
    ]);
    expect(await client.get('Rollout', undefined, { selector: 'team!=a' })).toEqual([]);

    const diff = await client.diff('app');
    const [{ images, objects }] = diff.changes;
    expect(images).toEqual([{ container: 'web/app', before: 'web:1', after: 'web:2' }]);
    const changeOf = (name) => objects.find(({ object }) => object.endsWith(name));
    expect(['web', 'login', 'new', 'old'].map((name) => changeOf(name).action)).toEqual([
      'change',
      'change',
      'create',
      'prune',
    ]);
    expect(changeOf('web').fields).toContainEqual({ path: 'spec.replicas', before: 1, after: 2 });
    expect(changeOf('login').fields).toHaveLength(1);

    await app.release('app', 'ci', { app: 'web:3' }, 'Succeeded', { by: 'ci', reason: 'build 3' });
    const across = await client.diff('app', one, 'ci');
    expect(across.changes[0].images).toEqual([{ container: 'web/app', before: 'web:1', after: 'web:3' }]);
    const back = await app.rollBack('app', { reason: 'too slow' });
    expect(back).toMatchObject({ by: 'tester', why: 'too slow', images: ['web:2'] });
    const undone = await client.diff('app');
    expect(undone.changes[0].images).toEqual([{ container: 'web/app', before: 'web:3', after: 'web:2' }]);
    expect((await client.diff('app', two.id)).changes).toEqual(diff.changes);
    expect(await client.diff('app', two.id, back.id)).toMatchObject({ changes: [], unchanged: 1 });
    await expect(client.diff('app', 'nope')).rejects.toThrow(/no run "nope"/);
    expect(JSON.stringify([diff, across, await client.diff('app', one)])).not.toMatch(/hunter2|swordfish/);
  });

  test('of a Secret name only its keys, and of an add-on each cluster that differs', async (context) => {
    const app = await startReleases(context, ['c1', 'c2']);
    const { client, namespace } = app;
    await app.create(secret('db-config', { [FILE]: 'password = first' }));
    await createReady(kube('c1'), namespace, deployment({ name: 'db', ...mounting('Secret') }));
    const addon = { namespace, objects: [configMap('logging', { level: '{{LEVEL}}' })], defaults: ['usual'] };
    const placements = [{ name: 'prod', ...only('c2'), configs: ['quiet'] }];
    const values = (name, LEVEL) => ({
      kind: 'AddonConfig',
      metadata: { name },
      spec: { type: 'log', values: { LEVEL } },
    });
    for (const [password, level] of [
      ['hunter2', 'warn'],
      ['swordfish', 'error'],
    ]) {
      const config = {
        kind: 'Secret',
        namespace,
        name: 'db-config',
        data: { [FILE]: `password = ${password}` },
      };
      await app.apply(
        app.rollout('secret', { ...only('c1'), config }),
        app.rollout('addon', { addon: { ...addon, placements } }),
        values('usual', 'info'),
        values('quiet', level),
      );
      await Promise.all(['secret', 'addon'].map((name) => app.ends('Succeeded', name)));
    }
    const ofSecret = await client.diff('secret');
    expect(ofSecret.changes).toMatchObject([{ config: [{ key: FILE }] }]);
    expect(JSON.stringify(ofSecret)).not.toMatch(/password|hunter2|swordfish/);
    expect(await client.diff('addon')).toMatchObject({
      changes: [
        { clusters: ['c2'], objects: [{ fields: [{ path: 'data.level', before: 'warn', after: 'error' }] }] },
      ],
      unchanged: 1,
    });
    for (const name of ['secret', 'addon']) expect((await client.status(name)).run.by).toBe('tester');
  });
});
