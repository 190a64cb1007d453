import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { canonical, digest } from '../../shared/base/digest.ts';
import { canonicalOfParts } from '../../shared/base/shared-parts.ts';
import { renderObjects } from '../../shared/changes/placeholders.ts';
import { rendererOf } from '../../shared/changes/registry.ts';
import { AddonChange } from '../../shared/resources/change.ts';
import { Story } from '../simulation/story.ts';

const configMap = (name, data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });
const NAMES = Array.from({ length: 12 }, (_, at) => `c${at + 10}`);
const largeAddon = (version, more = {}) => ({
  objects: [configMap('agent', { version, file: `{{CLUSTER_NAME}} ${'x'.repeat(1_000_000)}` })],
  ...more,
});

test('the text of a rendering that shares its parts is its canonical text', () => {
  const text = fc.constantFrom(
    '',
    'a',
    'z',
    '2',
    '10',
    '"',
    'é\n',
    '{{A}}',
    '{{M}}',
    'b{{CLUSTER_NAME}}',
    '\\{{A}}',
  );
  const key = text.filter((one) => one !== '{{M}}');
  const { tree } = fc.letrec((tie) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      text,
      fc.constantFrom(1, null, true),
      fc.array(tie('tree')),
      fc.dictionary(key, tie('tree')),
    ),
  }));
  const property = fc.property(tree, (data) => {
    const addon = AddonChange.parse({ objects: [configMap('one', data)] });
    for (const cluster of ['1', 'eu']) {
      const objects = renderObjects(addon, { A: 'y', M: { k: ['{{CLUSTER_NAME}}'], '3': {} } }, cluster);
      expect(canonicalOfParts(objects)).toBe(canonical(objects));
      expect(canonical(objects)).not.toMatch(/\{\{(M|CLUSTER_NAME)/);
    }
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test("a recipe gives its revision's content, and its template holds no other cluster's values", () => {
  const agent = { spec: { containers: [{ name: 'agent', image: 'agent:1' }] } };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'agent-{{CLUSTER_NAME}}' }, ...agent };
  const objects = [pod, configMap('token', { token: '{{TOKEN}}', level: '{{LEVEL}}' })];
  const change = AddonChange.parse(
    largeAddon('1', {
      variants: [{ name: 'last', clusters: { names: ['c20', 'c21'] }, objects }],
      images: { agent: 'agent:2' },
      defaults: ['usual', 'logs'],
      overrides: { c21: ['own'] },
    }),
  );
  const config = (type, values) => ({ generation: 1, spec: { type, values } });
  const configs = {
    usual: config('token', { TOKEN: 'shared-token' }),
    own: config('token', { TOKEN: 'own-token', UNUSED: 'private' }),
    logs: config('logs', { LEVEL: 'info', OF_OTHER_VARIANT: 'secret', TOKEN: 'replaced' }),
  };
  const render = rendererOf({ type: 'addon', change, configs });
  const renderings = NAMES.map((name) => render({ name }));
  expect(renderings.filter(({ templated }) => templated)).toHaveLength(4);
  for (const { content, revision } of renderings) expect(digest(content)).toBe(revision);
  const { content, templated, images } = renderings.at(-1);
  expect(content.change.objects[1].data).toEqual({ token: 'own-token', level: 'info' });
  expect(images).toEqual(['agent:2']);
  expect([templated.template.values, templated.recipe.values]).toEqual([
    { LEVEL: 'info' },
    { TOKEN: 'own-token' },
  ]);
});

describe('a large add-on that differs in each cluster', () => {
  const stored = (story, type) =>
    [...story.store.contents.values()].filter((one) => one.type === type).length;

  test('keeps a template for as long as a rollback can need it', () => {
    const story = new Story(NAMES.join(' '));
    for (const version of ['1', '2', '3', '4'])
      story.apply({ addon: largeAddon(version), historyLimit: 0 }).wait('1h');
    expect([stored(story, 'template'), stored(story, 'recipe')]).toEqual([2, 8]);
    expect([...story.store.needed.keys()].filter((id) => id.includes('>'))).toHaveLength(8);
    story.command('rollback');
    expect(story.wait('1h').run).toMatchObject({ kind: 'Rollback', phase: 'Succeeded' });
    const { objects } = story.store.content(story.store.assignments.get('c21').content).change;
    expect([objects[0].data.version, objects[0].data.file.slice(0, 5)]).toEqual(['3', 'c21 x']);
  });

  test('waits for a cluster whose executor cannot read the recipe that it goes back to', () => {
    const story = new Story(NAMES.join(' '));
    for (const version of ['1', '2']) story.apply({ addon: largeAddon(version) }).wait('1h');
    for (const name of ['c10', 'c21']) story.cluster(name).replaceExecutor([]);
    story.wait('1m').command('rollback');
    const waiting = story.wait('1m').run.clusters.filter(({ state }) => state !== 'Succeeded');
    expect(waiting).toMatchObject([{ name: 'c21', reasonCode: 'ExecutorTooOld' }]);
  });

  test('is stored whole for a cluster whose executor is older', () => {
    const story = new Story(NAMES.join(' '));
    story.cluster('c21').replaceExecutor([]);
    story.apply({ addon: largeAddon('1') }).wait('1h');
    expect(story.run.phase).toBe('Succeeded');
    expect(story.store.contents.get(story.store.assignments.get('c21').content).type).toBe('manifests');
    expect(stored(story, 'recipe')).toBe(3);
  });
});
