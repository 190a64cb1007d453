import type { ContentOf } from '../../../../shared/changes/content.ts';
import { isHook } from '../../../../shared/changes/hooks.ts';
import { titleOf } from '../../../../shared/changes/object-identity.ts';
import type { Step } from '../../../../shared/state/assignment.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Workload } from '../../kube/objects.ts';
import type { PassResult } from '../../pass/cluster-driver.ts';
import { readPodsByTemplate } from '../../workload/pods-by-template.ts';
import { mapRequests, namedOf } from '../../workload/read.ts';
import { combineResults, progressAtRest } from '../../workload/result.ts';
import { batchesMatching } from '../../workload/rules/goal.ts';
import { isWorkload } from '../../workload/rules/next-write.ts';
import { withBorrowedSettings } from '../../workload/rules/settings.ts';
import { refuseIfLeftShort } from '../../workload/validate.ts';
import type { ChangeHandler } from '../handler.ts';
import { waitInLine } from '../turns.ts';
import { advance } from './advance.ts';
import { refuseIfUnbatchable } from './apply.ts';
import { dryRunManifests } from './dry-run.ts';
import { readInventory } from './inventory.ts';
import { followJob } from './jobs.ts';
import { keepAll, keepEach, keptEarlier, workloadsIn } from './keep.ts';
import {
  byScope,
  LiveObjects,
  locate,
  ownedBy,
  type ManifestItem,
  type ManifestsClient,
} from './live-objects.ts';
import { prune } from './prune.ts';
import { oldPodsWarning } from './rules/health.ts';
import { driftOf, isOwned } from './rules/inventory-entry.ts';

const UNLABELLED_RECHECK_MS = 5000;

/** A delivered workload that its owner makes again lacks the label that the watch selects by. */
function recheckUnwatchedMs({ assignment }: ManifestsClient, items: ManifestItem[]): number | undefined {
  const isUnwatched = ({ manifest, live, entry }: ManifestItem): boolean =>
    entry !== undefined && !isOwned(live, assignment) && isWorkload(manifest) && !isHook(manifest);
  return items.some(isUnwatched) ? UNLABELLED_RECHECK_MS : undefined;
}

/** What the server refuses fails its own cluster in its turn. A check looks only at how the batches fit. */
async function check(objects: LiveObjects, steps: Step[]): Promise<PassResult> {
  const { client } = objects;
  const items = await objects.read(client.context.content.change, ({ manifest }) => isWorkload(manifest));
  const workloads = items.filter(({ manifest }) => isWorkload(manifest) && !isHook(manifest));
  await mapRequests(workloads, async (item) => {
    const { manifest, digest, live, scope, entry } = item;
    refuseIfLeftShort(steps, manifest);
    if (!live || !scope || entry?.digest === digest) return;
    const after = await client.reader
      .dryRun<Workload>(scope, live.metadata.name, withBorrowedSettings(manifest, live), 'apply', {
        force: 'true',
      })
      .catch(() => undefined);
    refuseIfUnbatchable(steps, item, after);
  });
  const matchedBatches = batchesMatching(
    steps,
    workloads.map(({ manifest }) => namedOf(manifest)),
  );
  const result = await keepAll(client, items);
  result.recheckMs ??= recheckUnwatchedMs(client, items);
  return { ...result, matchedBatches, ...(await waitInLine(client.context, workloadsIn(items))) };
}

async function rest(objects: LiveObjects, finished: boolean): Promise<PassResult> {
  const { client } = objects;
  const items = await objects.read(client.context.content.change, ({ entry }) => entry !== undefined);
  const kept = await keepEach(client, items);
  const outdated = workloadsIn(items).map((one) => ({ title: titleOf(one), warning: oldPodsWarning(one) }));
  const result = combineResults([...kept, ...outdated]);
  result.recheckMs ??= recheckUnwatchedMs(client, items);
  for (const item of items) await followJob(objects, item);
  if (!finished) return { ...result, lasting: keptEarlier(client) };
  const ordinary = items.filter(({ manifest }) => !isHook(manifest));
  const drift = ordinary.flatMap((item) =>
    item.scope
      ? (driftOf(item, client.assignment) ?? [])
      : `${titleOf(item.manifest)} cannot be read: the cluster no longer serves its kind in that version`,
  );
  const workloads = progressAtRest(client, workloadsIn(ordinary));
  return { ...result, workloads, lasting: keptEarlier(client), drift };
}

/** An add-on is rendered to manifests, so this serves both. */
export function manifestsHandler(discovery: Discovery): ChangeHandler<ContentOf<'manifests'>> {
  const open = async (client: ManifestsClient): Promise<LiveObjects> =>
    new LiveObjects(client, discovery, await readInventory(client.context));
  return {
    watches: async ({ change }, assignment) =>
      byScope(await locate(discovery, change)).map(({ scope }) => ({
        scope: ownedBy(assignment, scope),
        depth: isWorkload(scope) ? 'objects' : 'changes',
      })),
    async pods(client) {
      const { objects, namespace } = client.context.content.change;
      const items = await (await open(client)).read({ objects: objects.filter(isWorkload), namespace });
      return readPodsByTemplate(client, workloadsIn(items));
    },
    check: async (client, { steps }) => check(await open(client), steps),
    dryRun: async (client, options) => dryRunManifests(await open(client), options),
    move: async (client, move) => advance(await open(client), move),
    rest: async (client, { finished }) => rest(await open(client), finished),
    async leave(client, { release, deleteObjects }) {
      const deletes = deleteObjects ? 'created' : 'none';
      const { held, going } = await prune(await open(client), [], { deletes, release });
      return combineResults([...held, ...going]);
    },
  };
}
