// Another planner may commit between two reads of a load, so that the input is of two moments.
import { expect, test } from 'vitest';
import { emptyCache } from '../../shared/engine/load.ts';
import { predict } from '../../shared/engine/predict.ts';
import { reconcile } from '../../shared/engine/reconcile.ts';
import { Trigger } from '../../shared/resources/requests.ts';
import { runNow } from '../simulation/store.ts';
import { Story } from '../simulation/story.ts';

const strategy = { pace: { maxConcurrency: 1 }, batches: [{ replicas: 1 }, { replicas: 2 }, {}] };
const MOMENTS = ['0s', '5s', '15s', '25s', '35s', '45s'];

/** A run under way, and a storage in which it moves on just before the clusters are first read. */
function overtaken(moment) {
  const story = new Story('a b').released('v1', { strategy }).apply({ image: 'v2' }).wait(moment);
  const waits = ['10s'];
  const storage = {
    ...story.storage,
    readClusters(serial, names) {
      for (const duration of waits.splice(0)) story.wait(duration);
      return story.storage.readClusters(serial, names);
    },
  };
  return { story, storage };
}

test.for(MOMENTS)(
  'a trigger is taken though another planner commits during its load, %s into a run',
  (moment) => {
    const { story, storage } = overtaken(moment);
    const trigger = Trigger.parse({ rollout: 'web', id: 'late', images: { web: 'v3' } });
    const cause = { type: 'trigger', token: 'late', trigger };
    runNow(reconcile({ storage, cache: emptyCache(), dispatch() {} }, { cause }));
    expect(story.store.state.queued.id).toBe('late');
  },
);

test.for(MOMENTS)('a plan is made though a planner commits during its load, %s into a run', (moment) => {
  const { storage } = overtaken(moment);
  const resources = storage.readResources(storage.readHead('', []));
  expect(runNow(predict(storage, resources)).release).toBeDefined();
});
