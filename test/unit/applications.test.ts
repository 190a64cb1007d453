import { describe, expect, test } from 'vitest';
import { hookMark, logFor } from '../../services/executor/changes/manifests/rules/hook-log.ts';
import { deadNodeOf, deadNodesText, nodeOf } from '../../services/executor/workload/rules/dead-nodes.ts';
import { renderObjects } from '../../shared/changes/placeholders.ts';
import { hooksAt, isDeletedWhen, isHook, isLeftOut, waveOf } from '../../shared/changes/hooks.ts';
import { rendererOf } from '../../shared/changes/registry.ts';
import { objectsFor } from '../../shared/changes/variants.ts';
import { deliveryWarnings, hookPreviews, leftoverWarnings } from '../../shared/client/delivery-notes.ts';
import { transfersAfter } from '../../shared/client/transfers.ts';
import { matches } from '../../shared/resources/match.ts';
import { AddonChange, ManifestsChange } from '../../shared/resources/change.ts';
import { MASK } from '../../shared/resources/endpoint.ts';
import { maskManifest, maskResource, secretValueNames } from '../../shared/resources/secrets.ts';
import { ORIGINAL } from '../../shared/state/assignment.ts';
import { resource, rollout } from '../support/resources.ts';

const HELM = 'helm.sh/hook';
const ARGO = 'argocd.argoproj.io/hook';
const WAVE = 'argocd.argoproj.io/sync-wave';
const object = (kind, name, annotations = {}, fields = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, annotations },
  ...fields,
});
const job = (annotations, name = 'job') => object('Job', name, annotations);
const map = (name, data = {}) => object('ConfigMap', name, {}, { data });
const cluster = (name, labels = {}) => ({ name, labels });
const variant = (name, ...objects) => ({
  name,
  clusters: { selector: { matchLabels: { [name]: 'yes' } } },
  objects,
});

describe('hook annotations', () => {
  const moments = ['install', 'upgrade', 'rollback'].flatMap((event) =>
    ['pre', 'sync', 'post'].map((phase) => [event, phase]),
  );

  test.each([
    [{ [HELM]: 'pre-install, Post-Upgrade' }, 'pre-install post-upgrade'],
    [{ [HELM]: 'pre-rollback,test' }, 'pre-rollback'],
    [{ [ARGO]: 'PreSync,PostSync' }, 'pre-install post-install pre-upgrade post-upgrade'],
    [{ [ARGO]: 'Sync', [HELM]: 'pre-install' }, 'sync-install sync-upgrade'],
    [{ [ARGO]: 'Skip' }, ''],
    [{ [ARGO]: 'SyncFail' }, ''],
    [{ [HELM]: 'test-success' }, ''],
    [{ [HELM]: 'pre-delete' }, ''],
  ])('%j runs at "%s"', (annotations, expected) => {
    const manifest = job(annotations);
    const runs = moments.filter(([event, phase]) => hooksAt([{ manifest }], event, phase).length > 0);
    expect(runs.map(([event, phase]) => `${phase}-${event}`).join(' ')).toBe(expected);
    expect([isHook(manifest), isLeftOut(manifest)]).toEqual([true, expected === '']);
  });

  test.each([[null], [{ [HELM]: '' }], [{ [HELM]: 'crd-install' }], [{ [WAVE]: '1' }]])(
    '%j marks an ordinary object',
    (annotations) => expect([isHook(job(annotations)), isLeftOut(job(annotations))]).toEqual([false, false]),
  );

  test.each([
    [{ [`${HELM}-weight`]: '-5' }, -5],
    [{ [`${HELM}-weight`]: '+3' }, 3],
    [{ [`${HELM}-weight`]: '1.5' }, 0],
    [{ [`${HELM}-weight`]: '1', [WAVE]: '2' }, 2],
  ])('%j is in wave %i', (annotations, wave) => expect(waveOf(job(annotations))).toBe(wave));

  test.each([
    [{}, [false, false]],
    [{ [`${HELM}-delete-policy`]: 'before-hook-creation,hook-succeeded' }, [true, false]],
    [{ [`${ARGO}-delete-policy`]: 'HookFailed' }, [false, true]],
  ])('%j is deleted after success and failure: %j', (annotations, expected) =>
    expect(['succeeded', 'failed'].map((outcome) => isDeletedWhen(job(annotations), outcome))).toEqual(
      expected,
    ),
  );

  test('a preview goes by phase, weight, kind and name, and says which hooks only an upgrade runs', () => {
    const pre = (weight) => ({ [HELM]: 'pre-install', [`${HELM}-weight`]: weight });
    const objects = [
      job({ [HELM]: 'pre-upgrade' }, 'later'),
      job({ [HELM]: 'post-install' }, 'post'),
      job(pre('10'), 'ten'),
      job(pre('9'), 'b'),
      job(pre('9'), 'a'),
      object('ServiceAccount', 'z', pre('9')),
      map('plain'),
    ];
    const previews = hookPreviews({ type: 'manifests', change: { objects, namespace: 'n' } }, true);
    expect(previews.find(({ object }) => object.endsWith('/later')).only).toBe('upgrade');
    expect(previews.map((one) => `${one.object.split('/')[1]}:${one.phase}`).join(' ')).toBe(
      'later:pre z:pre a:pre b:pre ten:pre post:post',
    );
  });
});

describe('the log of hooks', () => {
  const moveOf = (purpose, from, run = 'app-2') => ({
    history: 'h',
    run,
    purpose,
    revision: 'new',
    from: { revision: from },
  });
  const item = (kind, fields = {}) => ({
    manifest: { ...object(kind, 'x'), apiVersion: kind === 'Deployment' ? 'apps/v1' : 'v1' },
    digest: 'd',
    ...fields,
  });
  const delivered = item('Deployment', { live: {}, entry: { digest: 'd' } });

  test.each([
    ['a first release', moveOf('release', ORIGINAL), [item('Deployment')], 'install'],
    ['a Namespace that was there', moveOf('release', ORIGINAL), [item('Namespace', { live: {} })], 'install'],
    [
      'a Secret that was there',
      moveOf('release', ORIGINAL),
      [item('Secret', { live: {} }), item('Deployment')],
      'install',
    ],
    ['an adopted workload', moveOf('release', ORIGINAL), [item('Deployment', { live: {} })], 'upgrade'],
    ['a new revision', moveOf('release', 'old'), [delivered], 'upgrade'],
    ['a cluster that has the revision', moveOf('release', 'new'), [delivered], undefined],
    ['a trigger of the same revision', moveOf('trigger', 'new'), [delivered], 'upgrade'],
    ['a rollback', moveOf('rollback', 'old'), [delivered], 'rollback'],
    ['a rollback where nothing changed', moveOf('rollback', 'new'), [delivered], undefined],
  ])('%s', (_, move, items, event) => expect(logFor(move, items, undefined).event).toBe(event));

  test('it lasts for one run, and so does the mark on a hook', () => {
    const [move, next] = [moveOf('release', 'old'), moveOf('release', 'old', 'app-3')];
    const stored = { ...logFor(move, [], undefined), done: ['pre job'] };
    expect([logFor(move, [], stored).done, logFor(next, [], stored).done]).toEqual([['pre job'], []]);
    expect(new Set([hookMark(move, 'pre'), hookMark(move, 'post'), hookMark(next, 'pre')]).size).toBe(3);
  });
});

describe('variants', () => {
  const inShop = { ...map('a', { from: 'eu' }), metadata: { name: 'a', namespace: 'shop' } };
  const change = ManifestsChange.parse({
    namespace: 'shop',
    objects: [map('a', { from: 'base' })],
    variants: [
      variant('prod', map('a', { from: 'prod' }), map('b', { from: 'prod' })),
      variant('eu', inShop),
    ],
  });

  test.each([
    [{}, 'a:base'],
    [{ prod: 'yes' }, 'a:prod b:prod'],
    [{ eu: 'yes' }, 'a:eu'],
    [{ eu: 'yes', prod: 'yes' }, 'a:eu b:prod'],
  ])('a cluster with %j gets %s', (labels, expected) => {
    const objects = objectsFor(change, cluster('c', labels));
    expect(objects.map(({ metadata, data }) => `${metadata.name}:${data.from}`).join(' ')).toBe(expected);
  });

  test('a cluster that would get nothing is refused, unless that is allowed', () => {
    expect(() => objectsFor({ ...change, objects: [] }, cluster('c'))).toThrow(/cluster c .*allowEmpty/);
    expect(objectsFor({ ...change, objects: [], allowEmpty: true }, cluster('c'))).toEqual([]);
  });

  test("an edit of one variant leaves the other clusters' revision", () => {
    const edited = { ...change, variants: [variant('prod', map('c')), change.variants[1]] };
    const [before, after] = [change, edited].map((one) => rendererOf({ type: 'manifests', change: one }));
    const isKept = (labels) => before(cluster('c', labels)).revision === after(cluster('d', labels)).revision;
    expect([{}, { eu: 'yes' }, { prod: 'yes' }].map(isKept)).toEqual([true, true, false]);
  });

  test('a variant that matches nothing and a hook that never runs get warnings, and a test gets none', () => {
    const objects = [job({ [HELM]: 'test' }, 'check'), job({ [HELM]: 'pre-delete' }, 'bye')];
    expect(deliveryWarnings({ manifests: { ...change, objects } }, [cluster('c', { prod: 'yes' })])).toEqual([
      expect.stringContaining('variant eu'),
      expect.stringMatching(/: Job bye \(pre-delete\)$/),
    ]);
  });
});

describe('structured add-on values', () => {
  const values = {
    LIST: ['{{CLUSTER_NAME}}', 1],
    MAP: { '{{CLUSTER_NAME}}': { on: true, text: '{{LIST}}' } },
    TEXT: 'logs-{{CLUSTER_NAME}} \\{{CLUSTER_NAME}}',
    NONE: [],
  };
  const filled = (data) =>
    renderObjects(AddonChange.parse({ objects: [map('a', data)] }), values, 'eu-1')[0].data;

  test.each([
    ['{{LIST}}', ['eu-1', 1]],
    ['{{NONE}}', []],
    [{ in: '{{MAP}}' }, { in: { 'eu-1': { on: true, text: '{{LIST}}' } } }],
    ['[{{TEXT}}]', '[logs-eu-1 {{CLUSTER_NAME}}]'],
  ])('%j gives %j', (template, expected) => expect(filled(template)).toEqual(expected));

  test.each([['x {{LIST}}'], ['{{MAP|int}}'], [{ '{{LIST}}': 1 }]])('%j is refused', (template) =>
    expect(() => filled(template)).toThrow(/is a list or a map/),
  );

  test("a cluster's name inside a value gives each cluster its own revision", () => {
    const change = AddonChange.parse({ objects: [map('a', '{{MAP}}')], defaults: ['base'] });
    const configs = { base: { generation: 1, spec: { type: 'logs', values } } };
    const render = rendererOf({ type: 'addon', change, configs });
    expect(render(cluster('a')).revision).not.toBe(render(cluster('b')).revision);
  });

  test.each([['{{LOGIN}}'], [{ password: '{{LOGIN}}' }]])(
    'a value that fills a Secret by %j is masked',
    (stringData) => {
      const secret = object('Secret', 'login', {}, { stringData });
      const addon = AddonChange.parse({ variants: [variant('prod', secret)] });
      const LOGIN = typeof stringData === 'string' ? { password: 'hunter2' } : 'hunter2';
      const config = resource('AddonConfig', 'base', { type: 'logs', values: { LOGIN, LEVEL: 'info' } });
      const names = secretValueNames([rollout('logs', { addon })]);
      expect(maskResource(config, names).spec.values).toEqual({ LOGIN: MASK, LEVEL: 'info' });
      const [rendered] = renderObjects({ objects: [secret], namespace: 'n' }, { LOGIN }, 'c');
      expect(maskManifest(rendered).stringData).toEqual({ password: MASK });
    },
  );
});

describe('what a deletion leaves', () => {
  const objects = [
    map('plain'),
    object('Namespace', 'shop'),
    object('PersistentVolumeClaim', 'data', { 'tideway.dev/prune': 'true' }),
    object('Secret', 'kept', { 'helm.sh/resource-policy': 'keep' }),
  ];

  test.each([
    ['Delete', {}, 'Namespace shop, Secret n/kept'],
    ['Orphan', {}, 'Namespace shop, Secret n/kept, ConfigMap n/plain, PersistentVolumeClaim n/data'],
    ['Delete', { objects: [map('plain')] }, undefined],
  ])('under %s', (deletionPolicy, change, expected) => {
    const [warning] = leftoverWarnings('app', {
      deletionPolicy,
      manifests: { namespace: 'n', objects, ...change },
    });
    expect(warning?.split(': ').at(-1).replace(' and ', ', ')).toBe(expected);
  });
});

describe('transfers', () => {
  const listing = (lists, transfers?) =>
    new Map(
      Object.entries(lists).map(([name, names]) => [
        name,
        {
          resource: rollout(name, { manifests: { namespace: 'n', objects: names.map((one) => map(one)) } }),
          transfers,
        },
      ]),
    );
  const moved = transfersAfter(listing({ a: ['x'], b: [] }), listing({ a: [], b: ['x'] }));

  test.each([
    ['one apply moves an object', listing({ a: ['x', 'y'], b: [] }), { a: ['y'], b: ['x'] }, ['a>b']],
    ['the taker is new', listing({ a: ['x'] }), { a: [], b: ['x'] }, ['a>b']],
    ['the taker listed it already', listing({ a: ['x'], b: ['x'] }), { a: [] }, ['a>b']],
    ['nobody takes it', listing({ a: ['x'], b: [] }), { a: [] }, []],
    ['both list it', listing({ a: ['x'], b: [] }), { b: ['x'] }, []],
    ['a later edit keeps it moved', listing({ a: [], b: ['x'] }, moved), { b: ['x', 'y'] }, ['a>b']],
    ['it moves back', listing({ a: [], b: ['x'] }, moved), { a: ['x'], b: [] }, ['b>a']],
  ])('%s', (_, before, edits, expected) =>
    expect(transfersAfter(before, listing(edits)).map(({ from, to }) => `${from}>${to}`)).toEqual(expected),
  );

  test("an object passes only in the clusters that its taker's Role reaches", () => {
    const edits = listing({ a: [], b: ['x'] });
    edits.get('b').reach = { names: ['ours'] };
    const [{ clusters }] = transfersAfter(listing({ a: ['x'], b: [] }), edits);
    expect(['ours', 'theirs'].filter((name) => matches(clusters, { name }))).toEqual(['ours']);
  });
});

describe('dead nodes', () => {
  const at = (minute) => new Date(minute * 60_000).toISOString();
  const running = { containerStatuses: [{ state: { running: {} }, restartCount: 0 }] };

  test.each([
    ['True', 0, running, undefined],
    ['Unknown', 60, running, { name: 'n', isSuspect: false }],
    ['False', 9, running, { name: 'n', isSuspect: true }],
    ['False', 9, {}, { name: 'n', isSuspect: false }],
  ])('Ready is %s, %i minutes after a pod with %j', (status, minute, podStatus, expected) => {
    const node = {
      metadata: { name: 'n' },
      status: { conditions: [{ type: 'Ready', status, lastTransitionTime: at(minute) }] },
    };
    expect(deadNodeOf(node, { metadata: { creationTimestamp: at(0) }, status: podStatus })).toEqual(expected);
  });

  test('a pod that is not bound names its node in its affinity', () => {
    const nodeSelectorTerms = [{ matchFields: [{ values: ['n'] }] }];
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    };
    expect([{ nodeName: 'm', affinity }, { affinity }, {}].map((spec) => nodeOf({ spec }))).toEqual([
      'm',
      'n',
      undefined,
    ]);
  });

  test.each([
    ['a', 'node a is not Ready'],
    ['gfedcba', 'nodes a, b, c, d, e and 2 more are not Ready'],
  ])('%s', (names, text) => expect(deadNodesText(names.split('').map((name) => ({ name })))).toBe(text));
});
