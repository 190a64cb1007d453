import { createHash } from 'node:crypto';
import { byText, isRecord } from './values.ts';

export function withSortedKeys(record: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(record).sort(([a], [b]) => byText(a, b)));
}

/** JSON with sorted keys, so that equal data gives equal text. */
export function canonical(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, item: unknown) =>
    isRecord(item) ? withSortedKeys(item) : item,
  );
}

export function same(a: unknown, b: unknown): boolean {
  return canonical(a) === canonical(b);
}

export function digestOfText(text: string, hexDigits = 16): string {
  return createHash('sha256').update(text).digest('hex').slice(0, hexDigits);
}

export function digest(value: unknown, hexDigits = 16): string {
  return digestOfText(canonical(value), hexDigits);
}
