import type { ContentOf } from '../../../../shared/changes/content.ts';
import { titleOf } from '../../../../shared/changes/object-identity.ts';
import type { ConfigChange } from '../../../../shared/resources/change.ts';
import type { Move, Step } from '../../../../shared/state/assignment.ts';
import { decodeIfAny, encode } from '../../../../shared/store/records.ts';
import { some } from '../../../../shared/text/phrases.ts';
import type { WorkloadPods } from '../../analysis/rules/baseline-pods.ts';
import { KubeError } from '../../kube/errors.ts';
import { writerOf } from '../../kube/field-managers.ts';
import type { KubeObject, Pod, Workload } from '../../kube/objects.ts';
import { scopeOf } from '../../kube/paths.ts';
import { isReady } from '../../kube/pods.ts';
import { refused, type PassResult } from '../../pass/cluster-driver.ts';
import { LABEL, labelText } from '../../pass/labels.ts';
import type { WatchSpec } from '../../watch/rollout-watches.ts';
import { podNames } from '../../workload/pods-by-template.ts';
import { mapRequests, namedOf, readChildren, readWorkloads, workloadWatch } from '../../workload/read.ts';
import { progressAtRest } from '../../workload/result.ts';
import { batchesMatching, goalIn } from '../../workload/rules/goal.ts';
import { sizeOf } from '../../workload/rules/snapshot.ts';
import { attachPod } from '../../workload/surge.ts';
import { refuseIfLeftShort } from '../../workload/validate.ts';
import type { ChangeHandler } from '../handler.ts';
import { awaitTurn, waitInLine } from '../turns.ts';
import { restartConsumers } from './consumers.ts';
import { handBackConfig } from './hand-back.ts';
import type { RecentData } from './recent-data.ts';
import { editsOf, effectiveEdits, type Config } from './rules/config-data.ts';
import { isRolling } from './rules/restarts.ts';
import { isConsumer, kindsOf } from './rules/container-uses.ts';
import { initialHistory, VersionHistory, versionIn, withNewVersion } from './rules/version-history.ts';
import {
  type ConfigClient,
  dryRunData,
  refuseIfUnwritable,
  withDeliveredSettings,
  writeData,
} from './write-data.ts';

const HISTORY_FIELD = 'lineage';

interface ConfigState {
  config: Config | undefined;
  consumers: Workload[];
  history: VersionHistory;
}

function configWatches(change: ConfigChange, seen: RecentData): WatchSpec[] {
  const { kind, namespace, name } = change;
  return [
    {
      scope: { ...scopeOf(kind, namespace), name },
      depth: 'objects',
      saw: (config) => void seen.note(config),
    },
    ...kindsOf(change).map((one) => ({
      ...workloadWatch(scopeOf(one, namespace), change.workloads ?? {}),
      concerns: (object: KubeObject) => isConsumer(object, change),
    })),
  ];
}

async function readConsumers({ reader, context, sightings }: ConfigClient): Promise<Workload[]> {
  const { change } = context.content;
  const lists = await Promise.all(
    kindsOf(change).map((kind) =>
      readWorkloads(reader, scopeOf(kind, change.namespace), change.workloads ?? {}),
    ),
  );
  const consumers = lists.flat().filter((workload) => isConsumer(workload, change));
  sightings.noteWorkloads(consumers);
  return consumers;
}

async function recallHistory({ context }: ConfigClient): Promise<VersionHistory | undefined> {
  return decodeIfAny(VersionHistory, await context.recall(HISTORY_FIELD), 'version history of a config');
}

/**
 * Notes which pods were there before the data changed, when a version is first seen. `known` must have
 * been read before the config was, or a slow replica could take the history back to an older version.
 */
async function updateHistory(
  client: ConfigClient,
  seen: RecentData,
  {
    config,
    consumers,
    history: known,
  }: Omit<ConfigState, 'history'> & { history: VersionHistory | undefined },
): Promise<VersionHistory> {
  const { context } = client;
  const version = config ? seen.note(config) : 'absent';
  if (known && (known.version === version || !config)) return known;
  let history = initialHistory(config, version);
  if (known && config) {
    const children = await mapRequests(consumers, (one) =>
      readChildren(client, one, { withRevisions: false }),
    );
    const pods = children.flatMap((children) => children.pods);
    history = withNewVersion(known, { config, version, pods }, context.content.change, (one) =>
      seen.textsOf(one),
    );
  }
  // Another replica may have got here first, and restarted pods: their replacements must not be listed as old.
  const latest = await recallHistory(client);
  if (latest?.version !== known?.version) throw new KubeError(409, 'the config has just been edited');
  await context.guard({ remember: { [HISTORY_FIELD]: encode(history) } });
  return history;
}

/** Says which of the workloads that the change names the cluster lacks. */
function missingOf({ namespace, workloads }: ConfigChange, consumers: Workload[]): string | undefined {
  const missing =
    workloads?.names?.filter((one) => !consumers.some(({ metadata }) => metadata.name === one)) ?? [];
  if (missing.length === 0 || workloads?.selector) return undefined;
  return `${workloads?.kind ?? 'workload'} ${namespace}/${some(missing)} does not exist`;
}

function refuseIfAbsent({ context }: ConfigClient, config: Config | undefined, consumers: Workload[]): void {
  const { kind, namespace, name, data } = context.content.change;
  if (!config && !data)
    throw refused(
      `${kind} ${namespace}/${name} does not exist: create it, or give the rollout data`,
      'ConfigMissing',
    );
  const missing = missingOf(context.content.change, consumers);
  if (missing) throw refused(`${missing}: create it, or fix spec.config.workloads`, 'WorkloadMissing');
}

async function check(
  client: ConfigClient,
  steps: Step[],
  { config, consumers }: ConfigState,
): Promise<PassResult> {
  refuseIfUnwritable(client, config, effectiveEdits(config, editsOf(client.context.content.change)), false);
  for (const workload of consumers) refuseIfLeftShort(steps, workload);
  const matchedBatches = batchesMatching(steps, consumers.map(namedOf));
  return { verdict: 'done', reason: '', matchedBatches, ...(await waitInLine(client.context, consumers)) };
}

async function advance(
  client: ConfigClient,
  move: Move,
  seen: RecentData,
  read: ConfigState,
): Promise<PassResult> {
  const { change, source } = client.context.content;
  const { consumers } = read;
  let { config, history } = read;
  if (source !== undefined && source !== history.version)
    return { verdict: 'progressing', reason: 'it was edited again' };
  if (move.purpose !== 'rollback') refuseIfAbsent(client, config, consumers);
  for (const workload of consumers) refuseIfLeftShort(move.steps, workload);
  const goals = consumers.flatMap((workload) => {
    const goal = goalIn(move, workload, LABEL.restartStep);
    return goal ? { workload, goal } : [];
  });
  const moving = goals.map(({ workload }) => workload);
  // A claim on one that is still rolling would keep out the very run that could fix its template.
  const claims = moving.filter((workload) => !isRolling(workload));
  await awaitTurn(client, [...(config && change.data ? [config] : []), ...moving], {
    borrows: false,
    claims,
  });
  const written = change.data && (await writeData(client, move, config));
  if (written) [config, history] = [written, await updateHistory(client, seen, { ...read, config: written })];
  if (!config) return { verdict: 'done', reason: '' };
  const warnings = consumers.length === 0 ? [`no workload uses ${titleOf(config)}`] : [];
  return {
    ...(await restartConsumers({ client, move, config, history }, goals)),
    warnings,
  };
}

/** Undoes the surges of a step that was cut short: each old pod goes on serving in its replacement's place. */
async function undoSurges(client: ConfigClient): Promise<void> {
  const surged = { matchLabels: { [LABEL.surge]: labelText(client.assignment.rollout) } };
  const pods = await client.reader.list<Pod>(scopeOf('Pod', client.context.content.change.namespace, surged));
  if (pods.length === 0) return;
  const writer = await client.authorizeWrite([]);
  await mapRequests(pods, (pod) => attachPod(client, writer, pod));
}

/** Where a run has stopped half-way, its counts follow the pods. */
async function recount(
  client: ConfigClient,
  { consumers, history }: ConfigState,
): Promise<PassResult['workloads']> {
  const { previous, content } = client.context;
  const stopped = consumers.flatMap((workload) => {
    const { kind, metadata } = workload;
    const last = previous?.workloads?.find((one) => one.kind === kind && one.name === metadata.name);
    return last ? { workload, last } : [];
  });
  return mapRequests(stopped, async ({ workload, last }) => {
    const { pods } = await readChildren(client, workload, { withRevisions: false });
    const updated = pods.filter((pod) => versionIn(pod, content.change, history) === history.version);
    return {
      ...last,
      size: sizeOf(workload),
      updated: updated.length,
      ready: updated.filter(isReady).length,
    };
  });
}

async function rest(client: ConfigClient, finished: boolean, read: ConfigState): Promise<PassResult> {
  const { context } = client;
  const { config, consumers } = read;
  const { change } = context.content;
  const title = `${change.kind} ${change.namespace}/${change.name}`;
  const keys = finished ? Object.keys(effectiveEdits(config, editsOf(change))) : [];
  const drift = config
    ? `${title}: ${writerOf(config, ['data'])} changed ${some(keys)}`
    : `${title} was deleted`;
  return {
    verdict: 'done',
    reason: '',
    workloads:
      finished || !change.data ? progressAtRest(client, consumers, sizeOf) : await recount(client, read),
    drift: [keys.length > 0 && drift, finished && missingOf(change, consumers)].flatMap((text) => text || []),
    warnings: config || change.data ? [] : [`${title} does not exist`],
  };
}

/** Reads what every pass needs, and records a new version of the config. Even a hand-back does, since it keeps stale pods' labels. */
async function readConfig(client: ConfigClient, seen: RecentData): Promise<ConfigState> {
  const { kind, namespace, name } = client.context.content.change;
  if (client.assignment.mode !== 'move') await undoSurges(client);
  const known = await recallHistory(client);
  const [config, consumers] = await Promise.all([
    client.reader.get<Config>(scopeOf(kind, namespace), name),
    readConsumers(client),
  ]);
  client.checkStamps([...(config ? [config] : []), ...consumers]);
  const history = await updateHistory(client, seen, { config, consumers, history: known });
  return { config, consumers, history };
}

async function readPodsByVersion(client: ConfigClient): Promise<WorkloadPods[]> {
  const [history, consumers] = await Promise.all([recallHistory(client), readConsumers(client)]);
  const isOld = (pod: Pod): boolean =>
    !!history && versionIn(pod, client.context.content.change, history) !== history.version;
  return mapRequests(consumers, async (workload) => {
    const { pods } = await readChildren(client, workload, { withRevisions: false });
    return {
      workload,
      version: history?.version ?? '',
      updated: podNames(pods.filter((pod) => !isOld(pod))),
      old: podNames(pods.filter(isOld)),
    };
  });
}

export function configHandler(seen: RecentData): ChangeHandler<ContentOf<'config'>> {
  /** Of a config that the rollout only follows, the result has the version, and never the data. */
  async function pass(
    client: ConfigClient,
    act: (read: ConfigState) => Promise<PassResult>,
  ): Promise<PassResult> {
    const read = await readConfig(client, seen);
    const result = await act(read);
    if (client.context.content.change.data) return result;
    return { ...result, source: { version: read.history.version, waiting: 'all', images: [] } };
  }
  return {
    watches: ({ change }) => configWatches(change, seen),
    pods: readPodsByVersion,
    dryRun: dryRunData,
    check: (client, { steps }) => pass(client, (read) => check(client, steps, read)),
    async move(given, move) {
      const client = move.purpose === 'rollback' ? await withDeliveredSettings(given) : given;
      return pass(client, (read) => advance(client, move, seen, read));
    },
    rest: (client, { finished }) => pass(client, (read) => rest(client, finished, read)),
    leave: async (client, leave) => handBackConfig(client, leave, await readConfig(client, seen)),
  };
}
