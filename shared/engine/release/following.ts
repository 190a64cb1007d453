// Lets an idle rollout that follows its clusters take most reports without loading every cluster.
import { digest, same } from '../../base/digest.ts';
import type { Named } from '../../resources/match.ts';
import type { ClusterRecord } from '../../state/cluster-record.ts';
import { because } from '../../text/reasons.ts';
import { type ChangeSet, clusterIn, setCondition, updateRecord } from '../change-set.ts';
import { type ClusterInput, isNewCluster } from '../cluster-input.ts';

/** The names that a condition shows are taken from these. The sweep fills them up again. */
const NAMES_KEPT = 10;

function mayCatchUp({ state }: ChangeSet, { record }: ClusterInput): boolean {
  return state.good !== undefined && isNewCluster(record);
}

/** All that matters of a cluster's observation. Nothing if no held template waits there. */
function followedIn(changes: ChangeSet, cluster: ClusterInput): ClusterRecord['followed'] {
  const { source } = cluster.observation ?? {};
  const isQuiet = changes.spec.workloads?.hold && source?.waiting === 'none' && !mayCatchUp(changes, cluster);
  return source && !isQuiet ? { digest: digest(source), waiting: source.waiting } : undefined;
}

function whyIdle({ state }: ChangeSet): string | undefined {
  return state.conditions.find(({ type }) => type === 'Triggered')?.reason;
}

/** With the full state: notes what this decision has seen. */
export function startFollowing(changes: ChangeSet, clusters: Named[]): void {
  const behind: string[] = [];
  for (const { name } of clusters) {
    const cluster = clusterIn(changes, name);
    const followed = followedIn(changes, cluster);
    if (!same(followed, cluster.record?.followed)) updateRecord(changes, name, { followed });
    if (followed?.waiting !== 'all') behind.push(name);
  }
  const counted = { count: behind.length, names: behind.slice(0, NAMES_KEPT) };
  changes.state.following = { behind: whyIdle(changes) === 'NotAllWaiting' ? counted : undefined };
}

/** Takes note of one cluster. False if that needs the full state. */
function follow(changes: ChangeSet, name: string, cluster: ClusterInput): boolean {
  const { state } = changes;
  const { record } = cluster;
  const followed = followedIn(changes, cluster);
  if (!record || same(followed, record.followed)) return true;
  // The timer that ends the wait looks at every cluster.
  if (whyIdle(changes) === 'Settling') return !isNewCluster(record);
  // Only the first cluster to wait, and the last, change what is due.
  const { behind } = state.following ?? {};
  const before = record.followed?.waiting ?? 'none';
  const isUnaffected = behind
    ? before !== 'all'
    : before === 'none' && whyIdle(changes) === 'WorkloadsWaiting';
  if (!followed || followed.waiting === 'none' || !isUnaffected || !changes.spec.workloads) return false;
  updateRecord(changes, name, { followed });
  if (!behind || followed.waiting !== 'all') return true;
  const left = { count: behind.count - 1, names: behind.names.filter((one) => one !== name) };
  state.following = { behind: left };
  setCondition(changes, 'Triggered', false, because('NotAllWaiting', left.names, left.count));
  return left.count > 0;
}

export function followReports(changes: ChangeSet): void {
  for (const [name, cluster] of changes.input.clusters)
    if (!follow(changes, name, cluster)) changes.needsFullState = true;
}
