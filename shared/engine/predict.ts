// What `tideway plan` knows: the planner's own decision, made on resources that have not been stored.

import type { Procedure } from '../base/procedure.ts';
import { ChangeSpec } from '../changes/content.ts';
import { strategyOf } from '../resources/resource.ts';
import { Images } from '../resources/scalars.ts';
import type { Reason } from '../state/reason.ts';
import { Run } from '../state/run.ts';
import { type Decision, openChangeSet } from './change-set.ts';
import { decide } from './decide.ts';
import type { Cause, DecisionInput } from './input.ts';
import { emptyCache, load, retryIfOvertaken } from './load.ts';
import { selectedClusters } from './plan/build.ts';
import { desiredSpec, dropOvertaken, overrideImages } from './release/desired.ts';
import { planFor } from './release/create-release.ts';
import type { Resources, RolloutStorage } from './storage.ts';

export interface Prediction {
  input: DecisionInput;
  /** The run that applying would start or queue. */
  run: Run | undefined;
  /** Why there would be none. */
  why: Reason;
  /** What the rollout would want, with the trigger images that would still be in force. */
  spec: ChangeSpec;
  triggerImages: Images;
  /** The plan of a release of that spec to every selected cluster. Absent if the rollout is not Ready. */
  release?: ReturnType<typeof planFor>;
}

/** The decision that a planner would make now, if the rollout exists. It commits nothing. */
export function previewDecision(
  storage: RolloutStorage,
  cause: Cause,
): Procedure<{ input: DecisionInput; decision: Decision } | undefined> {
  const cache = emptyCache();
  return retryIfOvertaken(storage, cache, function* () {
    const input = yield* load(storage, cache, { cause, full: true });
    return input && { input, decision: decide(input, cause) };
  });
}

/** It reads the storage, and commits nothing. */
export function* predict(storage: RolloutStorage, resources: Resources): Procedure<Prediction> {
  const preview = yield* previewDecision({ ...storage, readResources: () => resources }, { type: 'look' });
  if (!preview) throw new Error('a prediction found no rollout');
  const { input } = preview;
  const { state, past, specs } = preview.decision;
  const run = [state.queued, state.run, ...past.values()].find(
    (one): one is Run => !!one && one.serial > input.state.serial && one.kind !== 'Rollback',
  );
  const triggered = state.conditions.find(({ type }) => type === 'Triggered');
  const why = { reason: triggered?.message ?? '', reasonCode: triggered?.reason };

  const ready = state.conditions.some(({ type, status }) => type === 'Ready' && status === 'True');

  const changes = openChangeSet(input);
  dropOvertaken(changes);
  // A promotion that applying would start brings its change.
  if (run?.promotes && run.triggered) {
    Object.assign(changes.state, { images: state.images, pin: state.pin });
    changes.specs = specs;
  }
  const spec = desiredSpec(changes);
  const clusters = selectedClusters(changes.spec, input.fleet);
  const strategy = strategyOf(changes.spec, input.fleet);
  const release =
    strategy && ready && spec.type !== 'promoted'
      ? planFor(changes, { spec, clusters, strategy }, 'Release')
      : undefined;
  return { input, run, why, spec, triggerImages: overrideImages(changes.state.images), release };
}
