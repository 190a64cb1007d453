import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../shared/base/concurrency.ts';
import type { Logger } from '../../shared/base/log.ts';
import { NO_METERS, type Meters } from '../../shared/base/meters.ts';
import type { Content } from '../../shared/changes/content.ts';
import { type Assignment, routesOf } from '../../shared/state/assignment.ts';
import { type MeasuredCluster, measure, rememberBaseline, tryAnalyses } from './analysis/measure.ts';
import { askerOf } from './analysis/prometheus.ts';
import { configHandler } from './changes/config/handler.ts';
import { RecentData } from './changes/config/recent-data.ts';
import { handle, type ChangeHandler } from './changes/handler.ts';
import { manifestsHandler } from './changes/manifests/handler.ts';
import { workloadsHandler } from './changes/workloads/handler.ts';
import { Credentials } from './kube/credentials.ts';
import { Discovery } from './kube/discovery.ts';
import { isDenial, KubeError } from './kube/errors.ts';
import { Kube } from './kube/http.ts';
import type { Workload } from './kube/objects.ts';
import { scopeOf } from './kube/paths.ts';
import { KubeReader } from './kube/reader.ts';
import { Watches } from './kube/watches.ts';
import { KubeWriter } from './kube/writer.ts';
import {
  EndPass,
  type ClusterDriver,
  type PassContext,
  type PassResult,
  type OnChange,
} from './pass/cluster-driver.ts';
import { labelText } from './pass/labels.ts';
import { lastKnown } from './pass/observation.ts';
import { PassClient } from './pass/pass-client.ts';
import { trafficGuard } from './traffic/guard.ts';
import { withTraffic } from './traffic/with-traffic.ts';
import { RolloutWatches } from './watch/rollout-watches.ts';
import { workloadScope } from './workload/read.ts';
import { restoreHoldPatch } from './workload/rules/settings.ts';
import { readVersions, recountInMs } from './workload/versions.ts';

export interface KubernetesOptions {
  kubeconfig?: string;
  context?: string;
  log: Logger;
  meters?: Meters;
}

/** What the driver keeps for each rollout that has an assignment. */
interface WatchedRollout {
  rolloutWatches: RolloutWatches;
  handlers: Record<Content['type'], ChangeHandler>;
  content: Content;
  assignment: Assignment;
  onChange: OnChange;
}

const MOST_CONFLICTS = 5;
const RECHECK_MS = { conflict: 100, failure: 1000, refused: 10_000, unwatched: 100 };
const OPEN_TIMEOUT_MS = 5000;
const UID_TRUSTED_MS = 20_000;

/** In a step or a check, a permanent failure fails the cluster. Every other failure is reported and retried. */
function resultOfFailure(context: PassContext, error: KubeError): PassResult {
  const { assignment, previous } = context;
  const inRun = assignment.mode === 'move' || assignment.mode === 'check';
  const reasonCode = isDenial(error) ? 'Forbidden' : 'ApiError';
  if (error.isPermanent && inRun) throw new EndPass('refused', error.message, { reasonCode });
  const cause = error.isOutdated ? 'conflict' : error.isPermanent ? 'refused' : 'failure';
  return {
    ...lastKnown(previous),
    verdict: 'progressing',
    reason: error.message,
    reasonCode,
    workloads: previous?.workloads,
    blindSinceMs: error.isOutdated ? undefined : (previous?.blindSinceMs ?? previous?.atMs ?? context.now()),
    recheckMs: RECHECK_MS[cause],
  };
}

function handlerFor(
  handlers: WatchedRollout['handlers'],
  { type }: Content,
  assignment: Assignment,
): ChangeHandler {
  return routesOf(assignment).length > 0 ? withTraffic(handlers[type]) : handlers[type];
}

/** A real cluster. It throws at once if the kubeconfig cannot be used, and makes no request until it is opened. */
export function connectKubernetes(options: KubernetesOptions): ClusterDriver {
  const { kubeconfig, context, log, meters = NO_METERS } = options;
  const kube = new Kube(new Credentials(kubeconfig, context), meters);
  const discovery = new Discovery(kube);
  const watches = new Watches(kube, log);
  const watched = new Map<string, WatchedRollout>();
  const shutdown = new AbortController();
  const guardTraffic = trafficGuard(new KubeReader(kube), new KubeWriter(kube));
  let uid: string | undefined;
  let uidReadAtMs = -Infinity;

  /** Restores a hold that another writer undid. This only stops pods from moving, so it does not wait for Redis. */
  function restoreHold(rollout: string, workload: Workload): void {
    const patch = restoreHoldPatch(workload, labelText(rollout));
    // If it fails, the pass that the same event queues holds the workload.
    if (patch)
      new KubeWriter(kube)
        .patchByName(workloadScope(workload), workload.metadata.name, patch, 'json')
        .catch(() => {});
  }

  async function readUid(): Promise<void> {
    const before = uid;
    uid = await new KubeReader(kube).clusterUid();
    uidReadAtMs = performance.now();
    if (before !== undefined && before !== uid) watches.onSync();
  }

  const newHandlers = (): WatchedRollout['handlers'] => ({
    workloads: workloadsHandler(discovery),
    config: configHandler(new RecentData()),
    manifests: manifestsHandler(discovery),
  });

  async function watchFor(assignment: Assignment, content: Content): Promise<void> {
    const current = watched.get(assignment.rollout);
    const specs = await (current &&
      handlerFor(current.handlers, content, assignment).watches(content, assignment));
    if (specs && watched.get(assignment.rollout)?.content === content) current?.rolloutWatches.watch(specs);
  }

  const readerFor = (context: PassContext): PassClient =>
    new PassClient(kube, discovery, context, { nextChange: sleep });

  function measured(context: PassContext, client = readerFor(context)): MeasuredCluster {
    const { assignment, content } = context;
    const { handlers = newHandlers() } = watched.get(assignment.rollout) ?? {};
    return {
      name: context.cluster,
      readPods: () => handlers[content.type].pods(client),
      askerOf: (prometheus, timeoutMs) => askerOf(kube, prometheus, timeoutMs, shutdown.signal),
      onLateLook(err) {
        if (err) log.warn({ rollout: assignment.rollout, err }, 'a look at the metrics failed');
        watched.get(assignment.rollout)?.onChange(0);
      },
    };
  }

  async function passOnce(context: PassContext, firstTry: boolean): Promise<PassResult> {
    const { assignment, content } = context;
    const { rolloutWatches, handlers = newHandlers() } = watched.get(assignment.rollout) ?? {};
    // A watch can lag, so it may only complete a step that is progressing, and never after a conflict.
    const mayEnd = firstTry && context.previous?.verdict === 'progressing';
    await rolloutWatches?.pulses.cancel();
    // Under weights, the order of writes is the route's to decide.
    const isRouted = routesOf(assignment).length > 0;
    const client = new PassClient(kube, discovery, context, {
      nextChange: (timeoutMs) => rolloutWatches?.nextChange(timeoutMs) ?? sleep(timeoutMs),
      completed: mayEnd && !isRouted ? rolloutWatches?.completed(assignment) : undefined,
      pods: rolloutWatches?.pods,
      pulses: isRouted ? undefined : rolloutWatches?.pulses,
    });
    if (assignment.mode === 'move' && assignment.analysis)
      await rememberBaseline(context, assignment, measured(context));
    const result = await handle(handlerFor(handlers, content, assignment), client).catch(
      async (error: unknown) => {
        if (error instanceof EndPass) error.result.versions = await readVersions(client);
        throw error;
      },
    );
    // A kind that was not served before can be watched now.
    if (content.type === 'manifests' || (content.type === 'workloads' && content.customKind))
      await watchFor(assignment, content);
    const versions = await readVersions(client);
    const recheckMs = result.recheckMs ?? recountInMs(client);
    return {
      ...result,
      versions,
      recheckMs: recheckMs && Math.max(recheckMs, rolloutWatches?.spacingMs ?? 0),
    };
  }

  return {
    async pass(context) {
      for (let conflicts = 1; ; conflicts++) {
        try {
          return await passOnce(context, conflicts === 1);
        } catch (error) {
          if (!(error instanceof KubeError)) throw error;
          if (!error.isOutdated || conflicts === MOST_CONFLICTS) return resultOfFailure(context, error);
        }
      }
    },
    measure: (context, healthySinceMs) => measure(context, measured(context), healthySinceMs),
    async tryOut(context, analyses) {
      const client = readerFor(context);
      const metrics = await tryAnalyses(context, measured(context, client), analyses);
      return { metrics, versions: await readVersions(client) };
    },
    dryRun: (context, options) =>
      withTraffic(newHandlers()[context.content.type]).dryRun(readerFor(context), options),
    watch(assignment, content, onChange) {
      const {
        rolloutWatches = new RolloutWatches(watches, (workload) => {
          restoreHold(assignment.rollout, workload);
          guardTraffic(watched.get(assignment.rollout)?.assignment, workload);
        }),
        handlers = newHandlers(),
      } = watched.get(assignment.rollout) ?? {};
      watched.set(assignment.rollout, { rolloutWatches, handlers, content, assignment, onChange });
      rolloutWatches.setAssignment(assignment, content, onChange);
      // The pass meets the same failure, reports it, and tries again.
      watchFor(assignment, content).catch(() => onChange(RECHECK_MS.unwatched));
    },
    unwatch(rollout) {
      watched.get(rollout)?.rolloutWatches.stop();
      watched.delete(rollout);
    },
    open(onSync) {
      watches.onSync = onSync;
      // This watch matches no object. It only shows whether the API server answers.
      const emptyScope = { ...scopeOf('Deployment', kube.credentials.namespace), name: 'tideway.heartbeat' };
      const isAtRest = (): boolean => [...watched.values()].every((one) => one.rolloutWatches.isAtRest);
      const listener = { reset() {}, changed() {}, connecting: readUid, isAtRest };
      const opened = watches.watch(emptyScope, 'liveness', listener, shutdown.signal);
      return within(OPEN_TIMEOUT_MS, opened, () => {});
    },
    inSync: () => watches.inSync(),
    async identify(forPass) {
      // While the watch is down or silent, another cluster may have taken over the address. If the read fails, so will the pass.
      const isOld = forPass && performance.now() - uidReadAtMs > UID_TRUSTED_MS;
      if (isOld || !watches.inSync()) await readUid().catch(() => {});
      return uid;
    },
    denied: () => [...new Set(kube.denials.values())],
    close() {
      watches.onSync = () => {};
      shutdown.abort();
      kube.credentials.close();
    },
  };
}
