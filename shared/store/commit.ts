import * as z from 'zod';
import { TRIGGER_ID_TTL_MS } from '../base/limits.ts';
import type { Decision } from '../engine/change-set.ts';
import type { Commit, Committed } from '../engine/storage.ts';
import { ClusterRecord } from '../state/cluster-record.ts';
import { Plan } from '../state/plan.ts';
import { contentKey, RolloutState } from '../state/rollout-state.ts';
import { RunCluster } from '../state/run-cluster.ts';
import { Run } from '../state/run.ts';
import type { Store } from './connection.ts';
import { removalWrites } from './edit-resources.ts';
import { eventWrites } from './events.ts';
import type { Keys } from './keys.ts';
import { encode, newToken } from './records.ts';
import {
  ignoringErrors,
  inBulk,
  LUA_COMPARE_AND_WRITE,
  script,
  writesText,
  type Write,
  texts,
} from './scripts.ts';

/** Sets and removals for a hash of records, or for a sorted set whose values are the scores. */
function fieldWrites<T>(
  key: string,
  values: Iterable<[string | number, T | null]>,
  schema: z.ZodType<T> | 'scores',
): Write[] {
  const sorted = schema === 'scores';
  const put: string[][] = [];
  const remove: string[][] = [];
  for (const [field, value] of values) {
    if (value === null) remove.push([String(field)]);
    else put.push(sorted ? [String(value), String(field)] : [String(field), encode(value, schema)]);
  }
  return [...inBulk(sorted ? 'ZADD' : 'HSET', key, put), ...inBulk(sorted ? 'ZREM' : 'HDEL', key, remove)];
}

function assignmentWrites(keys: Keys, name: string, { assignments }: Decision): Write[] {
  return [...assignments].flatMap(([cluster, assignment]) => {
    const at = keys.cluster(cluster);
    if (!assignment) {
      return [
        ['HDEL', at.assignments, name],
        ignoringErrors(['HDEL', at.observations, name]),
        ['DEL', at.memory(name), at.evidence(name)],
        ['PUBLISH', at.channel, `${name} `],
      ];
    }
    const text = encode(assignment);
    return [
      ['HSET', at.assignments, name, text],
      ['PUBLISH', at.channel, `${name} ${text}`],
    ];
  });
}

function stateWrites(keys: Keys, name: string, { decision, contents, droppedRuns, mark }: Commit): Write[] {
  const at = keys.rollout(name);
  const { state } = decision;
  const writes: Write[] = [
    ['HSET', at.head, 'state', encode(state, RolloutState), 'rows', String(state.run?.serial ?? 0)],
    ...[...decision.runClusters].flatMap(([serial, clusters]) =>
      fieldWrites(at.runClusters(serial), clusters, RunCluster),
    ),
    ...fieldWrites(at.records, decision.records, ClusterRecord),
    ...(decision.resetDue ? [['DEL', at.due]] : []),
    ...fieldWrites(at.due, decision.due, 'scores'),
  ];
  if (mark === undefined) return writes;
  return [
    ...writes,
    ...fieldWrites(at.plans, decision.plans, Plan),
    ...fieldWrites(at.runs, decision.past, Run),
    ...droppedRuns.map((serial) => ['DEL', at.runClusters(serial)]),
    ...[...contents].map(([key, value]) =>
      value ? ['SET', keys.content(key), encode(value)] : ['DEL', keys.content(key)],
    ),
    ...fieldWrites(at.contents, decision.contentUse, 'scores'),
    ['HSET', keys.marks, name, mark],
  ];
}

/** A trigger's id is stored in the same commit as its run. */
function triggerWrites(keys: Keys, name: string, { input: { nowMs }, cause }: Commit): Write[] {
  if (cause.type !== 'trigger' || cause.trigger.id === undefined) return [];
  const { triggers } = keys.rollout(name);
  return [
    // In this order, so that an expired id that is used again gets a new time.
    ['ZREMRANGEBYSCORE', triggers, '-inf', String(nowMs - TRIGGER_ID_TTL_MS)],
    ['ZADD', triggers, 'NX', String(nowMs), cause.trigger.id],
  ];
}

function deletionWrites(keys: Keys, name: string, { input, decision }: Commit): Write[] {
  const at = keys.rollout(name);
  const { state } = decision;
  const runs = [...(input.full?.past ?? []), state.run, input.state.queued];
  const runClusters = runs.flatMap((run) => (run ? at.runClusters(run.serial) : []));
  const contents = [...(input.full?.contents.keys() ?? [])].map((id) => keys.content(contentKey(state, id)));
  const all = [at.head, at.records, at.runs, at.plans, at.due, at.triggers, at.contents, at.events];
  const message = `Rollout ${name} deleted`;
  return [
    ...eventWrites(keys, {
      atMs: input.nowMs,
      type: 'Deleted',
      message,
      rollout: name,
      labels: input.rollout.resource.metadata.labels ?? {},
    }),
    ...[...all, ...runClusters, ...contents].map((key) => ['DEL', key]),
    ...removalWrites(keys, 'Rollout', name),
    ['HDEL', keys.marks, name],
    ['HSET', keys.versions, 'version', newToken()],
  ];
}

/**
 * ARGV 1 to 4 are for `LUA_COMPARE_AND_WRITE`. Then: the due set, the time of the decision, whether to force a new
 * timer job, the generations and the rollout, and, to nudge its downstream rollouts, the upstreams and the nudges.
 * Returns when the timer job must fire, or '' to keep the current job, and then the rollouts that were nudged.
 */
const commitScript = script(`
if ARGV[2] == '' and redis.call('HEXISTS', ARGV[8], ARGV[9]) == 0 then return false end
${LUA_COMPARE_AND_WRITE}
local out = {''}
local upstreams = ARGV[10] and redis.call('HGETALL', ARGV[10]) or {}
for i = 1, #upstreams, 2 do
  if upstreams[i + 1]:find(' ' .. ARGV[9] .. ' ', 1, true) then
    redis.call('HSET', ARGV[11], upstreams[i], ARGV[3])
    out[#out + 1] = upstreams[i]
  end
end
local first = redis.call('ZRANGE', ARGV[5], 0, 0, 'WITHSCORES')[2]
if not first then return out end
local armed = tonumber(redis.call('HGET', ARGV[1], 'armed') or 0)
if ARGV[7] ~= 'true' and armed > tonumber(ARGV[6]) and armed <= tonumber(first) then return out end
redis.call('HSET', ARGV[1], 'armed', first)
out[1] = first
return out`);

export async function commitRollout(
  { redis, keys }: Store,
  name: string,
  commit: Commit,
): Promise<Committed | undefined> {
  const { input, decision } = commit;
  const writes = [
    ...assignmentWrites(keys, name, decision),
    ...decision.events.flatMap((event) => eventWrites(keys, event)),
    ...decision.notices.map((notice) => ['HSET', keys.outbox, notice.id, encode(notice)]),
    ...(decision.deleted
      ? deletionWrites(keys, name, commit)
      : [...stateWrites(keys, name, commit), ...triggerWrites(keys, name, commit)]),
    ['PUBLISH', keys.changes, name],
  ];
  const at = keys.rollout(name);
  const version = newToken();
  const guard = [at.head, commit.version, version, writesText(writes)];
  const timer = [at.due, input.nowMs, String(commit.rearm)];
  const downstream = commit.nudges ? [keys.upstreams, keys.nudges] : [];
  const [wake, ...nudged] = texts(
    await commitScript(redis, ...guard, ...timer, keys.generations, name, ...downstream),
  );
  return wake === undefined ? undefined : { version, wakeAtMs: wake ? Number(wake) : undefined, nudged };
}
