import { describe, expect, test } from 'vitest';
import { rolloutSummary } from '../../shared/client/status.ts';
import { runCli } from '../support/cli.ts';
import { createReady, deployment, kube } from '../support/kube.ts';
import { web } from '../support/manifests.ts';
import { only, startReleases } from '../support/releases.ts';
import { startWeb, stepwise, to } from '../support/workloads.ts';

const api = (image, fields = {}) => deployment({ name: 'api', image, ...fields });
const PAIR = ['c1', 'c2'];

test("status names a release that a partial rollback stopped, and counts none of that cluster's pods after retry", async (context) => {
  const web = await startWeb(context, 'Deployment', { replicas: 2 }, PAIR);
  await web.roll({}, to('app:2'));
  await web.ends('Succeeded');
  await web.roll(stepwise(1, '100%'), to('app:3'));
  await web.ends('Paused', { image: 'app:3' });
  const queued = await web.client.trigger('web', to('app:4'));
  await web.command('cancel', { run: queued.run });
  await web.command('rollback', only('c1'));
  await web.ends('Succeeded');
  const { stdout } = await runCli(['status', 'web'], { env: web.env });
  expect(stdout).toMatch(/run web-2 is Failed: .* rolled back c1/);
  const { attention } = await rolloutSummary(web.store, 'web');
  expect(attention).toMatchObject({ needsPerson: true, cause: expect.stringContaining('web-2 is Failed') });
  await web.command('retry');
  const { clusters } = await web.ends('Paused');
  const counts = clusters.map(({ name, workloads }) => [name, workloads[0]?.updated]);
  expect(Object.fromEntries(counts)).toEqual({ c1: undefined, c2: 1 });
  const status = await web.client.status('web');
  expect([status.stopped, status.clusters[0].deferred]).toEqual([undefined, undefined]);
});

describe.concurrent('releases of one service', () => {
  test('two services whose containers share a name go separately, and one is undone in one region', async (context) => {
    const app = await startReleases(context);
    const { client } = app;
    await client.label('c1', { labels: { region: 'eu' } });
    await app.deliver([web('web:1'), api('api:1')]);
    await expect(client.trigger('app', { images: { app: 'web:2' } })).rejects.toThrow(/"app" is ambiguous/);
    await expect(client.trigger('app', { images: { 'wbe/app': 'web:2' } })).rejects.toThrow(/"wbe\/app"/);

    await app.release('app', 'api-2', { 'api/app': 'api:2' });
    await app.runs('web', { c1: 'web:1', c2: 'web:1', c3: 'web:1' });
    await app.release('app', 'web-2', { 'web/app': 'web:2' });
    const inRegion = (region) => ({ clusters: { selector: { matchLabels: { region } } } });
    await expect(client.command('app', 'rollback', inRegion('mars'))).rejects.toThrow(/no cluster.*mars/);
    await expect(client.command('app', 'rollback', only('c9'))).rejects.toThrow(/no cluster "c9"/);
    const back = await app.rollBack('app', inRegion('eu'));
    expect(back).toMatchObject({ partial: true, rollbackOf: 'web-2', clusters: [{ name: 'c1' }] });
    await app.runs('web', { c1: 'web:1', c2: 'web:2', c3: 'web:2' });
    await app.runs('api', { c1: 'api:2', c2: 'api:2', c3: 'api:2' });
    await app.agrees('app', ['c1/api', 'c1/web', 'c2/api', 'c2/web', 'c3/api', 'c3/web']);

    // Neither the same file nor an edit of the fleet brings the cluster forward again.
    await app.start([web('web:1'), api('api:1')]);
    await client.label('c2', { labels: { region: 'us' } });
    const status = await app.until('app', ({ observed }) => expect(observed).toBe(true));
    expect(status.run.id).toBe(back.id);
    expect(status.clusters.map(({ rolledBackBy }) => rolledBackBy)).toEqual([back.id, undefined, undefined]);
    await expect(client.command('app', 'rollback', only('c1'))).rejects.toThrow(/c1 has nothing/);
    await app.rollBack('app', only('c2'));
    await app.runs('web', { c1: 'web:1', c2: 'web:1', c3: 'web:2' });

    await app.release('app', 'web-3', { 'web/app': 'web:3' });
    await app.runs('web', { c1: 'web:3', c2: 'web:3', c3: 'web:3' });
    expect((await client.status('app')).clusters.filter(({ rolledBackBy }) => rolledBackBy)).toEqual([]);
  });

  test.for(['manifests', 'addon'])(
    "an edit of %s keeps a trigger's image, unless it edits that image",
    async (type, context) => {
      const app = await startReleases(context, ['c1']);
      const deliver = async (...objects) => {
        await app.apply(app.rollout('app', { [type]: { namespace: app.namespace, objects } }));
        await app.ends('Succeeded');
      };
      await deliver(web('web:1'), api('api:1'));
      await app.release('app', 'ci', { 'web/app': 'web:2', 'api/app': 'api:2' });
      await deliver(web('web:1', { replicas: 2 }), api('api:3'));
      expect(await app.images('web')).toEqual(['web:2', 'web:2']);
      await app.runs('api', { c1: 'api:3' });
      expect((await app.client.status('app')).images).toEqual({ 'web/app': 'web:2' });
      await deliver(api('api:3'));
      await app.runs('web', { c1: [] });
    },
  );

  test('a workloads rollout moves the named workload, and goes back to a run that had no image for it', async (context) => {
    const app = await startReleases(context, ['c1']);
    const { namespace } = app;
    await Promise.all([web('web:1'), api('api:1')].map((one) => createReady(kube('c1'), namespace, one)));
    await app.apply(
      app.rollout('app', { workloads: { kind: 'Deployment', namespace, names: ['web', 'api'] } }),
    );
    // Only the executor can know the images before the first run.
    const first = await app.release('app', 'bare', { app: 'web:2' }, 'Failed');
    expect(first.clusters).toMatchObject([{ reasonCode: 'AmbiguousContainer' }]);
    await app.release('app', 'web-2', { 'web/app': 'web:2' });
    await app.runs('api', { c1: 'api:1' });
    await app.release('app', 'api-2', { 'api/app': 'api:2' });
    await app.runs('web', { c1: 'web:2' });
    await app.runs('api', { c1: 'api:2' });
    await app.release('app', 'web-3', { 'web/app': 'web:3' });
    await app.rollBack('app', { to: 'web-2' });
    await app.runs('web', { c1: 'web:2' });
    await app.runs('api', { c1: 'api:1' });

    await expect(app.client.trigger('app', { images: { app: 'web:4' } })).rejects.toThrow(/is ambiguous/);
    await app.release('app', 'web-4', { 'web/app': 'web:4' });
    await app.runs('web', { c1: 'web:4' });
    await app.runs('api', { c1: 'api:1' });
  });
});

describe.concurrent('a rollback of an unfinished run', () => {
  const firstThenRest = (first) => ({
    batches: [
      { replicas: '100%', ...only(first) },
      { replicas: '100%', breakpoint: true },
    ],
  });

  test('reaches a superseded run where it is left', async (context) => {
    const app = await startReleases(context, PAIR);
    await app.deliver([web('web:1')]);
    await app.release('app', 'two', { app: 'web:2' }, 'Paused', { strategy: firstThenRest('c1') });
    await app.release('app', 'three', { app: 'web:3' }, 'Paused', {
      strategy: firstThenRest('c2'),
      supersede: true,
    });
    await app.runReaches('app', 'two', 'Superseded');
    await app.runs('web', { c1: 'web:2', c2: 'web:3' });
    const back = await app.rollBack('app', { run: 'two' });
    expect(back).toMatchObject({ rollbackOf: 'two', clusters: [{ name: 'c1' }] });
    await app.runs('web', { c1: 'web:1', c2: 'web:3' });
    await expect(app.client.command('app', 'rollback', { run: 'two' })).rejects.toThrow(/two/);
  });

  test('in one cluster stops the run, and a retry goes on without that cluster', async (context) => {
    const app = await startReleases(context, PAIR);
    await app.deliver([web('web:1')]);
    await app.release('app', 'two', { app: 'web:2' }, 'Paused', { strategy: firstThenRest('c1') });
    await app.rollBack('app', only('c1'));
    expect(await app.runReaches('app', 'two', 'Failed')).toMatchObject({ reasonCode: 'StoppedForRollback' });
    await app.client.command('app', 'retry');
    await app.runReaches('app', 'two', 'Paused');
    await app.client.command('app', 'continue');
    await app.runReaches('app', 'two', 'Succeeded');
    await app.runs('web', { c1: 'web:1', c2: 'web:2' });
  });
});
