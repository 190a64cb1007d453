import { canonical } from '../base/digest.ts';
import { identityOf, placed } from '../changes/object-identity.ts';
import { allObjects } from '../changes/variants.ts';
import { type Rollout, specOf, type Stored } from '../resources/resource.ts';
import type { StoredTransfer } from '../resources/transfer.ts';
import type { Store } from '../store/connection.ts';
import { readKind, readResources } from '../store/resources.ts';

type StoredRollout = Stored<Rollout>;

function identitiesIn(rollout: StoredRollout | undefined): Set<string> {
  const change = rollout?.resource.spec.manifests ?? rollout?.resource.spec.addon;
  if (!change) return new Set();
  return new Set(allObjects(change).map((object) => identityOf(placed(object, change.namespace), '')));
}

/** The transfers that hold after an apply: its own, and earlier ones that are still true. */
export function transfersAfter(
  before: Map<string, StoredRollout>,
  edited: Map<string, StoredRollout>,
): StoredTransfer[] {
  const after = new Map([...before, ...edited]);
  const lists = new Map([...after].map(([name, rollout]) => [name, identitiesIn(rollout)]));
  return [...edited.keys()].flatMap((name) => {
    const earlier = before.get(name);
    const offers = [
      ...[...identitiesIn(earlier)].map((object) => ({ object, from: name })),
      ...(earlier?.transfers ?? []),
    ].filter(({ object, from }) => !lists.get(from)?.has(object));
    return offers.flatMap(({ object, from }) =>
      [...after].flatMap(([to, taker]) =>
        lists.get(to)?.has(object) ? { object, from, to, clusters: specOf(taker).clusters } : [],
      ),
    );
  });
}

/** Notes on each edited rollout the objects that it passes to another, or gets from one. */
export async function noteTransfers(store: Store, changed: Stored[]): Promise<void> {
  const edited = new Map(
    changed
      .filter((stored): stored is StoredRollout => stored.resource.kind === 'Rollout')
      .map((stored) => [stored.resource.metadata.name, stored]),
  );
  const delivering = [...edited].filter(([, { resource }]) => resource.spec.manifests ?? resource.spec.addon);
  const losesObjects = await Promise.all(
    delivering.map(async ([name, stored]) => {
      const earlier = (await readKind(store, 'Rollout', name)).readable.get(name);
      const kept = identitiesIn(stored);
      return earlier?.transfers !== undefined || [...identitiesIn(earlier)].some((one) => !kept.has(one));
    }),
  );
  if (!losesObjects.includes(true)) return;
  const transfers = transfersAfter(new Map(await readResources(store, 'Rollout')), edited);
  for (const [name, stored] of edited) {
    const mine = transfers.filter(({ from, to }) => from === name || to === name);
    const distinct = [...new Map(mine.map((one) => [canonical(one), one])).values()];
    stored.transfers = distinct.length > 0 ? distinct : undefined;
  }
}
