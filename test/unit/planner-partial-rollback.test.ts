import { describe, expect, test } from 'vitest';
import { Story } from '../simulation/story.ts';

const pace = { maxConcurrency: 1 };
const canary = { batches: [{ replicas: 2 }, { breakpoint: true }] };
const only = (...names) => ({ clusters: { names } });
const released = (clusters, spec = {}) => new Story(clusters).released('v1', { strategy: { pace }, ...spec });
const finished = (clusters = 'a b c') => released(clusters).apply({ image: 'v2' }).wait('1h');
const atBreakpoint = (spec = {}) =>
  released('a b c', { strategy: canary, ...spec })
    .apply({ image: 'v2' })
    .wait('1h');
const imagesOf = (story, name) => story.cluster(name).writes.map(({ image }) => image);
const refusal = (reasonCode) => expect.objectContaining({ reasonCode });

function takeBack(story, options) {
  story.command('rollback', options);
  return story.wait('1h');
}

describe('a rollback of some clusters', () => {
  test('moves only those, and they stay so', () => {
    const story = finished();
    const { good, pin, images, offered } = story.store.state;
    takeBack(story, only('b')).startSweeping();
    expect(story.wait('1h').pods).toBe('a:v2 b:v1 c:v2');
    expect(story.history).toBe('web-1:Succeeded web-2:Succeeded web-3:Succeeded');
    expect(story.run).toMatchObject({ partial: true, rollbackOf: 'web-2' });
    const { state } = story.store;
    expect([state.good, state.pin, state.images, state.offered]).toEqual([good, pin, images, offered]);
  });

  test('takes a selector', () => {
    const story = finished({ a: { region: 'eu' }, b: { region: 'us' }, c: { region: 'eu' } });
    takeBack(story, { clusters: { selector: { matchLabels: { region: 'eu' } } } });
    expect(story.pods).toBe('a:v1 b:v2 c:v1');
  });

  test.each([
    ['ClusterUnknown', only('a', 'z')],
    ['NoClusterMatches', { clusters: { selector: { matchLabels: { region: 'moon' } } } }],
    ['NothingToRollBackThere', only('b')],
  ])('is refused as %s', (code, options) => {
    const story = takeBack(finished(), only('b'));
    expect(() => story.command('rollback', options)).toThrow(refusal(code));
    expect(story.wait('1h').pods).toBe('a:v2 b:v1 c:v2');
  });

  test('is refused while another rollback is active', () => {
    const story = finished();
    story.command('rollback', only('a'));
    expect(() => story.command('rollback', only('b'))).toThrow(refusal('RollbackUnderWay'));
  });

  test('stops an active release, and retry goes on with the other clusters', () => {
    const story = takeBack(atBreakpoint(), only('a'));
    expect(story.history).toBe('web-1:Succeeded web-2:Failed web-3:Succeeded');
    expect(story.store.past.get(2).reasonCode).toBe('StoppedForRollback');
    expect(story.pods).toBe('a:v1 b:v2*2 c:v2*2');
    expect(story.command('retry').run).toBe('web-2');
    expect(story.wait('1h').run.phase).toBe('Paused');
    story.command('continue');
    expect([story.wait('1h').pods, story.states]).toEqual([
      'a:v1 b:v2 c:v2',
      'a:Skipped b:Succeeded c:Succeeded',
    ]);
  });

  test("does not set off the stopped release's onFailure", () => {
    const story = takeBack(atBreakpoint({ strategy: { ...canary, onFailure: 'Rollback' } }), only('a'));
    expect(story.pods).toBe('a:v1 b:v2*2 c:v2*2');
  });

  test('lets the queued run start afterwards', () => {
    const story = atBreakpoint({ onNewRevision: 'Queue' }).apply({ image: 'v3', strategy: {} });
    story.command('rollback', only('a'));
    expect(story.store.state.queued.id).toBe('web-3');
    expect(story.wait('1h').pods).toBe('a:v3 b:v3 c:v3');
  });

  test('gives a cluster that joins later the release', () => {
    expect(takeBack(finished('a b'), only('a')).join('c').wait('1h').pods).toBe('a:v1 b:v2 c:v2');
  });

  test('leaves later commands to act on the release', () => {
    const story = takeBack(takeBack(finished(), only('a')), only('b'));
    expect(takeBack(story).run).toMatchObject({ rollbackOf: 'web-2', partial: undefined });
    expect([story.pods, imagesOf(story, 'a')]).toEqual(['a:v1 b:v1 c:v1', ['v2', 'v1']]);
  });

  test('is resumed in its own clusters alone', () => {
    const story = atBreakpoint();
    const { run } = story.command('rollback', only('a'));
    story.command('cancel');
    expect(takeBack(story, { run }).pods).toBe('a:v1 b:v2*2 c:v2*2');
  });

  test('leaves the other clusters to a later rollback, also after it was resumed', () => {
    const story = finished();
    const { run } = story.command('rollback', only('a', 'b'));
    story.command('cancel');
    expect(takeBack(story, { run }).pods).toBe('a:v1 b:v1 c:v2');
    expect(story.store.past.get(2).phase).toBe('Succeeded');
    expect(takeBack(story).pods).toBe('a:v1 b:v1 c:v1');
  });

  test('is not undone by a rollback of the next release', () => {
    const story = takeBack(finished(), only('a')).apply({ image: 'v3' }).wait('1h');
    expect(story.pods).toBe('a:v3 b:v3 c:v3');
    expect(takeBack(story).pods).toBe('a:v1 b:v2 c:v2');
  });
});

describe('the catch-up of a cluster that was rolled back', () => {
  const strategy = { pace: { whenOffline: 'Defer' } };

  test('does not bring it the release that went on without it', () => {
    const story = released('a b', { strategy: { ...strategy, ...canary } })
      .apply({ image: 'v2' })
      .wait('1h');
    story.cluster('a').goOffline();
    story.wait('1m').command('continue');
    expect(story.wait('1h').states).toBe('a:Skipped b:Succeeded');
    story.command('rollback', only('a'));
    story.cluster('a').comeOnline();
    expect(story.wait('1h').pods).toBe('a:v1 b:v2');
  });

  test('brings it a later release that it missed', () => {
    const story = takeBack(finished(), only('a'));
    story.cluster('a').goOffline();
    story.wait('1m').apply({ image: 'v3', strategy }).wait('1h').cluster('a').comeOnline();
    expect([story.wait('1h').pods, story.run.kind]).toEqual(['a:v3 b:v3 c:v3', 'CatchUp']);
  });

  test('brings it a release that was queued during the rollback, and that it missed', () => {
    const story = atBreakpoint({ onNewRevision: 'Queue' });
    story.apply({
      image: 'v3',
      strategy: { ...strategy, batches: [{ ...only('b'), pace: { minSuccessTime: '1m' } }, {}] },
    });
    story.command('rollback', only('a'));
    story.wait('11s').cluster('a').goOffline();
    expect(story.wait('1h').pods).toBe('a:v1 b:v3 c:v3');
    story.cluster('a').comeOnline();
    expect(story.wait('1h').pods).toBe('a:v3 b:v3 c:v3');
  });
});

describe('a rollback of a superseded run', () => {
  /** Cluster a finished v2, b is half-way, and c has none of it. Then v3 waits for approval. */
  function superseded(batches = [{ breakpoint: true }]) {
    const first = [only('a'), { ...only('b'), replicas: 2 }, { breakpoint: true }];
    const story = released('a b c', { onNewRevision: 'Supersede', strategy: { batches: first } });
    return story.apply({ image: 'v2' }).wait('1h').apply({ image: 'v3', strategy: { batches } }).wait('1h');
  }

  test('moves the clusters that have its change, and cancels the newer run', () => {
    const story = superseded();
    expect(story.pods).toBe('a:v2 b:v2*2 c:v1');
    expect(takeBack(story, { run: 'web-2' }).pods).toBe('a:v1 b:v1 c:v1');
    expect(story.history).toBe('web-1:Succeeded web-2:RolledBack web-3:Canceled web-4:Succeeded');
    expect(imagesOf(story, 'c')).toEqual([]);
  });

  test('leaves out a cluster that has finished the newer run', () => {
    const story = superseded([only('a'), { breakpoint: true }]);
    expect(takeBack(story, { run: 'web-2' }).pods).toBe('a:v3 b:v1 c:v1');
  });

  test('is refused once every cluster has finished another run', () => {
    expect(() => superseded([{}]).command('rollback', { run: 'web-2' })).toThrow(refusal('RunOvertaken'));
  });

  test('is not undone by resuming the rollback of the newer run, which came before it', () => {
    const story = takeBack(superseded([{ replicas: 1 }, { breakpoint: true }]));
    expect(story.pods).toBe('a:v2 b:v1 c:v1');
    expect(takeBack(story, { run: 'web-2' }).pods).toBe('a:v1 b:v1 c:v1');
    expect(() => story.command('rollback')).toThrow(refusal('RollbackComplete'));
  });

  test('is not undone by a rollback of the newer run', () => {
    const story = superseded([{ replicas: 1 }, { breakpoint: true }]);
    expect(takeBack(story, { run: 'web-2' }).pods).toBe('a:v1 b:v1 c:v3*1');
    expect(takeBack(story).pods).toBe('a:v1 b:v1 c:v1');
    expect(story.run.rollbackOf).toBe('web-3');
  });
});

test('the rollback of a superseded run cancels the newer run that has failed, so that it is not retried', () => {
  const strategy = { pace: { progressDeadline: '1m' }, batches: [{ replicas: 1 }, { breakpoint: true }] };
  const story = new Story('a b').released('v1', { strategy, onNewRevision: 'Supersede' });
  story.trigger('v2', { id: 'old' });
  story.wait('1m').trigger('crash', { id: 'new' });
  story.wait('1h').command('rollback', { run: 'old' });
  expect(story.wait('1h').history).toContain('old:RolledBack new:Canceled');
  expect(() => story.command('retry')).toThrow('is Canceled');
});
