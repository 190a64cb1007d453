import { rejectInput } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { Manifest, ManifestsChange, type Variant } from '../resources/change.ts';
import { matches, type Named } from '../resources/match.ts';
import { RolloutSpec } from '../resources/resource.ts';
import { identityOf } from './object-identity.ts';

type WithVariants = Pick<ManifestsChange, 'objects' | 'variants' | 'namespace' | 'allowEmpty'>;

export function variantsFor({ variants = [] }: WithVariants, cluster: Named): Variant[] {
  return variants.filter((variant) => matches(variant.clusters, cluster));
}

/** Every object that is written in the change, whichever cluster gets it. */
export function allObjects({ objects, variants = [] }: WithVariants): Manifest[] {
  return [...objects, ...variants.flatMap((variant) => variant.objects)];
}

/** Each list of objects in a rollout's spec, with its path. */
export function objectLists(spec: RolloutSpec): { objects: Manifest[]; path: PropertyKey[] }[] {
  const type = spec.addon ? 'addon' : 'manifests';
  const { objects = [], variants = [] } = spec[type] ?? {};
  return [
    { objects, path: ['spec', type, 'objects'] },
    ...variants.map((one, at) => ({ objects: one.objects, path: ['spec', type, 'variants', at, 'objects'] })),
  ];
}

/** Each object once. A later one replaces an earlier one of its kind and name. */
export function lastOfEach(objects: Manifest[], namespace: string): Manifest[] {
  return [...new Map(objects.map((one) => [identityOf(one, namespace), one])).values()];
}

/** One cluster's objects. `fill` completes each list first, since a placeholder can be part of a name. */
export function objectsFor(
  change: WithVariants,
  cluster: Named,
  fill: (objects: Manifest[]) => Manifest[] = (objects) => objects,
): Manifest[] {
  const written = [change, ...variantsFor(change, cluster)].flatMap(({ objects }) => fill(objects));
  const objects = lastOfEach(written, change.namespace);
  if (objects.length === 0 && !change.allowEmpty)
    rejectInput(
      `no variant gives cluster ${cluster.name} an object, which would prune everything there: add a variant for it, deselect it, or set allowEmpty: true`,
    );
  if (objects.length > LIMITS.objects)
    rejectInput(`cluster ${cluster.name} would get over the limit of 1,000 objects: split the rollout`);
  return objects;
}
