import { Queue } from 'bullmq';
import { describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { createReady, deployment, kube, workloadPath } from '../support/kube.ts';
import { marksOf, startWeb, to } from '../support/workloads.ts';

const FLEET = ['c1', 'c2', 'c3'];
const ONE_AT_A_TIME = { pace: { type: 'Progressive', maxConcurrency: 1 } };
const imageOf = (workload) => workload.spec.template.spec.containers[0].image;

/** The order in which the clusters were written and became complete. All share one etcd, so versions compare. */
async function recordOrder(context, namespace) {
  const moments = new Map();
  for (const cluster of FLEET) {
    const watch = await kube(cluster).watch(workloadPath('Deployment', namespace), (_type, object) => {
      const { metadata, spec, status } = object;
      const complete =
        status.observedGeneration === metadata.generation &&
        [status.replicas, status.updatedReplicas, status.availableReplicas].every((n) => n === spec.replicas);
      const key = `${metadata.generation} ${cluster} ${complete ? 'complete' : 'written'}`;
      if (!moments.has(key)) moments.set(key, Number(metadata.resourceVersion));
    });
    context.onTestFinished(() => watch.stop());
  }
  return (generation) =>
    [...moments]
      .filter(([key]) => key.startsWith(`${generation} `))
      .sort(([, a], [, b]) => a - b)
      .map(([key]) => key.slice(2));
}

describe.concurrent('an image across real clusters', () => {
  test('a plain BullMQ job rolls it one cluster at a time, on every release, and once for each id', async (context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 2 }, FLEET);
    await web.roll(ONE_AT_A_TIME);
    const orderOf = await recordOrder(context, web.namespace);
    const queue = new Queue('triggers', { connection: { url: web.redisUrl }, prefix: web.prefix });
    context.onTestFinished(() => queue.close());
    const send = async (id, image) => {
      const job = await queue.add('trigger', { rollout: 'web', id, images: { app: image } });
      await eventually(async () => expect((await queue.getJob(job.id)).returnvalue).toEqual({ run: id }));
    };

    const tried = await queue.add('trigger', { rollout: 'web', images: { app: 'app:2' }, dryRun: true });
    const preview = { effect: expect.stringContaining('releases app:2'), expect: expect.any(String) };
    await eventually(async () => expect((await queue.getJob(tried.id)).returnvalue).toMatchObject(preview));

    for (const [at, image] of ['app:2', 'app:3', 'app:2'].entries()) {
      await send(`build-${at}`, image);
      await web.ends('Succeeded', { run: `build-${at}` });
      const inTurn = FLEET.flatMap((cluster) => [`${cluster} written`, `${cluster} complete`]);
      // One generation for each release: a step straight to 100% is one patch.
      await eventually(() => expect(orderOf(at + 2)).toEqual(inTurn));
      for (const cluster of FLEET) await web.settlesAt({ [image]: 2 }, cluster);
    }

    await send('build-1', 'app:3');
    expect((await web.client.history('web')).map(({ id }) => id)).toEqual(['build-0', 'build-1', 'build-2']);
    expect(imageOf(await web.get())).toBe('app:2');
  });

  test.for([
    ['app:crash', 'CrashLoopBackOff'],
    ['app:missing', 'ImagePullBackOff'],
  ])('%s stops at the first cluster, which says why', async ([image, why], context) => {
    const web = await startWeb(context, 'Deployment', {}, ['c1', 'c2']);
    await web.roll(ONE_AT_A_TIME, to(image));
    const { run } = await web.until('web', ({ run }) => expect(run.clusters[0].state).toBe('Degraded'));
    expect(run.clusters[0].reason).toMatch(
      new RegExp(`Deployment .*/web: pod web-.*container app is in ${why}`),
    );
    expect(run.clusters[1].state).toBe('Pending');
    expect(marksOf(await web.get('c2'))).toEqual([]);
  });

  test('a missing workload and an unknown container fail their cluster, with the cause', async (context) => {
    const web = await startWeb(context, 'Deployment');
    await web.roll({}, { images: { ap: 'app:2' } });
    expect((await web.ends('Failed')).reason).toMatch(/c1: .* has no container "ap": use app/);
    await web.roll({}, { ...to('app:2'), names: ['web', 'wbe'] });
    expect((await web.ends('Failed')).reason).toMatch(/c1: Deployment .*\/wbe does not exist/);
    expect((await web.get()).metadata.generation).toBe(1);
  });

  test('a patch goes in with the images, keeps the order of containers, and is undone by a rollback', async (context) => {
    const containers = [
      { name: 'app', image: 'app:1' },
      { name: 'side', image: 'side:1' },
    ];
    const web = await startWeb(context, 'Deployment', { podSpec: { containers } }, ['c2']);
    const env = [{ name: 'MODE', value: 'fast' }];
    const patch = { spec: { containers: [{ name: 'side', env, resources: { limits: { cpu: '0.5' } } }] } };
    await web.roll({}, { images: { side: 'side:2' }, patch });
    await web.ends('Succeeded');
    expect((await web.get()).spec.template.spec.containers).toMatchObject([
      { name: 'app', image: 'app:1' },
      { name: 'side', image: 'side:2', env },
    ]);
    await web.command('rollback');
    await web.ends('Succeeded');
    expect((await web.get()).spec).toEqual(web.original.spec);
  });

  test('a patch with an unknown field is refused, and nothing is written', async (context) => {
    const web = await startWeb(context, 'Deployment', {}, ['c2']);
    await web.roll({}, { patch: { spec: { nodeSelecter: { disk: 'ssd' } } } });
    expect((await web.ends('Failed')).reason).toContain('nodeSelecter');
    expect(marksOf(await web.get())).toEqual([]);
  });

  test('a selector reaches each workload that has the container, and a batch only those that it matches', async (context) => {
    const web = await startWeb(context, 'Deployment', { labels: { tier: 'front' } }, ['c3']);
    await createReady(web.api, web.namespace, deployment({ name: 'api', labels: { tier: 'front' } }));
    const api = () => web.api.get(workloadPath('Deployment', web.namespace, 'api'));
    const batches = [{ workloads: { names: ['api'] } }, { breakpoint: true }];
    await web.roll(
      { batches },
      { ...to('app:2'), names: undefined, selector: { matchLabels: { tier: 'front' } } },
    );
    await web.ends('Paused');
    expect([imageOf(await api()), imageOf(await web.get())]).toEqual(['app:2', 'app:1']);
    await web.command('continue');
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:2': 1 });
  });

  test.for([
    ['its name', { names: ['api'] }, 'Succeeded'],
    ['a selector', { names: undefined, selector: { matchLabels: { tier: 'back' } } }, 'Failed'],
  ])("a trigger's image goes with a workload that leaves by %s", async ([, choice, phase], context) => {
    const web = await startWeb(context, 'Deployment', { replicas: 1 }, ['c3']);
    await createReady(web.api, web.namespace, deployment({ name: 'api', labels: { tier: 'back' } }));
    const release = async (images) => {
      await web.client.trigger('web', { images });
      await web.ends('Succeeded');
    };
    await web.roll({}, { names: ['web', 'api'] });
    await release({ 'web/app': 'app:2', 'api/app': 'app:2' });
    await web.roll({}, choice);
    // Only the cluster knows what a selector leaves out.
    await web.ends(phase);

    await release({ 'api/app': 'app:3' });
    const api = await web.api.get(workloadPath('Deployment', web.namespace, 'api'));
    expect([imageOf(api), imageOf(await web.get())]).toEqual(['app:3', 'app:2']);
    await web.client.trigger('web', { images: { 'wbe/app': 'app:4' } });
    expect((await web.ends('Failed')).reason).toContain('wbe/app');
  });

  test('health lost in a soak holds the next cluster back, and the soak starts again', async (context) => {
    const web = await startWeb(context, 'Deployment', {}, ['c2', 'c3']);
    await web.roll({ pace: { maxConcurrency: 1, minSuccessTime: '1h' } }, to('app:2'));
    const stateIs = (state) => web.until('web', ({ run }) => expect(run.clusters[0].state).toBe(state));
    const first = await stateIs('Soaking');
    const [{ metadata }] = await web.pods();
    const setReady = (ready) =>
      web.api.patch(
        `/api/v1/namespaces/${web.namespace}/pods/${metadata.name}`,
        { metadata: { annotations: { 'sandbox.tideway.dev/ready': ready } } },
        'merge',
      );
    await setReady('false');
    expect((await stateIs('Degraded')).run.clusters[0].reason).toContain(metadata.name);
    await setReady(null);
    const again = await stateIs('Soaking');
    expect(Date.parse(again.run.clusters[0].until)).toBeGreaterThan(Date.parse(first.run.clusters[0].until));
    expect(imageOf(await web.get('c3'))).toBe('app:1');
  });

  test('drift is reported and left alone until a trigger repairs it', async (context) => {
    const web = await startWeb(context, 'Deployment', {}, ['c3']);
    await web.roll({}, to('app:2'));
    await web.ends('Succeeded');
    await web.setImage('app:hotfix');
    await web.until('web', ({ clusters }) =>
      expect(clusters[0].drift?.[0]).toContain('"someone" changed its template'),
    );
    await web.settlesAt({ 'app:hotfix': 1 });
    await web.client.trigger('web');
    await web.ends('Succeeded');
    await web.settlesAt({ 'app:2': 1 });
  });

  test('stamps from a history that Redis has lost make a new rollout wait for a trigger', async (context) => {
    const labels = { 'tideway.dev/rollout': 'web', 'tideway.dev/fence': '5', 'tideway.dev/run': 'lost.5' };
    const web = await startWeb(context, 'Deployment', { labels }, ['c3']);
    await web.roll({}, to('app:2'));
    await web.until('web', ({ conditions }) =>
      expect(conditions.map(({ reason }) => reason)).toContain('UnknownHistory'),
    );
    expect(imageOf(await web.get())).toBe('app:1');
    await web.client.trigger('web');
    await web.ends('Succeeded');
  });
});
