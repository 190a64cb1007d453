// A large add-on that differs from cluster to cluster is stored once, as a template. A revision is then only a recipe,
// and whoever reads it renders it.
import * as z from 'zod';
import { digest } from '../base/digest.ts';
import { type AddonChange, AddonValue, Manifest } from '../resources/change.ts';
import { Images } from '../resources/scalars.ts';
import type { Content, StoredContent } from './content.ts';
import type { Rendering } from './kind.ts';
import { objectSetOf } from './manifests.ts';
import { renderObjects } from './placeholders.ts';
import { lastOfEach } from './variants.ts';

const Values = z.record(z.string(), AddonValue);

export const AddonTemplate = z.object({
  type: z.literal('template'),
  /** The add-on's own objects, and then those of each variant. */
  lists: z.array(z.array(Manifest)),
  values: Values,
  namespace: z.string(),
  prune: z.boolean(),
  force: z.boolean(),
  createNamespace: z.boolean().optional(),
});
export type AddonTemplate = z.infer<typeof AddonTemplate>;

export const Recipe = z.object({
  type: z.literal('recipe'),
  /** The template's content key. */
  template: z.string(),
  cluster: z.string(),
  /** The hash that the result must have. */
  revision: z.string(),
  /** These win over the template's. */
  values: Values,
  images: Images.optional(),
});
export type Recipe = z.infer<typeof Recipe>;

/** A rendering's recipe before it is stored. `id` is the template's hash. */
export interface Templated {
  id: string;
  template: AddonTemplate;
  recipe: Omit<Recipe, 'type' | 'template'>;
}

export function templateOf(
  change: AddonChange,
  lists: Manifest[][],
  values: AddonTemplate['values'],
): Omit<Templated, 'recipe'> {
  const { namespace, prune, force, createNamespace } = change;
  const template: AddonTemplate = {
    type: 'template',
    lists,
    values,
    namespace,
    prune,
    force,
    createNamespace,
  };
  return { id: digest(template), template };
}

export function renderRecipe(
  { lists, values: shared, namespace, prune, force, createNamespace }: AddonTemplate,
  { cluster, values, images }: Templated['recipe'],
): Content {
  const filled = lists.flatMap((objects) =>
    renderObjects({ objects, namespace }, { ...shared, ...values }, cluster),
  );
  const objects = lastOfEach(filled, namespace);
  return objectSetOf(objects, { objects, namespace, prune, force, createNamespace, images });
}

/** What stored content stands for. `read` gives what is stored under a key. */
export function wholeContent(
  stored: StoredContent | undefined,
  read: (key: string) => StoredContent | undefined,
): Content | undefined {
  if (stored?.type !== 'recipe') return stored?.type === 'template' ? undefined : stored;
  const template = read(stored.template);
  return template?.type === 'template' ? renderRecipe(template, stored) : undefined;
}

/** Its content is rendered each time that it is read, and so takes no memory. */
export function asRecipe(about: Omit<Rendering, 'content'>, templated: Templated): Rendering {
  return {
    ...about,
    templated,
    get content() {
      return renderRecipe(templated.template, templated.recipe);
    },
  };
}
