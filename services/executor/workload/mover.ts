import { titleOf } from '../../../shared/changes/object-identity.ts';
import { KubeError } from '../kube/errors.ts';
import { releaseFieldsPatch, type Path } from '../kube/field-managers.ts';
import type { Fields, PodTemplate, Workload } from '../kube/objects.ts';
import type { Patch } from '../kube/writer.ts';
import {
  carriesFence,
  isStampedBy,
  LABEL,
  labelChanges,
  labelOf,
  labelText,
  stampOf,
  type LabelPatch,
} from '../pass/labels.ts';
import type { PassClient } from '../pass/pass-client.ts';
import { isPulseDue, isPulsing } from './kinds/deployment.ts';
import { mapRequests, readReplicaSets, workloadScope, type Children } from './read.ts';
import { cleanUpReplicaSets, giveBack, readWhenScaled, touchesPods } from './replica-sets.ts';
import { type WorkloadResult, workloadResult } from './result.ts';
import { exposureWarning, findBase, waitingBase } from './rules/exposure.ts';
import { admissionLabel } from './rules/goal.ts';
import { withTemplatePatch } from './rules/merge-template.ts';
import { nextWrite, rulesOf, type Intent } from './rules/next-write.ts';
import {
  borrowedSettings,
  borrowPatch,
  isBorrowed,
  isTampered,
  ownSettings,
  settingPaths,
  type Settings,
} from './rules/settings.ts';
import {
  sameTemplate,
  sizeOf,
  type NextWrite,
  type PodCounts,
  type WorkloadSnapshot,
} from './rules/snapshot.ts';

/** What to do with one workload. */
export interface WorkloadTarget extends Intent {
  workload: Workload;
  /** The template that it should have, and the strategic merge patch that gives it that. */
  change?: { template: PodTemplate; patch: Fields };
  labels?: LabelPatch;
  /** What to remember before the first write. */
  remember?: Record<string, string>;
  /** Settings that its manifest spells out, which it gets when it is handed back. */
  own?: Settings;
  /** Fields that Tideway only puts back, and so leaves to their owner afterwards. */
  releasesFields?: Path[];
}

/** `template` is a strategic merge patch. */
type WorkloadPatch = Patch & { template?: Fields };

/** A controller answers a pulse in about 50 ms. For one that is later than this, the next pass goes on waiting. */
const PULSE = { waitMs: 5000, firstLookMs: 25, lastLookMs: 400 };
const LATE_CONTROLLER: NextWrite = { settings: {}, waits: 'its controller has not acted yet' };
const RECHECK_MS = { budget: 2000, unfinished: 50 };
export const MOST_TURNS = 12;
const UNREAD: Children = { pods: [], surged: [], replicaSets: [], revisions: [] };

const isEmpty = (record: object | undefined): boolean => Object.keys(record ?? {}).length === 0;

/** The writes of one pass to one workload. It keeps the workload as the last write left it. */
export class WorkloadMover {
  protected readonly client: PassClient;
  protected readonly target: WorkloadTarget;
  private template: PodTemplate;
  private exposure: string | undefined;
  workload: Workload;

  constructor(client: PassClient, target: WorkloadTarget) {
    this.client = client;
    this.target = target;
    this.workload = target.workload;
    this.template = target.change?.template ?? target.workload.spec.template;
  }

  protected get own(): Settings {
    return { ...ownSettings(this.workload), ...this.target.own };
  }

  protected get pending(): boolean {
    return !sameTemplate(this.workload.spec.template, this.template);
  }

  protected snapshot(children: Children): WorkloadSnapshot {
    const { workload, own, template, target, client } = this;
    const found = { ...children, workload, own, template, nowMs: client.context.now() };
    const labelled = labelOf(workload, LABEL.base);
    const begins = target.goal?.all === false && !(labelled && carriesFence(workload, client.assignment));
    const waiting = target.hold && !target.goal && labelled === undefined ? waitingBase(found) : undefined;
    return { ...found, base: begins ? findBase(found) : (labelled ?? waiting) };
  }

  /** Reads the workload again. If another writer changed more than its status, the pass starts over. */
  private async reread(): Promise<void> {
    const { workload } = this;
    const now = await this.client.reader.get<Workload>(workloadScope(workload), workload.metadata.name);
    const intact =
      now?.metadata.uid === workload.metadata.uid &&
      sameTemplate(now.spec.template, workload.spec.template) &&
      [LABEL.rollout, LABEL.fence].every((label) => labelOf(now, label) === labelOf(workload, label)) &&
      sizeOf(now) === sizeOf(workload) &&
      isTampered(now) === isTampered(workload);
    if (!intact) throw new KubeError(409, `${titleOf(workload)} was changed by another writer`);
    this.workload = now;
  }

  /** `base` is the last finished template to keep on record, if any. */
  protected patchFor(settings: Settings, base: string | undefined): WorkloadPatch | undefined {
    const { workload, target, pending } = this;
    const { assignment } = this.client;
    const { labels, fields } = borrowPatch(workload, settings, this.own, labelText(assignment.rollout));
    const writes = pending || !isEmpty(labels) || !isEmpty(fields);
    // Out of a run, a stamp is written only along with something else, and never over another rollout's.
    const free = isStampedBy(workload, assignment) || labelOf(workload, LABEL.rollout) === undefined;
    // A move's stamp says that its step has begun, so a write that only keeps the pods in place has none.
    const steps = target.goal !== undefined && assignment.mode === 'move';
    const marks = labelChanges(workload, {
      ...((assignment.mode === 'move' ? steps : writes && free) && stampOf(assignment)),
      ...(steps && admissionLabel(assignment, workload)),
      [LABEL.base]: base ?? null,
      [LABEL.undone]: null,
      ...target.labels,
    });
    if (!writes && isEmpty(marks)) return undefined;
    return { labels: { ...labels, ...marks }, fields, template: pending ? target.change?.patch : undefined };
  }

  /** Takes the workload from a write's answer. Returns false if the workload had changed since it was read. */
  private async adopt(written: Promise<Workload>): Promise<boolean> {
    try {
      this.workload = await written;
      return true;
    } catch (error) {
      if (!(error instanceof KubeError && error.isOutdated)) throw error;
      await this.reread();
      return false;
    }
  }

  protected async write({ template, ...patch }: WorkloadPatch): Promise<boolean> {
    const { workload } = this;
    const writer = await this.client.authorizeWrite([workload], this.target.remember);
    const templated = template && withTemplatePatch(workload, patch.fields ?? {}, template);
    const body = { ...patch, fields: templated?.fields ?? patch.fields };
    const wrote = await this.adopt(writer.patch(workloadScope(workload), workload, body, templated?.type));
    // Admission may have rewritten the template, and what the server kept is what the pods will have.
    if (wrote && templated) this.template = this.workload.spec.template;
    return wrote;
  }

  /** Parks an open pulse, once the controller has carried it out if it is still wanted. False if it stays open. */
  protected async park(): Promise<boolean> {
    const { client, target } = this;
    const untilMs = client.context.now() + PULSE.waitMs;
    for (let lookMs = PULSE.firstLookMs; isPulsing(this.workload) && isBorrowed(this.workload);) {
      const replicaSets = await readReplicaSets(client.reader, this.workload);
      await this.reread();
      const { workload } = this;
      const snapshot = { ...this.snapshot({ ...UNREAD, replicaSets }), template: workload.spec.template };
      const wanted = !this.pending && carriesFence(workload, client.assignment) ? target.goal : undefined;
      if (wanted && isPulseDue(snapshot, wanted)) {
        if (client.context.now() >= untilMs) return false;
        await client.watches.nextChange(lookMs);
        lookMs = Math.min(lookMs * 1.5, PULSE.lastLookMs);
      } else if (isPulsing(workload)) {
        await this.adopt(client.park(snapshot));
      }
    }
    return true;
  }

  /** Otherwise the owner's next server-side apply would conflict with Tideway. */
  protected async releaseFields(): Promise<void> {
    for (let tries = 0; tries < MOST_TURNS; tries++) {
      const { workload } = this;
      const returned = settingPaths(workload).flatMap(([name, path]) =>
        name in borrowedSettings(workload) ? [] : [path],
      );
      const metadata = releaseFieldsPatch(workload, 'Update', [
        ...returned,
        ...(this.target.releasesFields ?? []),
      ]);
      if (!metadata || (await this.write({ metadata }))) return;
    }
  }

  /** A paused Deployment never gets its first ReplicaSet, so one that has none is left alone until it has. */
  private async awaitFirstPods(snapshot: WorkloadSnapshot, counts: PodCounts): Promise<WorkloadResult> {
    const { workload } = this;
    if (isBorrowed(workload)) await this.write(borrowPatch(workload, {}, this.own, ''));
    return this.result(snapshot, counts, LATE_CONTROLLER);
  }

  private result(
    snapshot: WorkloadSnapshot,
    counts: Omit<PodCounts, 'moved'>,
    next: NextWrite,
  ): WorkloadResult {
    const now = { ...snapshot, workload: this.workload };
    return { ...workloadResult(now, counts, this.target, next), exposure: this.exposure };
  }

  /** A plain step begins with one patch and ends with one status, and needs no look at pods for either. */
  private async tryPlainStep(): Promise<WorkloadResult | undefined> {
    const { workload, target, pending } = this;
    const { assignment } = this.client;
    const rules = rulesOf(workload);
    const size = sizeOf(workload);
    const soaks = assignment.mode === 'move' && assignment.soaks;
    const plain = pending
      ? target.goal && rules.rollsByItself(workload, this.own, target.goal)
      : rules.isComplete(workload) && !soaks && target.goal?.all !== false;
    if (!plain || target.hold || isBorrowed(workload)) return undefined;
    const patch = this.patchFor({}, target.goal ? undefined : labelOf(workload, LABEL.base));
    if (patch && !(await this.write(patch))) return undefined;
    await this.releaseFields();
    const ready = pending ? 0 : size;
    const counts = { size, updated: [], old: [], ready };
    const { progress, ...result } = this.result(this.snapshot(UNREAD), counts, {
      settings: {},
      done: !pending,
    });
    return { ...result, progress: progress && { ...progress, updated: ready } };
  }

  async run(): Promise<WorkloadResult> {
    const { client, target } = this;
    for (let turn = 1, mayLag = true; ; turn++) {
      const pulsing = !(await this.park());
      const quick = await this.tryPlainStep();
      if (quick) return quick;
      const snapshot = await readWhenScaled(client, this.workload, mayLag, (read) => this.snapshot(read));
      const counts = rulesOf(this.workload).countPods(snapshot);
      this.exposure ??= exposureWarning(snapshot, counts, target);
      if (pulsing) return this.result(snapshot, counts, { ...LATE_CONTROLLER, recheck: true });
      if (rulesOf(this.workload).history === 'ReplicaSet' && snapshot.replicaSets.length === 0)
        return this.awaitFirstPods(snapshot, counts);
      const next = nextWrite(snapshot, counts, target);
      if (turn > MOST_TURNS)
        return { ...this.result(snapshot, counts, { settings: {} }), recheckMs: RECHECK_MS.unfinished };
      if (snapshot.mayLag && touchesPods(snapshot, next)) {
        mayLag = false;
        continue;
      }
      // Before the patch, which may hand the workload back, after which no pass looks at its pods.
      if (await giveBack(client, snapshot, next)) continue;
      const finished = counts.moved && target.goal?.all === true;
      const patch = this.patchFor(next.settings, finished ? undefined : snapshot.base);
      if (patch) {
        await this.write(patch);
        continue;
      }
      if (await cleanUpReplicaSets(client, snapshot, counts)) continue;
      if (next.done || !isBorrowed(this.workload)) await this.releaseFields();
      const result = this.result(snapshot, counts, next);
      if (!next.evict?.length) return result;
      const writer = await client.authorizeWrite([this.workload]);
      const refusals = await mapRequests(next.evict, (pod) => writer.evict(pod));
      const reason = refusals.find(Boolean);
      return reason
        ? { ...result, problem: { reason, broken: false }, recheckMs: RECHECK_MS.budget }
        : result;
    }
  }
}
