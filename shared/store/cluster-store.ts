import { chunks } from '../base/concurrency.ts';
import { Assignment, type Move } from '../state/assignment.ts';
import { Observation } from '../state/observation.ts';
import { availabilityOf, type Availability } from '../windows/availability.ts';
import type { Store } from './connection.ts';
import { LUA_ADMITS } from './identity.ts';
import { decode, decodeUntrusted, encode } from './records.ts';
import { decodeFreeze, decodeFreezes, readSchedules } from './resources.ts';
import { LUA_NOW, script, texts } from './scripts.ts';
import { decodeResources } from './stored-resource.ts';

/** An assignment as it was read. Its `text` is what later scripts compare. */
export interface LoadedAssignment {
  atMs: number;
  text: string;
  assignment: Assignment;
  previous: Observation | undefined;
  previousText: string;
  /** It is used outside its job's turn. So the scripts also compare `previousText`, in case another pass came between. */
  isReadAhead?: boolean;
  /** The executor's memory of the rollout, if it was read too. */
  memory?: Record<string, string>;
}

const MOST_FIELDS_READ_AHEAD = 16;

/** With the key of the memory in ARGV[7], the reply ends with a word and the memory's fields, if those are few. */
const readScript = script(`${LUA_NOW}${LUA_ADMITS}
if not admits(ARGV[4], ARGV[5], ARGV[6]) then return 'otherCluster' end
local out = {now, redis.call('HGET', ARGV[1], ARGV[3]) or '', redis.call('HGET', ARGV[2], ARGV[3]) or ''}
if not ARGV[7] or redis.call('HLEN', ARGV[7]) > ${MOST_FIELDS_READ_AHEAD} then return out end
return {out[1], out[2], out[3], 'memory', unpack(redis.call('HGETALL', ARGV[7]))}`);

const ANY_OBSERVATION = '*';

/**
 * Begins every script that must do nothing for an assignment that has been replaced. ARGV: the assignments, the rollout,
 * its assignment, the observations, and the observation that it must have.
 */
const LUA_IF_CURRENT = `if redis.call('HGET', ARGV[1], ARGV[2]) ~= ARGV[3] then return false end
if ARGV[5] ~= '${ANY_OBSERVATION}' and (redis.call('HGET', ARGV[4], ARGV[2]) or '') ~= ARGV[5] then return false end`;

const guardScript = script(`${LUA_IF_CURRENT}${LUA_NOW}
for i = 9, #ARGV, 2 do redis.call('HSET', ARGV[8], ARGV[i], ARGV[i + 1]) end
local restrictions = redis.call('HMGET', ARGV[6], 'version', 'freeze', 'freezes')
return {now, restrictions[1] or '', restrictions[2] or '', redis.call('GET', ARGV[7]) or '', restrictions[3] or ''}`);

/**
 * A replica that was suspended during a pass must not overwrite a newer observation with its old one. The script is
 * sent whole, since the report that follows it on the connection must never pass it.
 */
const LUA_RECORD = `${LUA_IF_CURRENT}
local atMs, fence = string.match(redis.call('HGET', ARGV[4], ARGV[2]) or '', '"atMs":(%d+),"fence":(%d+)')
if fence == ARGV[7] and tonumber(atMs) > tonumber(ARGV[6]) then return false end
redis.call('HSET', ARGV[4], ARGV[2], ARGV[8])
return 1`;

/** A claim is only needed until the workloads have their stamp labels. */
const CLAIM_MS = 10_000;

/** ARGV: the claims, the assignments, the rollout, then the workloads. Returns a claimed workload and its rollout. */
const claimScript = script(`${LUA_NOW}
for i = 4, #ARGV do
  local owner, at = string.match(redis.call('HGET', ARGV[1], ARGV[i]) or '', '^(%S+) (%d+)$')
  local theirs = owner and owner ~= ARGV[3] and now - at < ${CLAIM_MS} and redis.call('HGET', ARGV[2], owner)
  if theirs and cjson.decode(theirs).d.mode == 'move' then return {ARGV[i], owner} end
end
for i = 4, #ARGV do redis.call('HSET', ARGV[1], ARGV[i], ARGV[3] .. ' ' .. now) end
redis.call('PEXPIRE', ARGV[1], ${CLAIM_MS})
return {}`);

/** Each look renews the evidence. One that waits for a rare look, or for its executor, is kept for this long. */
const EVIDENCE_KEPT_MS = 7 * 86_400_000;

/** ARGV after those of `LUA_IF_CURRENT`: the hash, the Analysis, the text that it must have, and its new text. */
const swapScript = script(`${LUA_IF_CURRENT}
if (redis.call('HGET', ARGV[6], ARGV[7]) or '') ~= ARGV[8] then return false end
redis.call('HSET', ARGV[6], ARGV[7], ARGV[9])
redis.call('PEXPIRE', ARGV[6], ${EVIDENCE_KEPT_MS})
return 1`);

const DENIED_KEPT_MS = 3_600_000;

export function decodeAssignment(text: string): Assignment {
  return decode(Assignment, text, 'assignment');
}

/** Everything that an executor does in Redis, apart from its queues and its heartbeat. */
export function clusterStoreOf(store: Store, cluster: string) {
  const { redis, keys } = store;
  const own = keys.cluster(cluster);
  /** The arguments of `LUA_IF_CURRENT`. */
  const ifCurrent = ({ assignment, text, isReadAhead, previousText }: LoadedAssignment) => [
    own.assignments,
    assignment.rollout,
    text,
    own.observations,
    isReadAhead ? previousText : ANY_OBSERVATION,
  ];

  /** Takes the reply of `guardScript`. */
  async function readAvailability(reply: string[], move: Move): Promise<Availability> {
    const [now, version = '', freeze, selfText, freezes] = reply;
    if (!selfText)
      return { open: false, reasonCode: 'ClusterPaused', reason: 'the Cluster has been deleted' };
    const { readable, unreadable } = decodeResources('Cluster', { [cluster]: selfText });
    const self = readable.get(cluster);
    if (!self) return { open: false, reasonCode: 'ResourceUnreadable', reason: unreadable[0]?.problem ?? '' };
    const schedules = await readSchedules(store, version);
    const restrictions = {
      ...schedules,
      schedules: schedules.readable,
      freeze: decodeFreeze(freeze),
      freezes: decodeFreezes(freezes),
    };
    const rollout = { name: move.rollout, labels: move.labels };
    return availabilityOf(self.resource, restrictions, Number(now), move.ignoreWindows, rollout);
  }

  return {
    cluster,

    /** Returns `otherCluster` if the Cluster is bound to a different UID than this one. */
    async read(
      rollout: string,
      uid: string,
      withMemory = false,
    ): Promise<LoadedAssignment | 'otherCluster' | undefined> {
      const { assignments, observations, identity, self } = own;
      const more = withMemory ? [own.memory(rollout)] : [];
      const reply = await readScript(redis, assignments, observations, rollout, identity, self, uid, ...more);
      if (reply === 'otherCluster') return reply;
      const [now, text, previousText = '', hasMemory, ...fields] = texts(reply);
      if (!text) return undefined;
      const previous = decodeUntrusted(Observation, previousText);
      const memory = hasMemory ? Object.fromEntries(chunks(fields, 2)) : undefined;
      return { atMs: Number(now), text, assignment: decodeAssignment(text), previous, previousText, memory };
    },

    /** Each rollout's assignment, as text. */
    assignments: () => redis.hgetall(own.assignments),

    /**
     * Returns nothing if the assignment was replaced. Otherwise it stores `remember` in the executor's memory, and
     * returns a function that says whether the cluster is open.
     */
    async confirm(loaded: LoadedAssignment, remember: Record<string, string>) {
      const memory = [own.memory(loaded.assignment.rollout), ...Object.entries(remember).flat()];
      const reply = await guardScript(redis, ...ifCurrent(loaded), keys.restrictions, own.self, ...memory);
      return reply ? (move: Move) => readAvailability(texts(reply), move) : undefined;
    },

    /** Returns the stored text. It stores nothing if the assignment was replaced or a newer observation is stored. */
    async record(
      loaded: LoadedAssignment,
      { atMs, fence, ...rest }: Observation,
    ): Promise<string | undefined> {
      const text = encode({ atMs, fence, ...rest });
      return (await redis.eval(LUA_RECORD, 0, ...ifCurrent(loaded), atMs, fence, text)) === 1
        ? text
        : undefined;
    },

    /** Claims all the workloads, or returns one that another rollout has. */
    async claim(
      mine: string,
      workloads: string[],
    ): Promise<{ workload: string; rollout: string } | undefined> {
      const reply = await claimScript(redis, own.claims, own.assignments, mine, ...workloads);
      const [workload, rollout] = texts(reply);
      return workload && rollout ? { workload, rollout } : undefined;
    },

    readEvidence: async (rollout: string, analysis: string) =>
      (await redis.hget(own.evidence(rollout), analysis)) ?? undefined,
    async swapEvidence(
      loaded: LoadedAssignment,
      analysis: string,
      before: string | undefined,
      after: string,
    ): Promise<boolean> {
      const key = own.evidence(loaded.assignment.rollout);
      // A look can end after its pass has recorded an observation.
      const current = ifCurrent({ ...loaded, isReadAhead: false });
      return (await swapScript(redis, ...current, key, analysis, before ?? '', after)) === 1;
    },

    recall: async (rollout: string, field: string) =>
      (await redis.hget(own.memory(rollout), field)) ?? undefined,
    remembered: (rollout: string) => redis.hkeys(own.memory(rollout)),
    saveDenied: (requests: string[]) => redis.set(own.denied, JSON.stringify(requests), 'PX', DENIED_KEPT_MS),
  };
}
export type ClusterStore = ReturnType<typeof clusterStoreOf>;
