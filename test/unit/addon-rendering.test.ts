import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { AddonConfigs } from '../../shared/changes/addon.ts';
import { renderObjects } from '../../shared/changes/placeholders.ts';
import { rendererOf } from '../../shared/changes/registry.ts';
import { AddonChange } from '../../shared/resources/change.ts';

const configMap = (data: unknown, name = 'agent') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const filled = (data: unknown, values: Record<string, string> = {}) =>
  renderObjects(AddonChange.parse({ objects: [configMap(data)] }), values, 'eu-1')[0].data;

describe('placeholders', () => {
  const values = { A: 'x', N: '-3', B: 'false', EMPTY: '' };

  test.each<[unknown, unknown]>([
    ['{{A}}-{{A}} on {{CLUSTER_NAME}}', 'x-x on eu-1'],
    ['[{{EMPTY}}]', '[]'],
    ['{{N}}', '-3'],
    ['{{N|int}}', -3],
    ['{{B|bool}}', false],
    ['--count={{N|int}}', '--count=-3'],
    ['{{instance}} {{ $labels.job }} {{ A }} {{.A}}', '{{instance}} {{ $labels.job }} {{ A }} {{.A}}'],
    ['\\{{A}} \\{{N|int}}', '{{A}} {{N|int}}'],
    ['{"a":{{N}}}', '{"a":-3}'],
    [{ '{{A}}.conf': [1, null, true, '{{A}}'] }, { 'x.conf': [1, null, true, 'x'] }],
  ])('%j gives %j', (template, expected) => expect(filled(template, values)).toEqual(expected));

  test('a value stays text, whatever quotes, braces and line breaks it holds', () => {
    const awkward = [
      '"',
      "'",
      '\n',
      '\r\n',
      ': ',
      '# ',
      '{{A}}',
      '{{B|int}}',
      '\\{{',
      '}}',
      '$&',
      '$1',
      '---',
    ];
    const value = fc.array(fc.oneof(fc.constantFrom(...awkward), fc.string({ unit: 'grapheme' })));
    fc.assert(
      fc.property(value, (pieces) => {
        const A = pieces.join('');
        expect(filled({ whole: '{{A}}', part: '<{{A}}>' }, { A, B: '1' })).toEqual({
          whole: A,
          part: `<${A}>`,
        });
      }),
      { seed: 7, numRuns: 300 },
    );
  });

  test.each([
    ['{{LEVEL}}', 'ConfigMap agent, for cluster eu-1: nothing fills {{LEVEL}}'],
    ['{{TOKEN|int}}', 'the value of {{TOKEN|int}} must be a whole number'],
    ['{{TOKEN|bool}}', 'the value of {{TOKEN|bool}} must be true or false'],
    ['{{HUGE|int}}', 'must be a whole number'],
  ])('%s is refused without its value', (template, cause) => {
    const render = () => filled(template, { TOKEN: 's3cret', HUGE: '9007199254740993' });
    expect(render).toThrow(cause);
    expect(render).not.toThrow('s3cret');
  });

  test('values cannot make a path of a name, nor two objects one', () => {
    const addon = AddonChange.parse({ objects: [configMap({}, '{{A}}'), configMap({}, 'b')] });
    expect(() => renderObjects(addon, { A: '../secrets/b' }, 'eu-1')).toThrow('must be an object name');
    expect(() => renderObjects(addon, { A: 'b' }, 'eu-1')).toThrow('eu-1 would get ConfigMap b twice');
  });
});

describe('configs', () => {
  const config = (type: string, values: Record<string, string>) => ({
    generation: 1,
    spec: { type, values },
  });
  const CONFIGS: AddonConfigs = {
    info: config('logging', { LEVEL: 'info', FORMAT: 'json' }),
    quiet: config('logging', { LEVEL: 'warn', FORMAT: 'text' }),
    debug: config('logging', { LEVEL: 'debug' }),
    small: config('size', { SIZE: '1' }),
    large: config('size', { SIZE: '9' }),
  };
  const renderer = (fields: object, configs = CONFIGS) =>
    rendererOf({
      type: 'addon',
      configs,
      change: AddonChange.parse({
        objects: [configMap('{{LEVEL}} {{FORMAT}} {{SIZE}}')],
        defaults: ['small', 'info'],
        placements: [
          { name: 'prod', clusters: { selector: { matchLabels: { env: 'prod' } } }, configs: ['large'] },
          { name: 'eu', clusters: { names: ['eu-1', 'eu-2'] }, configs: ['quiet'] },
        ],
        overrides: { 'eu-2': ['info', 'debug'] },
        ...fields,
      }),
    });
  const FLEET = ['dev', 'us-1', 'eu-1', 'eu-2'].map((name) => ({
    name,
    labels: { env: name === 'dev' ? 'dev' : 'prod' },
  }));

  test.each([
    ['the defaults hold without a placement', 0, 'info json 1', ['info', 'small']],
    ['a placement replaces only the types that it names', 1, 'info json 9', ['info', 'large']],
    ['an earlier placement that matches gives nothing', 2, 'warn text 1', ['quiet', 'small']],
    ['an override wins, and its values merge in list order', 3, 'debug json 1', ['info', 'debug', 'small']],
  ])('%s', (_rule, at, data, names) => {
    const { content, configs } = renderer({})(FLEET[at]);
    expect(content.change).toMatchObject({ objects: [{ data }] });
    expect(configs?.map(({ name }) => name)).toEqual(names);
  });

  test("a layer replaces a type's whole list, so nothing below it shows through", () => {
    expect(() => renderer({ overrides: { dev: ['debug'] } })(FLEET[0])).toThrow('nothing fills {{FORMAT}}');
  });

  test('a missing config is named', () => {
    expect(() => renderer({ defaults: ['constructor'] })(FLEET[0])).toThrow('constructor does not exist');
  });

  test('an edit changes the revision of only the clusters that use it', () => {
    const [before, after] = [
      renderer({}),
      renderer({}, { ...CONFIGS, large: config('size', { SIZE: '8' }) }),
    ];
    const changed = FLEET.filter((cluster) => before(cluster).revision !== after(cluster).revision);
    expect(changed.map(({ name }) => name)).toEqual(['us-1']);
  });

  test('a revision is independent of the order of objects and keys, and follows the cluster where it is named', () => {
    const revision = (objects: unknown[], name = 'a') => renderer({ objects })({ name }).revision;
    const [one, other] = [configMap({ a: '1', b: '2' }, 'one'), configMap({}, 'other')];
    expect(revision([one, other])).toBe(revision([other, configMap({ b: '2', a: '1' }, 'one')], 'b'));
    const render = renderer({ objects: [configMap('{{CLUSTER_NAME}}')] });
    expect(render({ name: 'a' }).revision).not.toBe(render({ name: 'b' }).revision);
  });
});
