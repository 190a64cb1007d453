// The witness's own watches. The clusters share one etcd, so resourceVersions put all their writes in one order.
import { setMaxListeners } from 'node:events';
import { get } from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Api, type ClusterAccess, createApi } from '../../../sandbox/api.ts';
import { ADOPTED, type Write, writeOf } from './objects.ts';
import { COLLASET_VERSION, type Kind } from './terms.ts';

const GROUPS = {
  Pod: '/api/v1',
  ConfigMap: '/api/v1',
  Service: '/api/v1',
  HTTPRoute: '/apis/gateway.networking.k8s.io/v1',
  ReplicaSet: '/apis/apps/v1',
  Deployment: '/apis/apps/v1',
  StatefulSet: '/apis/apps/v1',
  DaemonSet: '/apis/apps/v1',
  CollaSet: `/apis/${COLLASET_VERSION}`,
  Job: '/apis/batch/v1',
  RoleBinding: '/apis/rbac.authorization.k8s.io/v1',
};
export type Watched = keyof typeof GROUPS;

export function pathOf(kind: Watched, namespace?: string, name?: string): string {
  const parts = [GROUPS[kind], namespace && `namespaces/${namespace}`, `${kind.toLowerCase()}s`, name];
  return parts.filter(Boolean).join('/');
}

/** Every write to one namespace, in all clusters. */
export interface Recording {
  /** In the order of arrival, which is etcd's order only within one kind and cluster. */
  writes: Write[];
  /** A revision that etcd has certainly reached. */
  rv(): number;
  /** Whether `writes` lacks nothing that had happened when this was called. */
  isCaughtUp(kind: Kind): Promise<boolean>;
  stop(): void;
}

export interface Watches {
  /** Starts to follow a custom kind, once the clusters serve it. */
  add(kind: Watched): Promise<void>;
  record(namespace: string): Recording;
  stop(): void;
}

/** The watch cache's version, once it has started. A version from etcd could be too old for a watch. */
async function cachedVersion(api: Api, kind: Watched): Promise<string> {
  for (let tries = 1; ; tries++) {
    try {
      return (await api.get(`${pathOf(kind)}?resourceVersion=0`)).metadata.resourceVersion;
    } catch (error) {
      if (tries === 600) throw error;
      await sleep(100);
    }
  }
}

export async function startWatches(
  clusters: readonly (ClusterAccess & { name: string })[],
): Promise<Watches> {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const recordings = new Map<string, Write[]>();
  const apis = clusters.map((cluster) => ({ cluster, api: createApi(cluster) }));
  let newest = 0;
  let gap: Error | undefined;

  // A list would hide the writes in between, so a broken stream resumes where it was, or the witness gives up.
  async function follow({ name, server, token, ca }: (typeof clusters)[number], kind: Watched, from: string) {
    for (let version = from; !stopping.signal.aborted && !gap; await sleep(100)) {
      const url = `${server}${pathOf(kind)}?watch=1&allowWatchBookmarks=true&resourceVersion=${version}`;
      const options = {
        ca,
        agent: false,
        signal: stopping.signal,
        headers: { authorization: `Bearer ${token}` },
      };
      await new Promise((resolve) => {
        get(url, options, (reply) => {
          reply.on('close', resolve);
          if (reply.statusCode !== 200) return void reply.resume();
          createInterface({ input: reply })
            .on('error', resolve)
            .on('line', (line) => {
              const { type, object } = JSON.parse(line);
              if (type === 'ERROR') return void (gap ??= new Error(`The witness missed writes: ${line}`));
              version = object.metadata.resourceVersion;
              if (type === 'BOOKMARK') return;
              newest = Math.max(newest, Number(version));
              recordings.get(object.metadata.namespace)?.push(writeOf(name, kind, type, object));
            });
        }).on('error', resolve);
      });
    }
  }

  async function add(kind: Watched): Promise<void> {
    for (const { cluster, api } of apis) {
      void follow(cluster, kind, await cachedVersion(api, kind));
    }
  }

  for (const kind of Object.keys(GROUPS) as Watched[]) if (kind !== 'CollaSet') await add(kind);

  function record(namespace: string): Recording {
    const writes: Write[] = [];
    recordings.set(namespace, writes);
    async function agrees({ cluster, api }: (typeof apis)[number], kind: Watched): Promise<boolean> {
      const { items } = await api.get<{ items: { metadata: { resourceVersion: string } }[] }>(
        pathOf(kind, namespace),
      );
      const mine = writes.filter((write) => write.cluster === cluster.name && write.kind === kind);
      const live = [...new Map(mine.map((write) => [write.uid, write])).values()].filter(({ gone }) => !gone);
      const versions = new Set(live.map(({ rv }) => String(rv)));
      return (
        items.length === live.length && items.every(({ metadata }) => versions.has(metadata.resourceVersion))
      );
    }
    return {
      writes,
      rv: () => newest,
      async isCaughtUp(workload) {
        if (gap) throw gap;
        const kinds: Watched[] = ['Pod', 'ConfigMap', workload];
        if (writes.some(({ kind, name }) => kind === 'ConfigMap' && name === ADOPTED))
          kinds.push('Job', 'RoleBinding');
        if (writes.some(({ kind }) => kind === 'HTTPRoute')) kinds.push('Service', 'HTTPRoute');
        if (workload === 'Deployment') kinds.push('ReplicaSet');
        const before = writes.length;
        const agreed = await Promise.all(apis.flatMap((one) => kinds.map((kind) => agrees(one, kind))));
        return agreed.every(Boolean) && writes.length === before;
      },
      stop: () => void recordings.delete(namespace),
    };
  }

  return {
    add,
    record,
    stop() {
      stopping.abort();
      for (const { api } of apis) api.close();
    },
  };
}
