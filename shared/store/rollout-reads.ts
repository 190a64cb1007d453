import { chunks } from '../base/concurrency.ts';
import { TidewayError } from '../base/errors.ts';
import { own } from '../base/values.ts';
import { ChangeSpec } from '../changes/content.ts';
import type { ClusterInput } from '../engine/cluster-input.ts';
import type { Upstream } from '../engine/input.ts';
import { ClusterRecord } from '../state/cluster-record.ts';
import { Observation } from '../state/observation.ts';
import { Plan } from '../state/plan.ts';
import { contentKey, RolloutState, versionsSeen } from '../state/rollout-state.ts';
import { type ClusterState, RunCluster } from '../state/run-cluster.ts';
import { Run } from '../state/run.ts';
import { readMark } from '../state/settled-mark.ts';
import type { Store } from './connection.ts';
import { decodeHeartbeat } from './heartbeats.ts';
import { keyTemplates, LUA_ENCODE_NAME } from './keys.ts';
import { damagedRecord, decode, decodeIfAny, decodeUntrusted } from './records.ts';
import { readFleetVersion } from './resources.ts';
import { readInSlices, script, texts } from './scripts.ts';

/**
 * Defines `addCluster`, which appends six strings: a cluster's name, RunCluster, ClusterRecord, observation,
 * heartbeat and features. The cluster writes the last three, so a wrong type or a huge value reads as missing.
 * Needs `rollout`, and `keys` from `keyTemplates`.
 */
export const LUA_READ_CLUSTER = `${LUA_ENCODE_NAME}
local function untrusted(...)
  local value = redis.pcall(...)
  return type(value) == 'string' and #value < 1048576 and value or ''
end
local function addCluster(out, serial, name)
  local encoded = encodeName(name)
  out[#out + 1] = name
  out[#out + 1] = redis.call('HGET', keys.runClusters:format(serial), name) or ''
  out[#out + 1] = redis.call('HGET', keys.records, name) or ''
  out[#out + 1] = untrusted('HGET', keys.observations:format(encoded), rollout)
  out[#out + 1] = untrusted('GET', keys.heartbeat:format(encoded))
  out[#out + 1] = untrusted('GET', keys.features:format(encoded))
end`;

export function decodeClusters(flat: string[]): Map<string, ClusterInput> {
  const clusters = new Map<string, ClusterInput>();
  for (const [name = '', inRun, record, observation, heartbeat, features] of chunks(flat, 6)) {
    clusters.set(name, {
      inRun: decodeIfAny(RunCluster, inRun, `progress of cluster ${name}`),
      record: decodeIfAny(ClusterRecord, record, `record of cluster ${name}`),
      observation: decodeUntrusted(Observation, observation),
      heartbeat: decodeHeartbeat(heartbeat, features),
    });
  }
  return clusters;
}

const readClustersScript = script(`local keys, rollout = cjson.decode(ARGV[1]), ARGV[2]${LUA_READ_CLUSTER}
local out = {}
for i = 4, #ARGV do addCluster(out, ARGV[3], ARGV[i]) end
return out`);

export async function readClusters(
  { redis, keys }: Store,
  rollout: string,
  serial: number | undefined,
  clusters: readonly string[],
): Promise<Map<string, ClusterInput>> {
  const templates = keyTemplates(keys, rollout);
  const read = (names: string[]) => readClustersScript(redis, templates, rollout, serial ?? 0, ...names);
  return decodeClusters(await readInSlices(clusters, 500, read));
}

/** The clusters of which the rollout has a ClusterRecord. */
export function readRecordedClusters({ redis, keys }: Store, rollout: string): Promise<string[]> {
  return redis.hkeys(keys.rollout(rollout).records);
}

/** The rollouts with work under way, or with an edit that they have not seen. */
export async function readUnsettledRollouts(store: Store): Promise<string[]> {
  const [generations, marks, nudges, fleetVersion] = await Promise.all([
    store.redis.hgetall(store.keys.generations),
    store.redis.hgetall(store.keys.marks),
    store.redis.hgetall(store.keys.nudges),
    readFleetVersion(store),
  ]);
  return Object.entries(generations).flatMap(([name, generation]) =>
    readMark(own(marks, name)).versions === versionsSeen(generation, fleetVersion, own(nudges, name))
      ? []
      : name,
  );
}

export async function readState({ redis, keys }: Store, rollout: string): Promise<RolloutState | undefined> {
  const text = await redis.hget(keys.rollout(rollout).head, 'state');
  return decodeIfAny(RolloutState, text, `state of rollout ${rollout}`);
}

/** The runs that a newer run has replaced, oldest first. */
export async function readPastRuns({ redis, keys }: Store, rollout: string): Promise<Run[]> {
  const all = await redis.hvals(keys.rollout(rollout).runs);
  return all
    .map((text) => decode(Run, text, `run of rollout ${rollout}`))
    .sort((a, b) => a.serial - b.serial);
}

/**
 * `current` is what `RolloutState.seen` is once a planner has seen everything. `isSettled` means that no edit since it
 * last did concerns the rollout. Nothing if there is no such rollout.
 */
export async function readVersionsToSee(
  store: Store,
  rollout: string,
): Promise<{ current: string; isSettled: boolean } | undefined> {
  const { redis, keys } = store;
  const [generation, fleetVersion, nudge, mark] = await Promise.all([
    redis.hget(keys.generations, rollout),
    readFleetVersion(store),
    redis.hget(keys.nudges, rollout),
    redis.hget(keys.marks, rollout),
  ]);
  if (!generation) return undefined;
  const current = versionsSeen(generation, fleetVersion, nudge);
  return { current, isSettled: readMark(mark).versions === current };
}

/** A commit between these reads also nudges the reader. Damage there must not stop the reader's own rollback. */
export async function readUpstream(store: Store, rollout: string): Promise<Upstream | undefined> {
  try {
    // In this order, so that the state is no older than the mark.
    const [versions, state, past] = await Promise.all([
      readVersionsToSee(store, rollout),
      readState(store, rollout),
      readPastRuns(store, rollout),
    ]);
    return versions && { state, past, observed: versions.isSettled || state?.seen === versions.current };
  } catch (error) {
    if (!(error instanceof TidewayError)) throw error;
    return { state: undefined, past: [], observed: false };
  }
}

export function present(text: string | null, what: string): string {
  if (text) return text;
  throw damagedRecord(`${what} is no longer in Redis`, 'try again, and restore a backup if it stays so');
}

export async function readPlan({ redis, keys }: Store, rollout: string, id: string): Promise<Plan> {
  const what = `plan of rollout ${rollout}`;
  return decode(Plan, present(await redis.hget(keys.rollout(rollout).plans, id), `a ${what}`), what);
}

export async function readSpec({ redis, keys }: Store, state: RolloutState, id: string): Promise<ChangeSpec> {
  const text = await redis.get(keys.content(contentKey(state, id)));
  return decode(ChangeSpec, present(text, 'an earlier spec'), 'spec');
}

/** Some cluster of the run that is in this state. It stops reading at the first. */
export async function findRunCluster(
  { redis, keys }: Store,
  rollout: string,
  serial: number,
  state: ClusterState,
): Promise<[string, RunCluster] | undefined> {
  for await (const page of redis.hscanStream(keys.rollout(rollout).runClusters(serial), { count: 500 })) {
    const flat = texts(page);
    const at = flat.findIndex((text, index) => index % 2 === 1 && text.includes(`"state":"${state}"`));
    if (at >= 0) return [flat[at - 1] ?? '', decode(RunCluster, flat[at] ?? '', 'row')];
  }
  return undefined;
}
