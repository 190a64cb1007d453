import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { templatePatch } from '../../services/executor/changes/workloads/rules/template.ts';
import { withValue } from '../../services/executor/kube/field-managers.ts';
import { isPulsing, parkedSettings } from '../../services/executor/workload/kinds/deployment.ts';
import { statefulSet } from '../../services/executor/workload/kinds/statefulset.ts';
import { goalOf, isLeftShort } from '../../services/executor/workload/rules/goal.ts';
import {
  awaitsPods,
  nextWrite,
  rulesOf,
  whyGoalIsUnmet,
} from '../../services/executor/workload/rules/next-write.ts';
import {
  borrowPatch,
  liveSettings,
  ownSettings,
  settingPaths,
  tamperedPath,
} from '../../services/executor/workload/rules/settings.ts';
import { templateDigest } from '../../services/executor/workload/rules/snapshot.ts';
import { resolveAmount } from '../../shared/resources/scalars.ts';

const SEEDED = { seed: 3, numRuns: 500 };
const templateOf = (image) => ({
  metadata: { labels: { app: 'web' } },
  spec: { containers: [{ name: 'app', image }] },
});
const steps = (...amounts) => amounts.map((replicas, batch) => ({ batch, replicas }));

function deploymentOf(replicas, maxSurge, maxUnavailable) {
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge, maxUnavailable } };
  const spec = { replicas, strategy, progressDeadlineSeconds: 600, template: templateOf('new') };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web', labels: {} }, spec };
}

/** What the API server makes of a patch that borrows these settings. */
function withSettings(workload, wanted) {
  const own = ownSettings(workload);
  const { labels } = borrowPatch(workload, wanted, own, 'web');
  const all = Object.entries({ ...workload.metadata.labels, ...labels }).filter(
    ([, value]) => value !== null,
  );
  const labelled = withValue(workload, ['metadata', 'labels'], Object.fromEntries(all));
  return settingPaths(workload).reduce(
    (object, [name, path]) => withValue(object, path, { ...own, ...wanted }[name]),
    labelled,
  );
}

describe('a goal', () => {
  test.for([
    [[1], 10, { pods: 1, all: false }],
    [['34%'], 3, { pods: 2, all: false }],
    [['34%', '1%'], 3, { pods: 2, all: false }],
    [['7%'], 100, { pods: 7, all: false }],
    [[5], 3, { pods: 3, all: true }],
    [['50%'], 0, { pods: 0, all: false }],
    [['100%'], 0, { pods: 0, all: true }],
  ])('of %j for %i pods is %j', ([amounts, size, goal]) => {
    expect(goalOf(steps(...amounts), { name: 'web' }, size)).toMatchObject(goal);
  });

  test('is absent until a step asks something of the workload', () => {
    const some = [...steps(0), { batch: 1, replicas: '100%', workloads: { names: ['api'] } }];
    expect(goalOf(some, { name: 'web' }, 3)).toBeUndefined();
    expect([isLeftShort(some, { name: 'web' }), isLeftShort(some, { name: 'api' })]).toEqual([true, false]);
  });
});

describe('borrowed settings', () => {
  const amount = fc.oneof(
    fc.nat(20),
    fc.nat(100).map((n) => `${n}%`),
  );
  const settings = fc.record(
    { paused: fc.boolean(), maxSurge: amount, maxUnavailable: amount, minReadySeconds: fc.nat() },
    { requiredKeys: [] },
  );

  test('come back exactly, whatever was borrowed in between, and fit in labels', () => {
    fc.assert(
      fc.property(amount, amount, fc.array(settings), (surge, unavailable, loans) => {
        const original = deploymentOf(10, surge, unavailable);
        const borrowed = loans.reduce(withSettings, original);
        for (const value of Object.values(borrowed.metadata.labels)) expect(value).toMatch(/^[a-z\d]+$/i);
        expect(tamperedPath(borrowed)).toBeUndefined();
        const returned = withSettings(borrowed, {});
        expect([liveSettings(returned), returned.metadata.labels]).toEqual([liveSettings(original), {}]);
      }),
      SEEDED,
    );
  });

  test("a value that another writer put over Tideway's becomes the owner's", () => {
    const path = ['spec', 'strategy', 'rollingUpdate', 'maxSurge'];
    const edited = withValue(withSettings(deploymentOf(10, '25%', 0), { maxSurge: 0 }), path, 4);
    expect([tamperedPath(edited), ownSettings(edited).maxSurge]).toEqual([path, 4]);
  });
});

test('a template patch puts each image where its container is', () => {
  const template = {
    spec: { initContainers: [{ name: 'migrate' }], containers: [{ name: 'app' }, { name: 'side' }] },
  };
  const { spec } = templatePatch(
    template,
    { migrate: 'm:2', added: 'a:1', other: 'o:1' },
    { spec: { containers: [{ name: 'added' }] } },
  );
  expect(spec).toMatchObject({
    initContainers: [{ name: 'migrate', image: 'm:2' }],
    containers: [{ name: 'added', image: 'a:1' }],
  });
  expect(JSON.stringify(spec)).not.toContain('o:1');
});

/** The arithmetic of Kubernetes' rolling update, for one old and one new ReplicaSet whose old pods are all Ready. */
function runController({ spec }, counts) {
  const { maxSurge, maxUnavailable } = spec.strategy.rollingUpdate;
  const surge = resolveAmount(maxSurge, spec.replicas);
  const unavailable = resolveAmount(maxUnavailable, spec.replicas, 'down') || (surge === 0 ? 1 : 0);
  if (spec.paused) {
    // A paused Deployment would be scaled to this, which must therefore be where it is.
    if (counts.old > 0 && counts.fresh > 0) expect(counts.old + counts.fresh).toBe(spec.replicas + surge);
    return;
  }
  const available = spec.minReadySeconds ? 0 : counts.ready;
  counts.old = Math.min(counts.old, Math.max(0, spec.replicas - unavailable - available));
  counts.fresh = Math.max(counts.fresh, Math.min(spec.replicas, spec.replicas + surge - counts.old));
}

function situationOf(workload, counts) {
  const set = (uid, replicas, minReadySeconds) => ({
    metadata: { name: uid, uid },
    spec: { replicas, minReadySeconds, template: templateOf(uid) },
    status: { availableReplicas: minReadySeconds ? 0 : replicas },
  });
  const pods = (uid, count, ready) =>
    Array.from({ length: count }, (_, at) => ({
      metadata: { name: `${uid}-${at}`, ownerReferences: [{ uid }] },
      status: { conditions: [{ type: 'Ready', status: at < ready ? 'True' : 'False' }] },
    }));
  return {
    workload,
    own: ownSettings(workload),
    template: workload.spec.template,
    pods: [...pods('old', counts.old, counts.old), ...pods('new', counts.fresh, counts.ready)],
    replicaSets: [set('old', counts.old, 0), set('new', counts.fresh, workload.spec.minReadySeconds)],
    revisions: [],
    nowMs: 0,
  };
}

test('a Deployment meets each goal exactly and within its own limits, however its new pods come and go', () => {
  const shape = fc.record({
    size: fc.integer({ min: 2, max: 30 }),
    surge: fc.nat(6),
    unavailable: fc.nat(6),
    amounts: fc.array(fc.integer({ min: 1, max: 29 }), { minLength: 1, maxLength: 4 }),
    luck: fc.array(fc.integer({ min: -2, max: 3 }), { maxLength: 30, size: 'max' }),
  });
  fc.assert(
    fc.property(shape, ({ size, surge, unavailable, amounts, luck }) => {
      fc.pre(surge + unavailable > 0);
      const fortunes = luck.values();
      const counts = { old: size, fresh: 0, ready: 0 };
      let workload = withSettings(deploymentOf(size, surge, unavailable), { paused: true });
      const partial = amounts.filter((amount) => amount < size);
      for (const at of partial.keys()) {
        const goal = goalOf(steps(...partial.slice(0, at + 1)), { name: 'web' }, size);
        let done = false;
        for (let turn = 0; turn < 200 && !done; turn++) {
          const situation = situationOf(workload, counts);
          const next = nextWrite(situation, rulesOf(workload).countPods(situation), { goal, hold: false });
          const before = counts.old;
          workload = withSettings(workload, next.settings);
          runController(workload, counts);
          if (isPulsing(workload))
            workload = withSettings(workload, parkedSettings(situationOf(workload, counts)));
          runController(workload, counts);
          expect(counts.fresh).toBeLessThanOrEqual(goal.pods);
          expect(counts.old + counts.fresh).toBeLessThanOrEqual(size + surge);
          if (counts.old < before)
            expect(counts.old + counts.ready).toBeGreaterThanOrEqual(size - unavailable);
          done = next.done === true;
          counts.ready = Math.min(counts.fresh, Math.max(0, counts.ready + (fortunes.next().value ?? 1)));
        }
        expect({ done, fresh: counts.fresh, old: counts.old }).toEqual({
          done: true,
          fresh: goal.pods,
          old: size - goal.pods,
        });
      }
    }),
    SEEDED,
  );
});

test("a StatefulSet's step is not done until it is held again, however late its status", () => {
  const lagging = {
    kind: 'StatefulSet',
    metadata: { name: 'db', generation: 2 },
    spec: { replicas: 3, updateStrategy: { rollingUpdate: { partition: 0 } } },
    status: { observedGeneration: 1 },
  };
  const doneAt = (partition) =>
    statefulSet.nextWrite(
      { workload: withSettings(lagging, { partition }) },
      { size: 3, updated: [], old: [], ready: 1 },
      { pods: 1, all: false, window: Infinity },
      false,
    ).done;
  expect([doneAt(2), doneAt(2 ** 31 - 1)]).toEqual([false, true]);
});

test("a parked Deployment's refused pods are explained by its ReplicaSet, which is asked until it says why", () => {
  const failure = { type: 'ReplicaFailure', status: 'True', message: 'exceeded quota' };
  const snapshotWith = (conditions) => ({
    workload: deploymentOf(6, 1, 0),
    pods: [],
    replicaSets: [{ spec: { replicas: 1 }, status: { conditions } }],
  });
  const counts = { size: 6, updated: [], old: [], ready: 0 };
  expect(whyGoalIsUnmet(snapshotWith([failure]), counts, 1).reason).toContain('exceeded quota');
  expect([awaitsPods(snapshotWith([])), awaitsPods(snapshotWith([failure]))]).toEqual([true, false]);
});

test.for([
  ['has none', 'superseded', {}, true],
  ['still counts a pod as available', 'new', { status: { availableReplicas: 1 } }, false],
  ['still has a broken pod', 'superseded', { pods: 1 }, false],
  ['has a broken pod of the new template', 'new', { pods: 1 }, false],
  ['has not seen its size yet', 'superseded', { status: { observedGeneration: 0 } }, false],
])('a pulse opens only once an emptied ReplicaSet has no pods: one that %s', ([, emptied, left, opens]) => {
  const observed = (object, status) => ({
    ...object,
    metadata: { ...object.metadata, generation: 1 },
    status: { observedGeneration: 1, ...status },
  });
  const setOf = (name, replicas, status) =>
    observed({ metadata: { name, uid: name }, spec: { replicas, template: templateOf(name) } }, status);
  const workload = observed(withSettings(deploymentOf(2, 1, 1), { paused: true }));
  const snapshot = {
    workload,
    own: ownSettings(workload),
    template: templateOf('new'),
    base: templateDigest(templateOf('old')),
    replicaSets: [setOf('old', 2, { availableReplicas: 2 }), setOf(emptied, 0, left.status)],
    pods: Array.from({ length: left.pods ?? 0 }, () => ({
      metadata: { ownerReferences: [{ uid: emptied }] },
    })),
    surged: [],
  };
  const goal = { pods: 1, all: false, window: Infinity };
  const { settings } = rulesOf(workload).nextWrite(snapshot, { size: 2, ready: 0 }, goal);
  expect(settings.paused).toBe(!opens);
});
