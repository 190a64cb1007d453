import * as z from 'zod';
import { ORIGINAL, type Move } from '../../../shared/state/assignment.ts';
import { decodeIfAny, encode } from '../../../shared/store/records.ts';

/** A value as it was at a finished revision, saved just before Tideway changed it. A rollback restores it. */
export interface Snapshot<T> {
  revision: string;
  fence: number;
  /** The fence of the step that took it. The first release did not record this. */
  takenAt?: number;
  value: T;
}

/** Snapshots kept, besides the one from before Tideway. A rollback to an older revision uses only that revision's content. */
const KEPT = 12;

export function snapshotDecoder<T>(value: z.ZodType<T>): (text: string | undefined) => Snapshot<T>[] {
  const schema = z.array(
    z.object({ revision: z.string(), fence: z.number(), takenAt: z.number().optional(), value }),
  );
  return (text) => decodeIfAny(schema, text, 'snapshot') ?? [];
}

/**
 * Adds a snapshot for the revision that this move starts from, and returns the text to store. If an earlier
 * attempt already took one for that revision, `merge` gets it as `first`.
 */
export function withSnapshot<T>(
  snapshots: Snapshot<T>[],
  { from, fence: now }: Move,
  value: T,
  merge: (first: T, later: T) => T,
): string {
  const first = snapshots.find(({ fence }) => fence === from.fence);
  const all = [
    ...snapshots.filter((snapshot) => snapshot !== first),
    { ...from, takenAt: first ? first.takenAt : now, value: first ? merge(first.value, value) : value },
  ];
  return encode(
    all.filter(({ revision }, at) => at >= all.length - KEPT || (at === 0 && revision === ORIGINAL)),
  );
}

/** What a rollback must put back: all that was changed since the cluster last stood at its revision. */
export function toRestore<T>(
  snapshots: Snapshot<T>[],
  { purpose, revision, from }: Move,
  merge: (first: T, later: T) => T,
): T | undefined {
  const at = snapshots.findLastIndex((snapshot) =>
    from.revision === revision ? snapshot.fence === from.fence : snapshot.revision === revision,
  );
  return purpose === 'rollback' && at >= 0 ? merged(snapshots.slice(at), merge) : undefined;
}

/** For `rollback --to`: the earlier value of something that only later runs changed. */
export function changedSince<T>(
  snapshots: Snapshot<T>[],
  { undoesAfter = Infinity }: Move,
  merge: (first: T, later: T) => T,
): T | undefined {
  const since = snapshots.filter(({ fence }) => fence >= undoesAfter);
  return since.length > 0 ? merged(since, merge) : undefined;
}

/** For `rollback --to`: the value from before Tideway, if the rollout first changed it after that run. */
export function joinedSince<T>(
  snapshots: Snapshot<T>[],
  { undoesAfter = Infinity }: Move,
  merge: (first: T, later: T) => T,
): T | undefined {
  const [{ revision, takenAt = 0 } = {}] = snapshots;
  return revision === ORIGINAL && takenAt >= undoesAfter ? merged(snapshots, merge) : undefined;
}

function merged<T>(snapshots: Snapshot<T>[], merge: (first: T, later: T) => T): T {
  return snapshots.map(({ value }) => value).reduce((first, later) => merge(first, later));
}

/** False for a rollback of an unfinished run: it returns to the revision that it starts from, which has its snapshot. */
export function needsSnapshot({ purpose, revision, from }: Move): boolean {
  return purpose !== 'rollback' || from.revision !== revision;
}
