// The writes to a Deployment's ReplicaSets and their pods, which its own spec cannot express.
import type { Workload } from '../kube/objects.ts';
import { scopeOf } from '../kube/paths.ts';
import type { PassClient } from '../pass/pass-client.ts';
import { isScaling } from './kinds/deployment.ts';
import { readChildren, type Children } from './read.ts';
import { rulesOf } from './rules/next-write.ts';
import type { NextWrite, PodCounts, WorkloadSnapshot } from './rules/snapshot.ts';
import { attachPod, detachPod } from './surge.ts';

/** Whether Tideway itself is to choose pods, which it does only from a fresh list. */
export function touchesPods({ surged }: WorkloadSnapshot, { scale, detach, evict }: NextWrite): boolean {
  return Boolean(scale || detach?.length || evict?.length || surged.length);
}

/** Detaches or scales as the rules ask, and attaches the pods that they no longer need. True if it wrote. */
export async function giveBack(
  client: PassClient,
  { workload, surged }: WorkloadSnapshot,
  { scale, detach }: NextWrite,
): Promise<boolean> {
  const attach = detach ? [] : surged;
  if (!scale && !detach?.length && attach.length === 0) return false;
  const writer = await client.authorizeWrite([workload]);
  for (const pod of attach) await attachPod(client, writer, pod);
  for (const pod of detach ?? []) await detachPod(client, writer, workload, pod);
  if (scale) {
    const fields = { spec: { replicas: scale.replicas } };
    await writer.patch(scopeOf('ReplicaSet', workload.metadata.namespace), scale.set, { fields });
  }
  return true;
}

/** Repairs and deletes the ReplicaSets that would mislead the controller. True if it wrote. */
export async function cleanUpReplicaSets(
  client: PassClient,
  snapshot: WorkloadSnapshot,
  counts: PodCounts,
): Promise<boolean> {
  const { workload, own } = snapshot;
  const { fix = [], remove = [] } = rulesOf(workload).cleanUp?.(snapshot, counts) ?? {};
  if (fix.length + remove.length === 0) return false;
  const writer = await client.authorizeWrite([workload]);
  const scope = scopeOf('ReplicaSet', workload.metadata.namespace);
  const fields = { spec: { minReadySeconds: own.minReadySeconds } };
  for (const set of fix) await writer.patch(scope, set, { fields });
  for (const set of remove) await writer.delete(scope, set);
  return true;
}

/** A ReplicaSet that gets a detached pod back before it has seen its new size deletes a Ready pod. So this waits, up to 5 s. */
export async function readWhenScaled(
  client: PassClient,
  workload: Workload,
  mayLag: boolean,
  snapshotOf: (read: Children) => WorkloadSnapshot,
): Promise<WorkloadSnapshot> {
  for (const untilMs = client.context.now() + 5000; ; await client.watches.nextChange(50)) {
    const snapshot = snapshotOf(await readChildren(client, workload, { mayLag }));
    if (!snapshot.surged.length || !isScaling(snapshot) || client.context.now() >= untilMs) return snapshot;
  }
}
