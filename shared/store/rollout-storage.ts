import { setImmediate } from 'node:timers/promises';
import { chunks } from '../base/concurrency.ts';
import { SLICE_SIZE } from '../engine/change-set.ts';
import { WHOLE_ROLLOUT } from '../engine/input.ts';
import type { RolloutStorage } from '../engine/storage.ts';
import { generationOf, Rollout, type Stored } from '../resources/resource.ts';
import { initialState, RolloutState } from '../state/rollout-state.ts';
import { commitRollout } from './commit.ts';
import type { Store } from './connection.ts';
import { LUA_GRACE } from './heartbeats.ts';
import { keyTemplates } from './keys.ts';
import { decodeIfAny, newToken } from './records.ts';
import { readFleet, readResource } from './resources.ts';
import {
  decodeClusters,
  LUA_READ_CLUSTER,
  readClusters,
  readPastRuns,
  readPlan,
  readRecordedClusters,
  readSpec,
  readUpstream,
} from './rollout-reads.ts';
import { LUA_NOW, script, texts } from './scripts.ts';

const LONGEST_TURN_MS = 10;

/** ARGV: the services, the generations, the versions, the templates, the rollout, the nudges, the known version, then clusters. */
const headScript = script(`${LUA_NOW}${LUA_GRACE}
local keys, rollout = cjson.decode(ARGV[4]), ARGV[5]${LUA_READ_CLUSTER}
local head = redis.call('HMGET', keys.head, 'version', 'rows')
local out = {
  now, grace, head[1] or '',
  head[1] ~= ARGV[7] and redis.call('HGET', keys.head, 'state') or '',
  redis.call('HGET', ARGV[2], rollout) or '',
  redis.call('HGET', ARGV[3], 'fleet') or '',
  redis.call('HGET', ARGV[6], rollout) or '',
}
local done = {['${WHOLE_ROLLOUT}'] = true}
local function add(name)
  if not done[name] then addCluster(out, head[2] or '0', name) end
  done[name] = true
end
for i = 8, #ARGV do add(ARGV[i]) end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', keys.due, '-inf', now, 'LIMIT', 0, ${SLICE_SIZE})) do add(name) end
return out`);

/** One rollout's state in Redis, as the engine reads and writes it. */
export function rolloutStorage(store: Store, name: string): RolloutStorage {
  const { redis, keys } = store;
  const own = keys.rollout(name);
  const headArgs = [
    keys.services,
    keys.generations,
    keys.versions,
    keyTemplates(keys, name),
    name,
    keys.nudges,
  ];
  let rollout: Stored<Rollout> | undefined;
  let gaveWayAtMs = 0;
  return {
    async readHead(knownVersion, clusters) {
      const reply = await headScript(redis, ...headArgs, knownVersion, ...clusters);
      const [now, grace, version = '', state, generation = '', fleetVersion = '', nudge, ...rest] =
        texts(reply);
      return {
        nowMs: Number(now),
        graceUntilMs: Number(grace),
        version,
        state: decodeIfAny(RolloutState, state, `state of rollout ${name}`),
        generation,
        fleetVersion,
        nudge,
        clusters: decodeClusters(rest),
      };
    },
    async readResources({ generation, fleetVersion }) {
      if (!generation) return undefined;
      if (!rollout || generationOf(rollout) !== generation)
        rollout = await readResource(store, 'Rollout', name);
      return rollout && { rollout, fleet: await readFleet(store, fleetVersion) };
    },
    async readHistory() {
      const [past, recorded, scored] = await Promise.all([
        readPastRuns(store, name),
        readRecordedClusters(store, name),
        redis.zrange(own.contents, '0', '-1', 'WITHSCORES'),
      ]);
      const contents = new Map(chunks(scored, 2).map(([id = '', serial]) => [id, Number(serial)]));
      return { past, recorded, contents };
    },
    readVersion: async () => (await redis.hget(own.head, 'version')) ?? '',
    readPlan: (id) => readPlan(store, name, id),
    readSpec: (state, id) => readSpec(store, state, id),
    readClusters: (serial, names) => readClusters(store, name, serial, names),
    readUpstream: (upstream) => readUpstream(store, upstream),
    readTriggerTime: async (id) => Number(await redis.zscore(own.triggers, id)) || undefined,
    giveWay() {
      if (performance.now() - gaveWayAtMs < LONGEST_TURN_MS) return undefined;
      gaveWayAtMs = performance.now();
      return setImmediate();
    },
    newState: () => initialState(newToken().slice(0, 8), newToken()),
    commit: (commit) => commitRollout(store, name, commit),
  };
}
