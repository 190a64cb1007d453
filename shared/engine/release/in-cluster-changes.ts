// Changes that are made in the clusters, and that Tideway only paces: held templates, and followed configs.
import { rendererOf, traitsOf } from '../../changes/registry.ts';
import type { Named } from '../../resources/match.ts';
import type { Reason } from '../../state/reason.ts';
import { because } from '../../text/reasons.ts';
import { type ChangeSet, clusterIn, updateRecord } from '../change-set.ts';
import { isNewCluster } from '../cluster-input.ts';
import { assignRest } from '../run/assignments.ts';
import { keepStored } from '../run/history.ts';
import { desiredSpec } from './desired.ts';
import type { NoRun } from './due-run.ts';
import type { ClusterRenderer } from './create-release.ts';
import { keepContent } from './keep-content.ts';

/** Edits to a followed config that come closer together than this make one run. */
export const SETTLE_MS = 3000;

/** Under `hold`, a run is due when every workload of every cluster waits with a template that has had none. */
export function whyTemplatesWait(
  changes: ChangeSet,
  clusters: Named[],
  render: ClusterRenderer,
): Reason | undefined {
  const waiting = ({ name }: Named): string =>
    clusterIn(changes, name).observation?.source?.waiting ?? 'none';
  const ready = clusters.filter((cluster) => waiting(cluster) !== 'none');
  if (ready.length === 0) return because('NoneWaiting');
  if (ready.every((cluster) => clusterIn(changes, cluster.name).record?.offered === render(cluster).revision))
    return because('AlreadyTried');
  if (changes.spec.triggerPolicy === 'Manual') return because('WorkloadsWaiting', 'templates');
  const behind = clusters.filter((cluster) => waiting(cluster) !== 'all').map(({ name }) => name);
  return behind.length > 0 ? because('NotAllWaiting', behind) : undefined;
}

/** The config that a cluster has when it is first seen counts as finished there. */
export function acceptFirstSeenConfigs(changes: ChangeSet, clusters: Named[], render: ClusterRenderer): void {
  for (const cluster of clusters) {
    const { record, observation } = clusterIn(changes, cluster.name);
    if (!observation?.source || record?.offered !== undefined || !isNewCluster(record)) continue;
    const rendering = render(cluster);
    keepContent(changes, rendering, cluster.name);
    keepStored(changes, rendering.revision, changes.state.serial);
    updateRecord(changes, cluster.name, { offered: rendering.revision, finished: rendering.revision });
  }
}

/** A run for a followed config is due once its edits have settled. */
export function whyEditsWait(
  changes: ChangeSet,
  clusters: Named[],
  render: ClusterRenderer,
): NoRun | undefined {
  let editedAtMs: number | undefined;
  for (const cluster of clusters) {
    const { record, observation } = clusterIn(changes, cluster.name);
    if (observation?.source && record?.offered !== render(cluster).revision)
      editedAtMs = Math.max(editedAtMs ?? 0, Math.min(observation.source.sinceMs, changes.nowMs));
  }
  if (editedAtMs === undefined) return because('NoEdit');
  if (changes.spec.triggerPolicy === 'Manual') return because('WorkloadsWaiting', 'edit');
  const untilMs = editedAtMs + SETTLE_MS;
  return untilMs > changes.nowMs ? { ...because('Settling'), untilMs } : undefined;
}

/** Has every selected cluster watch for such a change while it is not in a run. */
export function watchForChanges(changes: ChangeSet, clusters: Named[]): void {
  const spec = desiredSpec(changes);
  const follows = traitsOf(spec).follows !== undefined;
  const render = rendererOf(spec);
  for (const cluster of clusters) {
    const assigned = clusterIn(changes, cluster.name).record?.assigned;
    if ((!follows && !assigned?.follows) || assigned?.serial !== undefined) continue;
    const rendering = render(cluster);
    if (assigned?.mode === 'rest' && assigned.revision === rendering.revision) continue;
    keepContent(changes, rendering, cluster.name);
    keepStored(changes, rendering.revision, changes.state.serial);
    assignRest(changes, cluster.name, { revision: rendering.revision, follows });
    changes.passes.set(cluster.name, {});
  }
}
