import * as z from 'zod';
import { ConfigReference } from '../changes/addon.ts';
import { Analyses } from '../resources/analysis.ts';
import { Pace, StrategySpec } from '../resources/strategy.ts';
import { Traffic } from '../resources/traffic.ts';

export const Target = z.object({
  name: z.string(),
  revision: z.string(),
  /** The index of its group in the plan. */
  group: z.number(),
  source: z.string().optional(),
  configs: z.array(ConfigReference).optional(),
  /** Where they are not the run's. */
  images: z.array(z.string()).optional(),
  /** The cluster never had this revision: a rollback gives it for lack of a past, or the cluster left the run. */
  untried: z.boolean().optional(),
  /** Its revision is stored as a recipe, which its executor must be able to render. */
  isRecipe: z.boolean().optional(),
});
export type Target = z.infer<typeof Target>;

/** A revision, with what status says of it. */
export const Release = Target.pick({ revision: true, configs: true, images: true });
export type Release = z.infer<typeof Release>;

/** What a run will do. A stored plan never changes: a changed one gets a new id. */
export const Plan = z.object({
  strategy: StrategySpec,
  /** The Analyses that the strategy names. */
  analyses: Analyses.optional(),
  traffic: Traffic.optional(),
  /** The features without which a planner or an executor would get this run wrong. */
  requires: z.array(z.string()).optional(),
  /** Group names, in order. A group that was cut up has its name several times; the leftovers have none. */
  groups: z.array(z.string()),
  /** In the order of admission. */
  targets: z.array(Target),
  /** For each batch, the indexes of its targets, or null for all of them. */
  members: z.array(z.array(z.number()).nullable()),
  /** After an amendment: the pace of each batch that had begun, which the new strategy's does not change. */
  paces: z.array(Pace).optional(),
  /** Of a rollback to an earlier run: the fence at which that run ended. */
  undoesAfter: z.number().optional(),
  /** Of a run that was queued: the ids of the content and the spec that no run before it needed. */
  introduces: z.array(z.string()).optional(),
  /** Once the run has succeeded: the clusters that it left on another revision than its own. */
  leftBehind: z.array(Release.extend({ clusters: z.array(z.string()) })).optional(),
});
export type Plan = z.infer<typeof Plan>;
