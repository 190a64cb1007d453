import { customKindOf } from '../kube/custom-kinds.ts';
import type { Workload } from '../kube/objects.ts';
import { PassClient } from '../pass/pass-client.ts';
import { CustomMover } from './custom-mover.ts';
import { WorkloadMover, type WorkloadTarget } from './mover.ts';
import { PulseMover } from './next-pulse.ts';
import type { WorkloadResult } from './result.ts';

/** Moves the workload as far towards its goal as it can go now. Returns the result, and the object as it was left. */
export async function moveWorkload(
  client: PassClient,
  target: WorkloadTarget,
): Promise<WorkloadResult & { workload: Workload }> {
  const mover = new (customKindOf(target.workload) ? CustomMover : WorkloadMover)(client, target);
  const result = await mover.run();
  const { workload } = mover;
  const { goal, hold, undoing, own } = target;
  const isParked = workload.kind === 'Deployment' && !customKindOf(workload) && workload.spec.paused;
  if (isParked && goal?.all === false && result.problem)
    client.watches.pulses?.add(workload, (now) =>
      new PulseMover(client, { workload: now, goal, hold, undoing, own }).pulse(),
    );
  return { ...result, workload };
}
