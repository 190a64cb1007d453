import type { Content } from '../../../shared/changes/content.ts';
import { withCustomKind } from '../../../shared/changes/custom-kind.ts';
import { type PassJob, addPass } from '../../../shared/queues/queues.ts';
import type { Assignment } from '../../../shared/state/assignment.ts';
import type { Store } from '../../../shared/store/connection.ts';
import { readContent } from '../../../shared/store/content.ts';
import type { ClusterDriver } from '../pass/cluster-driver.ts';

interface Tracked {
  assignment: Assignment;
  content: Promise<Content>;
  wake?: { timer: NodeJS.Timeout; atMs: number };
}

/** Keeps a cluster's watches in line with its assignments, and turns what they see into passes. */
export class AssignmentTracker {
  private readonly tracked = new Map<string, Tracked>();
  private closed = false;

  constructor(
    private readonly store: Store,
    private readonly name: string,
    private readonly cluster: ClusterDriver,
    private readonly pass: (job: PassJob) => Promise<unknown>,
    private readonly onError: (error: unknown) => void,
  ) {}

  rollouts(): string[] {
    return [...this.tracked.keys()];
  }

  contentOf({ rollout, content, customKind }: Assignment): Promise<Content> {
    const tracked = this.tracked.get(rollout);
    return tracked?.assignment.content === content && !customKind
      ? tracked.content
      : readContent(this.store, content).then((read) => withCustomKind(read, customKind));
  }

  /** Starts the watches for the assignment, and returns its content. */
  async track(assignment: Assignment): Promise<Content> {
    const { rollout } = assignment;
    const before = this.tracked.get(rollout);
    if (before?.assignment.fence === assignment.fence) return before.content;
    const content = this.contentOf(assignment);
    if (this.closed) return content;
    const tracked: Tracked = { assignment, content, wake: before?.wake };
    this.tracked.set(rollout, tracked);
    const isCurrent = (): boolean => this.tracked.get(rollout) === tracked;
    try {
      const read = await content;
      if (isCurrent())
        this.cluster.watch(assignment, read, (within) =>
          within === 'ended' ? this.endStepNow(rollout) : this.wake(rollout, within),
        );
      return read;
    } catch (error) {
      if (isCurrent()) this.drop(rollout);
      throw error;
    }
  }

  drop(rollout: string): void {
    clearTimeout(this.tracked.get(rollout)?.wake?.timer);
    if (this.tracked.delete(rollout)) this.cluster.unwatch(rollout);
  }

  /** Queues a pass after `delayMs`, unless one is due sooner. */
  wake(rollout: string, delayMs: number): void {
    const tracked = this.tracked.get(rollout);
    const atMs = performance.now() + delayMs;
    if (!tracked || (delayMs > 0 && tracked.wake && tracked.wake.atMs <= atMs)) return;
    clearTimeout(tracked.wake?.timer);
    tracked.wake = undefined;
    if (delayMs > 0) {
      tracked.wake = { timer: setTimeout(() => this.wake(rollout, 0), delayMs), atMs };
      return;
    }
    // Jobs would pile up in memory while Redis is away, and every rollout gets a pass when it is back.
    if (this.store.redis.status !== 'ready') return;
    const { assignment } = tracked;
    const step =
      assignment.mode === 'move'
        ? { run: assignment.run, batch: assignment.steps[assignment.step]?.batch }
        : {};
    addPass(this.store, this.name, { rollout, ...step }).catch(this.onError);
  }

  /**
   * Runs a pass without the queue, because the next cluster waits for it. The queue prevents two passes from moving
   * one workload, but this pass has nothing left to move. If it fails, a queued pass follows and reports the cause.
   */
  private endStepNow(rollout: string): void {
    if (this.store.redis.status === 'ready')
      this.pass({ rollout, confirm: true }).catch(() => this.wake(rollout, 0));
  }

  close(): void {
    this.closed = true;
    for (const rollout of this.rollouts()) this.drop(rollout);
  }
}
