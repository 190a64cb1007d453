import * as z from 'zod';
import { isRecord } from '../../../shared/base/values.ts';
import { titleOf } from '../../../shared/changes/object-identity.ts';
import { decodeIfAny, encode } from '../../../shared/store/records.ts';
import { KubeError } from '../kube/errors.ts';
import { isObserved, type PodTemplate, type Workload } from '../kube/objects.ts';
import { worstProblem } from '../kube/pods.ts';
import { PassClient } from '../pass/pass-client.ts';
import { nextCustomWrite, whyStatusFallsShort } from './kinds/custom.ts';
import { MOST_TURNS, WorkloadMover } from './mover.ts';
import { readChildren } from './read.ts';
import type { WorkloadResult } from './result.ts';
import { customExposureWarning } from './rules/custom-exposure.ts';
import { isReleased, unreleasedPods } from './rules/exposure.ts';
import { rulesOf } from './rules/next-write.ts';
import { isBorrowed } from './rules/settings.ts';
import { type NextWrite, type PodCounts, sameTemplate, sizeOf } from './rules/snapshot.ts';

const fieldOf = ({ metadata }: Workload): string => `running ${metadata.name}`;
const Running = z.custom<PodTemplate>(isRecord);

/** The template that all its pods last had. A custom kind keeps no history that Tideway can read. */
export async function recallRunning(
  { context }: PassClient,
  workload: Workload,
): Promise<PodTemplate | undefined> {
  return decodeIfAny(Running, await context.recall(fieldOf(workload)), 'template');
}

/** The writes of one pass to a workload of a custom kind. */
export class CustomMover extends WorkloadMover {
  /** Remembers the template of a complete workload. Returns the last one that was remembered. */
  private async noteRunning(): Promise<PodTemplate | undefined> {
    const { client, workload } = this;
    const { template } = workload.spec;
    const running = await recallRunning(client, workload);
    // With no pods, it is complete on any template.
    const isKept = running && (sizeOf(workload) === 0 || sameTemplate(running, template));
    if (isKept || !rulesOf(workload).isComplete(workload)) return running;
    await client.context.guard({ remember: { [fieldOf(workload)]: encode(template) } });
    return template;
  }

  /** Whether it has a template that none of its pods has. A status may leave out a count of 0. */
  private isWaiting(running: PodTemplate | undefined, pods: PodCounts): boolean | undefined {
    const { workload } = this;
    const updated = workload.status?.updatedReplicas;
    if (sizeOf(workload) === 0 || !isObserved(workload)) return undefined;
    if (updated !== undefined) return updated === 0;
    if (running) return !sameTemplate(running, workload.spec.template);
    return pods.old.length > 0 && pods.updated.length === 0;
  }

  private async resultOf(next: NextWrite, running: PodTemplate | undefined): Promise<WorkloadResult> {
    const { client, target, workload } = this;
    const { goal, hold } = target;
    const size = sizeOf(workload);
    const { updatedReplicas: updated = 0, updatedReadyReplicas: ready = 0 } =
      (isObserved(workload) && workload.status) || {};
    const children = await readChildren(client, workload);
    const snapshot = {
      ...children,
      workload,
      own: this.own,
      template: workload.spec.template,
      nowMs: client.context.now(),
    };
    const counts = rulesOf(workload).countPods(snapshot);
    const pods = counts.updated;
    const worst = worstProblem(pods);
    const reason = [whyStatusFallsShort(workload, goal?.pods ?? size), worst?.reason]
      .filter(Boolean)
      .join('; ');
    const isNew = running !== undefined && !sameTemplate(running, workload.spec.template);
    // Pods can have it, if it was written while a step had the partition open.
    const awaitsRun = hold && isNew && !goal && size > 0 && !isReleased(workload);
    const leak = awaitsRun && updated > 0 ? unreleasedPods(workload, updated) : undefined;
    const overexposed = running && !isNew ? undefined : (leak ?? customExposureWarning(workload, target));
    return {
      title: titleOf(workload),
      progress: {
        kind: workload.kind,
        name: workload.metadata.name,
        size,
        goal: goal?.pods ?? 0,
        updated,
        ready,
      },
      problem: goal && !next.done ? { reason, broken: worst?.broken ?? false } : undefined,
      held: isBorrowed(workload) && updated < size,
      waiting: hold ? awaitsRun || this.isWaiting(running, counts) : undefined,
      pods,
      overexposed,
      exposure: overexposed,
    };
  }

  override async run(): Promise<WorkloadResult> {
    const { hold, goal } = this.target;
    // Before the write that holds it, after which its status is out of date.
    const running = hold || !goal?.all ? await this.noteRunning() : undefined;
    for (let turn = 1; ; turn++) {
      const next = nextCustomWrite(this.workload, this.pending, this.target);
      const patch = this.patchFor(next.settings, undefined);
      if (patch && turn > MOST_TURNS) throw new KubeError(409, `${titleOf(this.workload)} keeps changing`);
      if (patch) await this.write(patch);
      if (patch) continue;
      if (next.done || !isBorrowed(this.workload)) await this.releaseFields();
      return this.resultOf(next, running);
    }
  }
}
