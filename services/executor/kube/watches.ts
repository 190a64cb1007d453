import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../../shared/base/errors.ts';
import type { Logger } from '../../../shared/base/log.ts';
import { KubeError, hasStatus } from './errors.ts';
import { type Kube, type List, metadataOnly } from './http.ts';
import { listInPages, received } from './lists.ts';
import type { KubeObject } from './objects.ts';
import { type Scope, pathOf, queryOf } from './paths.ts';

/** `objects` lists and streams whole objects, `changes` only their metadata, and `liveness` is only kept open. */
export type Depth = 'objects' | 'changes' | 'liveness';

export interface Listener<T extends KubeObject = KubeObject> {
  /** The watch has begun, or begun again after a gap. It has the objects if they were asked for. */
  reset(objects: T[]): void;
  changed(object: T, deleted: boolean): void;
  /** The watch keeps failing though the API server answers, so changes go unseen. */
  failing?(): void;
  /** Awaited before each request for a stream. */
  connecting?(): Promise<void>;
  /** Nothing waits for its events, so silence may go unnoticed for longer. */
  isAtRest?(): boolean;
}

/**
 * The server ends each watch after about this long, so one that stays open much longer is dead. Each request is a line
 * in the cluster's audit log, so a watch at rest lasts for minutes.
 */
const WATCH_SECONDS = { busy: 15, atRest: 180 };
const OVERDUE_MS = 3000;
/** A quiet watch carries nothing, not even bookmarks. So at rest the server is asked for its version. */
const PROBE = { everyMs: 15_000, timeoutMs: 7000 };
/** Finds a peer that has gone, though not a proxy that has stopped passing data. */
const TCP_KEEP_ALIVE_MS = 15_000;
const LOOK_EVERY_MS = 2500;
const BACK_OFF_MS = { first: 100, longest: 3000, refused: 10_000 };

const ENDED = new Error('the watch was ended');

interface WatchEvent<T> {
  type: string;
  object: T & { code?: number; message?: string };
}

/**
 * All of one cluster's watches. Each recovers from any failure, and misses no change. Only the `liveness` watch
 * decides whether the cluster is reachable. If another watch fails, only the rollout that needs it is affected.
 */
export class Watches {
  private alive = false;
  private warned = false;
  /** What fails each long stream that is open. */
  private readonly longStreams = new Set<(error: unknown) => void>();
  onSync: () => void = () => {};

  constructor(
    private readonly kube: Kube,
    private readonly log: Logger,
  ) {}

  inSync(): boolean {
    return this.alive;
  }

  private setAlive(error?: unknown): void {
    const was = this.alive;
    this.alive = !error;
    if (error && !this.warned) this.log.warn({ cause: messageOf(error) }, 'a watch is down; retrying');
    this.warned = !this.alive;
    if (was || !this.alive) return;
    this.log.info('the watches are in sync');
    this.onSync();
  }

  /** If the server does not answer, no long watch can be trusted. */
  private async probe(signal: AbortSignal): Promise<void> {
    try {
      await this.kube.send({ path: '/version', timeoutMs: PROBE.timeoutMs, optional: true, signal });
    } catch (error) {
      if (!hasStatus(error, 403, 404, 429)) for (const fail of this.longStreams) fail(error);
    }
  }

  /** Below the depth of `objects`, only the version is of use. */
  private async list<T extends KubeObject>(
    scope: Scope,
    depth: Depth,
    signal: AbortSignal,
  ): Promise<{ items: T[]; version: string }> {
    if (depth === 'objects') return listInPages(this.kube, scope, signal);
    const { metadata } = await this.kube.send<List<T>>({
      path: pathOf(scope),
      query: { ...queryOf(scope), limit: '1' },
      accept: metadataOnly('PartialObjectMetadataList'),
      signal,
    });
    return { items: [], version: metadata.resourceVersion };
  }

  /** Yields `undefined` when the stream has opened, and then each event. A long stream ends once the rest is over. */
  private async *events<T>(
    scope: Scope,
    depth: Depth,
    resourceVersion: string | undefined,
    isAtRest: () => boolean,
    signal: AbortSignal,
  ): AsyncGenerator<WatchEvent<T> | undefined> {
    const isLong = isAtRest();
    const seconds = Math.floor(WATCH_SECONDS[isLong ? 'atRest' : 'busy'] * (1 + Math.random() / 3));
    const query = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(seconds) };
    const stream = new AbortController();
    const end = (): void => stream.abort(ENDED);
    const fail = (error: unknown): void => stream.abort(error);
    const timers = isLong ? [setInterval(() => isAtRest() || end(), LOOK_EVERY_MS)] : [];
    if (isLong) this.longStreams.add(fail);
    if (isLong && depth === 'liveness')
      timers.push(setInterval(() => void this.probe(signal), PROBE.everyMs));
    signal.addEventListener('abort', end);
    try {
      signal.throwIfAborted();
      const response = await this.kube.open({
        path: pathOf(scope),
        query: { ...queryOf(scope), ...query, resourceVersion },
        accept: depth === 'objects' ? undefined : metadataOnly('PartialObjectMetadata'),
        timeoutMs: seconds * 1000 + OVERDUE_MS,
        signal: stream.signal,
      });
      response.socket.setKeepAlive(true, TCP_KEEP_ALIVE_MS);
      yield undefined;
      let rest = '';
      for await (const chunk of response.setEncoding('utf8')) {
        const lines = `${rest}${chunk}`.split('\n');
        rest = lines.pop() ?? '';
        for (const line of lines) if (line) yield JSON.parse(line);
      }
    } catch (error) {
      if (stream.signal.reason !== ENDED) throw stream.signal.reason ?? error;
    } finally {
      for (const timer of timers) clearInterval(timer);
      this.longStreams.delete(fail);
      signal.removeEventListener('abort', end);
    }
  }

  /** Watches until the signal aborts. It resolves once the first try has succeeded or failed. */
  watch<T extends KubeObject>(
    scope: Scope,
    depth: Depth,
    listener: Listener<T>,
    signal: AbortSignal,
  ): Promise<void> {
    const { kind } = scope;
    const isAtRest = (): boolean => listener.isAtRest?.() ?? false;
    let failures = 0;
    const recordOutcome = (error?: unknown): void => {
      failures = error ? failures + 1 : 0;
      if (depth === 'liveness') return this.setAlive(error);
      // A first failure may mean that the whole server is down, which the `liveness` watch will report.
      if (failures < 2 || !this.alive) return;
      if (failures === 2) this.log.warn({ kind, cause: messageOf(error) }, 'a watch is down; retrying');
      listener.failing?.();
    };
    let version: string | undefined;
    const listAndStream = async (onOpened: () => void): Promise<void> => {
      await listener.connecting?.();
      // Some servers refuse a watch that starts from no version, so even `liveness` lists first.
      if (version === undefined) {
        const listed = await this.list<T>(scope, depth, signal);
        version = listed.version;
        listener.reset(listed.items);
      }
      for await (const event of this.events<T>(scope, depth, version, isAtRest, signal)) {
        if (!event) onOpened();
        else if (event.type === 'ERROR')
          throw new KubeError(event.object.code ?? 0, event.object.message ?? '');
        else {
          version = event.object.metadata.resourceVersion;
          if (event.type === 'BOOKMARK') continue;
          const object = depth === 'objects' ? received(event.object, scope) : event.object;
          listener.changed(object, event.type === 'DELETED');
        }
      }
    };
    const streamWithRetries = async (onTried: () => void): Promise<void> => {
      for (let backOffMs = 0; !signal.aborted;) {
        const beganAtMs = performance.now();
        let refused = false;
        try {
          await listAndStream(() => (recordOutcome(), onTried()));
        } catch (error) {
          // A server that refuses the watch is alive, and the passes report what is forbidden or missing.
          refused = hasStatus(error, 403, 404, 405);
          // A server that comes back may have been rebuilt, and would never reach the version that was last seen.
          version = undefined;
          if (!signal.aborted) recordOutcome(refused || hasStatus(error, 410) ? undefined : error);
        }
        onTried();
        const endedEarly = performance.now() - beganAtMs < BACK_OFF_MS.longest;
        const longestMs = refused ? BACK_OFF_MS.refused : BACK_OFF_MS.longest;
        backOffMs = endedEarly ? Math.min(longestMs, Math.max(BACK_OFF_MS.first, 2 * backOffMs)) : 0;
        await sleep(backOffMs, undefined, { signal }).catch(() => {});
      }
    };
    return new Promise((resolve) => void streamWithRetries(resolve));
  }
}
