// A decision cannot be interrupted, and a large add-on takes seconds to render for a large fleet. Renderings are
// cached, so they are made before the decision, with pauses for the planner's other work.
import { TidewayError } from '../base/errors.ts';
import { wait, type Procedure } from '../base/procedure.ts';
import type { ChangeSpec } from '../changes/content.ts';
import { rendererOf } from '../changes/registry.ts';
import { openChangeSet } from './change-set.ts';
import type { Cause, DecisionInput } from './input.ts';
import { selectedClusters } from './plan/build.ts';
import { addTriggerImages, desiredSpec } from './release/desired.ts';
import type { RolloutStorage } from './storage.ts';

/** The add-ons that the decision is likely to render: the one to release, to catch up to, or to promote. */
function likelyAddons(input: DecisionInput, cause: Cause): ChangeSpec[] {
  const { state, full, rollout } = input;
  const known = [state.good && full?.specs.get(state.good.specId), full?.from?.spec];
  const addons = known.flatMap((spec) => (spec?.type === 'addon' ? spec : []));
  if (!rollout.resource.spec.addon && addons.length === 0) return [];
  const changes = openChangeSet(input);
  if (cause.type === 'trigger') addTriggerImages(changes, cause.trigger.images ?? {});
  return [desiredSpec(changes), ...addons];
}

export function* renderAhead(storage: RolloutStorage, input: DecisionInput, cause: Cause): Procedure<void> {
  try {
    for (const render of likelyAddons(input, cause).map(rendererOf))
      for (const cluster of selectedClusters(input.rollout.resource.spec, input.fleet)) {
        render(cluster);
        yield* wait(storage.giveWay?.());
      }
  } catch (error) {
    // The decision meets the same refusal, and reports it.
    if (!(error instanceof TidewayError)) throw error;
  }
}
