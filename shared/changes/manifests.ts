import { byText } from '../base/values.ts';
import { Manifest, ManifestsChange } from '../resources/change.ts';
import type { Named } from '../resources/match.ts';
import { Images } from '../resources/scalars.ts';
import type { Feature } from '../state/features.ts';
import type { ChangeSpecOf, ContentOf } from './content.ts';
import { isHook } from './hooks.ts';
import { containerImages, isKeyFor, withContainerImages } from './images.ts';
import { type ChangeKind, renderingOf, type Traits } from './kind.ts';
import { identityOf } from './object-identity.ts';
import { allObjects, objectsFor, variantsFor } from './variants.ts';

export function objectSetTraits({ change }: { change: ManifestsChange }): Traits {
  const { namespace, images = {} } = change;
  const objects = allObjects(change);
  const requires: Feature[] = [];
  if (objects.some(isHook)) requires.push('Hooks');
  if (change.createNamespace) requires.push('CreateNamespace');
  return {
    subject: 'manifests or an add-on',
    namespace,
    writes: true,
    byLabels: change.variants !== undefined,
    images,
    objects,
    requires: requires.length > 0 ? requires : undefined,
  };
}

/** Leaves out the images of containers that only other clusters' variants have. */
export function imagesAmong(objects: Manifest[], change: ManifestsChange): Images | undefined {
  if (!change.images || !change.variants) return change.images;
  const isIn = (some: Manifest[], key: string): boolean =>
    containerImages(some).some((one) => isKeyFor(key, one));
  const all = allObjects(change);
  return Object.fromEntries(
    Object.entries(change.images).filter(([key]) => isIn(objects, key) || !isIn(all, key)),
  );
}

export function variantNames(change: ManifestsChange, cluster: Named): string[] | undefined {
  return change.variants && variantsFor(change, cluster).map(({ name }) => name);
}

/** The objects are sorted, so that their order in the spec does not change the revision. */
export function objectSetOf(objects: Manifest[], change: ManifestsChange): ContentOf<'manifests'> {
  const { namespace, prune, force, createNamespace } = change;
  const sorted = withContainerImages(objects, imagesAmong(objects, change)).toSorted((a, b) =>
    byText(identityOf(a, namespace), identityOf(b, namespace)),
  );
  const set = { objects: sorted, namespace, prune, force, ...(createNamespace && { createNamespace }) };
  return { type: 'manifests', change: set };
}

export const manifestsKind: ChangeKind<ChangeSpecOf<'manifests'>> = {
  traits: objectSetTraits,
  renderer:
    ({ change }, once) =>
    (cluster) =>
      once(String(variantNames(change, cluster)), () => ({
        ...renderingOf(objectSetOf(objectsFor(change, cluster), change)),
        variants: variantNames(change, cluster),
      })),
};
