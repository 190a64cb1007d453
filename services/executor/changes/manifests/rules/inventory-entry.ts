import * as z from 'zod';
import { titleOf } from '../../../../../shared/changes/object-identity.ts';
import { Manifest } from '../../../../../shared/resources/change.ts';
import type { Assignment, Move } from '../../../../../shared/state/assignment.ts';
import { managerOf, type Path, writerOf } from '../../../kube/field-managers.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { LABEL, labelOf, labelText } from '../../../pass/labels.ts';
import { isWorkload } from '../../../workload/rules/next-write.ts';
import { explicitSettings } from '../../../workload/rules/settings.ts';
import { fingerprintOf, undoManifestOf, templateFingerprintOf } from './fingerprint.ts';
import { healthOf, type LiveObject } from './health.ts';
import { deletesItself, isJob, ttlOf, withoutTtl } from './prepare.ts';

/** An object that the rollout delivered, or was about to when it was noted. */
export const InventoryEntry = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  /** Of an object that was there before: what Tideway's first apply overwrote. */
  prior: Manifest.optional(),
  /** An apply was begun, and may or may not have landed. */
  unsure: z.boolean().optional(),
  /** The rest is of the last apply that is known to have landed. */
  uid: z.string().optional(),
  digest: z.string().optional(),
  fingerprint: z.string().optional(),
  run: z.string().optional(),
  attempt: z.number().optional(),
  /** Of a workload: its template's fingerprint, and the names of the settings that were spelled out. */
  template: z.string().optional(),
  settings: z.array(z.string()).optional(),
  /** Of a Job that cleans itself up: how it failed, since it will not stay to tell. */
  failure: z.string().optional(),
  /** The time to live that was left out of its apply, and whether it has been seen to end. */
  ttl: z.number().optional(),
  ended: z.boolean().optional(),
  /** Of a Job that a rollback did not run again. */
  spent: z.boolean().optional(),
  /** When Tideway created it, by Redis's clock. */
  createdAtMs: z.number().optional(),
});
export type InventoryEntry = z.infer<typeof InventoryEntry>;

/** One object: as it is wanted, as it is, and as the inventory has it. */
export interface Comparison {
  manifest: Manifest;
  digest: string;
  live: LiveObject | undefined;
  entry: InventoryEntry | undefined;
}

export function isOwned(live: KubeObject | undefined, { rollout }: Assignment): boolean {
  return live !== undefined && labelOf(live, LABEL.owner) === labelText(rollout);
}

/** Whether the live object's UID and owner label still match the inventory. */
export function isDelivered({ live, entry }: Comparison, assignment: Assignment): boolean {
  if (!live || !entry || !isOwned(live, assignment)) return false;
  return (entry.uid ?? live.metadata.uid) === live.metadata.uid;
}

function isAsApplied({ manifest, entry }: Comparison, live: KubeObject): boolean {
  return (
    fingerprintOf(live, entry?.ttl === undefined ? manifest : withoutTtl(manifest)) === entry?.fingerprint
  );
}

/** Drift is repaired if a person started the run, or continued it after another writer undid its work. Once in each attempt. */
function repairsDrift({ entry, digest }: Comparison, move: Move): boolean {
  if (entry?.digest !== digest || entry.attempt === move.attempt) return false;
  return move.purpose !== 'auto' || entry.run === move.run;
}

/** A Job that failed runs again in a retry or a later release. */
export function getsAnotherTry({ live, entry }: Comparison, move: Move): boolean {
  if (!live || !isJob(live) || move.purpose === 'rollback') return false;
  return entry?.attempt !== move.attempt && healthOf(live)?.broken === true;
}

export function needsApply(object: Comparison, move: Move): boolean {
  const { manifest, digest, live, entry } = object;
  if (entry?.digest !== digest || entry.unsure) return true;
  if (entry.spent) return false;
  if (!live)
    return !deletesItself(manifest) || (entry.failure !== undefined && entry.attempt !== move.attempt);
  if (!isDelivered(object, move) || getsAnotherTry(object, move)) return true;
  return repairsDrift(object, move) && !isAsApplied(object, live);
}

/** A repair or a rollback takes back the fields that others took, whatever `force` says. */
export function forcesFields(object: Comparison, move: Move): boolean {
  return isDelivered(object, move) && (move.purpose === 'rollback' || repairsDrift(object, move));
}

/** All rollouts write as one field manager, so only the stamp tells which of them it was. */
function whoChanged(live: KubeObject, path: Path): string {
  const last = labelOf(live, LABEL.rollout);
  const byRollout =
    last !== undefined &&
    last !== labelOf(live, LABEL.owner) &&
    !managerOf(live, path.length > 0 ? path : ['spec', 'template']);
  return byRollout ? `rollout ${last}` : writerOf(live, path);
}

/** Says who has changed the pod template that this attempt wrote. The pods' health would then say nothing of this revision. */
export function tamperingOfTemplate({ manifest, live, entry }: Comparison, move: Move): string | undefined {
  if (!live || !isWorkload(live) || entry?.attempt !== move.attempt || entry.unsure) return undefined;
  if (entry.template === templateFingerprintOf(live, manifest)) return undefined;
  return `${whoChanged(live, ['spec', 'template'])} changed the template of ${titleOf(live)} during the run`;
}

export function driftOf(object: Comparison, assignment: Assignment): string | undefined {
  const { manifest, digest, live, entry } = object;
  const title = titleOf(manifest);
  if (!entry) return `${title} has been handed back`;
  if (entry.digest !== digest || entry.spent) return undefined;
  if (!live) return deletesItself(manifest) ? undefined : `${title} was deleted`;
  if (live.metadata.uid !== entry.uid) return `${title} was replaced`;
  if (!isOwned(live, assignment)) return `${title} has lost its label ${LABEL.owner}`;
  return isAsApplied(object, live) ? undefined : `${title} was changed by ${whoChanged(live, [])}`;
}

/**
 * The entry to keep before an apply. An object that the inventory does not know was there before, even if it has
 * the rollout's label: after a loss of Redis, a rollback must not take a running application for its own work.
 */
export function entryBeforeApply(
  object: Comparison,
  move: Move,
  after: KubeObject | undefined,
): InventoryEntry {
  const { manifest, live, entry } = object;
  const known = isDelivered(object, move) || live?.metadata.uid === entry?.uid;
  const prior = live && (known ? entry?.prior : undoManifestOf(live, manifest, after));
  return { ...(live && known && entry), ...placeOf(manifest), prior, unsure: true };
}

function placeOf({ apiVersion, kind, metadata }: Manifest): InventoryEntry {
  return { apiVersion, kind, namespace: metadata.namespace ?? undefined, name: metadata.name };
}

export function spentEntry({ manifest, digest }: Comparison): InventoryEntry {
  return { ...placeOf(manifest), digest, spent: true };
}

/** The entry to keep once the server has answered an apply with `live`. */
export function entryAfterApply(
  { manifest, digest }: Comparison,
  entry: InventoryEntry,
  live: KubeObject,
  { run, attempt }: Move,
  createdAtMs?: number,
): InventoryEntry {
  const workload = isWorkload(live) && {
    template: templateFingerprintOf(live, manifest),
    settings: Object.keys(explicitSettings(manifest)),
  };
  const fingerprint = fingerprintOf(live, withoutTtl(manifest));
  return {
    ...entry,
    ...workload,
    ...(createdAtMs !== undefined && { createdAtMs, ended: undefined, failure: undefined }),
    unsure: undefined,
    spent: undefined,
    ttl: deletesItself(manifest) ? ttlOf(manifest) : undefined,
    uid: live.metadata.uid,
    digest,
    fingerprint,
    run,
    attempt,
  };
}
