import type { Workload } from '../kube/objects.ts';

type Pulse = (now: Workload) => Promise<void>;

/**
 * The pulses that the last pass would have made, had more pods been Ready. One is made straight from the watch, which
 * saves the round trips of a job. That pass checked everything else, so the Deployment must be as it left it.
 */
export class NextPulses {
  private readonly awaited = new Map<string, { left: Workload; pulse: Pulse }>();
  private underWay: Promise<unknown> = Promise.resolve();

  add(left: Workload, pulse: Pulse): void {
    this.awaited.set(left.metadata.uid, { left, pulse });
  }

  /** Makes the pulse if this version of the Deployment calls for it. A failure is left for the next pass to meet. */
  onWorkload(now: Workload): void {
    const { left, pulse } = this.awaited.get(now.metadata.uid) ?? {};
    if (!left || !pulse || now.metadata.generation !== left.metadata.generation) return;
    if ((now.status?.readyReplicas ?? 0) <= (left.status?.readyReplicas ?? 0)) return this.add(now, pulse);
    this.awaited.delete(now.metadata.uid);
    this.underWay = Promise.allSettled([this.underWay, pulse(now)]).then(() => {});
  }

  /** Resolves once no pulse is being made. */
  async cancel(): Promise<void> {
    this.awaited.clear();
    await this.underWay;
  }
}
