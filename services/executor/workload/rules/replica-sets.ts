import { byText } from '../../../../shared/base/values.ts';
import { isOwnedBy, type Pod, type Workload } from '../../kube/objects.ts';
import { isLive, isReady } from '../../kube/pods.ts';
import { type WorkloadSnapshot, sameTemplate, templateDigest } from './snapshot.ts';

export const replicasOf = (set: Workload | undefined): number => set?.spec.replicas ?? 0;
export const hasReplicas = (set: Workload): boolean => replicasOf(set) > 0;
export const totalReplicas = (sets: Workload[]): number =>
  sets.reduce((sum, set) => sum + replicasOf(set), 0);

/** Oldest first, in the controller's own order. */
export function byAge({ metadata: a }: Workload, { metadata: b }: Workload): number {
  return byText(a.creationTimestamp ?? '', b.creationTimestamp ?? '') || byText(a.name, b.name);
}

export function revisionNumberOf(set: Workload | undefined): number {
  return Number(set?.metadata.annotations?.['deployment.kubernetes.io/revision'] ?? 0);
}

/** The ReplicaSet of the wanted template, and the rest. */
export function splitReplicaSets({ replicaSets, template }: WorkloadSnapshot): {
  fresh: Workload | undefined;
  others: Workload[];
} {
  const fresh = replicaSets.toSorted(byAge).find((set) => sameTemplate(set.spec.template, template));
  return { fresh, others: replicaSets.filter((set) => set !== fresh) };
}

/** The ReplicaSet of the last finished template. */
export function baseReplicaSet({ replicaSets, base }: WorkloadSnapshot): Workload | undefined {
  return replicaSets.toSorted(byAge).find((set) => templateDigest(set.spec.template) === base);
}

/** Whether these are as many pods, and as many Ready ones, as each ReplicaSet says that it has. */
export function matchesStatus(pods: Pod[], sets: Workload[]): boolean {
  const matches = (set: Workload): boolean => {
    const own = pods.filter((pod) => isLive(pod) && isOwnedBy(pod, set));
    const { replicas = 0, readyReplicas = 0 } = set.status ?? {};
    return own.length === replicas && own.filter(isReady).length === readyReplicas;
  };
  return sets.length > 0 && sets.every(matches);
}
