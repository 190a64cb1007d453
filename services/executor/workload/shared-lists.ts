import memoize from 'memoize';
import { chunks } from '../../../shared/base/concurrency.ts';
import { type Selector, selects } from '../../../shared/resources/match.ts';
import type { KubeObject, Workload } from '../kube/objects.ts';
import { scopeOf } from '../kube/paths.ts';
import type { KubeReader } from '../kube/reader.ts';

export type ChildKind = 'Pod' | 'ReplicaSet' | 'ControllerRevision';

/** For more workloads than this, one request for them all is cheaper than one for each. */
export const FEW_WORKLOADS = 8;
/** Keeps a selector short enough for any proxy. */
const WORKLOADS_PER_LIST = 50;

/** A selector that takes in all of these. Nothing if they have no key in common, since that would list the namespace. */
export function coveringSelector(selectors: Selector[]): Selector | undefined {
  const matchExpressions = Object.keys(selectors[0]?.matchLabels ?? {}).flatMap((key) => {
    const values = selectors.flatMap(({ matchLabels }) => matchLabels?.[key] ?? []);
    return values.length === selectors.length
      ? { key, operator: 'In' as const, values: [...new Set(values)] }
      : [];
  });
  return matchExpressions.length > 0 ? { matchExpressions } : undefined;
}

/** One pass's lists of what many workloads own. The API server reads a whole namespace for each list. */
export class SharedLists {
  private readonly lists = new Map<Workload, (kind: ChildKind) => Promise<KubeObject[]>>();

  /** Each list is made when it is first needed, and so after these versions of the workloads were read. */
  constructor(reader: KubeReader, workloads: Workload[]) {
    for (const namespace of new Set(workloads.map(({ metadata }) => metadata.namespace))) {
      const here = workloads.filter(({ metadata }) => metadata.namespace === namespace);
      for (const group of here.length > FEW_WORKLOADS ? chunks(here, WORKLOADS_PER_LIST) : []) {
        const selector = coveringSelector(group.map(({ spec }) => spec.selector));
        const list = memoize((kind: ChildKind) => reader.list(scopeOf(kind, namespace, selector)));
        for (const workload of selector ? group : []) this.lists.set(workload, list);
      }
    }
  }

  has(workload: Workload): boolean {
    return this.lists.has(workload);
  }

  /** Nothing if the workload shares no list, or has been written or read again since. */
  read<T extends KubeObject>(kind: ChildKind, workload: Workload): Promise<T[]> | undefined {
    const isOwn = (one: KubeObject): one is T => selects(workload.spec.selector, one.metadata.labels);
    return this.lists
      .get(workload)?.(kind)
      .then((all) => all.filter(isOwn));
  }
}
