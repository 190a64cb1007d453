import * as z from 'zod';
import { cacheLatest, cachePerObject } from '../base/cache.ts';
import { digest, digestOfText } from '../base/digest.ts';
import { TidewayError } from '../base/errors.ts';
import { canonicalOfParts } from '../base/shared-parts.ts';
import { byText, own } from '../base/values.ts';
import { type AddonChange, AddonConfigSpec, type AddonValue, type Manifest } from '../resources/change.ts';
import { type Named, matches } from '../resources/match.ts';
import type { ChangeSpecOf } from './content.ts';
import { templateImages } from './images.ts';
import type { ChangeKind, Rendering } from './kind.ts';
import { imagesAmong, objectSetOf, objectSetTraits, variantNames } from './manifests.ts';
import { placeholdersIn, renderObjects } from './placeholders.ts';
import { type AddonTemplate, asRecipe, templateOf } from './recipe.ts';
import { allObjects, objectsFor, variantsFor } from './variants.ts';

/** The AddonConfigs that an add-on names, copied so that later edits do not reach a run. */
export const AddonConfigs = z.record(z.string(), z.object({ generation: z.number(), spec: AddonConfigSpec }));
export type AddonConfigs = z.infer<typeof AddonConfigs>;

export const ConfigReference = z.object({
  name: z.string(),
  type: z.string(),
  hash: z.string(),
  generation: z.number(),
});
export type ConfigReference = z.infer<typeof ConfigReference>;

type Placement = AddonChange['placements'][number];

export function configNames(addon: AddonChange): string[] {
  const placed = addon.placements.map(({ configs }) => configs);
  const lists = [addon.defaults, ...placed, ...Object.values(addon.overrides)];
  return [...new Set(lists.flat())];
}

export function placementOf(addon: AddonChange, cluster: Named): Placement | undefined {
  return addon.placements.findLast((placement) => matches(placement.clusters, cluster));
}

/** Later layers win, a whole type at a time. The result is sorted by type, and in list order within one. */
export function resolveLayers(layers: string[][], configs: AddonConfigs): ConfigReference[] {
  let chosen: ConfigReference[] = [];
  for (const names of layers) {
    const layer = [...new Set(names)].map((name) => {
      const config = own(configs, name);
      if (!config) {
        throw new TidewayError(
          'Invalid',
          `AddonConfig ${name} does not exist: apply it, or take it out of the add-on`,
        );
      }
      return { name, type: config.spec.type, hash: digest(config.spec), generation: config.generation };
    });
    chosen = [...chosen.filter(({ type }) => !layer.some((reference) => reference.type === type)), ...layer];
  }
  return chosen.sort((a, b) => byText(a.type, b.type));
}

export function layersFor(addon: AddonChange, cluster: Named): string[][] {
  const placed = placementOf(addon, cluster)?.configs ?? [];
  return [addon.defaults, placed, own(addon.overrides, cluster.name) ?? []];
}

export function valuesOf(references: ConfigReference[], configs: AddonConfigs): Record<string, AddonValue> {
  return Object.fromEntries(
    references.flatMap(({ name }) => Object.entries(own(configs, name)?.spec.values ?? {})),
  );
}

/** Past this much text for one add-on, its further renderings are kept as recipes. */
const MOST_WHOLE_CHARS = 8 * 2 ** 20;

/** What has been rendered of one spec. It outlasts a decision, since a large add-on takes seconds for a large fleet. */
interface Rendered {
  renderings: Map<string, Rendering>;
  templates: Map<string, { id: string; template: AddonTemplate }>;
  chars: number;
}

const renderedOf = cachePerObject((_objects: Manifest[]) =>
  cacheLatest(3, (_rest: string): Rendered => ({ renderings: new Map(), templates: new Map(), chars: 0 })),
);

function renderFor({ change, configs }: ChangeSpecOf<'addon'>, cluster: Named, done: Rendered): Rendering {
  const layers = layersFor(change, cluster);
  const references = resolveLayers(layers, configs);
  const values = valuesOf(references, configs);
  const objects = objectsFor(change, cluster, (some) =>
    renderObjects({ ...change, objects: some }, values, cluster.name),
  );
  const content = objectSetOf(objects, change);
  const text = canonicalOfParts(content);
  const about = {
    revision: digestOfText(text),
    configs: references,
    variants: variantNames(change, cluster),
  };
  if ((done.chars += text.length) <= MOST_WHOLE_CHARS) return { ...about, content };

  // Executors read both parts. So a template holds nothing that is for one cluster, and neither holds an unused value.
  const lists = [change, ...variantsFor(change, cluster)].map((one) => one.objects);
  const used = Object.entries(values).filter(([name]) =>
    lists.some((list) => placeholdersIn(list).has(name)),
  );
  const common = references.filter(({ name }) => !layers.at(-1)?.includes(name));
  const commonValues = valuesOf(common, configs);
  const shared = used.filter(([name, value]) => value === own(commonValues, name));
  const key = JSON.stringify([about.variants, common.map(({ name }) => name), shared.map(([name]) => name)]);
  const made = done.templates.get(key) ?? templateOf(change, lists, Object.fromEntries(shared));
  done.templates.set(key, made);
  const recipe = {
    cluster: cluster.name,
    revision: about.revision,
    values: Object.fromEntries(used.filter((one) => !shared.includes(one))),
    images: imagesAmong(objects, change),
  };
  return asRecipe({ ...about, images: templateImages(content.change.objects) }, { ...made, recipe });
}

export const addonKind: ChangeKind<ChangeSpecOf<'addon'>> = {
  traits: (spec) => ({ ...objectSetTraits(spec), byLabels: true }),
  renderer(spec) {
    const { change, configs } = spec;
    const namesCluster = JSON.stringify([allObjects(change), configs]).includes('{{CLUSTER_NAME');
    const done = renderedOf(change.objects)(digest([{ ...change, objects: undefined }, configs]));
    return (cluster) => {
      const layers = layersFor(change, cluster);
      const key = JSON.stringify([layers, variantNames(change, cluster), namesCluster && cluster.name]);
      const rendering = done.renderings.get(key) ?? renderFor(spec, cluster, done);
      done.renderings.set(key, rendering);
      return rendering;
    };
  },
};
