import { mapBounded } from '../../../shared/base/concurrency.ts';
import { byText } from '../../../shared/base/values.ts';
import { labelsOf } from '../../../shared/changes/object-identity.ts';
import { AppsKind, type Manifest } from '../../../shared/resources/change.ts';
import { type Named, type Selector, selectorText, selects } from '../../../shared/resources/match.ts';
import { type CustomKind, customKindOf } from '../kube/custom-kinds.ts';
import {
  isOwnedBy,
  type ControllerRevision,
  type KubeObject,
  type Pod,
  type Workload,
} from '../kube/objects.ts';
import { scopeOf, type Scope } from '../kube/paths.ts';
import { isLive, isReady } from '../kube/pods.ts';
import { KubeReader } from '../kube/reader.ts';
import { LABEL, labelOf, labelText } from '../pass/labels.ts';
import type { PassClient } from '../pass/pass-client.ts';
import type { WatchSpec } from '../watch/rollout-watches.ts';
import { countOrphans, type DeadNode, deadNodeOf, type KubeNode, nodeOf } from './rules/dead-nodes.ts';
import { rulesOf } from './rules/next-write.ts';
import { matchesStatus } from './rules/replica-sets.ts';
import { isBorrowed } from './rules/settings.ts';
import { sizeOf, type WorkloadSnapshot } from './rules/snapshot.ts';
import { type ChildKind, FEW_WORKLOADS } from './shared-lists.ts';

/** How many requests one pass has in flight for the things of one list. */
const REQUESTS_AT_ONCE = 16;
/** From this size on, keeping a workload's pods is cheaper than listing them in each pass. */
const MANY_PODS = 50;

export interface WorkloadChoice {
  names?: string[];
  selector?: Selector;
}

export function customScope(custom: CustomKind, namespace: string | undefined): Scope {
  const { apiVersion, kind, plural } = custom;
  return { apiVersion, kind, plural, namespace, custom };
}

export function workloadScope(workload: KubeObject): Scope {
  const { kind, metadata } = workload;
  const custom = customKindOf(workload);
  if (custom) return customScope(custom, metadata.namespace);
  return scopeOf(AppsKind.parse(kind), metadata.namespace);
}

export function namedOf({ metadata }: KubeObject | Manifest): Named {
  return { name: metadata.name, labels: labelsOf({ metadata }) };
}

/** The chosen workloads of a kind, by name. */
export async function readWorkloads(
  reader: KubeReader,
  ofKind: Scope,
  { names, selector }: WorkloadChoice,
): Promise<Workload[]> {
  const scope = { ...ofKind, labels: selector && selectorText(selector) };
  const wanted = names && new Set(names);
  const found =
    wanted && wanted.size <= FEW_WORKLOADS
      ? await mapRequests([...wanted], (name) => reader.get<Workload>(scope, name))
      : await reader.list<Workload>(scope);
  const there = found.flatMap((one) => (one && (wanted?.has(one.metadata.name) ?? true) ? one : []));
  return presentInOrder(there.filter(({ metadata }) => selects(selector ?? {}, metadata.labels)));
}

export function presentInOrder(workloads: Workload[]): Workload[] {
  return workloads
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .sort((a, b) => byText(a.metadata.name, b.metadata.name));
}

export type Children = Pick<
  WorkloadSnapshot,
  'pods' | 'surged' | 'mayLag' | 'replicaSets' | 'revisions' | 'deadNodes' | 'orphans'
>;

/** Only the nodes of pods that are not Ready are read. A dead node's pod stays Terminating once it is deleted. */
async function readDeadNodes(reader: KubeReader, pods: Pod[]): Promise<DeadNode[]> {
  const byNode = new Map(pods.filter((pod) => !isReady(pod)).map((pod) => [nodeOf(pod), pod]));
  const found = await mapRequests([...byNode], async ([name, pod]) => {
    const node = name && (await reader.getIfAllowed<KubeNode>(scopeOf('Node', undefined), name));
    return (node && deadNodeOf(node, pod)) || [];
  });
  return found.flat();
}

export async function readReplicaSets(reader: KubeReader, workload: Workload): Promise<Workload[]> {
  const sets = await reader.list<Workload>(childScope('ReplicaSet', workload));
  return sets.filter((set) => isOwnedBy(set, workload));
}

export function childScope(kind: ChildKind, workload: Workload): Scope {
  return scopeOf(kind, workload.metadata.namespace, workload.spec.selector);
}

/**
 * A workload's live pods, and the ReplicaSets or ControllerRevisions that say what each was made from. With `mayLag`,
 * the pods of a large workload can come from its watch, and those of many from a list that they share.
 */
export async function readChildren(
  client: Pick<PassClient, 'reader' | 'assignment' | 'sightings'> & Partial<Pick<PassClient, 'watches'>>,
  workload: Workload,
  { withRevisions = true, mayLag = false } = {},
): Promise<Children> {
  const { reader, assignment, sightings, watches } = client;
  const { history } = rulesOf(workload);
  const cache = mayLag && sizeOf(workload) >= MANY_PODS ? watches?.pods : undefined;
  const shared = mayLag && !isBorrowed(workload) ? sightings.sharedLists(reader) : undefined;
  const list = <T extends KubeObject>(kind: ChildKind): Promise<T[]> =>
    shared?.read(kind, workload) ?? reader.list(childScope(kind, workload));
  const listOwned = async <T extends KubeObject>(kind: ChildKind): Promise<T[]> =>
    (await list<T>(kind)).filter((one) => isOwnedBy(one, workload));
  const listPods = (): Promise<Pod[]> => list('Pod');
  const readingSets = history === 'ReplicaSet' ? listOwned<Workload>(history) : [];
  // A status does not show a restart, which would break a soak.
  const soaks = assignment.mode === 'move' && assignment.soaks;
  const confirms = async (pods: Pod[]): Promise<boolean> => !soaks && matchesStatus(pods, await readingSets);
  const [pods, replicaSets, revisions] = await Promise.all([
    cache?.read(childScope('Pod', workload), listPods, confirms) ?? listPods(),
    readingSets,
    history === 'ControllerRevision' && withRevisions ? listOwned<ControllerRevision>(history) : [],
  ]);
  const owners = [workload, ...replicaSets];
  // A custom kind may own its pods through objects of its own.
  const live = pods.filter(
    (pod) => isLive(pod) && (history === 'none' || owners.some((owner) => isOwnedBy(pod, owner))),
  );
  sightings.notePods(workload, live);
  const daemons =
    workload.kind === 'DaemonSet' && history !== 'none'
      ? pods.filter((pod) => isOwnedBy(pod, workload))
      : undefined;
  return {
    pods: live.filter((pod) => labelOf(pod, LABEL.surge) === undefined),
    surged: live.filter((pod) => labelOf(pod, LABEL.surge) === labelText(assignment.rollout)),
    mayLag: cache !== undefined || shared?.has(workload),
    replicaSets,
    revisions,
    deadNodes: daemons && (await readDeadNodes(reader, daemons)),
    orphans: daemons && countOrphans(workload, daemons),
  };
}

/** Makes the requests for a list of things, a few at a time. */
export function mapRequests<T, R>(items: T[], request: (item: T) => Promise<R>): Promise<R[]> {
  return mapBounded(items, REQUESTS_AT_ONCE, request);
}

/** A field selector takes only one name, so several are picked out of the kind's stream. */
export function workloadWatch(ofKind: Scope, { names, selector }: WorkloadChoice): WatchSpec {
  return {
    scope: {
      ...ofKind,
      labels: selector && selectorText(selector),
      name: names?.length === 1 ? names[0] : undefined,
    },
    depth: 'objects',
    concerns: ({ metadata }) => names?.includes(metadata.name) ?? true,
  };
}
