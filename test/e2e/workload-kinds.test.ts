import { describe, expect, test } from 'vitest';
import { startExecutor } from '../../services/executor/executor.ts';
import { strategicMerge } from '../../services/executor/workload/rules/merge-template.ts';
import { runCli } from '../support/cli.ts';
import { FLOCK, startCustom } from '../support/custom-kinds.ts';
import { eventually } from '../support/eventually.ts';
import { realCluster, testLog } from '../support/installation.ts';
import { createNamespace, deployment, kube, workloadPath } from '../support/kube.ts';
import { marksOf, stepwise, to } from '../support/workloads.ts';

const HERD = {
  apiVersion: 'cattle.example.com/v1',
  kind: 'Herd',
  template: 'spec.animal.pod',
  replicas: 'spec.scale.size',
  selector: 'spec.members',
  partition: 'spec.update.rolling.keep',
  status: { observedGeneration: 'status.seen', updatedReadyReplicas: 'status.counts.fresh' },
};
const PACK = { apiVersion: 'wolves.example.com/v1', kind: 'Pack' };

async function expectHandedBack(web) {
  await web.client.delete('Rollout', 'web');
  await eventually(async () => expect(marksOf(await web.get())).toEqual([]));
  const { spec, metadata } = await web.get();
  expect(spec).toEqual(web.original.spec);
  expect(metadata.managedFields.map(({ manager }) => manager)).not.toContain('tideway');
}

async function planOnServer({ env }, ...resources) {
  const input = resources
    .map((one) => JSON.stringify({ apiVersion: 'tideway.dev/v1', ...one }))
    .join('\n---\n');
  return runCli(['plan', '--server', '-f', '-'], { env, input });
}

describe.concurrent('a custom kind', () => {
  test('with paths of its own takes a patch in batches, rolls back, and is handed back as it was', async (context) => {
    const web = await startCustom(context, HERD);
    const env = [{ name: 'MODE', value: 'fast' }];
    const change = { ...to('app:2'), patch: { spec: { containers: [{ name: 'app', env }] } } };
    const resources = [web.described(), web.rollout(stepwise(1, '100%'), change)];
    const { stdout } = await planOnServer(web, ...resources);
    expect(stdout).toMatch(/spec\.animal\.pod\.spec\.containers.*app:1.*app:2/);
    const pods = await web.record();
    await web.apply(...resources);
    await web.ends('Paused');
    await web.runs('app:1', 'app:1', 'app:2');
    await eventually(async () =>
      expect((await web.client.versions({ rollout: 'web' })).items).toMatchObject([
        {
          workload: 'web',
          images: [
            { image: 'app:1', pods: 2 },
            { image: 'app:2', pods: 1 },
          ],
        },
      ]),
    );
    expect(pods.mostWithImage('app:2')).toBe(1);
    await web.command('continue');
    await web.ends('Succeeded');
    await web.runs('app:2', 'app:2', 'app:2');
    expect((await web.get()).spec.animal.pod.spec.containers).toEqual([{ name: 'app', image: 'app:2', env }]);
    await web.command('rollback');
    await web.ends('Succeeded');
    await web.runs('app:1', 'app:1', 'app:1');
    await expectHandedBack(web);
  });

  test('is superseded half-way, and keeps to a sliding window', async (context) => {
    const web = await startCustom(context);
    await web.apply(web.described(), web.rollout(stepwise(1, '100%'), to('app:2')));
    await web.ends('Paused');
    const pods = await web.record();
    const strategy = { batches: [{ replicas: '100%', slidingWindow: 1 }] };
    await web.client.trigger('web', { ...to('app:3'), supersede: true, strategy });
    await web.ends('Succeeded');
    await web.runs('app:3', 'app:3', 'app:3');
    expect([pods.fewestReady(), pods.mostWithImage('app:2')]).toEqual([2, 1]);
    expect((await web.get()).spec.keepOld).toBeUndefined();
  });

  test('does not count the pods of its finished template as too many, when a run returns to that', async (context) => {
    const web = await startCustom(context);
    await web.apply(web.described(), web.rollout(stepwise(1, '100%'), to('app:2')));
    await web.ends('Paused');
    await web.client.trigger('web', { ...to('app:1'), supersede: true });
    const { clusters } = await web.ends('Paused', { image: 'app:1' });
    expect(clusters[0].workloads).toMatchObject([{ goal: 1, updated: 2 }]);
    expect(clusters[0].warnings).toBeUndefined();
  });

  test('that is built in is held, released in batches, and rolled back under the hold', async (context) => {
    const partition = 'spec.updateStrategy.rollingUpdate.byPartition.partition';
    const web = await startCustom(context, {
      apiVersion: 'apps.kusionstack.io/v1alpha1',
      kind: 'CollaSet',
      partition,
    });
    const isHeld = async () =>
      expect((await web.get()).spec.updateStrategy?.rollingUpdate.byPartition.partition).toBeGreaterThan(3);
    await web.apply(web.rollout(stepwise(1, '100%'), { hold: true }));
    await eventually(isHeld);
    await web.setImage('app:2');
    await web.reaches('web', 'Paused');
    await web.runs('app:1', 'app:1', 'app:2');
    await web.command('continue');
    await web.ends('Succeeded');
    await web.runs('app:2', 'app:2', 'app:2');
    await isHeld();
    await web.setImage('app:3');
    await web.reaches('web', 'Paused');
    await web.command('rollback');
    await web.ends('Succeeded');
    await web.runs('app:2', 'app:2', 'app:2');
    await isHeld();
  });

  test('under hold starts a run for a fix that came while a failing step had the partition open', async (context) => {
    const web = await startCustom(context);
    await web.apply(web.described(), web.rollout(stepwise(1, '100%'), { hold: true }));
    await eventually(async () => expect((await web.get()).spec.keepOld).toBeGreaterThan(3));
    await web.setImage('app:2-crash');
    await web.until('web', ({ run }) => expect(run?.clusters[0].state).toBe('Degraded'));
    // The controller gives the open place to the fix before an executor can hold it again.
    await web.executors.get('c1').stop();
    await web.setImage('app:3');
    await web.runs('app:1', 'app:1', 'app:3');
    const cluster = await realCluster('c1');
    const executor = await startExecutor({ store: web.store, log: testLog, name: 'c1', cluster });
    context.onTestFinished(() => executor.stop());

    await web.until('web', ({ run }) => expect(run).toMatchObject({ images: ['app:3'], phase: 'Paused' }));
    await web.command('continue');
    await web.ends('Succeeded');
    await web.runs('app:3', 'app:3', 'app:3');
  });

  test('without a partition takes only whole steps, and a missing status field is never healthy', async (context) => {
    const web = await startCustom(context, PACK);
    for (const rollout of [web.rollout(stepwise(1, '100%'), to('app:2')), web.rollout({}, { hold: true })])
      await expect(web.apply(web.described(), rollout)).rejects.toThrow('has no partition');
    web.omitted.add('updatedReadyReplicas');
    await web.apply(web.described(), web.rollout({}, to('app:2')));
    await web.runs('app:2', 'app:2', 'app:2');
    await eventually(async () => expect((await web.get()).status.readyReplicas).toBe(3));
    await web.until('web', ({ run }) => {
      expect(run.phase).toBe('Progressing');
      expect(run.clusters[0].reason).toMatch(/not known; it has no status\.updatedReadyReplicas$/);
    });
    web.omitted.clear();
    web.controller.wake();
    await web.ends('Succeeded');
  });

  test.for([
    ['KindNotServed', { apiVersion: 'birds.example.com/v2' }, 'serves no namespaced kind Flock'],
    ['PathMissing', { template: 'spec.pod' }, 'has no spec.pod'],
    ['PathMissing', { replicas: 'spec.size' }, 'has no spec.size'],
    ['PathMissing', { partition: 'spec.keep' }, 'has no spec.keep in its schema'],
  ])('is refused with %s for %j, before any write', async ([reasonCode, fields, text], context) => {
    const web = await startCustom(context);
    const { apiVersion } = { ...FLOCK, ...fields };
    const rollout = web.rollout(stepwise(1, '100%'), { ...to('app:2'), apiVersion });
    await expect(web.apply(rollout)).rejects.toThrow('no WorkloadKind describes Flock');
    await web.apply(web.described(fields), rollout);
    const { clusters } = await web.ends('Failed');
    expect(clusters).toMatchObject([{ reasonCode, reason: expect.stringContaining(text) }]);
    const after = await web.get();
    expect([after.metadata.generation, marksOf(after)]).toEqual([1, []]);
  });

  test('follows edits of its WorkloadKind, which start no run and may not strand it', async (context) => {
    const web = await startCustom(context);
    const wrong = web.described({ status: { updatedReadyReplicas: 'status.typo' } });
    await web.apply(wrong, web.rollout(stepwise(1, '100%'), to('app:2')));
    await web.until('web', ({ run }) => expect(run.clusters[0].reason).toContain('status.typo'));
    const first = (await web.client.status('web')).run.id;
    await web.apply(web.described());
    expect((await web.ends('Paused')).id).toBe(first);
    await expect(web.apply(web.described({ partition: undefined }))).rejects.toThrow(
      /would stop Rollout web.*no partition/,
    );
    await expect(web.apply(web.described({ kind: 'Flok' }))).rejects.toThrow(
      'no WorkloadKind describes Flock',
    );
    await web.command('rollback');
    const { id } = await web.ends('Succeeded');
    await web.apply(web.described({ status: { readyReplicas: 'status.updatedReadyReplicas' } }));
    expect((await web.ends('Succeeded')).id).toBe(id);
    await web.runs('app:1', 'app:1', 'app:1');
  });

  test('is not held by a partition that its schema lacks', async (context) => {
    const web = await startCustom(context);
    await web.apply(web.described({ partition: 'spec.keep' }), web.rollout({}, { hold: true }));
    await web.until('web', (status) =>
      expect(JSON.stringify(status)).toContain('has no spec.keep in its schema'),
    );
    expect(marksOf(await web.get())).toEqual([]);
  });

  test('has its template merged as the API server merges that of a Deployment', async (context) => {
    const [api, namespace] = [kube('c1'), await createNamespace(['c1'], context.onTestFinished)];
    const variables = (...names) => names.map((name) => ({ name, value: name }));
    const ports = ['TCP', 'UDP'].map((protocol) => ({ containerPort: 53, protocol }));
    const container = { env: variables('A', 'B', 'C'), args: ['a', 'b'], ports };
    const podSpec = { volumes: [{ name: 'data', emptyDir: {} }], nodeSelector: { a: '1', b: '2' } };
    const object = deployment({ name: 'web', replicas: 0, container, podSpec });
    const { template } = (await api.post(workloadPath('Deployment', namespace), object)).spec;
    const inApp = (fields) => ({ spec: { containers: [{ name: 'app', ...fields }] } });
    const side = { ...template.spec.containers[0], name: 'side', ports: undefined };
    const claim = { name: 'data', persistentVolumeClaim: { claimName: 'data' } };
    for (const patch of [
      inApp({ image: 'app:2', args: ['c'] }),
      inApp({ env: variables('D') }),
      inApp({ env: variables('B', 'D') }),
      inApp({ env: variables('C', 'A') }),
      inApp({ env: [{ name: 'B', $patch: 'delete' }] }),
      inApp({ env: [{ $patch: 'replace' }, ...variables('Z')] }),
      inApp({ env: null }),
      { spec: { containers: [side] } },
      { spec: { containers: [side], '$setElementOrder/containers': [{ name: 'app' }, { name: 'side' }] } },
      { spec: { volumes: [{ ...claim, $retainKeys: Object.keys(claim) }] } },
      { metadata: { annotations: { a: 'b' } }, spec: { nodeSelector: { a: null } } },
      { ...template, spec: { ...template.spec, nodeSelector: { c: '3' } }, $patch: 'replace' },
    ]) {
      const path = `${workloadPath('Deployment', namespace, 'web')}?dryRun=All`;
      const { spec } = await api.patch(path, { spec: { template: patch } }, 'strategic');
      context.expect.soft(strategicMerge(template, patch), JSON.stringify(patch)).toEqual(spec.template);
    }
  });
});
