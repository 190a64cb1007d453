import { carriesFence } from '../pass/labels.ts';
import { WorkloadMover } from './mover.ts';
import { readChildren } from './read.ts';
import { nextWrite, rulesOf } from './rules/next-write.ts';

/** Moves a parked Deployment outside a pass. It makes one pulse or nothing, and leaves all else to the next pass. */
export class PulseMover extends WorkloadMover {
  async pulse(): Promise<void> {
    const { client, target, workload } = this;
    if (!carriesFence(workload, client.assignment)) return;
    const snapshot = this.snapshot(await readChildren(client, workload, { mayLag: true }));
    const next = nextWrite(snapshot, rulesOf(workload).countPods(snapshot), target);
    if (next.settings.paused !== false || snapshot.surged.length > 0) return;
    const patch = this.patchFor(next.settings, snapshot.base);
    if (patch && (await this.write(patch))) await this.park();
  }
}
