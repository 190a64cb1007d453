import * as z from 'zod';
import { chunks } from '../../base/concurrency.ts';
import { ChangeSpec, Content } from '../../changes/content.ts';
import { AddonTemplate, Recipe } from '../../changes/recipe.ts';
import type { Freeze, Stored } from '../../resources/resource.ts';
import { Assignment } from '../../state/assignment.ts';
import { StoredEvent } from '../../state/event.ts';
import { Plan } from '../../state/plan.ts';
import { RolloutState } from '../../state/rollout-state.ts';
import { RunCluster } from '../../state/run-cluster.ts';
import type { Store } from '../connection.ts';
import { StoredToken } from '../credentials.ts';
import { editResources } from '../edit-resources.ts';
import { decode, decodeIfAny, encode, newToken } from '../records.ts';
import { decodeFreeze, decodeFreezes } from '../resources.ts';
import { inBulk, type Write } from '../scripts.ts';
import { decodeResource, StoredResource } from '../stored-resource.ts';
import { partsOf, type BackupEntry, type Part, type PartRef, type RolloutEntry } from './entries.ts';

const WRITES_AT_ONCE = 1000;
const ContentOrSpec = z.union([Content, ChangeSpec, Recipe, AddonTemplate]);

/** Builds a whole installation from a backup's entries, under keys that no service reads. */
export class BackupWriter {
  readonly rollouts: string[] = [];
  freeze: Freeze | undefined;
  /** Parts that no rollout entry has referred to yet, each with the command that deletes it. */
  private readonly unreferencedParts = new Map<string, Write>();

  constructor(private readonly store: Store) {}

  async add(entry: BackupEntry): Promise<void> {
    const { keys } = this.store;
    switch (entry.type) {
      case 'rollout':
        return this.addRollout(entry);
      case 'resources':
        // Fields that a newer version added are restored too.
        return this.putResources(entry.items.map((text) => decode(StoredResource, text, entry.kind)));
      case 'events':
        return this.write(eventAppends(keys.events, entry.events));
      case 'fleet':
        this.freeze = decodeFreeze(entry.freeze);
        for (const [, text] of entry.tokens ?? []) decode(StoredToken, text, 'token');
        await this.write([
          ...inBulk('HSET', keys.tokens, entry.tokens ?? []),
          ...(entry.freezes
            ? [['HSET', keys.restrictions, 'freezes', encode(decodeFreezes(entry.freezes))]]
            : []),
        ]);
        await this.write(
          entry.uids?.map(([name, uid]) => ['HSET', keys.cluster(name).identity, 'uid', uid]) ?? [],
        );
        // Parts that are still unreferenced were trimmed from the history while the backup was taken.
        return this.write([...this.unreferencedParts.values(), ...eventAppends(keys.events, entry.events)]);
      default:
        return this.addPart(entry);
    }
  }

  private async write(writes: Write[]): Promise<void> {
    for (const some of chunks(writes, WRITES_AT_ONCE))
      await Promise.all(some.map(([command = '', ...args]) => this.store.redis.call(command, args)));
  }

  /** Services cache a resource by uid and generation. A new uid keeps them from using a cached later edit. */
  private putResources(resources: Stored[]): Promise<void> {
    const put = resources.map((stored) => ({ ...stored, uid: newToken() }));
    return editResources(this.store, () => Promise.resolve({ edit: { put, events: [] }, result: undefined }));
  }

  private deleteCommand(rollout: string, { type, id }: PartRef): Write {
    const at = this.store.keys.rollout(rollout);
    if (type === 'plan') return ['HDEL', at.plans, id];
    return ['DEL', type === 'rows' ? at.runClusters(Number(id)) : this.store.keys.content(id)];
  }

  private addPart(part: Part): Promise<void> {
    const removal = this.deleteCommand(part.rollout, part);
    const [, key = ''] = removal;
    this.unreferencedParts.set(removal.join(' '), removal);
    if (part.type === 'rows') {
      for (const [, text] of part.rows) decode(RunCluster, text, 'row');
      return this.write([removal, ...inBulk('HSET', key, part.rows)]);
    }
    decode<unknown>(part.type === 'plan' ? Plan : ContentOrSpec, part.text, part.type);
    return this.write([part.type === 'plan' ? ['HSET', key, part.id, part.text] : ['SET', key, part.text]]);
  }

  private async addRollout(entry: RolloutEntry): Promise<void> {
    const stored = decodeResource('Rollout', entry.resource);
    const { name } = stored.resource.metadata;
    const { keys } = this.store;
    const at = keys.rollout(name);
    const state = decodeIfAny(RolloutState, entry.state, `state of rollout ${name}`);
    const rows = at.runClusters(state?.run?.serial ?? 0);
    for (const part of partsOf(entry))
      this.unreferencedParts.delete(this.deleteCommand(name, part).join(' '));
    const unreferenced = [...this.unreferencedParts.values()];
    this.unreferencedParts.clear();
    const scored = (members: [string, number][]): string[][] =>
      members.map(([member, score]) => [String(score), member]);
    await this.putResources([stored]);
    await this.write([
      ...unreferenced,
      ...(entry.state ? [['HSET', at.head, 'version', newToken(), 'state', entry.state]] : []),
      ['DEL', rows],
      ...inBulk('HSET', rows, entry.rows),
      ...inBulk('HSET', at.runs, entry.runs),
      ...inBulk('HSET', at.records, entry.entries),
      ...inBulk('ZADD', at.triggers, scored(entry.triggers)),
      ...inBulk('ZADD', at.contents, scored(entry.contents)),
      ...eventAppends(at.events, entry.events),
      ...entry.clusters.flatMap(({ name: cluster, assignment, observation, memory }) => {
        const own = keys.cluster(cluster);
        decodeIfAny(Assignment, assignment, `assignment of cluster ${cluster}`);
        return [
          ...(assignment ? [['HSET', own.assignments, name, assignment]] : []),
          ...(observation ? [['HSET', own.observations, name, observation]] : []),
          ...inBulk('HSET', own.memory(name), memory),
        ];
      }),
    ]);
    this.rollouts.push(name);
  }
}

function eventAppends(key: string, events: string[]): Write[] {
  for (const text of events) decode(StoredEvent, text, 'event');
  return events.map((text) => ['XADD', key, '*', 'event', text]);
}
