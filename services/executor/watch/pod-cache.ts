import { canonical } from '../../../shared/base/digest.ts';
import type { Pod } from '../kube/objects.ts';
import type { Scope } from '../kube/paths.ts';
import type { Watches } from '../kube/watches.ts';

/** A watch can fall silent at any time, so its pods are trusted only this long after it was last heard. */
const TRUSTED_MS = 2000;
const KEPT_UNUSED_MS = 120_000;

interface WatchedPods {
  byUid: Map<string, Pod>;
  heardAtMs: number;
  opened: Promise<void>;
  stop: AbortController;
  unused: NodeJS.Timeout;
}

/** The pods of large workloads, kept up to date by watches, so that a batch costs only what changes in it. */
export class PodCache {
  private readonly watched = new Map<string, WatchedPods>();
  private closed = false;

  constructor(
    private readonly watches: Watches,
    private readonly listener: { onPod(): void; onScopes(): void; isAtRest(): boolean },
  ) {}

  has(scope: Scope): boolean {
    return this.watched.has(canonical(scope));
  }

  /** The scope's pods, from a watch that the first call starts. If that is quiet and `confirms` cannot vouch for them, they are listed. */
  async read(
    scope: Scope,
    list: () => Promise<Pod[]>,
    confirms: (pods: Pod[]) => Promise<boolean>,
  ): Promise<Pod[]> {
    if (this.closed) return list();
    const watched = this.watched.get(canonical(scope)) ?? this.start(scope);
    const { byUid } = watched;
    watched.unused.refresh();
    await watched.opened;
    const cached = [...byUid.values()];
    if (performance.now() - watched.heardAtMs < TRUSTED_MS || (await confirms(cached))) return cached;
    const pods = await list();
    const isKnown = ({ metadata }: Pod): boolean =>
      byUid.get(metadata.uid)?.metadata.resourceVersion === metadata.resourceVersion;
    if (pods.length === byUid.size && pods.every(isKnown)) watched.heardAtMs = performance.now();
    return pods;
  }

  close(): void {
    this.closed = true;
    for (const key of this.watched.keys()) this.drop(key);
  }

  private drop(key: string): void {
    const watched = this.watched.get(key);
    watched?.stop.abort();
    clearTimeout(watched?.unused);
    this.watched.delete(key);
    this.listener.onScopes();
  }

  private start(scope: Scope): WatchedPods {
    const key = canonical(scope);
    const byUid = new Map<string, Pod>();
    const stop = new AbortController();
    const onPod = (): void => this.listener.onPod();
    const heard = (): void => {
      watched.heardAtMs = performance.now();
      onPod();
    };
    const reset = (pods: Pod[]): void => {
      byUid.clear();
      for (const pod of pods) byUid.set(pod.metadata.uid, pod);
      heard();
    };
    const changed = (pod: Pod, deleted: boolean): void => {
      if (deleted) byUid.delete(pod.metadata.uid);
      else byUid.set(pod.metadata.uid, pod);
      heard();
    };
    const listener = { reset, changed, failing: onPod, isAtRest: () => this.listener.isAtRest() };
    const opened = this.watches.watch(scope, 'objects', listener, stop.signal);
    const unused = setTimeout(() => this.drop(key), KEPT_UNUSED_MS).unref();
    const watched: WatchedPods = { byUid, heardAtMs: -Infinity, opened, stop, unused };
    this.watched.set(key, watched);
    this.listener.onScopes();
    return watched;
  }
}
