import type { ContentOf } from '../../../../shared/changes/content.ts';
import { imagesFor } from '../../../../shared/changes/images.ts';
import type { Images } from '../../../../shared/resources/scalars.ts';
import { ORIGINAL, type Move } from '../../../../shared/state/assignment.ts';
import { customKindOf, templatePathOf } from '../../kube/custom-kinds.ts';
import { withObjectName } from '../../kube/errors.ts';
import type { Workload } from '../../kube/objects.ts';
import { LABEL, wasWrittenByAttempt } from '../../pass/labels.ts';
import type { PassClient } from '../../pass/pass-client.ts';
import { recallRunning } from '../../workload/custom-mover.ts';
import type { WorkloadTarget } from '../../workload/mover.ts';
import { readChildren, workloadScope } from '../../workload/read.ts';
import { vanishedBase } from '../../workload/rules/exposure.ts';
import { withTemplatePatch } from '../../workload/rules/merge-template.ts';
import { rulesOf, runningTemplate } from '../../workload/rules/next-write.ts';
import { ownSettings } from '../../workload/rules/settings.ts';
import { sameTemplate, templateDigest } from '../../workload/rules/snapshot.ts';
import {
  changedSince,
  joinedSince,
  needsSnapshot,
  type Snapshot,
  snapshotDecoder,
  toRestore,
  withSnapshot,
} from '../snapshots.ts';
import {
  abandonedImages,
  EarlierTemplate,
  imagesIn,
  mergeEarlier,
  missingImages,
  sourceLabel,
  sourceOf,
  templatePatch,
  withImages,
} from './rules/template.ts';

export type WorkloadsClient = PassClient<ContentOf<'workloads'>>;
export type TemplateChange = Pick<
  WorkloadTarget,
  'workload' | 'change' | 'labels' | 'remember' | 'releasesFields'
> & {
  /** A rollback has found what the workload was before. */
  restores?: boolean;
};
type Change = NonNullable<WorkloadTarget['change']>;

const decodeSnapshots = snapshotDecoder(EarlierTemplate);

/** Only the API server knows the result of a patch after admission. The dry run also validates the patch. */
async function dryRun(
  { reader }: WorkloadsClient,
  workload: Workload,
  patch: Change['patch'],
): Promise<Change> {
  const { fields, type } = withTemplatePatch(workload, {}, patch);
  const query = { fieldValidation: 'Strict' };
  const scope = workloadScope(workload);
  const answer = reader.dryRun<Workload>(scope, workload.metadata.name, fields, type, query);
  return { template: (await withObjectName(workload, answer)).spec.template, patch };
}

/** The change as the server would keep it. */
function afterAdmission(
  client: WorkloadsClient,
  workload: Workload,
  change: Change,
): Promise<Change> | Change {
  return isPending({ workload, change }) ? dryRun(client, workload, change.patch) : change;
}

/**
 * The rollout's change of one workload. Unless `exact`, it assumes that admission leaves the images as they are,
 * which saves a dry run. `besides` are images for containers that the rollout does not name.
 */
export async function changeOf(
  client: WorkloadsClient,
  workload: Workload,
  exact: boolean,
  besides: Images = {},
): Promise<Change> {
  const { change } = client.context.content;
  const { template } = workload.spec;
  const wanted = { ...besides, ...imagesFor(workload.metadata.name, change.images) };
  const images = exact && !change.patch ? missingImages(template, wanted) : wanted;
  const patch = templatePatch(template, images, change.patch);
  if (change.patch) return dryRun(client, workload, patch);
  const plain = { template: withImages(template, images), patch };
  return exact ? afterAdmission(client, workload, plain) : plain;
}

/**
 * The change that restores a snapshot. If the rollout changed only images, only they are restored, and other writers'
 * edits stay. `finished` are the images of the rollback's revision, which win over the snapshot's.
 */
function restoreChange({ spec }: Workload, before: EarlierTemplate, finished: Images): Change {
  const template = withImages(before.template, missingImages(before.template, finished));
  if (!before.images) return { template, patch: { ...template, $patch: 'replace' } };
  const images = imagesIn(template, before.images);
  return { template: withImages(spec.template, images), patch: templatePatch(spec.template, images) };
}

/** Under `hold`, another writer has already changed the template. The earlier template is the one that the pods run. */
async function templateBeforeHold(
  client: WorkloadsClient,
  workload: Workload,
  earlier: Snapshot<EarlierTemplate>[],
): Promise<EarlierTemplate> {
  const { template } = workload.spec;
  if (customKindOf(workload)) return { template: (await recallRunning(client, workload)) ?? template };
  const children = await readChildren(client, workload);
  const nowMs = client.context.now();
  const snapshot = { ...children, workload, own: ownSettings(workload), template, nowMs };
  const counts = rulesOf(workload).countPods(snapshot);
  const stored = earlier.map(({ value }) => value.template);
  return {
    template: vanishedBase(snapshot, counts, stored) ?? runningTemplate(snapshot, counts) ?? template,
  };
}

export function isPending({ workload, change }: TemplateChange): boolean {
  return change !== undefined && !sameTemplate(workload.spec.template, change.template);
}

const FIELD = 'template ';

/** The names of the workloads that the rollout has ever changed in this cluster. */
export async function changedNames({ context }: WorkloadsClient): Promise<string[]> {
  return (await context.remembered()).flatMap((field) =>
    field.startsWith(FIELD) ? field.slice(FIELD.length) : [],
  );
}

/**
 * The template that this move gives a workload, and what must be noted before it is written. One that the
 * revision has not `named` gets nothing but what a rollback puts back.
 */
export async function templateChangeFor(
  client: WorkloadsClient,
  move: Move,
  workload: Workload,
  named: boolean,
): Promise<TemplateChange> {
  const { context } = client;
  const { patch } = context.content.change;
  const images = imagesFor(workload.metadata.name, context.content.change.images);
  const hold = named && context.content.change.hold;
  const field = `${FIELD}${workload.metadata.name}`;
  const written = wasWrittenByAttempt(workload, move);
  const undoing = move.purpose === 'rollback';
  const snapshots = decodeSnapshots(undoing || !written ? await context.recall(field) : undefined);
  // A revision that names the workload may still have no image for a container that a later one changed.
  const later = changedSince(snapshots, move, mergeEarlier);
  // A held template is no part of a revision, so a cluster that joined after that revision gets what it came with.
  const original = hold ? joinedSince(snapshots, move, mergeEarlier) : undefined;
  const restore =
    toRestore(snapshots, move, mergeEarlier) ?? (!named || (later?.images && !patch) ? later : original);
  const exact = written || hold;
  const wanted: TemplateChange = { workload, restores: restore !== undefined };
  if (restore) {
    const finished = named && move.revision !== ORIGINAL;
    const change = restoreChange(workload, restore, finished ? images : {});
    wanted.change = exact ? await afterAdmission(client, workload, change) : change;
    const keeps = finished && (patch !== undefined || Object.keys(images).length > 0);
    if (!keeps) wanted.releasesFields = [templatePathOf(workload)];
  } else if (named && move.revision !== ORIGINAL) {
    const unfinished = snapshots.find(({ fence }) => fence === move.from.fence)?.value;
    const abandoned = unfinished && abandonedImages(workload.spec.template, unfinished);
    wanted.change = await changeOf(client, workload, exact, abandoned);
  }
  if (written) return wanted;
  const template = wanted.change?.template ?? workload.spec.template;
  // A template that is put back is its own source, or a later run would take it for the one that was undone.
  const source = restore ? templateDigest(template) : sourceOf(workload);
  if (hold) wanted.labels = { [LABEL.source]: sourceLabel(template, source) };
  if (!needsSnapshot(move) || !(hold || isPending(wanted))) return wanted;
  const changed = restore ? restore.images : patch ? undefined : Object.keys(images);
  const before = hold
    ? await templateBeforeHold(client, workload, snapshots)
    : { template: workload.spec.template, images: changed };
  const wrote = undoing ? undefined : images;
  return {
    ...wanted,
    remember: { [field]: withSnapshot(snapshots, move, { ...before, wrote }, mergeEarlier) },
  };
}
