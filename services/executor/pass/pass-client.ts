import type { Content } from '../../../shared/changes/content.ts';
import { titleOf } from '../../../shared/changes/object-identity.ts';
import type { Assignment } from '../../../shared/state/assignment.ts';
import { Discovery } from '../kube/discovery.ts';
import type { Kube } from '../kube/http.ts';
import type { KubeObject, Workload } from '../kube/objects.ts';
import { KubeReader } from '../kube/reader.ts';
import { KubeWriter } from '../kube/writer.ts';
import type { NextPulses } from '../watch/next-pulses.ts';
import type { PodCache } from '../watch/pod-cache.ts';
import { parkedSettings } from '../workload/kinds/deployment.ts';
import { workloadScope } from '../workload/read.ts';
import { borrowPatch } from '../workload/rules/settings.ts';
import type { WorkloadSnapshot } from '../workload/rules/snapshot.ts';
import { EndPass, type GuardOptions, type PassContext } from './cluster-driver.ts';
import { carriesFence, hasUnknownHistory, isPastFence, LABEL, labelOf, labelText } from './labels.ts';
import { Sightings } from './sightings.ts';

/** What a rollout's watches offer a pass. */
export interface PassWatches {
  /** Resolves at the next urgent watch event, or after the time. */
  nextChange(timeoutMs: number): Promise<void>;
  /** The workloads, if a watch has seen them all complete the step, so that they need not be read. */
  completed?: Workload[];
  pods?: PodCache;
  pulses?: NextPulses;
}

/** One pass over a real cluster. It can read freely. To write it needs `authorizeWrite`, which checks the fence. */
export class PassClient<C extends Content = Content> {
  readonly reader: KubeReader;
  readonly assignment: Assignment;
  private started = false;

  constructor(
    private readonly kube: Kube,
    readonly discovery: Discovery,
    readonly context: PassContext<Assignment, C>,
    readonly watches: PassWatches,
    readonly sightings = new Sightings(),
  ) {
    this.reader = new KubeReader(kube);
    this.assignment = context.assignment;
  }

  withContent(content: C): PassClient<C> {
    return new PassClient(
      this.kube,
      this.discovery,
      { ...this.context, content },
      this.watches,
      this.sightings,
    );
  }

  /** Notes from the stamps whether the step has begun. Ends a cautious pass if a stamp is from an unknown history. */
  checkStamps(objects: KubeObject[]): void {
    const { assignment } = this;
    this.started ||= objects.some((object) => carriesFence(object, assignment));
    const cautious = 'cautious' in assignment && assignment.cautious;
    const unknown = cautious && objects.find((object) => hasUnknownHistory(object, assignment));
    if (!unknown) return;
    throw new EndPass(
      'unknownHistory',
      `${titleOf(unknown)} was last written by a run that this Redis does not know: check the spec, then trigger the rollout`,
    );
  }

  /** Claims the workloads for the first writes to them: all, or none if another rollout has just claimed one. */
  claim(workloads: KubeObject[]): Promise<void> {
    return this.context.guard({ first: !this.started, claims: workloads.map(titleOf) });
  }

  /** Call after reading these objects and before writing to them, or to what belongs to them. */
  async authorizeWrite(objects: KubeObject[], remember?: GuardOptions['remember']): Promise<KubeWriter> {
    await this.context.guard({ first: !this.started, remember });
    const newer = objects.find((object) => isPastFence(object, this.assignment));
    if (newer) {
      throw new EndPass(
        'disturbed',
        `${titleOf(newer)} carries a newer stamp than Redis knows of, as after a restore or a failover: check it, then continue`,
        { reasonCode: 'NewerStamp' },
      );
    }
    this.started = true;
    return new KubeWriter(this.kube);
  }

  /** For writes that give no new pod any work, and so need no open window. */
  async authorizeCleanUp(): Promise<KubeWriter> {
    await this.context.guard();
    return new KubeWriter(this.kube);
  }

  /** Closes a pulse. This only stops pods from moving, so it needs no fence and does not wait for Redis. */
  park(snapshot: WorkloadSnapshot): Promise<Workload> {
    const { workload, own } = snapshot;
    const holder = labelOf(workload, LABEL.heldBy) ?? labelText(this.assignment.rollout);
    const patch = borrowPatch(workload, parkedSettings(snapshot), own, holder);
    return new KubeWriter(this.kube).patch(workloadScope(workload), workload, patch);
  }
}
