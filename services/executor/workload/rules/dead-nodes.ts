import { valueAt } from '../../../../shared/base/values.ts';
import { counted } from '../../../../shared/text/phrases.ts';
import { type Condition, conditionOf, type KubeObject, type Pod, type Workload } from '../../kube/objects.ts';
import { hasEnded, statusesOf } from '../../kube/pods.ts';

export interface KubeNode extends KubeObject {
  status?: { conditions?: Condition[] };
}

/** A node that goes down this soon after it got a new pod may have been taken down by it, as by a broken CNI. */
const SUSPECT_MS = 600_000;

/** A DaemonSet's pod that is not bound yet names its node in its affinity. */
export function nodeOf({ spec }: Pod): string | undefined {
  const terms = [
    'affinity',
    'nodeAffinity',
    'requiredDuringSchedulingIgnoredDuringExecution',
    'nodeSelectorTerms',
  ];
  const pinned = valueAt(spec, [...terms, 0, 'matchFields', 0, 'values', 0]);
  return spec.nodeName ?? (typeof pinned === 'string' ? pinned : undefined);
}

/** A node that is not Ready, and whether its DaemonSet pod started shortly before. */
export interface DeadNode {
  name: string;
  isSuspect: boolean;
}

export function deadNodeOf(node: KubeNode, pod: Pod): DeadNode | undefined {
  const ready = conditionOf(node, 'Ready');
  if (!ready || ready.status === 'True') return undefined;
  const hasRun = statusesOf(pod).some(({ state, restartCount }) => state?.running || restartCount > 0);
  const upMs = Date.parse(ready.lastTransitionTime ?? '') - Date.parse(pod.metadata.creationTimestamp ?? '');
  return { name: node.metadata.name, isSuspect: hasRun && !(upMs >= SUSPECT_MS) };
}

export function skippedNodesWarning(nodes: DeadNode[] = []): string | undefined {
  return nodes.length > 0 ? `${deadNodesText(nodes)}, so no pod was updated there` : undefined;
}

export function deadNodesText(nodes: DeadNode[]): string {
  const names = nodes.map(({ name }) => name).sort();
  const more = names.length > 5 ? ` and ${names.length - 5} more` : '';
  return names.length === 1
    ? `node ${names[0]} is not Ready`
    : `nodes ${names.slice(0, 5).join(', ')}${more} are not Ready`;
}

/** How many nodes keep a DaemonSet's pod though it does not count them, as under a `NoSchedule` taint. */
export const misscheduledOf = ({ status }: Workload): number => status?.numberMisscheduled ?? 0;

/** How many of those nodes are alive. Kubernetes taints a dead node, unless the DaemonSet tolerates that. */
export function uncountedNodes(workload: Workload, deadNodes: DeadNode[] = []): number {
  return Math.max(0, misscheduledOf(workload) - deadNodes.length);
}

/** How many of a DaemonSet's pods are on deleted nodes. `pods` includes those that are terminating. */
export function countOrphans(workload: Workload, pods: Pod[]): number {
  const nodes = new Set(pods.filter((pod) => !hasEnded(pod)).map(nodeOf));
  return Math.max(0, nodes.size - (workload.status?.desiredNumberScheduled ?? 0) - misscheduledOf(workload));
}

/** Such pods look Ready until Kubernetes removes them, about a minute later. So nobody can tell how many pods serve. */
export function orphansText(orphans = 0): string | undefined {
  return orphans > 0
    ? `waiting for Kubernetes to remove ${counted(orphans, 'pod')} of deleted nodes`
    : undefined;
}
