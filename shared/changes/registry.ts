import { own } from '../base/values.ts';
import type { Fleet, RolloutSpec } from '../resources/resource.ts';
import type { Images } from '../resources/scalars.ts';
import { refusal } from '../text/refusals.ts';
import { addonKind, configNames } from './addon.ts';
import { configKind } from './config.ts';
import type { ChangeSpec, ChangeSpecOf } from './content.ts';
import { ambiguityOf, containerImages, containerOf, isBare, isKeyFor, keyOf, mergeImages } from './images.ts';
import type { ChangeKind, Renderer, Rendering, Traits } from './kind.ts';
import { manifestsKind } from './manifests.ts';
import { workloadsKind } from './workloads.ts';

const promotedKind: ChangeKind<ChangeSpecOf<'promoted'>> = {
  traits: () => ({ subject: '', namespace: '', writes: false }),
  renderer: () => () => {
    throw refusal('NothingPromoted');
  },
};

const KINDS: { [T in ChangeSpec['type']]: ChangeKind<ChangeSpecOf<T>> } = {
  workloads: workloadsKind,
  config: configKind,
  manifests: manifestsKind,
  addon: addonKind,
  promoted: promotedKind,
};

const kindOf = (spec: ChangeSpec): ChangeKind<ChangeSpec> => KINDS[spec.type];

/** A rollout's change, with copies of the AddonConfigs that it names. */
export function changeSpecOf(
  spec: RolloutSpec,
  { addonConfigs }: Partial<Pick<Fleet, 'addonConfigs'>> = {},
): ChangeSpec {
  if (spec.workloads) return { type: 'workloads', change: spec.workloads };
  if (spec.config) return { type: 'config', change: spec.config };
  if (spec.manifests) return { type: 'manifests', change: spec.manifests };
  if (!spec.addon) return { type: 'promoted' };
  const configs = configNames(spec.addon).flatMap((name) => {
    const stored = addonConfigs?.get(name);
    return stored ? [[name, { generation: stored.generation, spec: stored.resource.spec }] as const] : [];
  });
  return { type: 'addon', change: spec.addon, configs: Object.fromEntries(configs) };
}

export function traitsOf(spec: ChangeSpec | RolloutSpec): Traits {
  const change = 'type' in spec ? spec : changeSpecOf(spec);
  return kindOf(change).traits(change);
}

export function imagesOf(spec: ChangeSpec): Images {
  return traitsOf(spec).images ?? {};
}

export function withImages(spec: ChangeSpec, later: Images): ChangeSpec {
  if (spec.type === 'config' || spec.type === 'promoted' || Object.keys(later).length === 0) return spec;
  const images = mergeImages(spec.change.images ?? {}, later);
  return Object.assign({}, spec, { change: { ...spec.change, images } });
}

/**
 * What the spec itself gives the containers that the key means, or '' if its names leave their workload out. An edit
 * of that drops a trigger's image.
 */
export function writtenImage(spec: ChangeSpec, key: string): string | undefined {
  const { images, objects = [], workloads } = traitsOf(spec);
  if (!isBare(key) && workloads?.names?.every((name) => !key.startsWith(`${name}/`))) return '';
  const inObjects = containerImages(objects).flatMap((one) => (isKeyFor(key, one) ? one.image : []));
  return own(images, key) ?? own(images, containerOf(key)) ?? (inObjects.join(' ') || undefined);
}

/** Spells out bare keys for delivered objects, so that a workload that is added later does not get their images. */
export function withWorkloadKeys(spec: ChangeSpec, images: Images): Images {
  const containers = containerImages(traitsOf(spec).objects ?? []);
  const ambiguity = ambiguityOf(images, containers);
  if (ambiguity) throw ambiguity.error;
  const entries = Object.entries(images).flatMap(([key, image]) => {
    const keys = containers.flatMap((one) => (one.container === key ? keyOf(one) : []));
    // An add-on's workload can have a placeholder in its name.
    const isSpelled = keys.length > 0 && !keys.some((one) => one.includes('{{'));
    return (isSpelled ? keys : [key]).map((one) => [one, own(images, one) ?? image] as const);
  });
  return Object.fromEntries(entries);
}

export function rendererOf(spec: ChangeSpec): Renderer {
  const done = new Map<string, Rendering>();
  return kindOf(spec).renderer(spec, (key, render) => {
    const rendering = done.get(key) ?? render();
    done.set(key, rendering);
    return rendering;
  });
}
