import { valueAt } from '../../../../shared/base/values.ts';
import { inTiers } from '../../../../shared/changes/apply-order.ts';
import { titleOf } from '../../../../shared/changes/object-identity.ts';
import { ORIGINAL, type Move, type Step } from '../../../../shared/state/assignment.ts';
import { hasStatus, KubeError, withObjectName } from '../../kube/errors.ts';
import { releaseFieldsPatch } from '../../kube/field-managers.ts';
import { scopeOf } from '../../kube/paths.ts';
import { KubeWriter } from '../../kube/writer.ts';
import { EndPass, UNWATCHED_RECHECK_MS } from '../../pass/cluster-driver.ts';
import { LABEL, stampOf } from '../../pass/labels.ts';
import { moveWorkload } from '../../workload/move.ts';
import { mapRequests } from '../../workload/read.ts';
import { admissionLabel, goalIn } from '../../workload/rules/goal.ts';
import { isWorkload, rulesOf } from '../../workload/rules/next-write.ts';
import { explicitSettings, isBorrowed, ownSettings } from '../../workload/rules/settings.ts';
import { INT32_MAX, sizeOf } from '../../workload/rules/snapshot.ts';
import { refuseIfUnfit } from '../../workload/validate.ts';
import { inventoryMemory } from './inventory.ts';
import {
  isServed,
  type LiveObjects,
  type ManifestItem,
  type ManifestsClient,
  type Served,
} from './live-objects.ts';
import { isRolledByOwner, type LiveObject } from './rules/health.ts';
import {
  entryAfterApply,
  entryBeforeApply,
  forcesFields,
  getsAnotherTry,
  spentEntry,
} from './rules/inventory-entry.ts';
import { defines, isJob } from './rules/prepare.ts';
import { afterTemplateChange, REPLICAS, withDefaultsRestored } from './rules/borrowed-settings.ts';
import { takeOverPatch } from './rules/take-over.ts';
import {
  isEarly,
  lacksNamespace,
  namespaceRefusal,
  needsNewJob,
  sendApply,
  unservedRefusal,
} from './send.ts';

/** `after` is what a dry run made of the object. */
export function refuseIfUnbatchable(steps: Step[], item: ManifestItem, after: LiveObject | undefined): void {
  const next = afterTemplateChange(item, after);
  const explicit = explicitSettings(withDefaultsRestored(item));
  if (next && !isRolledByOwner(next))
    refuseIfUnfit(steps, next, { ...ownSettings(next), ...explicit }, false);
}

/** Writes the objects of one move. */
export class Applier {
  private readonly objects: LiveObjects;
  private readonly client: ManifestsClient;
  private readonly move: Move;
  /** What each dry run gave. */
  private readonly dryRuns = new Map<string, LiveObject>();
  /** The Jobs that must be deleted before their manifests can be applied. */
  private readonly replaced = new Set<ManifestItem>();
  /** In a rollback: the objects that the server will not take back, which are left as they are. */
  readonly refused = new Map<ManifestItem, Error>();

  constructor(objects: LiveObjects, move: Move) {
    this.objects = objects;
    this.client = objects.client;
    this.move = move;
  }

  /** A workload gets its stamp from the patches that move it. A stamp in the apply would conflict with those. */
  private send(item: Served, writer?: KubeWriter, marks?: Record<string, string>): Promise<LiveObject> {
    const { client, move } = this;
    const labels = { ...(!isWorkload(item.manifest) && stampOf(move)), ...marks };
    const force = client.context.content.change.force || forcesFields(item, move);
    return sendApply(client, item, { writer, force, labels });
  }

  /** Creates the object's Namespace, if that is asked for. Like Helm, Tideway never owns or deletes it. */
  private async createNamespace({ scope }: Served, error: KubeError): Promise<void> {
    if (!this.client.context.content.change.createNamespace) throw namespaceRefusal(error);
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: scope.namespace ?? '' } };
    const writer = await this.client.authorizeWrite([]);
    await writer.create(scopeOf('Namespace', undefined), namespace).catch((failure: unknown) => {
      if (!hasStatus(failure, 409)) throw failure;
    });
  }

  /** This changes only who owns fields. It comes before the dry run, which must show what the apply will remove. */
  private async takeOver(item: Served): Promise<void> {
    const { live, scope } = item;
    const metadata = live && takeOverPatch(live, withDefaultsRestored(item), item.written);
    if (!metadata) return;
    const writer = await this.client.authorizeWrite([live]);
    item.live = await writer.patch(scope, live, { metadata });
  }

  private async tryOne(item: ManifestItem, absent: ManifestItem[]): Promise<void> {
    if (!isServed(item)) throw unservedRefusal(item);
    await this.takeOver(item);
    try {
      this.dryRuns.set(item.identity, await this.send(item));
      if (getsAnotherTry(item, this.move)) this.replaced.add(item);
    } catch (error) {
      if (needsNewJob(item, error)) return void this.replaced.add(item);
      if (isEarly(error, absent)) return;
      if (!lacksNamespace(item, error)) throw error;
      await this.createNamespace(item, error);
      await this.tryOne(item, absent);
    }
  }

  /** Dry-runs each due object, except one that needs another of `all` which has not been written yet. */
  async dryRun(due: ManifestItem[], all: ManifestItem[]): Promise<void> {
    const absent = all.filter(({ live }) => !live);
    const untried = due.filter(
      ({ identity, manifest, scope }) =>
        !this.dryRuns.has(identity) && !(scope ? due : all).some((one) => defines(one.manifest, manifest)),
    );
    await mapRequests(untried, (item) =>
      this.tryOne(item, absent).catch((error: unknown) => {
        const final = error instanceof EndPass || (error instanceof KubeError && error.isPermanent);
        if (!final || this.move.purpose !== 'rollback') throw error;
        this.refused.set(item, error);
      }),
    );
    for (const item of due) refuseIfUnbatchable(this.move.steps, item, this.dryRuns.get(item.identity));
    for (const item of due) this.awaitFirstPods(item);
  }

  /** A workload that its controller has never seen would start all its pods on the new template, whatever the goal. */
  private awaitFirstPods(item: ManifestItem): void {
    const next = afterTemplateChange(item, this.dryRuns.get(item.identity));
    if (!next || goalIn(this.move, next)?.all !== false) return;
    if (valueAt(item.live, ['status', 'observedGeneration']) !== undefined) return;
    const reason = `${titleOf(next)}: its controller has not acted yet`;
    throw new EndPass('progressing', reason, { recheckMs: UNWATCHED_RECHECK_MS });
  }

  /** A workload whose template would change waits, unwritten, for the first batch that reaches it. */
  private isDeferred(item: ManifestItem): boolean {
    const next = afterTemplateChange(item, this.dryRuns.get(item.identity));
    return next !== undefined && !goalIn(this.move, next);
  }

  /** Readies a workload that exists: stamps it, holds it if its pods are to move in batches, and frees `replicas`. */
  private async prepare(writer: KubeWriter, item: Served): Promise<void> {
    const { client, move } = this;
    const { manifest, scope, live } = item;
    if (!live || !isWorkload(live)) return;
    const own = explicitSettings(withDefaultsRestored(item));
    const next = afterTemplateChange(item, this.dryRuns.get(item.identity));
    const goal = next && !isRolledByOwner(next) ? goalIn(move, next) : undefined;
    // One with no pods would be scaled up on its old template.
    const batched =
      next &&
      goal &&
      sizeOf(live) > 0 &&
      !rulesOf(next).rollsByItself(next, { ...ownSettings(next), ...own }, goal);
    const hold = batched === true || isBorrowed(live);
    const labels = stampOf(move);
    const held = hold ? (await moveWorkload(client, { workload: live, hold, own, labels })).workload : live;
    // Otherwise the server would drop the field, and the workload would fall to one pod before its autoscaler woke.
    const omitted = (valueAt(manifest, REPLICAS) ?? null) === null;
    const metadata = omitted ? releaseFieldsPatch(held, 'Apply', [REPLICAS]) : undefined;
    item.live = metadata || !hold ? await writer.patch(scope, held, { labels, metadata }) : held;
  }

  /** A workload that was deleted comes back with only new pods. In a partial step, these labels make status say so. */
  private async markOverrun(writer: KubeWriter, item: Served): Promise<void> {
    const { move } = this;
    const { live } = item;
    if (!live || !isWorkload(live) || move.from.revision === ORIGINAL) return;
    const step = admissionLabel(move, live, LABEL.step, INT32_MAX);
    if (!step[LABEL.step]) return;
    const body = { metadata: { labels: { ...step, [LABEL.base]: 'deleted' } } };
    item.live = await writer.patchByName<LiveObject>(item.scope, live.metadata.name, body, 'merge');
  }

  /** A rollback does not run an earlier Job again. A hook is a Job of the rollback's own. */
  private isSpent(item: ManifestItem, isHookRun: boolean): boolean {
    return this.move.purpose === 'rollback' && isJob(item.manifest) && !item.live && !isHookRun;
  }

  /** Applies them in order, each noted in the inventory before it is written. Sets each item's `live`. */
  async apply(items: ManifestItem[], hookMarks?: Record<string, string>): Promise<void> {
    const { objects, client, move } = this;
    const writable = items
      .filter(isServed)
      .filter((item) => !this.isDeferred(item) && !this.refused.has(item));
    const deleted = new Set(writable.filter(({ live, entry }) => !live && entry?.uid !== undefined));
    for (const tier of inTiers(writable, ({ manifest }) => manifest)) {
      const entries = tier.map(
        (item) => [item, entryBeforeApply(item, move, this.dryRuns.get(item.identity))] as const,
      );
      for (const [item, entry] of entries) objects.note(item, entry);
      const writer = await client.authorizeWrite(
        tier.flatMap(({ live }) => live ?? []),
        inventoryMemory(objects.inventory),
      );
      await mapRequests(entries, async ([item, entry]) => {
        if (item.live && this.replaced.has(item)) {
          await withObjectName(item.live, writer.delete(item.scope, item.live));
          item.live = undefined;
        }
        if (this.isSpent(item, hookMarks !== undefined)) return objects.note(item, spentEntry(item));
        const createdAtMs = item.live ? undefined : client.context.now();
        await this.prepare(writer, item);
        item.live = await this.send(item, writer, hookMarks);
        objects.note(item, entryAfterApply(item, entry, item.live, move, createdAtMs));
        if (deleted.has(item) && !hookMarks) await this.markOverrun(writer, item);
      }).finally(() => objects.save());
    }
  }
}
