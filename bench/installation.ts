import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { makeTempFolder } from '../cli/processes/cleanup.ts';
import { startRedis } from '../cli/processes/redis-server.ts';
import { type Child, startServer } from '../cli/processes/spawn.ts';
import { ROOT, bundle } from '../scripts/bundle.ts';
import { createLogger } from '../shared/base/log.ts';
import { Client } from '../shared/client/client.ts';
import { QUEUES, queueOf } from '../shared/queues/queues.ts';
import { isActive } from '../shared/state/run.ts';
import { type Store, openServiceStore } from '../shared/store/connection.ts';
import { readState } from '../shared/store/rollout-reads.ts';
import { simulatedNames } from './fleet-names.ts';

const PROGRAM = join(ROOT, 'dist/tideway.js');
const POLL_MS = 10;

export const exec = promisify(execFile);

/** Tideway under a prefix of its own. Its services are processes of the built program. */
export class Installation {
  readonly store: Store;
  readonly client: Client;
  readonly redisUrl: string;
  private readonly env: Record<string, string>;
  private readonly folder = makeTempFolder('tideway-bench-');
  private readonly undo: (() => unknown)[];

  private constructor(store: Store, redisUrl: string) {
    this.store = store;
    this.redisUrl = redisUrl;
    this.client = new Client(store, 'bench');
    this.env = { TIDEWAY_REDIS_URL: redisUrl, TIDEWAY_PREFIX: store.prefix };
    this.undo = [() => this.folder.remove(), () => store.close()];
  }

  /** Measures on a new installation, and then stops all that it started. */
  static async use<T>(redis: string, measure: (tideway: Installation) => Promise<T>): Promise<T> {
    const prefix = `bench-${randomBytes(3).toString('hex')}`;
    const store = await openServiceStore({ redis, prefix }, createLogger('error', 2));
    const tideway = new Installation(store, redis);
    return measure(tideway).finally(async () => {
      for (const step of tideway.undo.toReversed()) await step();
    });
  }

  atEnd(step: () => unknown): void {
    this.undo.push(step);
  }

  /** Writes a temporary file, and returns its path. */
  write(name: string, contents: string | Uint8Array): string {
    writeFileSync(join(this.folder.path, name), contents);
    return join(this.folder.path, name);
  }

  private async start(args: string[]): Promise<Child> {
    const logFile = join(this.folder.path, `${this.undo.length}.log`);
    const child = await startServer({ program: process.execPath, args, logFile, env: this.env }, 'started');
    this.atEnd(() => child.stop());
    return child;
  }

  service(...args: string[]): Promise<Child> {
    return this.start([PROGRAM, ...args]);
  }

  /** Starts a file of bench/, bundled as the program is, and waits until it prints "started". */
  async script(file: string, ...args: string[]): Promise<Child> {
    const files = await bundle({ entryPoints: { [file]: `bench/${file}` } });
    this.write('package.json', '{"type": "module"}');
    for (const [name, contents] of files) this.write(name, contents);
    return this.start([join(this.folder.path, `${file}.js`), ...args]);
  }

  /** Runs a `tideway` command to its end. */
  cli(...args: string[]): Promise<{ stdout: string }> {
    return this.cliWith({}, ...args);
  }

  /** The developer's own TIDEWAY_SERVER would win over this installation's Redis. */
  cliWith(more: Record<string, string>, ...args: string[]): Promise<{ stdout: string }> {
    const env = { ...process.env, TIDEWAY_SERVER: '', ...this.env, ...more };
    return exec(process.execPath, [PROGRAM, ...args], { env });
  }

  /** Applies a Cluster of each name, with the other resources. */
  apply(clusters: readonly string[], ...others: object[]): Promise<unknown> {
    const all = [...clusters.map((name) => ({ kind: 'Cluster', metadata: { name } })), ...others];
    return this.client.applySources(all.map((one) => ({ value: { apiVersion: 'tideway.dev/v1', ...one } })));
  }

  /** Starts a planner and `size` simulated clusters, and applies the rollouts. Returns the planner. */
  async simulate(size: number, ...rollouts: object[]): Promise<Child> {
    const planner = await this.service('planner');
    await this.apply(simulatedNames(size), ...rollouts);
    await this.script('many-clusters.ts', 'executors', String(size));
    return planner;
  }

  /** Adds a job to the triggers queue, as CI would. The run's id is also the image's tag. */
  trigger(rollout: string, id: string): Promise<unknown> {
    return queueOf(this.store, QUEUES.triggers).add('trigger', { rollout, id, images: { web: `web:${id}` } });
  }

  async started(rollout: string, id: string): Promise<void> {
    while ((await readState(this.store, rollout))?.run?.id !== id) await sleep(POLL_MS);
  }

  /** Waits until the run has succeeded. It reads only the run's head, so as not to load what it times. */
  async succeeded(rollout: string, id: string): Promise<void> {
    for (; ; await sleep(POLL_MS)) {
      const run = (await readState(this.store, rollout))?.run;
      if (run?.id !== id || isActive(run)) continue;
      if (run.phase === 'Succeeded') return;
      throw new Error(`run ${id} ended ${run.phase}: ${run.reason}`);
    }
  }

  /** How many commands Redis has taken so far, from all its clients. */
  async redisCommands(): Promise<number> {
    return Number(/total_commands_processed:(\d+)/.exec(await this.store.redis.info('stats'))?.[1]);
  }
}

export async function withOwnRedis<T>(measure: (tideway: Installation) => Promise<T>): Promise<T> {
  const redis = await startRedis({ args: ['--maxclients', '15000'] });
  return Installation.use(redis.url, measure).finally(() => redis.stop());
}

/** A rollout that waits for a trigger to bring the image of the Deployment `web`. */
export function webRollout(name: string, namespace: string, maxConcurrency: number | string): object {
  const workloads = { kind: 'Deployment', namespace, names: ['web'] };
  const strategy = { pace: { type: 'Progressive', maxConcurrency } };
  return { kind: 'Rollout', metadata: { name }, spec: { clusters: { selector: {} }, strategy, workloads } };
}
