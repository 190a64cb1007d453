import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import type { Transform } from 'node:stream';
import { makeTempFolder } from '../cli/processes/cleanup.ts';
import { urlOf } from '../shared/base/server-address.ts';
import type { ClusterAccess } from './api.ts';

/** `asked` and `answered` return true if they have dealt with the request, which then goes no further. */
export interface RelayHooks {
  asked?(request: IncomingMessage, response: ServerResponse): boolean | undefined;
  answered?(request: IncomingMessage, status: number, response: ServerResponse): boolean | undefined;
  /** Returns a stream that the watch's events pass through. */
  filterWatch?(reply: IncomingMessage): Transform | undefined;
  /** Called with the size of each piece of an answer. */
  carried?(bytes: number): void;
}

export type Relay = Awaited<ReturnType<typeof startRelay>>;

/** A proxy on loopback in front of a real API server, to count requests or to make them fail. */
export async function startRelay({ server, token, ca }: ClusterAccess, hooks: RelayHooks) {
  const agent = new Agent({ keepAlive: true, ca });
  const watches = new Map<ServerResponse, IncomingMessage | Transform>();
  const silenced = new WeakSet<ServerResponse>();
  const relay = createServer({ keepAliveTimeout: 60_000 }, (asked, response) => {
    if (hooks.asked?.(asked, response)) return;
    const headers = { ...asked.headers, host: new URL(server).host, authorization: `Bearer ${token}` };
    const cut = (): void => {
      if (!silenced.has(response)) response.destroy();
    };
    const onward = request(`${server}${asked.url}`, { method: asked.method, headers, agent }, (reply) => {
      const status = reply.statusCode ?? 0;
      reply.on('error', cut);
      if (hooks.answered?.(asked, status, response)) return void reply.resume();
      response.writeHead(status, reply.headers).flushHeaders();
      const isWatch = asked.url?.includes('watch=true');
      const filter = isWatch ? hooks.filterWatch?.(reply) : undefined;
      const source = filter ? reply.pipe(filter) : reply;
      source.pipe(response);
      if (hooks.carried) source.on('data', (chunk: Buffer) => hooks.carried?.(chunk.length));
      if (filter) response.once('close', () => filter.destroy());
      if (isWatch) watches.set(response, source);
    });
    onward.on('error', cut);
    response.on('close', () => {
      watches.delete(response);
      if (!response.writableFinished) onward.destroy();
    });
    asked.pipe(onward);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const folder = makeTempFolder('tideway-relay-');
  const kubeconfig = join(folder.path, 'kubeconfig');
  const config = {
    'current-context': 'relay',
    clusters: [{ name: 'relay', cluster: { server: urlOf(relay), 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'relay', user: {} }],
    contexts: [{ name: 'relay', context: { cluster: 'relay', user: 'relay' } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  return {
    /** A kubeconfig whose one context leads through the relay. */
    kubeconfig,
    /** Cuts every connection that is open now. */
    cut: () => relay.closeAllConnections(),
    /** The watches that are open now stay open, and carry nothing more. Resolves once their clients have left them all. */
    async silenceWatches() {
      if (watches.size === 0) throw new Error('No watch is open.');
      const left = [...watches].map(([response, reply]) => {
        silenced.add(response);
        reply.unpipe(response).resume();
        return once(response, 'close');
      });
      await Promise.all(left);
    },
    async stop() {
      relay.close().closeAllConnections();
      agent.destroy();
      await folder.remove();
    },
  };
}
