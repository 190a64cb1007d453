import type { RoleSubject } from '../resources/access.ts';

// The dashboard's pages load this too, so it imports nothing.

/** The two largest units: `5h`, `1m30s`, `2d3h`. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${Math.ceil(ms)}ms`;
  const seconds = Math.max(0, Math.round(ms / 1000));
  const parts = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ] as const;
  const first = parts.findIndex(([count]) => count > 0);
  if (first < 0) return '0s';
  return parts
    .slice(first, first + 2)
    .map(([count, unit]) => (count > 0 ? `${count}${unit}` : ''))
    .join('');
}

/** "a, b, c and 4 more": a list that stays short in a message. */
export function some(names: readonly string[], most = 3, total = names.length): string {
  const shown = names.slice(0, most);
  return `${shown.join(', ')}${total > shown.length ? ` and ${total - shown.length} more` : ''}`;
}

export function someNames(items: readonly { name: string }[], most?: number): string {
  const names = items.map(({ name }) => name);
  return some(names, most);
}

export function numeral(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function counted(count: number, noun: string): string {
  return `${numeral(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function shortRevision(revision: string): string {
  return revision.slice(0, 8);
}

export function subjectsText(subjects: RoleSubject[]): string {
  return some(
    subjects.map(({ user, group, token }) => user ?? (group ? `group ${group}` : `token ${token}`)),
    6,
  );
}
