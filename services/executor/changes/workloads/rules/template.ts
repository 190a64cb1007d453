import * as z from 'zod';
import { isRecord, own } from '../../../../../shared/base/values.ts';
import type { WorkloadsChange } from '../../../../../shared/resources/change.ts';
import type { Images } from '../../../../../shared/resources/scalars.ts';
import {
  type Container,
  type Fields,
  type PodTemplate,
  type Workload,
  containersOf,
} from '../../../kube/objects.ts';
import { LABEL, labelOf } from '../../../pass/labels.ts';
import { templateDigest } from '../../../workload/rules/snapshot.ts';

const LISTS = ['containers', 'initContainers'] as const;

/** A template as it was, and which containers' images Tideway changed, unless it changed more than images. */
export const EarlierTemplate = z.object({
  template: z.custom<PodTemplate>(isRecord),
  images: z.array(z.string()).optional(),
  /** The images that Tideway has put in its place, by container. */
  wrote: z.record(z.string(), z.string()).optional(),
});
export type EarlierTemplate = z.infer<typeof EarlierTemplate>;

export function mergeEarlier(first: EarlierTemplate, later: EarlierTemplate): EarlierTemplate {
  const images = first.images && later.images && [...new Set([...first.images, ...later.images])];
  return { template: first.template, images, wrote: { ...first.wrote, ...later.wrote } };
}

/** Those of the images that the template lacks. One that admission has pinned to a digest is not lacking. */
export function missingImages(template: PodTemplate, images: Images): Images {
  const live = imagesIn(template);
  const has = (name: string, image: string): boolean => `${own(live, name)}@`.startsWith(`${image}@`);
  return Object.fromEntries(Object.entries(images).filter(([name, image]) => !has(name, image)));
}

/** The earlier images of the containers in which an unfinished run has left its own. */
export function abandonedImages(
  template: PodTemplate,
  { template: earlier, wrote = {} }: EarlierTemplate,
): Images {
  const replaced = missingImages(template, wrote);
  return imagesIn(
    earlier,
    Object.keys(wrote).filter((name) => !Object.hasOwn(replaced, name)),
  );
}

export function imagesIn(template: PodTemplate, names?: string[]): Images {
  const wanted = containersOf(template.spec).filter(({ name }) => names?.includes(name) ?? true);
  return Object.fromEntries(wanted.flatMap(({ name, image }) => (image ? [[name, image]] : [])));
}

export function withImages(template: PodTemplate, images: Images): PodTemplate {
  const set = (list: Container[]): Container[] =>
    list.map((container) => ({ ...container, image: own(images, container.name) ?? container.image }));
  const { containers, initContainers } = template.spec;
  const lists = { containers: set(containers), initContainers: initContainers && set(initContainers) };
  return { ...template, spec: { ...template.spec, ...lists } };
}

function patchedList(patch: WorkloadsChange['patch'], list: string): Fields[] {
  const entries = patch?.spec?.[list];
  return Array.isArray(entries) ? entries.filter(isRecord) : [];
}

/** The containers that the template has, or will have once it is patched. */
export function containerNames(template: PodTemplate, patch: WorkloadsChange['patch']): string[] {
  const added = LISTS.flatMap((list) => patchedList(patch, list)).map(({ name }) => String(name));
  return [...new Set([...containersOf(template.spec).map(({ name }) => name), ...added])];
}

/** One strategic merge patch of the template for the images and the patch together. */
export function templatePatch(
  template: PodTemplate,
  images: Images,
  patch?: WorkloadsChange['patch'],
): Fields {
  const spec: Fields = { ...patch?.spec };
  for (const list of LISTS) {
    const given = patchedList(patch, list);
    const present = template.spec[list] ?? [];
    const unlisted = present.filter(
      ({ name }) => own(images, name) && !given.some((entry) => entry.name === name),
    );
    const entries = [...given, ...unlisted.map(({ name }) => ({ name }))].map((entry: Fields) => {
      const image = entry.$patch === undefined && own(images, String(entry.name));
      return image ? { ...entry, image } : entry;
    });
    if (entries.length === 0) continue;
    spec[list] = entries;
    // Otherwise the server moves the patched containers to the front.
    const names = [...new Set([...present, ...entries].map(({ name }) => name))];
    const inOrder = names.flatMap((name) => entries.filter((entry) => entry.name === name));
    if (entries.some((entry) => entry.$patch !== undefined)) continue;
    spec[list] = inOrder;
    spec[`$setElementOrder/${list}`] ??= names.map((name) => ({ name }));
  }
  return { ...patch, spec };
}

/** The version of the template that the workload's owner last wrote. Tideway's own writes do not change it. */
export function sourceOf(workload: Workload): string {
  const [left, source] = labelOf(workload, LABEL.source)?.split('.') ?? [];
  const now = templateDigest(workload.spec.template);
  return left === now && source ? source : now;
}

export function sourceLabel(left: PodTemplate, source: string): string {
  return `${templateDigest(left)}.${source}`;
}

/** The hash of the template that the last run left a held workload with. */
export function leftAs(workload: Workload): string | undefined {
  return labelOf(workload, LABEL.source)?.split('.')[0];
}

export function isAsLeft(workload: Workload): boolean {
  return labelOf(workload, LABEL.source)?.startsWith(`${templateDigest(workload.spec.template)}.`) ?? true;
}
