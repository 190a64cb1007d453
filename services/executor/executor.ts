import type { Job } from 'bullmq';
import { refuse } from '../../shared/base/errors.ts';
import type { Logger } from '../../shared/base/log.ts';
import { repeat, type Service } from '../../shared/base/service.ts';
import { addPass, addReminder, addReport, clusterQueue, PassJob } from '../../shared/queues/queues.ts';
import { startWorker, type RunningWorker, type WorkerTuning } from '../../shared/queues/worker.ts';
import { parseInput } from '../../shared/resources/problems.ts';
import type { Assignment } from '../../shared/state/assignment.ts';
import { clusterStoreOf, decodeAssignment, type LoadedAssignment } from '../../shared/store/cluster-store.ts';
import { type Store, redisNow } from '../../shared/store/connection.ts';
import { sendExecutorHeartbeat } from '../../shared/store/heartbeats.ts';
import { readTrial } from '../../shared/store/trials.ts';
import type { ClusterDriver } from './pass/cluster-driver.ts';
import { hasChanged } from './pass/observation.ts';
import { type Moment, ReadAhead } from './pass/read-ahead.ts';
import { runPass, runTrial } from './pass/run-pass.ts';
import { AssignmentTracker } from './watch/assignment-tracker.ts';

export interface ExecutorOptions {
  store: Store;
  log: Logger;
  /** The name of the Cluster resource. */
  name: string;
  cluster: ClusterDriver;
  tuning?: WorkerTuning;
}

const HEARTBEAT_MS = 10_000;
/** A recheck's timer is lost if the replica dies. A delayed job is its backup, and fires this much later. */
const REMINDER_LATER_MS = 2000;
const ROLLOUTS_AT_ONCE = 16;

const assignmentIn = (text: string | undefined): Assignment | undefined =>
  text ? decodeAssignment(text) : undefined;

/** Serves one cluster's queue while the Cluster is bound to the UID that it sees. Resolves after the first heartbeat attempt. */
export async function startExecutor(options: ExecutorOptions): Promise<Service> {
  const { store, name, cluster } = options;
  const log = options.log.child({ cluster: name });
  const warn = (error: unknown): void => log.warn({ err: error }, 'upkeep failed, and will be tried again');
  const clusterStore = clusterStoreOf(store, name);
  const readAhead = new ReadAhead();
  /** Set while the executor watches its cluster's rollouts and takes jobs. */
  let serving: { tracker: AssignmentTracker; worker: RunningWorker } | undefined;
  let stopped = false;

  async function handle(job: Job<unknown>): Promise<object> {
    const { rollout, confirm, reminder, trial } = parseInput(PassJob, job.data, 'pass job');
    if (trial !== undefined) {
      const [asked, nowMs] = await Promise.all([readTrial(store, trial), redisNow(store)]);
      const { tracker } = serving ?? refuse('this executor sees another cluster');
      return runTrial(cluster, clusterStore, rollout, asked, nowMs, (other) => tracker.contentOf(other));
    }
    // A retried job's executor may have died after storing its observation and before reporting it.
    if (!reminder) return pass({ rollout, confirm: confirm || job.attemptsStarted > 1 });
    serving?.tracker.wake(rollout, 0);
    return { queued: 'a pass' };
  }

  async function pass(job: PassJob, moment: Moment = 'start'): Promise<object> {
    const uid = (await cluster.identify?.(true)) ?? '';
    const early = await readAhead.take(job.rollout, moment, uid);
    const result = early && serving && (await passOn(early, uid, job, serving.tracker));
    if (result) return result;
    const loaded = await clusterStore.read(job.rollout, uid);
    const tracker = serving?.tracker;
    if (loaded === 'otherCluster' || !tracker) {
      // Stop taking jobs first, then queue this job again for another replica.
      stopServing().catch(warn);
      sendHeartbeat().catch(warn);
      await addPass(store, name, job);
      return { skipped: 'this executor sees another cluster' };
    }
    if (!loaded) return { skipped: 'the rollout has nothing for this cluster' };
    return (await passOn(loaded, uid, job, tracker)) ?? { skipped: 'newer work has taken its place' };
  }

  /** Returns nothing if newer work has overtaken the pass. */
  async function passOn(
    loaded: LoadedAssignment,
    uid: string,
    { rollout, confirm }: PassJob,
    tracker: AssignmentTracker,
  ): Promise<object | undefined> {
    const localMs = performance.now();
    const content = await tracker.track(loaded.assignment);
    const passed = await runPass(cluster, clusterStore, loaded, content, (other) => tracker.contentOf(other));
    if (!passed) return undefined;
    const { observation, recheckMs } = passed;
    const { verdict, reason } = observation;
    const changed = hasChanged(observation, loaded.previous);
    // Redis takes these in order, so the report need not wait for the answer. One too many does no harm.
    const [previousText] = await Promise.all([
      clusterStore.record(loaded, observation),
      (changed || confirm) && addReport(store, { cluster: name, rollout }),
    ]);
    if (previousText === undefined) return undefined;
    // A pulse that this pass has left for the watch is refused, unless its `progressing` is still the last word.
    loaded.isReadAhead = true;
    if (loaded.assignment.mode === 'move' && verdict === 'progressing') {
      loaded.previousText = previousText;
      const next = { ...loaded, previous: observation, memory: undefined };
      readAhead.keep(rollout, 'end', uid, Promise.resolve({ loaded: next, localMs }));
    }
    if (recheckMs !== undefined) {
      tracker.wake(rollout, Math.max(1, recheckMs));
      await addReminder(store, name, rollout, recheckMs + REMINDER_LATER_MS);
    }
    if (changed) log.debug({ rollout, verdict, reason }, 'observed');
    if (changed && verdict === 'refused') refuse(reason);
    return { verdict, reason };
  }

  async function onAssignment(rollout: string, assignment: Assignment | undefined): Promise<void> {
    if (assignment) await serving?.tracker.track(assignment);
    else serving?.tracker.drop(rollout);
  }

  /** A step's notice comes before its job, so the pass's read can travel while the job is fetched. */
  async function onNotice(rollout: string, text: string): Promise<void> {
    readAhead.forget(rollout);
    const assignment = assignmentIn(text);
    if (serving && assignment?.mode === 'move') {
      const read = clusterStore.read(rollout, servedUid, true).then(
        (loaded) => (typeof loaded === 'object' ? { loaded, localMs: performance.now() } : undefined),
        () => undefined,
      );
      readAhead.keep(rollout, 'start', servedUid, read);
    }
    await onAssignment(rollout, assignment);
  }

  /** Notices can be lost, so all assignments are also read with each heartbeat. */
  async function trackAll(): Promise<void> {
    const known = serving?.tracker.rollouts() ?? [];
    const all = new Map(Object.entries(await clusterStore.assignments()));
    const rollouts = new Set([...known, ...all.keys()]);
    const track = async (rollout: string): Promise<void> =>
      onAssignment(rollout, assignmentIn(all.get(rollout)));
    await Promise.all([...rollouts].map((rollout) => track(rollout).catch(warn)));
  }

  function wakeAll(): void {
    for (const rollout of serving?.tracker.rollouts() ?? []) serving?.tracker.wake(rollout, 0);
  }

  async function startServing(): Promise<void> {
    const tuning = { concurrency: ROLLOUTS_AT_ONCE, ...options.tuning };
    const tracker = new AssignmentTracker(store, name, cluster, (job) => pass(job, 'end'), warn);
    serving = { tracker, worker: startWorker(store, clusterQueue(name), log, handle, tuning) };
    await trackAll();
    wakeAll();
  }

  async function stopServing(): Promise<void> {
    const ending = serving;
    serving = undefined;
    ending?.tracker.close();
    await ending?.worker.stop();
  }

  let savedDenials = '[]';
  let servedUid = '';
  let refusedUid: string | undefined;
  async function sendHeartbeat(): Promise<void> {
    if (serving) await trackAll();
    if (!cluster.inSync()) return;
    const uid = await cluster.identify?.();
    const answer = await sendExecutorHeartbeat(store, name, uid, servedUid);
    if ('boundTo' in answer) {
      const remedy = `check its kubeconfig, or, if the cluster was rebuilt, run \`tideway rebind cluster ${name}\``;
      if (refusedUid !== uid)
        log.error(
          { uid, boundTo: answer.boundTo },
          `this executor sees another cluster than the one that ${name} is bound to, and does no work: ${remedy}`,
        );
      [servedUid, refusedUid] = ['', uid];
      return stopServing();
    }
    [servedUid, refusedUid] = [uid ?? '', undefined];
    if (!serving && !stopped) await startServing();
    if (answer.news) await addReport(store, { cluster: name });
    const denials = cluster.denied();
    if (JSON.stringify(denials) !== savedDenials) await clusterStore.saveDenied(denials);
    savedDenials = JSON.stringify(denials);
  }

  const stopListening = await store.notices.listen(store.keys.cluster(name).channel, (message) => {
    // A notice is "ROLLOUT ASSIGNMENT". The assignment is empty if it was removed.
    const space = message?.indexOf(' ') ?? 0;
    // Notices may have been missed, or the Cluster has been rebound.
    if (message === undefined || space === 0) return void sendHeartbeat().then(wakeAll).catch(warn);
    onNotice(message.slice(0, space), message.slice(space + 1)).catch(warn);
  });
  await cluster.open(() => void sendHeartbeat().catch(warn));
  await sendHeartbeat().catch(warn);
  const stopHeartbeats = repeat(HEARTBEAT_MS, sendHeartbeat, warn);
  log.info('the executor is running');
  return {
    ready: () => store.redis.status === 'ready' && cluster.inSync() && serving !== undefined,
    async stop() {
      stopped = true;
      stopHeartbeats();
      stopListening();
      // Passes under way finish first, with their watches.
      await serving?.worker.stop();
      serving?.tracker.close();
      cluster.close();
    },
  };
}
