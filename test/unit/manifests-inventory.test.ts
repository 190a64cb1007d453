import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  fingerprintOf,
  undoManifestOf,
} from '../../services/executor/changes/manifests/rules/fingerprint.ts';
import {
  entryAfterApply,
  driftOf,
  entryBeforeApply,
  isDelivered,
  needsApply,
  forcesFields,
  tamperingOfTemplate,
} from '../../services/executor/changes/manifests/rules/inventory-entry.ts';
import { withValue } from '../../services/executor/kube/field-managers.ts';

const OWNER = ['metadata', 'labels', 'tideway.dev/owner'];
const MOVE = { rollout: 'app', run: 'app-1', attempt: 1, purpose: 'auto' };
const later = (purpose) => ({ ...MOVE, run: 'app-2', attempt: 2, purpose });
const manifestOf = (kind, fields, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  metadata: { name: 'one' },
  ...fields,
});
const liveOf = (manifest, fieldsV1) => ({
  ...manifest,
  metadata: { name: 'one', uid: 'u', managedFields: fieldsV1 && [{ manager: 'someone', fieldsV1 }] },
});

/** An object just after the first move applied it. */
function delivered(manifest, found) {
  const wanted = { manifest, digest: 'd1', live: found, entry: undefined };
  const live = withValue(liveOf(manifest), OWNER, 'app');
  return {
    ...wanted,
    live,
    entry: entryAfterApply(wanted, entryBeforeApply(wanted, MOVE, undefined), live, MOVE),
  };
}
const set = (object, path, value) => withValue(object, path.split('.'), value);

describe('the fields that a manifest spells out', () => {
  const dns = [
    { port: 53, protocol: 'UDP', targetPort: 1 },
    { port: 53, protocol: 'TCP', targetPort: 2, name: 'tcp' },
  ];
  const byPort = { 'k:{"port":53,"protocol":"UDP"}': { 'f:port': {} } };

  test.for([
    ['a map, key by key', { a: 1, b: 2 }, { a: 9, c: 9 }, { 'f:a': {} }, { a: 1 }],
    ['a map that nobody owns', { a: 1, b: 2 }, { a: 9 }, undefined, { a: 1 }],
    ['an atomic map', { a: 1, b: 2 }, { a: 9 }, {}, { a: 1, b: 2 }],
    ['an atomic list', [{ name: 'a', only: 1 }], [{ name: 'b' }], {}, [{ name: 'a', only: 1 }]],
    ['a set', ['a', 'b'], ['b', 'c'], { 'v:"a"': {} }, ['b']],
    ['a keyed list', dns, [{ port: 53, targetPort: 9 }, { port: 80 }], byPort, [{ port: 53, targetPort: 2 }]],
    ['a null', { a: 1 }, { a: null }, { 'f:a': {} }, {}],
  ])('what is kept of %s', ([, live, spelled, claims, expected]) => {
    const found = liveOf(manifestOf('Widget', { spec: live }), claims && { 'f:spec': claims });
    expect(undoManifestOf(found, manifestOf('Widget', { spec: spelled }))).toEqual(
      manifestOf('Widget', { spec: expected }),
    );
  });

  test('a borrowed setting counts as its owner set it, even when no manager is left for it', () => {
    const spec = (maxSurge) => ({ spec: { strategy: { rollingUpdate: { maxSurge } } } });
    const manifest = manifestOf('Deployment', spec(2), 'apps/v1');
    const held = liveOf(
      { ...manifest, ...spec(0) },
      { 'f:spec': { 'f:strategy': { 'f:rollingUpdate': {} } } },
    );
    held.spec.strategy.rollingUpdate.maxUnavailable = '25%';
    held.metadata.labels = { 'tideway.dev/own.maxSurge': '2', 'tideway.dev/set.maxSurge': '0' };
    expect(fingerprintOf(held, manifest)).toBe(fingerprintOf(liveOf(manifest), manifest));
  });

  const keys = fc.constantFrom('a', 'b', 'c', 'constructor');
  const leaves = fc.oneof(fc.integer(), fc.string(), fc.array(fc.integer(), { minLength: 1 }));
  const specs = fc.dictionary(keys, fc.dictionary(keys, leaves), { noNullPrototype: true });

  test('a fingerprint changes with those fields, and with no other', () => {
    const holds = (spec, outer, inner) => {
      const manifest = manifestOf('Widget', { spec });
      const edited = withValue(liveOf(manifest), ['spec', outer, inner], { edited: true });
      const spelled = Object.hasOwn(spec, outer) && Object.hasOwn(spec[outer], inner);
      expect(fingerprintOf(edited, manifest) !== fingerprintOf(liveOf(manifest), manifest)).toBe(spelled);
    };
    fc.assert(fc.property(specs, keys, keys, holds), { seed: 6, numRuns: 500 });
  });

  test('applying a manifest, then its prior in its place, gives back every value', () => {
    const flat = (spec) =>
      Object.entries(spec).flatMap(([outer, map]) =>
        Object.entries(map).map(([inner, value]) => [`${outer}.${inner}`, value]),
      );
    const holds = (before, spec) => {
      const prior = undoManifestOf(
        liveOf(manifestOf('Widget', { spec: before })),
        manifestOf('Widget', { spec }),
      );
      const taken = new Map(flat(spec));
      const left = flat(before).filter(([path]) => !taken.has(path));
      expect(new Map([...left, ...flat(prior.spec)])).toEqual(new Map(flat(before)));
    };
    fc.assert(fc.property(specs, specs, holds), { seed: 6, numRuns: 500 });
  });
});

describe('what a move does about an object', () => {
  const intact = delivered(manifestOf('ConfigMap', { data: { mode: 'a' } }));
  const edited = set(intact, 'live.data.mode', 'b');
  const namesake = set(intact, 'live.metadata.uid', 'other');
  const cleaned = set(
    delivered(manifestOf('Job', { spec: { ttlSecondsAfterFinished: 0 } })),
    'live',
    undefined,
  );
  const failed = set(cleaned, 'entry.failure', 'failed');

  test.for([
    ['intact', intact, later('trigger'), 'leaves'],
    ['new', { ...intact, live: undefined, entry: undefined }, MOVE, 'applies'],
    ['changed in the spec', { ...edited, digest: 'd2' }, later('trigger'), 'applies'],
    ['changed by a rollback', { ...edited, digest: 'd2' }, later('rollback'), 'forces'],
    ['perhaps written before a crash', set(intact, 'entry.unsure', true), later('auto'), 'applies'],
    ['deleted', { ...intact, live: undefined }, later('auto'), 'applies'],
    ['replaced by a namesake', namesake, later('trigger'), 'applies'],
    ['edited, in an automatic run', edited, later('auto'), 'leaves'],
    ['edited, in a triggered run', edited, later('trigger'), 'forces'],
    ['edited again after its repair', edited, { ...MOVE, purpose: 'trigger' }, 'leaves'],
    ['edited, in a new try of the run that wrote it', edited, { ...MOVE, attempt: 2 }, 'forces'],
    ['a Job that cleaned up', cleaned, later('trigger'), 'leaves'],
    ['a Job that failed and cleaned up', failed, MOVE, 'leaves'],
    ['such a Job, on a retry', failed, { ...MOVE, attempt: 2 }, 'applies'],
  ])('%s', ([, object, move, expected]) => {
    expect(needsApply(object, move) ? (forcesFields(object, move) ? 'forces' : 'applies') : 'leaves').toBe(
      expected,
    );
  });

  test.for([
    [intact, undefined],
    [edited, 'ConfigMap one was changed by another writer'],
    [namesake, 'ConfigMap one was replaced'],
    [{ ...intact, live: undefined }, 'ConfigMap one was deleted'],
    // A hand-back that was called off can take the label after Redis has refused to shorten the inventory.
    [{ ...intact, live: liveOf(intact.manifest) }, 'ConfigMap one has lost its label tideway.dev/owner'],
    [{ ...edited, digest: 'd2' }, undefined],
    [cleaned, undefined],
  ])('drift %#', ([object, expected]) => expect(driftOf(object, MOVE)).toBe(expected));

  test('only the very object, still under its label, may be pruned', () => {
    const taken = withValue(intact, ['live', ...OWNER], 'other');
    const objects = [
      intact,
      set(intact, 'entry.uid', undefined),
      namesake,
      taken,
      set(intact, 'entry', undefined),
    ];
    expect(objects.map((object) => isDelivered(object, MOVE))).toEqual([true, true, false, false, false]);
  });

  test('a template counts as undone only in the try that wrote it', () => {
    const web = delivered(
      manifestOf('Deployment', { spec: { replicas: 1, template: { spec: { a: 1 } } } }, 'apps/v1'),
    );
    const undone = set(web, 'live.spec.template.spec.a', 2);
    expect(tamperingOfTemplate(undone, MOVE)).toMatch(/changed the template of Deployment one/);
    expect(tamperingOfTemplate(undone, later('auto'))).toBeUndefined();
    expect(tamperingOfTemplate(set(web, 'live.spec.replicas', 5), MOVE)).toBeUndefined();
  });

  const adopted = delivered(intact.manifest, liveOf({ ...intact.manifest, data: { mode: 'theirs' } }));
  test.for([
    ['created', intact, undefined],
    ['created, then stripped of its label', withValue(intact, ['live', ...OWNER], undefined), undefined],
    ['adopted earlier', adopted, 'theirs'],
    ['adopted, then deleted', { ...adopted, live: undefined }, undefined],
    ['labelled, but in no inventory', { ...edited, entry: undefined }, 'b'],
    ['a namesake', namesake, 'a'],
  ])('what was there before one that is %s', ([, object, mode]) => {
    expect(entryBeforeApply(object, later('auto'), undefined).prior?.data.mode).toBe(mode);
  });
});
