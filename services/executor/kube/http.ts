import { request as plainRequest, type IncomingMessage } from 'node:http';
import { request as secureRequest } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from '../../../shared/base/errors.ts';
import { onAbort } from '../../../shared/base/http.ts';
import type { Meters } from '../../../shared/base/meters.ts';
import type { Access, Credentials } from './credentials.ts';
import { errorOf, KubeError } from './errors.ts';
import { FIELD_MANAGER } from './field-managers.ts';
import { pathOf, type Query, type Scope } from './paths.ts';

export interface Request {
  /** GET unless given. */
  method?: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  query?: Query;
  body?: unknown;
  contentType?: string;
  accept?: string;
  headers?: Record<string, string>;
  /** How long the whole answer may take. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** The executor works without this request, so a 403 is not counted or reported. */
  optional?: boolean;
}

export interface List<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
}

const TIMEOUT_MS = 15_000;
const MOST_TRIES = 4;
const LONGEST_SLEEP_MS = 5000;
const LONGEST_RETRY_AFTER_MS = 600_000;
const DENIAL = /cannot (\w+) resource "([^"]+)" in API group "[^"]*"(?: in the namespace "([^"]+)")?/;
const MOST_DENIALS = 20;

export const metadataOnly = (kind: string): string =>
  `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`;

async function textOf(response: IncomingMessage): Promise<string> {
  const chunks = await response.toArray().catch((error: unknown) => Promise.reject(noAnswer(error)));
  return Buffer.concat(chunks).toString();
}

function noAnswer(error: unknown): KubeError {
  return new KubeError(0, `the API server does not answer (${messageOf(error)})`);
}

/** The header holds seconds or a date. Without one, the result is 0. */
function retryAfterMsOf({ headers }: IncomingMessage): number {
  const text = headers['retry-after'] ?? '';
  const waitMs = /^[\d.]+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : 0;
}

/** Raw JSON over kept-alive connections, so that unknown fields pass through untouched. */
export class Kube {
  /** The requests that RBAC denied. Each is removed when it succeeds. */
  readonly denials = new Map<string, string>();
  /** The requests that the server has asked not to get again for a while, by method and path. */
  private readonly postponed = new Map<string, { untilMs: number; error: KubeError }>();

  constructor(
    readonly credentials: Credentials,
    private readonly meters: Meters,
  ) {}

  /** The answer as it comes, whatever its status. */
  async sendOnce(request: Request): Promise<IncomingMessage> {
    return this.sendWith(await this.credentials.access(), request);
  }

  private async sendWith(access: Access, request: Request): Promise<IncomingMessage> {
    const { method = 'GET', query = {}, body, timeoutMs = TIMEOUT_MS, signal } = request;
    const { server } = this.credentials;
    const given = Object.entries(query).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, value]],
    );
    const search = given.length > 0 ? `?${new URLSearchParams(Object.fromEntries(given)).toString()}` : '';
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const headers = Object.assign({ 'User-Agent': FIELD_MANAGER }, request.headers, access.headers, {
      Accept: request.accept ?? 'application/json',
      ...(payload && {
        'Content-Type': request.contentType ?? 'application/json',
        'Content-Length': payload.length,
      }),
    });
    const path = `${server.pathname.replace(/\/$/, '')}${request.path}${search}`;
    const send = server.protocol === 'https:' ? secureRequest : plainRequest;
    return new Promise((resolve, reject) => {
      const sent = send({ ...urlToHttpOptions(server), ...access, method, path, headers, signal }, resolve);
      if (signal) onAbort(sent, signal, reject);
      const timer = setTimeout(() => {
        const late = new Error(`no answer in ${timeoutMs / 1000}s`);
        sent.destroy(late);
        reject(late);
      }, timeoutMs);
      sent.on('close', () => clearTimeout(timer));
      let answered = false;
      sent.on('response', () => (answered = true));
      sent.on('error', (error: NodeJS.ErrnoException) =>
        // The server had closed the idle connection. Every write has a precondition, so it can be sent again.
        !answered && sent.reusedSocket && error.code === 'ECONNRESET'
          ? resolve(this.sendWith(access, request))
          : reject(error),
      );
      sent.end(payload);
    });
  }

  private updateDenials({ method = 'GET', path, query }: Request, error?: KubeError): void {
    if (!error && this.denials.size === 0) return;
    const key = `${method} ${path} ${query?.watch}`;
    const [, verb, resource, namespace] = DENIAL.exec(error?.message ?? '') ?? [];
    this.denials.delete(key);
    if (verb) this.denials.set(key, `${verb} ${resource}${namespace ? ` in ${namespace}` : ''}`);
    for (const oldest of [...this.denials.keys()].slice(0, -MOST_DENIALS)) this.denials.delete(oldest);
  }

  /** The answer to a request that succeeded. It backs off on a 429, and renews the credentials on a 401. */
  async open(request: Request): Promise<IncomingMessage> {
    const key = `${request.method ?? 'GET'} ${request.path}`;
    for (const [other, { untilMs }] of this.postponed)
      if (untilMs <= performance.now()) this.postponed.delete(other);
    const postponed = this.postponed.get(key);
    if (postponed) throw postponed.error;
    for (let tries = 1; ; tries++) {
      const failed = (error: unknown): never => {
        if (!request.signal?.aborted) this.meters.kubernetesError(0);
        throw error instanceof KubeError ? error : noAnswer(error);
      };
      const access = await this.credentials.access().catch(failed);
      const response = await this.sendWith(access, request).catch(failed);
      const status = response.statusCode ?? 0;
      if (status < 300) {
        this.updateDenials(request);
        return response;
      }
      const sentSecret = request.body !== undefined && /\/secrets(\/|$)/.test(request.path);
      const error = errorOf(status, await textOf(response), sentSecret);
      if (status === 403 && request.optional) throw error;
      if (status !== 404 && status !== 409) this.meters.kubernetesError(status);
      if (status === 403) this.updateDenials(request, error);
      const throttled = status === 429 && !error.causes.some(({ reason }) => reason === 'DisruptionBudget');
      const retryAfterMs = throttled || status >= 500 ? retryAfterMsOf(response) : 0;
      // A long sleep would let a write land long after its pass had checked the window and the fence.
      if (retryAfterMs > LONGEST_SLEEP_MS || (throttled && retryAfterMs > 0 && tries === MOST_TRIES)) {
        this.postponed.set(key, { untilMs: performance.now() + retryAfterMs, error });
        throw error;
      }
      if (status === 401 && tries === 1) this.credentials.renew(access);
      else if (!throttled || tries === MOST_TRIES) throw error;
      else await sleep((retryAfterMs || 100 * 2 ** tries) * (1 + Math.random() / 4));
    }
  }

  /** The API server's answer is trusted to have the shape of its kind. */
  async send<T>(request: Request): Promise<T> {
    const text = await textOf(await this.open(request));
    try {
      return JSON.parse(text);
    } catch {
      throw new KubeError(0, 'the API server answered with something other than JSON');
    }
  }
}

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
  apply: 'application/apply-patch+yaml',
};

export type PatchType = keyof typeof PATCH_TYPES;

export function patchRequest(
  scope: Scope,
  name: string,
  body: object,
  type: PatchType,
  query: Query = {},
): Request {
  const path = pathOf(scope, name);
  const contentType = PATCH_TYPES[type];
  return { method: 'PATCH', path, query: { fieldManager: FIELD_MANAGER, ...query }, body, contentType };
}
