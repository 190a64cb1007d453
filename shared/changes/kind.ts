import { digest } from '../base/digest.ts';
import { Manifest } from '../resources/change.ts';
import type { Named, Selector } from '../resources/match.ts';
import type { Images } from '../resources/scalars.ts';
import type { Feature } from '../state/features.ts';
import type { ConfigReference } from './addon.ts';
import type { ChangeSpec, Content } from './content.ts';
import type { Templated } from './recipe.ts';

/** What the engine knows of a change, whatever its kind. */
export interface Traits {
  /** What it changes, in words. The rollout finds its own labels there, so this is fixed for good. */
  subject: string;
  namespace: string;
  /** Whether Tideway itself has anything to write. */
  writes: boolean;
  /** A change made in the clusters starts a run once `every` cluster has it, or as soon as `any` does. */
  follows?: 'every' | 'any';
  /** Some cluster could refuse it for a reason that should stop the run before any write. */
  checks?: boolean;
  /** What a cluster gets depends on its labels. */
  byLabels?: boolean;
  /** It only restarts pods, so it holds no workload while it is half-way. */
  restartsOnly?: boolean;
  /** Why it cannot be rolled back, if so. */
  irreversible?: string;
  /** Its `images` field. Only a kind that has this takes images from a trigger. */
  images?: Images;
  /** The objects that it delivers, as they are written, with those of every variant. */
  objects?: Manifest[];
  /** What an executor needs for it. */
  requires?: Feature[];
  /** The workloads that it chooses, and their names where no selector narrows them. */
  workloads?: { kind?: string; names?: string[]; selector?: Selector };
  workloadNames?: string[];
}

/** A change as one cluster should have it. */
export interface Rendering {
  revision: string;
  content: Content;
  /** The AddonConfigs that went into it. */
  configs?: ConfigReference[];
  /** The names of the variants that went into it, if the change has any. */
  variants?: string[];
  /** Set if it can be stored as a recipe. `images` are then those of its content, which is costly to read. */
  templated?: Templated;
  images?: string[];
}

/** `source` is the version of a change that was made in the cluster. */
export type Renderer = (cluster: Named, source?: string) => Rendering;

/** One kind of change, as the planner sees it. Its counterpart in the executor is a ChangeHandler. */
export interface ChangeKind<Spec extends ChangeSpec> {
  traits(spec: Spec): Traits;
  /** `once` does the work once for each key, so that a fleet costs as much as its distinct results. */
  renderer(spec: Spec, once: (key: string, render: () => Rendering) => Rendering): Renderer;
}

export function renderingOf(content: Content): Rendering {
  return { revision: digest(content), content };
}
