import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { nextTurns } from '../../services/planner/trigger-turns.ts';
import { Story } from '../simulation/story.ts';
import { coveringSelector } from '../../services/executor/workload/shared-lists.ts';
import { selectorText } from '../../shared/resources/match.ts';

const burst = (rollout, count) => Array(count).fill(rollout);

test.for([
  ['a short line', [...burst('a', 99), 'b'], []],
  ['one burst', burst('a', 500), []],
  ['a trigger for each of many rollouts', Array.from({ length: 500 }, (_, at) => `r${at}`), []],
  ['triggers behind a burst', [...burst('a', 500), 'b', 'b', 'c'], [0, 500, 502]],
])('the triggers that go first in %s', ([, line, turns]) => expect(nextTurns(line)).toEqual(turns));

test('no trigger passes an older one of its rollout', () => {
  const bursts = fc.array(fc.tuple(fc.constantFrom(...'abcde'.split('')), fc.integer({ min: 1, max: 200 })));
  const property = fc.property(bursts, (all) => {
    const line = all.flatMap(([rollout, count]) => burst(rollout, count));
    for (const at of nextTurns(line)) expect(line.indexOf(line[at])).toBe(at);
  });
  fc.assert(property, { seed: 1 });
});

test.for([0, 3])(
  'triggers behind a breakpoint leave only the content of kept runs, with a history of %i',
  (historyLimit) => {
    const strategy = { batches: [{ replicas: 1 }, { breakpoint: true }] };
    const story = new Story('a b').released('web:1', { strategy, historyLimit });
    story.trigger('web:2');
    story.wait('1m');
    const storedAfter = (from, count) => {
      for (let at = from; at < from + count; at++) story.trigger(`web:queued-${at}`);
      return story.store.contents.size;
    };
    const early = storedAfter(0, 10);
    expect(storedAfter(10, 50)).toBe(early);
    expect(story.store.contents.size).toBeLessThan(8 + 2 * historyLimit);
    story.command('rollback');
    story.wait('1h');
    expect(story.store.state.run).toMatchObject({ kind: 'Rollback', phase: 'Succeeded', images: ['web:1'] });
  },
);

describe('an idle rollout that follows its clusters', () => {
  const names = Array.from({ length: 50 }, (_, at) => `c${at + 10}`);
  function counting(spec) {
    const story = new Story(names.join(' '));
    for (const name of names) story.cluster(name).editSource('v1', 'none');
    story.apply(spec).wait('1m');
    const read = { rows: 0 };
    story.onCommit = ({ clusters }) => (read.rows += clusters.size);
    return { story, read };
  }

  test('reads one row for each held template, and starts its run at the last', () => {
    const { story, read } = counting({ workloads: { kind: 'Deployment', names: ['web'], hold: true } });
    const edit = (some) => {
      for (const name of some) story.cluster(name).editSource('v2');
      return story.wait('0s').condition('Triggered').message;
    };
    expect(edit(['c10'])).toContain('in c11, c12, c13 and 46 more:');
    read.rows = 0;
    expect(edit(['c12'])).toContain('in c11, c13, c14 and 45 more:');
    for (const name of names.slice(1, -2)) edit([name]);
    expect(edit(['c58'])).toContain('in 1 cluster:');
    expect([read.rows < 2 * 49, story.store.state.run]).toEqual([true, undefined]);
    edit(['c59']);
    expect(story.run.phase).toBe('Progressing');
  });

  test('waits again for a cluster whose template goes back', () => {
    const { story } = counting({ workloads: { kind: 'Deployment', names: ['web'], hold: true } });
    for (const name of names.slice(0, -1)) story.cluster(name).editSource('v2');
    story.wait('1s').cluster('c20').editSource('v1', 'none');
    story.wait('1s').cluster('c59').editSource('v2');
    expect(story.wait('1s').condition('Triggered').message).toContain('in c20:');
  });

  test('reads one row for each edit of a config while they settle', () => {
    const { story, read } = counting({ config: { kind: 'ConfigMap', name: 'settings' } });
    story.cluster('c10').editSource('v2');
    story.wait('0s');
    read.rows = 0;
    for (const name of names.slice(1)) {
      story.cluster(name).editSource('v2');
      story.wait('0s');
    }
    expect(read.rows).toBeLessThan(2 * 49);
    expect(story.wait('1h').history).toBe('web-1:Succeeded');
  });
});

test.for([
  [
    [
      { app: 'a', tier: 'x' },
      { app: 'b', tier: 'x' },
    ],
    'app in (a,b),tier in (x)',
  ],
  [[{ app: 'a', tier: 'x' }, { app: 'b' }], 'app in (a,b)'],
  [[{ app: 'a' }, { name: 'b' }], undefined],
  [[{ app: 'a' }, undefined], undefined],
])('workloads that select %j share the selector %s', ([labels, expected]) => {
  const selector = coveringSelector(labels.map((matchLabels) => ({ matchLabels })));
  expect(selector && selectorText(selector)).toBe(expected);
});
