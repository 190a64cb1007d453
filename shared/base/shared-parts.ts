// `canonical` for many large values that are mostly made of the same immutable parts. Each part is written once.
import { cachePerObject } from './cache.ts';
import { canonical, withSortedKeys } from './digest.ts';

/** For each marked part: the record that it is a copy of, and the entries in which it differs. */
const origins = new WeakMap<object, { base: object; changed?: object }>();

export function markShared(part: object): void {
  origins.set(part, { base: part });
}

/** A copy of a shared record, with other values for some of its keys. */
export function withEntries(base: object, changed: object): object {
  const copy = { ...base, ...changed };
  origins.set(copy, { base, changed });
  return copy;
}

const textOf = cachePerObject((part: object) => canonical(part));

function entryTexts(record: object, write: (value: unknown) => string): [key: string, text: string][] {
  return Object.entries(withSortedKeys(record)).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, `${JSON.stringify(key)}:${write(value)}`]],
  );
}

const sharedEntryTexts = cachePerObject((base: object) => entryTexts(base, canonical));

/** Gives the same text as `canonical`. */
export function canonicalOfParts(value: unknown): string {
  if (typeof value !== 'object' || !value) return canonical(value);
  const { base, changed } = origins.get(value) ?? {};
  if (base && !changed) return textOf(base);
  if (Array.isArray(value)) return `[${value.map(canonicalOfParts).join()}]`;
  const own = new Map(entryTexts(changed ?? value, canonicalOfParts));
  const texts = base ? sharedEntryTexts(base).map(([key, text]) => own.get(key) ?? text) : [...own.values()];
  return `{${texts.join()}}`;
}
