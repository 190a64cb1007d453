// What `tideway plan` knows: the planner's own decision, made on resources that have not been stored.

import type { Procedure } from '../base/procedure.ts';
import { ChangeSpec } from '../changes/content.ts';
import type { Named } from '../resources/match.ts';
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
import { type Delivery, planFor } from './release/create-release.ts';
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
  /** The plan of the catch-up that would start, or else of a release of that spec to every selected cluster. Absent if the rollout is not Ready. */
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

/** What the decision's run delivers, if it is a catch-up. */
function catchUpOf(
  { plans, specs }: Decision,
  run: Run | undefined,
  selected: Named[],
): Pick<Delivery, 'spec' | 'clusters'> | undefined {
  const spec = run?.kind === 'CatchUp' && specs.get(run.desired?.specId ?? '');
  if (!spec) return undefined;
  const names = new Set(plans.get(run.plan)?.targets.map(({ name }) => name));
  return { spec, clusters: selected.filter(({ name }) => names.has(name)) };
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
  const catchUp = catchUpOf(preview.decision, run, clusters);
  const release =
    strategy && ready && spec.type !== 'promoted'
      ? planFor(changes, { spec, clusters, strategy, ...catchUp }, catchUp ? 'CatchUp' : 'Release')
      : undefined;
  return { input, run, why, spec, triggerImages: overrideImages(changes.state.images), release };
}
