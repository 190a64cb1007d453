import { describe, expect, test } from 'vitest';
import { Story } from '../simulation/story.ts';

const staging = { names: ['staging'] };
const production = { names: ['production'] };
const released = (clusters, strategy = {}, spec = {}) =>
  new Story(clusters).released('v1', { strategy, ...spec });
const imagesGiven = (story, cluster) => story.cluster(cluster).writes.map(({ image }) => image);
const refused = (message = /./) =>
  expect.objectContaining({ code: 'Refused', message: expect.stringMatching(message) });

describe('exposure', () => {
  function onlyProductionWaits() {
    const story = new Story('staging production').apply({
      strategy: { batches: [{ clusters: staging }, { clusters: production }] },
      workloads: { kind: 'Deployment', names: ['web'], hold: true },
    });
    for (const name of ['staging', 'production']) story.cluster(name).editSource('v1');
    story.wait('1h').cluster('production').editSource('v2');
    return story.wait('1m');
  }

  test('a trigger under hold needs a reason to give production an image that staging never ran', () => {
    const story = onlyProductionWaits();
    expect(() => story.trigger()).toThrow(refused(/staging/));
    expect(story.wait('1h').pods).toBe('staging:v1 production:v1');

    story.trigger(undefined, { reason: 'only production has the fault' });
    expect(story.wait('1h').pods).toBe('staging:v1 production:v2');
  });

  test('a cluster that joins after every cluster skipped a release gets the last finished revision', () => {
    const story = released('a', { batches: [{ breakpoint: true }] }).apply({ image: 'v2' });
    story.wait('1m').command('skip');
    expect(story.wait('1m').join('b').wait('1h').pods).toBe('a:v1 b:v1');
  });

  test("a canceled trigger's image is not released by the next edit of the spec", () => {
    const story = released('a', { batches: [{ breakpoint: true }] });
    story.trigger('bad');
    story.wait('1m').command('cancel');
    const patch = { metadata: { labels: { team: 'shop' } } };
    story.apply({ workloads: { kind: 'Deployment', names: ['web'], images: { web: 'v1' }, patch } });
    story.wait('1m').command('continue');
    expect(imagesGiven(story.wait('1h'), 'a')).toEqual(['v1']);
  });
});

describe('undo', () => {
  test('a rollback makes whole a cluster that an earlier, superseded run left half-updated', () => {
    const batches = [
      { clusters: staging },
      { clusters: production, replicas: 2 },
      { clusters: production, breakpoint: true },
    ];
    const story = released('staging production', { batches }, { onNewRevision: 'Supersede' });
    expect(story.apply({ image: 'v2' }).wait('1m').pods).toBe('staging:v2 production:v2*2');
    story.apply({ image: 'crash' }).wait('1m').command('rollback');

    expect(story.wait('1h').pods).toBe('staging:v2 production:v1');
    expect(story.run.images.toSorted()).toEqual(['v1', 'v2']);
  });

  describe('a cluster that loses its label at a breakpoint, and gets it back,', () => {
    function relabelled() {
      const labels = { env: 'prod' };
      const story = new Story({ a: labels }).apply({
        image: 'v1',
        clusters: { selector: { matchLabels: labels } },
      });
      story.wait('1h').apply({ image: 'v2' }).wait('1h');
      story.apply({ image: 'v3', strategy: { batches: [{ replicas: 2 }, { breakpoint: true }] } });
      expect(story.wait('1m').pods).toBe('a:v3*2');
      // An executor never completes the hand-back of a half-updated workload. The model's would, unless silent.
      story.cluster('a').goOffline();
      story.join('a', {}).wait('10s').join('a', labels).cluster('a').comeOnline();
      return story.wait('1m');
    }

    test('can be rolled back to the revision that it finished', () => {
      const story = relabelled();
      story.command('rollback');
      expect(story.wait('1h').pods).toBe('a:v2');
    });

    test('goes back to that revision from a later release too', () => {
      const story = relabelled().apply({ image: 'v4', onNewRevision: 'Supersede' });
      expect(story.wait('1m').pods).toBe('a:v4*2');
      story.command('rollback');
      expect(story.wait('1h').pods).toBe('a:v2');
    });
  });

  describe('a catch-up that waits for its window gives way to', () => {
    function waitingForSaturday() {
      const story = released('a').apply({ image: 'v2' }).wait('1h');
      story.define('Schedule', 'saturday', {
        schedule: '0 0 * * SAT',
        duration: '4h',
        clusters: { names: ['new'] },
      });
      expect(story.join('new').wait('1m').run).toMatchObject({ kind: 'CatchUp', phase: 'Progressing' });
      return story;
    }

    test('a rollback of the last release', () => {
      const story = waitingForSaturday();
      story.command('rollback');
      expect(story.wait('1h').cluster('a').image).toBe('v1');
      expect(story.wait('168h').pods).toBe('a:v1 new:v1');
      expect(imagesGiven(story, 'new')).not.toContain('v2');
    });

    test('a trigger', () => {
      const story = waitingForSaturday();
      story.trigger('v3');
      expect(story.wait('1h').pods).toBe('a:v3 new:original');
      expect(story.wait('168h').pods).toBe('a:v3 new:v3');
    });
  });

  test('a rollback to a run that skipped a cluster gives it what it had when that run ended', () => {
    const batches = [{ clusters: staging }, { clusters: production, breakpoint: true }];
    const story = released('staging production', { batches });
    story.apply({ image: 'v2' }).wait('1m').command('skip');
    story.wait('1m').apply({ image: 'v3' }).wait('1m').command('continue');
    expect(story.wait('1m').pods).toBe('staging:v3 production:v3');

    story.command('rollback', { to: 'web-2' });
    expect(story.wait('1h').pods).toBe('staging:v2 production:v1');
  });

  test('the run that a cluster last finished stays in the history, however many are superseded', () => {
    const strategy = { batches: [{ replicas: 2 }, { breakpoint: true }] };
    const story = released('a', strategy, { onNewRevision: 'Supersede' });
    for (let version = 2; version <= 14; version++) story.apply({ image: `v${version}` }).wait('1m');
    story.command('rollback', { to: 'web-1' });
    expect(story.wait('1h').pods).toBe('a:v1');
  });

  test('a rollback resumes the canceled rollback of a first run', () => {
    const story = new Story('a b c').apply({ image: 'v1', strategy: { pace: { maxConcurrency: 1 } } });
    story.wait('1h').command('rollback');
    story.wait('5s').command('cancel');
    expect(story.wait('1h').pods).toBe('a:v1 b:v1 c:original');

    story.command('rollback');
    expect(story.wait('1h').pods).toBe('a:original b:original c:original');
  });

  test('a disabled rollout can be rolled back', () => {
    const story = released('a').apply({ image: 'v2' }).wait('1h').apply({ disabled: true });
    story.command('rollback');
    expect([story.wait('1h').run.phase, story.pods]).toEqual(['Succeeded', 'a:v1']);
  });
});

describe('progress', () => {
  test('a failure that its batch tolerated is not counted against a later batch', () => {
    const batches = [
      { clusters: { names: ['staging-1', 'staging-2'] }, pace: { maxFailures: 1 } },
      { clusters: production, pace: { maxFailures: 0 } },
    ];
    const story = released('staging-1 staging-2 production', { batches });
    story.cluster('staging-1').suffer('forbidden');
    story.apply({ image: 'v2' }).wait('1h');
    expect([story.run.phase, story.pods]).toEqual(['Succeeded', 'staging-1:v1 staging-2:v2 production:v2']);
  });

  test('a hotfix that ignores windows goes ahead of the run that a freeze holds', () => {
    const story = released('a b', { pace: { maxConcurrency: 1 } }).apply({ image: 'v2' });
    story.wait('5s').freeze('payments outage');
    expect(story.wait('1m').states).toBe('a:Succeeded b:Waiting');

    story.trigger('hotfix', { ignoreWindows: true, reason: 'fixes the outage' });
    expect(story.wait('1h').pods).toBe('a:hotfix b:hotfix');
    story.freeze(undefined);
    expect(story.wait('1h').pods).toBe('a:hotfix b:hotfix');
  });
});

describe('intent', () => {
  test('an amendment that names only a pace keeps the batches and their breakpoints', () => {
    const batches = [{ replicas: 1 }, { replicas: '50%', breakpoint: true }, { breakpoint: true }];
    const story = released('a b', { batches }).apply({ image: 'v2' }).wait('5s');
    story.command('amend', { strategy: { pace: { maxConcurrency: 1 } } });
    expect([story.wait('1h').pods, story.run.phase]).toEqual(['a:v2*1 b:v2*1', 'Paused']);
    expect(story.run.batches.map(({ breakpoint }) => breakpoint)).toEqual([false, true, true]);
    expect(story.run.batches[1].maxConcurrency).toBe(1);
  });

  test('a trigger that brings its own strategy leaves an event that says so', () => {
    const story = released('a', { batches: [{ breakpoint: true }] });
    story.trigger('v2', { strategy: {}, by: 'ana' });
    expect(story.wait('1h').pods).toBe('a:v2');
    expect(story.store.events.filter(({ type }) => type === 'StrategyOverridden')).toMatchObject([
      { run: 'web-2' },
    ]);
  });
});

describe('the refusal of a stale command says what changed', () => {
  const batches = [{ replicas: 1 }, { breakpoint: true, replicas: '50%' }, { breakpoint: true }];
  const atBreakpoint = () =>
    new Story('a').released('v1', { strategy: { batches } }).apply({ image: 'v2' }).wait('1h');
  const guardOf = (story) => ({ expect: story.command('continue', { dryRun: true }).expect });

  test('the goal of a batch, and how many batches there are', () => {
    const story = atBreakpoint();
    const guard = guardOf(story);
    story.command('amend', { strategy: { batches: [{ replicas: 1 }, { breakpoint: true }] } });
    expect(() => story.command('continue', guard)).toThrow('pods go to 100%');
    expect(story.run.reason).toContain('batch 2 of 2');
  });

  test("another person's pause", () => {
    const story = new Story('a').released('v1').apply({ image: 'v2' });
    story.command('pause', { by: 'alice' });
    const guard = guardOf(story);
    story.command('continue');
    story.command('pause', { by: 'bob', reason: 'data loss' });
    expect(() => story.command('continue', guard)).toThrow(/bob.*data loss/);
  });

  test("a trigger's strategy", () => {
    const story = new Story('a').released('v1', { strategy: { batches } });
    const { effect, expect: shown } = story.trigger('v2', { dryRun: true });
    expect(effect).toContain('in 3 batches with 2 breakpoints');
    expect(() => story.apply({ strategy: {} }).trigger('v2', { expect: shown })).toThrow('in 1 batch.');
  });
});
