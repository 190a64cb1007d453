import { expect, test } from 'vitest';
import { simulatedCluster } from '../../sandbox/simulated.ts';
import { readUnsettledRollouts } from '../../shared/store/rollout-reads.ts';
import { runCli } from '../support/cli.ts';
import { startWithDashboard } from '../support/dashboard.ts';
import { eventually } from '../support/eventually.ts';
import { startInstallation } from '../support/installation.ts';
import { configMap } from '../support/manifests.ts';
import { resource, rollout } from '../support/resources.ts';
import { role, signIn, teamRollout } from '../support/teams.ts';

const labelled = (matchLabels) => ({ clusters: { selector: { matchLabels } } });

test('an edit of a Cluster leaves work only for the rollouts that it concerns', async () => {
  const clusters = { a: simulatedCluster(), b: simulatedCluster() };
  const { apply, client, planner, reaches, store } = await startInstallation({ clusters });
  const objects = (level) => [configMap('logging', { level })];
  const variants = [{ name: 'debug', ...labelled({ tier: 'canary' }), objects: objects('debug') }];
  await apply(resource('Cluster', 'a', {}, { tier: 'canary' }));
  await apply(
    rollout('everywhere'),
    rollout('plain', { manifests: { objects: objects('info') } }),
    rollout('elsewhere', { clusters: { names: ['a'] }, manifests: { objects: objects('info'), variants } }),
    rollout('canaries', labelled({ tier: 'canary' })),
    rollout('varied', { manifests: { objects: objects('info'), variants } }),
    rollout('refused', { clusters: { names: ['b'] }, strategy: 'later' }),
  );
  for (const name of ['everywhere', 'plain', 'elsewhere', 'canaries', 'varied'])
    await reaches(name, 'Succeeded');
  await eventually(async () => expect(await readUnsettledRollouts(store)).toEqual([]));
  await planner.stop();
  await store.redis.hdel(store.keys.services, 'planner');

  await apply(resource('Cluster', 'b', {}, { tier: 'canary' }));
  expect(new Set(await readUnsettledRollouts(store))).toEqual(new Set(['canaries', 'varied', 'refused']));
  expect((await client.status('everywhere')).observed).toBe(true);
  expect((await client.status('canaries')).observed).toBe(false);
  await apply(resource('Cluster', 'c'));
  expect(await readUnsettledRollouts(store)).toHaveLength(5);
});

test.for([
  ['joins', 'b', 'shop'],
  ['leaves', 'a', 'other'],
])("a team's rollout is concerned when a selected cluster %s its Role's reach", async ([, name, team]) => {
  const server = await startWithDashboard({ token: 'sesame' });
  const { apply, planner, reaches, store } = server;
  const prod = (cluster, owner) => resource('Cluster', cluster, {}, { env: 'prod', team: owner });
  await apply(role('shop'), prod('a', 'shop'), resource('Cluster', 'b', {}, { team: 'other' }));
  await (await signIn(server, 'shop')).apply(teamRollout('web', 'shop', labelled({ env: 'prod' })));
  await reaches('web', 'Succeeded');
  await apply(prod('b', 'other'));
  await eventually(async () => expect(await readUnsettledRollouts(store)).toEqual([]));
  await planner.stop();
  await store.redis.hdel(store.keys.services, 'planner');

  await apply(prod(name, team));
  expect(await readUnsettledRollouts(store)).toEqual(['web']);
});

test("plan shows a catch-up's own clusters, and no breakpoint, since it stops at none", async () => {
  const clusters = { a: simulatedCluster(), b: simulatedCluster(), c: simulatedCluster() };
  const { apply, client, env, reaches } = await startInstallation({ clusters });
  const prod = (name) => resource('Cluster', name, {}, { env: 'prod' });
  const batches = [{ clusters: { names: ['a'] } }, { breakpoint: true }];
  await apply(prod('a'), prod('b'), rollout('web', { ...labelled({ env: 'prod' }), strategy: { batches } }));
  await reaches('web', 'Paused');
  await client.command('web', 'continue');
  await reaches('web', 'Succeeded');

  const [planned] = (await client.plan([{ value: prod('c') }])).rollouts;
  expect(planned).toMatchObject({ catchUp: true, transitions: [{ clusters: ['c'] }] });
  expect(planned.batches).toMatchObject([{ clusters: [] }, { breakpoint: false, clusters: [{ name: 'c' }] }]);
  const { stdout } = await runCli(['plan', '-f', '-'], { env, input: JSON.stringify(prod('c')) });
  expect(stdout).toContain('It is a catch-up');
  await apply(prod('c'));
  expect((await client.wait('web')).status.run).toMatchObject({ kind: 'CatchUp', phase: 'Succeeded' });
});
