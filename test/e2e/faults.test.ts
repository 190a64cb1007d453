import { cpSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, type TestContext, vi } from 'vitest';
import { startFleet } from '../../sandbox/fleet.ts';
import { audit } from '../faults/audit.ts';
import { FAULTS, type FaultName } from '../faults/faults.ts';
import { Load, deploy, webRollout } from '../faults/load.ts';
import { type Rig, type RigOptions, startRig } from '../faults/rig.ts';
import { Dice } from '../simulation/dice.ts';
import { eventually } from '../support/eventually.ts';
import { sharedFleet } from '../support/kube.ts';
import { relayExecutor } from '../support/relayed.ts';
import { startWeb as startWorkload, to } from '../support/workloads.ts';

// They mostly wait, so all run at once.
vi.setConfig({ maxConcurrency: 10, testTimeout: 400_000 });

const shared = (...names) => sharedFleet().clusters.filter(({ name }) => names.includes(name));

async function rigFor(context: TestContext, options: RigOptions): Promise<Rig> {
  const rig = await startRig(options);
  context.onTestFinished(() => rig.stop(), 60_000);
  return rig;
}

async function survives(context: TestContext, options: RigOptions, faults: FaultName[]) {
  const rig = await rigFor(context, options);
  const load = await Load.prepare(rig);
  const dice = new Dice(1);
  await load.start();
  for (const fault of faults) await FAULTS[fault]({ rig, load, dice });
  const { violations, moves, restarts } = await load.settle();
  expect(violations).toEqual([]);
  expect(Math.min(moves, restarts, load.acknowledged.length)).toBeGreaterThan(0);
}

/** `web` on app:1 under one planner and one executor for each cluster. */
async function startWeb(context: TestContext, ...clusters: string[]) {
  const rig = await rigFor(context, { clusters: shared(...clusters), replicas: 1 });
  const witness = await deploy(rig);
  const until = (check) =>
    eventually(
      async () => {
        const status = await rig.client.status('web');
        check(status);
        return status;
      },
      { timeoutMs: 150_000 },
    );
  return {
    rig,
    witness,
    until,
    roll: (image, strategy) => rig.apply(webRollout(rig, strategy, image)),
    reaches: (phase) => until(({ run }) => expect(run?.phase, JSON.stringify(run)).toBe(phase)),
    soaks: () => until(({ run }) => expect(run?.clusters[0]?.state).toBe('Soaking')),
    events: async () => (await rig.client.events('web')).map(({ type }) => type),
    /** The versions that the first cluster's template has had. */
    versions: () => [
      ...new Set(
        witness.sights.flatMap((one) =>
          one.app === 'web' && one.cluster === clusters[0] && 'wanted' in one ? one.wanted : [],
        ),
      ),
    ],
    async isSound(...meant) {
      await eventually(() => expect(audit(witness.sights).violations).toEqual(meant));
      expect(await witness.judgeWorkloads()).toEqual([]);
      expect(rig.crashed).toEqual([]);
    },
  };
}

const soakedCanary = (minSuccessTime, pace = {}) => ({
  pace: { maxConcurrency: 1, ...pace },
  batches: [{ replicas: 1, pace: { minSuccessTime } }, { replicas: '100%' }],
  onFailure: 'Rollback',
});
const GATED = { batches: [{ replicas: 1 }, { replicas: '100%', breakpoint: true }] };

describe.concurrent('real faults', () => {
  test('watches at rest stay open, and a silent server or a step has them replaced', async (context) => {
    const web = await startWorkload(context, 'Deployment');
    await web.roll({}, to('app:2'));
    await web.ends('Succeeded');
    let isSilent = false;
    const seen = await relayExecutor(context, web, { asked: () => isSilent });
    const seconds = () =>
      seen.watches('deployments').map((url) => Number(url.searchParams.get('timeoutSeconds')));
    await eventually(() => expect(seen.lists('/version')).toHaveLength(2));
    expect(seconds().map((one) => one >= 180)).toEqual([true, true]);

    isSilent = true;
    const replaced = seen.relay.silenceWatches();
    await web.setImage('app:3');
    await replaced;
    await eventually(() => expect(seen.executor.ready()).toBe(false));
    isSilent = false;
    seen.relay.cut();
    await web.until('web', ({ clusters }) =>
      expect(JSON.stringify(clusters)).toContain('changed its template'),
    );

    await eventually(() => expect(seen.executor.ready()).toBe(true));
    await web.client.trigger('web', to('app:unready'));
    await eventually(() => expect(seconds().filter((one) => one < 20).length).toBeGreaterThan(1));
  });

  test('an executor is killed 30 s into a 60 s soak and another starts: the run ends, and nothing stays paused', async (context) => {
    const web = await startWeb(context, 'c1');
    await web.roll('app:2', soakedCanary('60s'));
    const endsAtMs = Date.parse((await web.soaks()).run.clusters[0].until);
    await sleep(endsAtMs - 30_000 - Date.now());
    expect(await web.witness.judgeWorkloads()).toMatchObject([
      { message: expect.stringContaining('"paused":true') },
    ]);
    const executor = web.rig.replicas.find(({ role }) => role === 'executor');
    await executor.child.kill();
    await executor.start();

    const { run } = await web.reaches('Succeeded');
    expect(Date.parse(run.endedAt)).toBeGreaterThanOrEqual(endsAtMs);
    await web.isSound();
  });

  test('a 60 s outage of Redis in mid-soak fails no cluster and rolls nothing back', async (context) => {
    const web = await startWeb(context, 'c2');
    // The deadline is shorter than the outage, and the soak ends inside it.
    await web.roll('app:2', soakedCanary('6s', { progressDeadline: '45s' }));
    await web.soaks();
    await web.rig.group.crash(() => sleep(60_000));
    const backAtMs = Date.now();

    const { run } = await web.reaches('Succeeded');
    expect((await web.events()).filter((type) => /Fail|Degraded|Deferred|Roll.*back/i.test(type))).toEqual(
      [],
    );
    expect(web.versions()).toEqual([1, 2]);
    // Nobody vouched for the cluster during the outage, so its soak began again.
    expect(Date.parse(run.endedAt)).toBeGreaterThan(backAtMs + 5000);
    await web.isSound();
  });

  test('after Redis is wiped in mid-run, an old file moves nothing until a trigger', async (context) => {
    const web = await startWeb(context, 'c3');
    const { rig } = web;
    await web.roll('app:3', GATED);
    await web.reaches('Paused');
    const held = await rig.clusters[0].api.get(`/apis/apps/v1/namespaces/${rig.namespace}/deployments/web`);
    await rig.redis.flushall();

    await rig.apply({ kind: 'Cluster', metadata: { name: 'c3' } }, webRollout(rig, {}, 'app:2'));
    await web.until(({ conditions }) =>
      expect(conditions).toContainEqual(expect.objectContaining({ reason: 'UnknownHistory' })),
    );
    const after = await rig.clusters[0].api.get(`/apis/apps/v1/namespaces/${rig.namespace}/deployments/web`);
    expect([after.spec, after.metadata.labels]).toEqual([held.spec, held.metadata.labels]);

    await rig.client.trigger('web', { images: { app: 'app:3' } });
    await web.reaches('Succeeded');
    expect(web.versions()).toEqual([1, 3]);
    await web.isSound();
  });

  test('when Redis loses its last writes, the run that it goes back to does not undo newer work', async (context) => {
    const web = await startWeb(context, 'c3');
    const { rig } = web;
    await web.roll('app:2', GATED);
    await web.reaches('Paused');
    await rig.group.crash(async (dir) => cpSync(dir, `${dir}.before`, { recursive: true }));
    await eventually(() =>
      rig.client.trigger('web', { id: 'lost', images: { app: 'app:3' }, strategy: {}, supersede: true }),
    );
    await web.until(({ run }) => expect(run).toMatchObject({ id: 'lost', phase: 'Succeeded' }));
    await rig.group.crash(async (dir) => {
      rmSync(dir, { recursive: true });
      cpSync(`${dir}.before`, dir, { recursive: true });
    });

    await web.until(({ run }) =>
      expect(run).toMatchObject({ id: 'web-1', reason: expect.stringContaining('newer stamp') }),
    );
    expect(web.versions()).toEqual([1, 2, 3]);
    // The lost trigger was told to supersede.
    await web.isSound({
      invariant: 'one run',
      message: expect.stringContaining('began 3 while c3 was moving to 2'),
    });
  });

  test('runs go on past killed and frozen services', (context) =>
    survives(context, { clusters: shared('c1', 'c2') }, [
      'kill -9 planner',
      'kill -9 executor',
      'freeze executor',
      'kill -9 scheduler',
    ]));

  test('runs go on past a Redis that is killed, fails over and fills up', (context) =>
    survives(context, { clusters: shared('c3'), sentinel: true, replicas: 1 }, [
      'kill -9 Redis',
      'Sentinel failover',
      'Redis full',
    ]));

  test('runs go on past silent connections to Redis, and past partitions', (context) =>
    survives(context, { clusters: shared('c2'), replicas: 1 }, [
      'silent Redis, all',
      'partition from Redis',
      'partition from API',
    ]));

  test('runs go on past an API server that throttles, fails, falls silent and is killed', async (context) => {
    const fleet = await startFleet({ clusters: ['own'] });
    context.onTestFinished(() => fleet.stop(), 60_000);
    await survives(context, { clusters: fleet.clusters, replicas: 1 }, [
      'API 429',
      'API 500',
      'silent watches',
      'kill -9 API server',
    ]);
  });
});
