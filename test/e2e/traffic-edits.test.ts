import { describe, expect, test } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { httpRoute, routePath } from '../support/gateway.ts';
import { service, startDelivery, web as webObject } from '../support/manifests.ts';
import { api, CANARY, FOUR, routingIn, SOAKING, startRouted, traffic } from '../support/routed.ts';
import { startWeb, to } from '../support/workloads.ts';

const backend = (name, port = 80) => [{ backendRefs: [{ name, port }] }];

describe.concurrent('edits around a weight', () => {
  test('a release on another route of the Service restores the first, and keeps its own Services', async (context) => {
    const web = await startRouted(context);
    await web.release('app:2');
    await web.ends('Paused');
    await web.command('cancel');
    await web.sharesBecome({ 'app:1': 100 });
    await api.post(routePath(web.namespace), httpRoute('other', backend('web')));
    await web.release('app:3', CANARY, { traffic: { ...traffic, httpRoute: 'other' } });
    await web.ends('Paused');
    expect(await web.shares()).toEqual([{ web: 100 }]);
    expect(await web.shares('other')).toEqual([{ 'app:1': 90, 'app:3': 10 }]);
  });

  test('a retry takes up a route whose name has been fixed', async (context) => {
    const web = await startRouted(context);
    await web.release('app:2', CANARY, { traffic: { ...traffic, httpRoute: 'wbe' } });
    await web.ends('Failed');
    await web.release('app:2');
    await web.command('retry');
    await web.ends('Paused');
    expect(await web.shares()).toEqual([{ 'app:1': 90, 'app:2': 10 }]);
  });

  test('a rollback between two pulses blames no other writer for the template', async (context) => {
    const web = await startRouted(context);
    const ready = (value) => ({ metadata: { annotations: { 'sandbox.tideway.dev/ready': value } } });
    const batches = [{ replicas: 1, weight: '10%' }, { replicas: 2, weight: '20%' }, {}];
    await web.roll({ batches }, { ...to('app:2'), patch: ready('false') }, { traffic });
    const canary = await eventually(async () => {
      const found = (await web.pods()).find(({ spec }) => spec.containers[0].image === 'app:2');
      expect(found).toBeDefined();
      return found;
    });
    await api.patch(`/api/v1/namespaces/${web.namespace}/pods/${canary.metadata.name}`, ready(null));
    await eventually(async () => {
      expect((await web.images())['app:2']).toBe(2);
      expect((await web.shares())[0]['app:2']).toBeGreaterThan(0);
    });
    await web.command('rollback');
    await web.ends('Succeeded');
    expect(await web.images()).toEqual({ 'app:1': 4 });
    await web.isRestored();
  });

  test('a Service that is deleted in mid-run pauses it, and requests stay with the old pods', async (context) => {
    const web = await startRouted(context);
    await web.release('app:2');
    await web.ends('Paused');
    await api.delete(`/api/v1/namespaces/${web.namespace}/services/web`);
    await web.command('continue');
    expect((await web.ends('Paused')).reason).toContain('Service web was deleted');
    await web.sharesBecome({ 'app:1': 100 });
    await web.createService();
    await web.command('continue');
    await web.ends('Succeeded');
    expect(await web.shares()).toEqual([{ web: 100 }]);
  });

  test('an amended weight that would overload a pod is kept in range, with a warning', async (context) => {
    const web = await startRouted(context);
    await web.release('app:2');
    await web.ends('Paused');
    const batches = [CANARY.batches[0], { ...SOAKING.batches[0], weight: '90%', breakpoint: true }, {}];
    await web.command('amend', { strategy: { batches } });
    await web.command('continue');
    await web.sharesBecome({ 'app:1': 50, 'app:2': 50 });
    await eventually(async () =>
      expect(JSON.stringify(await web.client.status('web'))).toContain('a weight of 90% on 1 of 4 pods'),
    );
  });

  test.for([
    ['web', 81, 'changes the ports of Service web'],
    ['shop', 80, 'creates Service shop'],
  ])(
    'Service %s with port %s is refused beside new pods, and released before them',
    async ([name, port, reason], context) => {
      const app = await startDelivery(context);
      const routing = await routingIn(context, app.namespace);
      const objects = (image, named, at) => [
        webObject(image, FOUR),
        service(named, { selector: { app: 'web' }, ports: [{ port: at, targetPort: 8080 }] }),
        httpRoute('web', backend(named, at)),
      ];
      await app.deliver(objects('app:1', 'web', 80), { traffic, strategy: { batches: [{}] } });
      const before = await routing.state();
      const strategy = { batches: [CANARY.batches[0], {}] };
      const options = { traffic: { ...traffic, service: name }, strategy, onNewRevision: 'Supersede' };
      await app.deliver(objects('app:2', name, port), options, 'Failed');
      expect((await app.client.status('app')).run.reason).toContain(reason);
      expect(await routing.state()).toEqual(before);
      await app.deliver(objects('app:1', name, port), options);
      await app.deliver(objects('app:2', name, port), { ...options, strategy: CANARY }, 'Paused');
      expect(await routing.shares()).toEqual([{ 'app:1': 90, 'app:2': 10 }]);
    },
  );

  test('traffic is refused for a promoted change that is of no Deployment', async (context) => {
    const web = await startWeb(context, 'StatefulSet', { replicas: 1 });
    await web.roll({}, to('app:2'));
    const spec = { from: 'web', clusters: { selector: {} }, traffic, strategy: CANARY };
    await expect(web.apply({ kind: 'Rollout', metadata: { name: 'prod' }, spec })).rejects.toThrow(
      'spec.traffic is only for a Deployment',
    );
  });
});
