import { refuse } from '../base/errors.ts';
import { runProcedure } from '../base/procedure.ts';
import { byText } from '../base/values.ts';
import { wholeContent } from '../changes/recipe.ts';
import { imagesOf } from '../changes/registry.ts';
import { previewDecision } from '../engine/predict.ts';
import { resolveBatch, targetOf } from '../engine/plan/batches.ts';
import { wouldSupersede } from '../engine/run/queue.ts';
import { parseInput } from '../resources/problems.ts';
import { Trigger, type TriggerOptions } from '../resources/requests.ts';
import { contentKey } from '../state/rollout-state.ts';
import type { Store } from '../store/connection.ts';
import { notFound } from '../store/resources.ts';
import { rolloutStorage } from '../store/rollout-storage.ts';
import { diffClusters, givenBeforeNextRun } from './diff.ts';
import { batchShapes } from './run-status.ts';
import type { TriggerPreview } from './version-views.ts';

/** The planner's own decision on a trigger, made here and not committed. */
export async function previewTrigger(
  store: Store,
  rollout: string,
  options: TriggerOptions,
): Promise<TriggerPreview> {
  const trigger = parseInput(Trigger, { ...options, rollout, dryRun: true, expect: undefined }, 'trigger');
  const cause = { type: 'trigger', token: '', trigger } as const;
  const preview = await runProcedure(previewDecision(rolloutStorage(store, rollout), cause));
  if (!preview) throw await notFound(store, 'Rollout', rollout);
  const { input } = preview;
  const { answer, plans, contents, specs } = preview.decision;
  const plan = [...plans.values()].at(-1);
  if (!plan || !answer?.effect || !answer.expect) return refuse(answer?.message ?? 'it would start no run');
  const names = plan.targets.map(({ name }) => name).sort(byText);
  const images = [...specs.values()].flatMap((spec) => Object.values(imagesOf(spec)));
  const { run } = input.state;
  const asked = trigger.supersede ?? input.rollout.resource.spec.onNewRevision === 'Supersede';
  const before = await givenBeforeNextRun(
    store,
    rollout,
    input.state,
    input.clusters,
    !run || !wouldSupersede(run, asked),
  );
  const templates = new Map([...contents].map(([id, content]) => [contentKey(input.state, id), content]));
  const diff = await diffClusters(store, input.state, names, input.clusters, (name) => {
    const target = targetOf(plan, name);
    const next = target && {
      ...target,
      images: target.images ?? images,
      get content() {
        return wholeContent(contents.get(target.revision), (key) => templates.get(key));
      },
    };
    return [before(name), next];
  });
  const batches = batchShapes(plan).map((shape, at) => ({
    ...shape,
    clusters: resolveBatch(plan, at).members.map(({ name }) => name),
  }));
  return { effect: answer.effect, expect: answer.expect, batches, ...diff };
}
