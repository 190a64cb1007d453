import * as z from 'zod';
import {
  AddonChange,
  ConfigChange,
  Manifest,
  ManifestsChange,
  WorkloadsChange,
} from '../resources/change.ts';
import { WorkloadKindSpec } from '../resources/workload-kind.ts';
import { AddonConfigs } from './addon.ts';
import type { AddonTemplate, Recipe } from './recipe.ts';

/** All that is needed to work out what any cluster should have: the change, and what it refers to. */
export const ChangeSpec = z.discriminatedUnion('type', [
  z.object({ type: z.literal('workloads'), change: WorkloadsChange }),
  z.object({ type: z.literal('config'), change: ConfigChange }),
  z.object({ type: z.literal('manifests'), change: ManifestsChange }),
  z.object({ type: z.literal('addon'), change: AddonChange, configs: AddonConfigs }),
  /** A rollout with no change of its own. What it is promoted takes this one's place, as a rollback's pin does. */
  z.object({ type: z.literal('promoted') }),
]);
export type ChangeSpec = z.infer<typeof ChangeSpec>;
export type ChangeSpecOf<T extends ChangeSpec['type']> = Extract<ChangeSpec, { type: T }>;

const ObjectSet = z.object({
  objects: z.array(Manifest),
  namespace: z.string(),
  prune: z.boolean(),
  force: z.boolean(),
  createNamespace: z.boolean().optional(),
});
export type ObjectSet = z.infer<typeof ObjectSet>;

/**
 * What one cluster should have; its hash is the revision. Where the change is made in the cluster (a held
 * template, a followed config), `source` is the version of it that was seen there.
 */
export const Content = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('workloads'),
    change: WorkloadsChange,
    /** No part of a revision, so that an edit of a WorkloadKind is no release. See `withCustomKind`. */
    customKind: WorkloadKindSpec.optional(),
    source: z.string().optional(),
  }),
  z.object({ type: z.literal('config'), change: ConfigChange, source: z.string().optional() }),
  z.object({ type: z.literal('manifests'), change: ObjectSet }),
]);
export type Content = z.infer<typeof Content>;
export type ContentOf<T extends Content['type']> = Extract<Content, { type: T }>;

/** What a content key holds, unless that is a ChangeSpec. */
export type StoredContent = Content | Recipe | AddonTemplate;
