import { describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { deployment } from '../support/kube.ts';
import { limits, marksOf, startWeb, stepwise, to } from '../support/workloads.ts';

const HOLD = { hold: true };
const SAFE = { replicas: 6, ...limits(2, 0) };

const isHeld = (web, cluster) =>
  eventually(async () => expect(marksOf(await web.get(cluster))).toContain('tideway.dev/held-by'));
const idleBecause = (web, reason) =>
  web.until('web', ({ conditions }) =>
    expect(conditions.find(({ type }) => type === 'Triggered').reason).toBe(reason),
  );
const replicaSets = async (web) =>
  (await web.api.get(`/apis/apps/v1/namespaces/${web.namespace}/replicasets`)).items;

/** Waits until the controller has acted on all that was written. */
const observed = (web) =>
  eventually(async () => {
    const { metadata, status } = await web.get();
    expect(status.observedGeneration).toBe(metadata.generation);
  });

describe.concurrent('a hold', () => {
  test("does not count the pods of a reverted template as the run's", async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 3 });
    await web.roll(stepwise(1, '100%'), HOLD);
    await isHeld(web);
    await web.setImage('app:2-crash');
    await web.until('web', ({ run }) => expect(run?.clusters[0].state).toBe('Degraded'));
    await web.setImage('app:1');
    await web.reaches('web', 'Superseded');
    const { run } = await web.client.status('web');
    expect(run.clusters[0].workloads).toEqual([]);
  });

  test('rolls back to the finished template though every pod had the new one before the run', async (context) => {
    const web = await startWeb(context, 'StatefulSet', { replicas: 2 });
    await web.roll({}, HOLD, { triggerPolicy: 'Manual' });
    await isHeld(web);
    await web.setImage('app:2');
    await web.until('web', ({ clusters }) => expect(clusters[0].waiting).toBe('all'));
    await web.edit({ replicas: 0, updateStrategy: { rollingUpdate: { partition: 0 } } });
    await web.settlesAt({});
    await observed(web);
    await web.edit({ replicas: 2 });
    await web.settlesAt({ 'app:2': 2 });
    await web.until('web', ({ clusters }) => expect(String(clusters[0].warnings)).toContain('has 2 pods'));

    await web.client.trigger('web', {});
    await web.ends('Succeeded');
    await web.command('rollback');
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:1': 2 });
  });

  test('still warns of a leaked pod after the template is edited again', async (context) => {
    const web = await startWeb(context, 'DaemonSet');
    const seenWith = (image) =>
      web.until('web', ({ run }) => expect([run?.phase, run?.images]).toEqual(['Paused', [image]]));
    await web.roll({ batches: [{ breakpoint: true }] }, HOLD);
    await isHeld(web);
    await web.setImage('app:2');
    await seenWith('app:2');
    const [{ metadata }, ...others] = await web.pods();
    await web.api.delete(`/api/v1/namespaces/${web.namespace}/pods/${metadata.name}`);
    await web.settlesAt({ 'app:1': others.length, 'app:2': 1 });

    await web.setImage('app:3');
    await seenWith('app:3');
    const { clusters } = await web.client.status('web');
    expect(String(clusters[0].warnings)).toContain('has 1 pod of a template that no run has released');

    await web.command('continue');
    await web.ends('Succeeded');
    await web.until('web', ({ clusters }) => expect(clusters[0].warnings).toBeUndefined());
  });

  test('says so when its ReplicaSet is deleted, and Kubernetes starts a rolled-back template', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2 });
    await web.roll({}, HOLD, { triggerPolicy: 'Manual' });
    await isHeld(web);
    await web.setImage('app:2');
    await web.until('web', ({ clusters }) => expect(clusters[0].waiting).toBe('all'));
    await web.client.trigger('web', {});
    await web.ends('Succeeded');
    await web.command('rollback');
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:1': 2 });

    const { metadata } = (await replicaSets(web)).find(({ spec }) => spec.replicas > 0);
    await web.api.delete(`/apis/apps/v1/namespaces/${web.namespace}/replicasets/${metadata.name}`);
    await web.settlesAt({ 'app:2': 2 });
    await web.until('web', ({ clusters }) =>
      expect(String(clusters[0].warnings)).toContain('has 2 pods of an earlier template'),
    );
    await eventually(async () =>
      expect((await web.client.events('web')).map(({ type }) => type)).toContain('ExposureExceeded'),
    );

    await web.client.trigger('web', {});
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:1': 2 });
    await web.until('web', ({ clusters }) => expect(clusters[0].warnings).toBeUndefined());
  });

  test('rollback --to a run from before a hand-back restores what the cluster came back with', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2 });
    await web.roll({}, HOLD);
    await isHeld(web);
    await web.setImage('app:2');
    await web.ends('Succeeded', { image: 'app:2' });
    await web.roll({}, HOLD, { clusters: { names: ['none'] } });
    await web.until('web', ({ clusters }) => expect(clusters).toEqual([]));
    await eventually(async () => expect(marksOf(await web.get())).toEqual([]));
    await web.roll(stepwise(1, '100%'), HOLD);
    await isHeld(web);
    await web.setImage('app:3');
    await web.ends('Paused', { image: 'app:3' });

    await web.command('rollback', { to: 'web-1' });
    await web.ends('Succeeded');
    expect((await web.get()).spec.template.spec.containers[0].image).toBe('app:2');
    await web.settlesAt({ 'app:2': 2 });
  });

  test.for(['Deployment', 'StatefulSet', 'DaemonSet'])(
    'releases a %s once every cluster waits, and can roll it back',
    async (kind, context) => {
      const web = await startWeb(context, kind, { replicas: 3 }, ['c2', 'c3']);
      await web.roll({ pace: { maxConcurrency: 1 }, ...stepwise(1, '100%') }, HOLD);
      await Promise.all(['c2', 'c3'].map((cluster) => isHeld(web, cluster)));
      await web.setImage('app:2', 'c2');
      await idleBecause(web, 'NotAllWaiting');
      expect(await web.images('c2')).toEqual({ 'app:1': 3 });

      await web.setImage('app:2', 'c3');
      await web.ends('Paused', { image: 'app:2' });
      for (const cluster of ['c2', 'c3']) await web.settlesAt({ 'app:1': 2, 'app:2': 1 }, cluster);
      await web.command('continue');
      await web.ends('Succeeded');
      for (const cluster of ['c2', 'c3']) await web.settlesAt({ 'app:2': 3 }, cluster);
      await isHeld(web, 'c2');

      await web.command('rollback');
      await web.ends('Succeeded');
      for (const cluster of ['c2', 'c3']) await web.settlesAt({ 'app:1': 3 }, cluster);
      await web.client.delete('Rollout', 'web');
      expect(await web.client.deleted('web', 60_000)).toBe(true);
      expect((await web.get()).spec).toEqual(web.original.spec);
      expect(marksOf(await web.get())).toEqual([]);
    },
  );

  test('a trigger releases the workloads that wait, and its image does not count as a new template', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2 }, ['c1', 'c2']);
    await web.roll({}, HOLD, { triggerPolicy: 'Manual' });
    await Promise.all(['c1', 'c2'].map((cluster) => isHeld(web, cluster)));
    await web.setImage('app:2', 'c1');
    await idleBecause(web, 'WorkloadsWaiting');
    await web.ends('Succeeded', await web.client.trigger('web'));
    expect([await web.images('c1'), await web.images('c2')]).toEqual([{ 'app:2': 2 }, { 'app:1': 2 }]);
    await web.ends('Succeeded', await web.client.trigger('web', to('app:3')));
    expect([await web.images('c1'), await web.images('c2')]).toEqual([{ 'app:3': 2 }, { 'app:3': 2 }]);
  });

  test('a template that changes again supersedes the run, and begins at the first batch', async (context) => {
    const web = await startWeb(context, 'StatefulSet', { replicas: 3 });
    await web.roll(stepwise(1, 2, '100%'), HOLD);
    await isHeld(web);
    await web.setImage('app:2');
    const first = await web.ends('Paused', { image: 'app:2' });
    await web.command('continue');
    await web.ends('Paused');
    const pods = await web.record();
    await web.setImage('app:3');
    await web.ends('Paused', { image: 'app:3' });
    expect((await web.client.status('web', first.id)).run.phase).toBe('Superseded');
    expect(pods.mostWithImage('app:3')).toBe(1);
  });

  test('another writer who lowers the partition is named, and the workload is held again', async (context) => {
    const web = await startWeb(context, 'StatefulSet', { replicas: 3 });
    await web.roll(stepwise(1, '100%'), to('app:2'));
    await web.ends('Paused');
    await web.edit({ updateStrategy: { rollingUpdate: { partition: 2 } } });
    await web.until('web', ({ run }) =>
      expect(run.reason).toMatch(/"someone" changed spec.updateStrategy.rollingUpdate.partition/),
    );
    expect((await web.get()).spec.updateStrategy.rollingUpdate.partition).toBe(2 ** 31 - 1);
    expect(await web.images()).toEqual({ 'app:1': 2, 'app:2': 1 });
  });

  test('another writer who puts the old image back pauses the run, by name', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2 }, ['c3']);
    await web.roll({ pace: { minSuccessTime: '1h' } }, to('app:2'));
    await web.until('web', ({ run }) => expect(run.clusters[0].state).toBe('Soaking'));
    await web.setImage('app:1');
    expect((await web.ends('Paused')).reason).toMatch(/"someone" changed the template of Deployment/);
    await web.command('continue');
    await web.until('web', ({ run }) => expect(run.clusters[0].state).toBe('Soaking'));
    await web.settlesAt({ 'app:2': 2 });
  });
});

describe.concurrent("the traps of a Deployment's controller", () => {
  /** Stops in mid-step: the second step's new pods never become Ready, so the large minReadySeconds stays set. */
  async function stuckInSecondStep(context, clusters) {
    const podAnnotations = { 'sandbox.tideway.dev/start-delay-ms': '1500' };
    const web = await startWeb(context, 'Deployment', { ...SAFE, podAnnotations }, clusters);
    await web.roll(stepwise(3, 5, '100%'), to('app:2'));
    await web.ends('Paused');
    const quota = { metadata: { name: 'full' }, spec: { hard: { pods: '1' } } };
    const quotas = `/api/v1/namespaces/${web.namespace}/resourcequotas`;
    await web.api.post(quotas, quota);
    await web.api.patch(
      `${quotas}/full/status`,
      { status: { hard: { pods: '1' }, used: { pods: '1' } } },
      'merge',
    );
    const pods = await web.record();
    await web.command('continue');
    await web.until('web', ({ run }) => expect(run.clusters[0].reason).toContain('exceeded quota'));
    expect((await web.get()).spec).toMatchObject({ paused: true, minReadySeconds: 2 ** 31 - 2 });
    return { web, pods, lift: () => web.api.delete(`${quotas}/full`) };
  }

  test('a broken third template and a resume in mid-step take no Ready pod away', async (context) => {
    const { web, pods } = await stuckInSecondStep(context, ['c1']);
    await web.edit({ paused: false });
    expect((await web.ends('Paused')).reason).toMatch(/another writer changed spec.paused/);
    await web.setImage('app:crash');
    await observed(web);
    expect((await web.get()).spec.paused).toBe(true);
    expect([pods.fewestReady(), pods.mostWithImage('app:crash')]).toEqual([6, 0]);
  });

  test("a rollback in mid-step does not take an abandoned ReplicaSet's healthy pods for broken", async (context) => {
    const { web, pods, lift } = await stuckInSecondStep(context, ['c2']);
    await web.command('rollback');
    await lift();
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:1': 6 });
    expect(pods.fewestReady()).toBe(6);
    expect((await web.get()).spec).toEqual(web.original.spec);
  });

  test('nothing of Tideway reaches a ReplicaSet, so an undo cannot bring it back', async (context) => {
    const web = await startWeb(context, 'Deployment', SAFE, ['c3']);
    const pods = await web.record();
    await web.roll({ batches: [{ replicas: [1, '100%'] }] }, to('app:2'));
    await web.ends('Succeeded');
    const sets = await replicaSets(web);
    expect(sets.flatMap(marksOf)).toEqual([]);
    const old = sets.find(({ spec }) => spec.replicas === 0);
    await web.api.patch(
      web.path,
      { metadata: { annotations: old.metadata.annotations }, spec: { template: web.original.spec.template } },
      'merge',
    );
    await web.settlesAt({ 'app:1': 6 });
    expect((await web.get()).spec).toEqual(web.original.spec);
    expect(pods.fewestReady()).toBe(6);
  });

  test("after hand-back, the owner's server-side apply of its settings meets no conflict", async (context) => {
    const web = await startWeb(context, 'Deployment', SAFE);
    const pods = await web.record();
    await web.roll({ batches: [{ replicas: [1, '100%'] }] }, to('app:2'));
    await web.ends('Succeeded');
    const { spec } = web.original;
    const managers = (await web.get()).metadata.managedFields.filter(({ manager }) => manager !== 'tideway');
    expect(JSON.stringify(managers)).not.toContain('f:maxSurge');
    const own = { ...limits(3, 0), minReadySeconds: 1, progressDeadlineSeconds: 99, paused: false };
    const manifest = deployment({ name: 'web', image: 'app:2', replicas: spec.replicas, ...own });
    await web.api.patch(`${web.path}?fieldManager=owner`, manifest, 'apply');
    expect((await web.get()).spec).toMatchObject({ ...limits(3, 0), minReadySeconds: 1 });
    expect(pods.fewestReady()).toBe(6);
  });

  test('a held Deployment scaled to 0 and back does not come up on an abandoned template', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2, ...limits(1, 0) }, ['c2']);
    const pods = await web.record();
    await web.roll({}, HOLD, { triggerPolicy: 'Manual' });
    await isHeld(web);
    await web.client.trigger('web', to('app:crash'));
    await web.until('web', ({ run }) => expect(run.clusters[0].state).toBe('Degraded'));
    await web.command('rollback');
    await web.ends('Succeeded');
    await web.setImage('app:3');
    await eventually(async () => expect(await replicaSets(web)).toHaveLength(1));
    expect(pods.fewestReady()).toBe(2);
    await web.edit({ replicas: 0 });
    await web.settlesAt({});
    await web.edit({ replicas: 2 });
    await web.settlesAt({ 'app:1': 2 });
  });

  test('a manifest that spells out the held fields is warned of, and held again within its own limits', async (context) => {
    const web = await startWeb(context, 'Deployment', SAFE, ['c3']);
    const podAnnotations = { 'sandbox.tideway.dev/start-delay-ms': '600000' };
    const apply = (fields) =>
      web.api.patch(
        `${web.path}?fieldManager=gitops&force=true`,
        deployment({ name: 'web', ...SAFE, paused: false, ...fields }),
        'apply',
      );
    await apply({});
    await web.roll({}, HOLD, { triggerPolicy: 'Manual' });
    await web.until('web', ({ clusters }) =>
      expect(clusters[0].warnings?.join()).toMatch(/"gitops" sets spec.paused/),
    );
    const pods = await web.record();
    await apply({ image: 'app:2', podAnnotations });
    await eventually(async () => expect((await web.get()).spec.paused).toBe(true));
    await observed(web);
    expect(pods.fewestReady()).toBe(6);
    expect(pods.mostWithImage('app:2')).toBeLessThanOrEqual(2);
  });
});
