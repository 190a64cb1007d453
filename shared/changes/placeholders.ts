// Fills the placeholders in an add-on's objects.
import { cachePerObject } from '../base/cache.ts';
import { rejectInput } from '../base/errors.ts';
import { markShared, withEntries } from '../base/shared-parts.ts';
import { own } from '../base/values.ts';
import { type AddonChange, type AddonValue, Manifest } from '../resources/change.ts';
import { parseInput } from '../resources/problems.ts';
import { duplicateOf, titleOf } from './object-identity.ts';

const PLACEHOLDER = /\\\{\{|\{\{([A-Z][A-Z0-9_]*)(?:\|(int|bool))?\}\}/g;
const WHOLE_PLACEHOLDER = /^\{\{([A-Z][A-Z0-9_]*)(?:\|(int|bool))?\}\}$/;
const CLUSTER_NAME = '{{CLUSTER_NAME}}';

const hasBraces = (value: unknown): boolean =>
  typeof value === 'object' && value ? bracedEntriesOf(value).length > 0 : String(value).includes('{{');

/** The entries that may have a placeholder. */
const bracedEntriesOf: (part: object) => [string, unknown][] = cachePerObject((part: object) => {
  const braced = Object.entries(part).filter((entry) => entry.some(hasBraces));
  if (braced.length === 0) markShared(part);
  return braced;
});

/** A copy with each string replaced, at any depth. A part with no braces is not copied, so every cluster shares it. */
function mapStrings(
  value: unknown,
  ofValue: (text: string) => unknown,
  ofKey: (text: string) => string,
): unknown {
  if (typeof value === 'string') return ofValue(value);
  if (typeof value !== 'object' || !value) return value;
  const braced = bracedEntriesOf(value);
  if (braced.length === 0) return value;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, ofValue, ofKey));
  const hasPlainKeys = !braced.some(([key]) => hasBraces(key));
  const mapped = Object.fromEntries(
    (hasPlainKeys ? braced : Object.entries(value)).map(([key, item]) => [
      ofKey(key),
      mapStrings(item, ofValue, ofKey),
    ]),
  );
  return hasPlainKeys ? withEntries(value, mapped) : mapped;
}

/** The names of the values that the objects use. */
export const placeholdersIn = cachePerObject((objects: Manifest[]): ReadonlySet<string | undefined> => {
  const names = new Set<string | undefined>();
  const note = (text: string): string => {
    for (const [, name] of text.matchAll(PLACEHOLDER)) names.add(name);
    return text;
  };
  mapStrings(objects, note, note);
  return names;
});

/** Inside a value, only the cluster's name is filled. All other braces stay text. */
function withClusterName(value: AddonValue, cluster: string): unknown {
  const named = (text: string): string =>
    text.replaceAll(/\\?\{\{CLUSTER_NAME\}\}/g, (found) => (found === CLUSTER_NAME ? cluster : CLUSTER_NAME));
  return mapStrings(value, named, named);
}

/** One pass over the template's own text, so a value is never read as a placeholder. Errors never quote a value. */
function filled(object: Manifest, values: Record<string, unknown>, where: string): Manifest {
  const invalid = (message: string): never => rejectInput(`${where}: ${message}`);
  const valueOf = (name: string): unknown =>
    own(values, name) ??
    invalid(`nothing fills {{${name}}}; give it a value in an AddonConfig, or write \\{{ to keep it as text`);
  const textOf = (name: string, type: string | undefined): string => {
    const value = valueOf(name);
    if (typeof value !== 'string')
      return invalid(
        `the value of ${name} is a list or a map, so it can only fill a string that is just {{${name}}}`,
      );
    if (type === 'int' && !/^-?\d{1,15}$/.test(value))
      invalid(`the value of {{${name}|int}} must be a whole number`);
    if (type === 'bool' && !/^(true|false)$/.test(value))
      invalid(`the value of {{${name}|bool}} must be true or false`);
    return value;
  };
  const fillText = (text: string): string =>
    text.replaceAll(PLACEHOLDER, (_all, name?: string, type?: string) => (name ? textOf(name, type) : '{{'));
  const fillValue = (text: string): unknown => {
    const [, name, type] = WHOLE_PLACEHOLDER.exec(text) ?? [];
    if (!name) return fillText(text);
    if (!type) return valueOf(name);
    return type === 'int' ? Number(textOf(name, type)) : textOf(name, type) === 'true';
  };
  return parseInput(Manifest, mapStrings(object, fillValue, fillText), where);
}

/** One list of the add-on's objects, for one cluster. */
export function renderObjects(
  addon: Pick<AddonChange, 'objects' | 'namespace'>,
  values: Record<string, AddonValue>,
  cluster: string,
): Manifest[] {
  const named = Object.entries(values).map(([name, value]) => [name, withClusterName(value, cluster)]);
  const all = { ...Object.fromEntries(named), CLUSTER_NAME: cluster };
  const objects = addon.objects.map((one) => filled(one, all, `${titleOf(one)}, for cluster ${cluster}`));
  const duplicate = duplicateOf(objects, addon.namespace);
  if (duplicate) rejectInput(`cluster ${cluster} would get ${duplicate.name} twice: list each object once`);
  return objects;
}
