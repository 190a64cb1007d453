import { own } from '../base/values.ts';
import { type ClusterEdit, concerns } from '../engine/membership/cluster-edits.ts';
import { generationOf, specOf, type Stored } from '../resources/resource.ts';
import { versionsSeen } from '../state/rollout-state.ts';
import { readMark, settledMark } from '../state/settled-mark.ts';
import type { Store } from './connection.ts';
import { readFleetVersion, readKind, readResources } from './resources.ts';
import { ifUnchanged, type Write } from './scripts.ts';

/** Beyond this, matching every rollout against every Cluster would cost more than it saves. */
const MOST_CLUSTERS = 100;

/** Nothing if the resources are not all Clusters, or one that they replace cannot be read. */
async function readClusterEdits(store: Store, put: Stored[]): Promise<ClusterEdit[] | undefined> {
  const clusters = put.flatMap(({ resource, ...rest }) =>
    resource.kind === 'Cluster' ? { ...rest, resource } : [],
  );
  if (clusters.length === 0 || clusters.length > MOST_CLUSTERS || clusters.length < put.length)
    return undefined;
  const edits = await Promise.all(
    clusters.map(async (after) => {
      const { name } = after.resource.metadata;
      const { readable, unreadable } = await readKind(store, 'Cluster', name);
      return unreadable.length > 0 ? [] : { before: readable.get(name), after };
    }),
  );
  return edits.flat().length === put.length ? edits.flat() : undefined;
}

/** The writes by which the rollouts that an edit of Clusters does not concern stay settled at the fleet's next version. */
export async function keepSettled(store: Store, put: Stored[], nextVersion: string): Promise<Write[]> {
  const edits = await readClusterEdits(store, put);
  if (!edits) return [];
  const { redis, keys } = store;
  const [rollouts, marks, nudges, version] = await Promise.all([
    readResources(store, 'Rollout'),
    redis.hgetall(keys.marks),
    redis.hgetall(keys.nudges),
    readFleetVersion(store),
  ]);
  return [...rollouts].flatMap(([name, stored]): Write[] => {
    const mark = own(marks, name) ?? '';
    const { versions, onlySelects } = readMark(mark);
    const at = (fleet: string): string => versionsSeen(generationOf(stored), fleet, own(nudges, name));
    if (
      versions !== at(version) ||
      edits.some((edit) => concerns(edit, specOf(stored).clusters, onlySelects))
    )
      return [];
    // A planner may have started a run since the mark was read.
    return [ifUnchanged(keys.marks, name, mark, settledMark(at(nextVersion), onlySelects))];
  });
}
