import type { Decision } from '../../shared/engine/change-set.ts';
import type { Cause, DecisionInput } from '../../shared/engine/input.ts';
import type { Move } from '../../shared/state/assignment.ts';
import type { RunCluster } from '../../shared/state/run-cluster.ts';
import { Approvals } from './approvals.ts';
import type { ModelCluster } from './cluster.ts';
import { type Dossier, dossierOf, file, isLive } from './dossiers.ts';
import { type Scope, checkPartialStart, isPartial } from './partials.ts';
import { Requests } from './requests.ts';
import { Soaks } from './soaks.ts';
import { amount, isOpen, picks, selectedIn } from './terms.ts';
import { Undo } from './undo.ts';
import { Violation } from './violation.ts';
import type { Witness, World } from './world.ts';

/** A cluster from its admission until its batch is done with it, with the step that it was last given. */
interface Flight {
  cluster: ModelCluster;
  dossier: Dossier;
  batch: number;
  ramp: number;
  fence: number;
  assignedAtMs: number;
  written: boolean;
  /** The step takes every pod. */
  whole: boolean;
  /** The longest true, unbroken health that a live executor has seen in this step; -1 if none. */
  healthyMs: number;
  /** What the planner has been shown of this step. */
  shown: 'nothing' | 'health' | 'illness';
  wasHealthy: boolean;
}

function isThrough(row: RunCluster | undefined, batch: number): boolean {
  if (!row) return false;
  return (
    row.out === true || row.batch > batch || (row.batch === batch && /Succeeded|Skipped/.test(row.state))
  );
}

/** Holds each commit against the strategy as it was written and against what truly happened in the clusters. */
export class Checker implements Witness {
  readonly dossiers = new Map<number, Dossier>();
  readonly counts = { commits: 0, steps: 0, clusterRollbacks: 0, supersededRollbacks: 0 };
  private readonly flights = new Map<string, Flight>();
  readonly requests: Requests;
  readonly soaks = new Soaks();
  readonly approvals = new Approvals();
  private readonly undo: Undo;
  /** The last time that an executor saw each cluster healthy, and on which revision. */
  private readonly seenWell = new WeakMap<ModelCluster, { atMs: number; revision: string }>();
  /** What the planner found in a cluster whose config it follows, until it first moves that cluster. */
  private readonly adopted = new WeakMap<ModelCluster, string>();
  private readonly world: World;

  constructor(world: World) {
    this.world = world;
    this.undo = new Undo(world);
    this.requests = new Requests(world, this.dossiers, this.undo);
  }

  wrote(cluster: ModelCluster, move: Move): void {
    const { name } = cluster;
    const { fleet, rollout, clock } = this.world;
    const flight = this.flights.get(name);
    this.counts.steps++;
    if (flight?.fence !== move.fence) throw new Violation('one run', `${name} moved for a step that is over`);
    if (!isOpen(fleet, rollout?.resource.metadata, name, clock.nowMs, flight.dossier.ignoresWindows))
      throw new Violation('window', `${name} was written to while closed`);
    flight.written = true;
    this.adopted.delete(cluster);
    this.undo.wrote(cluster, move, flight.dossier);
  }

  looked(cluster: ModelCluster, fence: number, turnedBack: boolean): void {
    const sinceMs = cluster.healthySinceMs();
    if (sinceMs !== undefined)
      this.seenWell.set(cluster, { atMs: this.world.clock.nowMs, revision: cluster.revision });
    const flight = this.flights.get(cluster.name);
    if (flight?.fence !== fence) return;
    if (turnedBack && flight.ramp === 0) this.flights.delete(cluster.name);
    if (!flight.written || sinceMs === undefined) return;
    const unbrokenMs = this.world.clock.nowMs - Math.max(sinceMs, cluster.aliveSinceMs, flight.assignedAtMs);
    flight.healthyMs = Math.max(flight.healthyMs, unbrokenMs);
  }

  committed(view: DecisionInput, cause: Cause, decision: Decision): void {
    this.counts.commits++;
    const command = cause.type === 'command' ? cause.command : undefined;
    if (command?.dryRun || (cause.type === 'trigger' && cause.trigger.dryRun))
      throw new Violation('dry run', `${JSON.stringify(cause)} was committed`);
    const undone = command?.verb === 'rollback' ? this.requests.subjectOf(command, view.state) : undefined;
    const scope = (command && undone && this.requests.scopeOf(command, undone, view.state)) ?? {};
    file(this.dossiers, view, cause, decision);
    this.approvals.heard(view, cause, dossierOf(this.dossiers, decision.answer?.run));
    const rollback =
      undone && this.openRollback(decision.answer?.run, undone, dossierOf(this.dossiers, command?.to), scope);
    if (undone && rollback?.partial) checkPartialStart(rollback, undone, this.dossiers, view, decision);
    this.checkOneRun();
    const passed = new Set<string>();
    for (const [name, flight] of this.flights)
      if (this.follow(name, flight, view, decision)) passed.add(name);
    this.soaks.committed(view, cause, decision, passed);
    this.noteAdoptions(view, decision);
    this.checkOutcomes(view, decision);
    this.checkEnds(decision, rollback?.partial ? undone : undefined);
    const dossier = this.dossiers.get(decision.state.run?.serial ?? 0);
    for (const [name, assignment] of decision.assignments)
      if (dossier && assignment?.mode === 'move') this.checkAdmission(name, assignment, dossier, view);
    for (const [name, assignment] of decision.assignments) if (!assignment) this.forget(name, view);
  }

  /** Once all is at rest after a release that succeeded, a cluster that lacks it must be listed in some run. */
  checkNobodyIsForgotten(): void {
    const { rollout, fleet, store, clusters } = this.world;
    const started = [...this.dossiers.values()].filter(({ run }) => run.startedAtMs !== undefined);
    const last = started.findLast(({ run }) => run.kind === 'Release' && run.phase === 'Succeeded');
    const spec = rollout?.resource.spec;
    // A change that is made in the clusters reaches only those in which it is made.
    if (spec?.workloads?.hold !== false) return;
    if (!last || spec.triggerPolicy !== 'Auto' || store.state.good?.specId !== last.run.desired?.specId)
      return;
    if (store.state.conditions.some(({ reason }) => reason === 'RunRefused')) return;
    // A run that was canceled while it was queued never started, and may not start by itself either.
    const since = [...this.dossiers.values()].filter(
      ({ run }) =>
        (run.startedAtMs ?? (run.phase === 'Canceled' ? run.endedAtMs : 0) ?? 0) >=
        (last.run.startedAtMs ?? 0),
    );
    for (const [name, { resource }] of fleet.clusters) {
      if (!picks(spec.clusters, resource.metadata) || clusters.get(name)?.image === last.run.images[0])
        continue;
      const listed = since.some(({ run, rows, revisions, partial }) => {
        const row = rows.get(name);
        if (partial) return revisions.has(name);
        if (run.kind === 'Rollback' || row?.state === 'Failed' || row?.reason.startsWith('skipped'))
          return true;
        // A run of the same image that stopped short lists it too, and that image may not restart by itself.
        const tried = (run.kind === 'CatchUp' || run.images[0] === last.run.images[0]) && revisions.has(name);
        return run.phase !== 'Succeeded' && (tried || row?.touched);
      });
      if (!listed) throw new Violation('catch-up', `${name} never got ${last.run.id}, and no run says so`);
    }
  }

  private openRollback(
    id: string | undefined,
    undone: Dossier,
    earlier?: Dossier,
    scope: Scope = {},
  ): Dossier | undefined {
    const rollback = dossierOf(this.dossiers, id);
    if (!rollback) return undefined;
    rollback.debts = this.undo.debtsOf(undone, earlier, scope);
    rollback.partial = isPartial(scope);
    rollback.goesTo = earlier ?? undone.goesTo;
    if (rollback.partial) this.counts[scope.overtaken ? 'supersededRollbacks' : 'clusterRollbacks']++;
    if (undone.run.kind === 'Rollback') return rollback;
    if (scope.only) for (const name of rollback.revisions.keys()) undone.leftOut.add(name);
    else undone.undone = true;
    return rollback;
  }

  /** `stopped` fails to make way for a partial rollback. */
  private checkEnds({ events }: Decision, stopped: Dossier | undefined): void {
    for (const { type, run: id } of events) {
      const dossier = type.startsWith('Run') ? dossierOf(this.dossiers, id) : undefined;
      const undone = dossier?.run.automatic && this.dossiers.get(dossier.run.undoes ?? 0);
      if (type === 'RunStarted' && undone) this.openRollback(id, undone);
      if (type === 'RunSucceeded' && dossier) this.undo.succeeded(dossier);
      if (type === 'RunFailed' && dossier && dossier !== stopped) this.checkFailure(dossier);
    }
  }

  /** A run fails for the failures of its current batch alone: too many of them, or with no success beside them. */
  private checkFailure({ run, rows, batches }: Dossier): void {
    const places = batches[run.batch]?.places;
    if (!places || run.point !== 'clusters' || run.endedAtMs === undefined) return;
    const inState = (state: string) => (name: string) =>
      rows.get(name)?.state === state && rows.get(name)?.batch === run.batch;
    const names = [...places.keys()];
    const exceeded = [...places.values()].some(
      ({ peers, budget }) => peers.filter(inState('Failed')).length > budget,
    );
    const hopeless =
      names.some(inState('Failed')) && (run.kind === 'Rollback' || !names.some(inState('Succeeded')));
    if (!exceeded && !hopeless)
      throw new Violation('tolerated failure', `${run.id} failed within the budget of batch ${run.batch}`);
  }

  private noteAdoptions(view: DecisionInput, { records: entries }: Decision): void {
    if (!view.rollout.resource.spec.config) return;
    for (const [name, entry] of entries) {
      const cluster = this.world.clusters.get(name);
      const before = view.clusters.get(name)?.record;
      if (cluster && entry?.finished && (before?.finished ?? before?.moving) === undefined) {
        this.adopted.set(cluster, entry.finished);
        this.approvals.finished(name, entry.finished);
      }
    }
  }

  private forget(name: string, { rollout, fleet }: DecisionInput): void {
    const cluster = this.world.clusters.get(name);
    if (cluster && !selectedIn(rollout.resource.spec, fleet).includes(name)) this.undo.handedBack(cluster);
  }

  private checkOneRun(): void {
    const { state, past, assignments } = this.world.store;
    for (const run of [...past.values(), state.queued])
      if (isLive(run)) throw new Violation('one run', `${run?.id} is active beside ${state.run?.id}`);
    for (const [name, assignment] of assignments) {
      if ('run' in assignment && (assignment.run !== state.run?.id || !isLive(state.run)))
        throw new Violation('one run', `${name} may still move for ${assignment.run}, which has ended`);
    }
  }

  /** Returns whether the commit passed the flight's step, and checks that it had soaked. */
  private follow(name: string, flight: Flight, view: DecisionInput, { webhookCalls }: Decision): boolean {
    const { dossier, batch } = flight;
    const row = dossier.rows.get(name);
    const { observation, heartbeat } = view.clusters.get(name) ?? {};
    if (observation?.fence === flight.fence && view.nowMs - (heartbeat?.atMs ?? 0) < 30_000) {
      const { verdict } = observation;
      flight.wasHealthy ||= verdict === 'done';
      const ill =
        verdict === 'degraded' ||
        (verdict === 'progressing' && flight.wasHealthy && row?.fence === flight.fence);
      flight.shown = ill ? 'illness' : 'health';
    }
    const dropped = row?.out === true || row?.skipped?.includes(batch) === true;
    const through = isThrough(row, batch);
    const passed = !dropped && (through || (row?.ramp ?? 0) > flight.ramp);
    if (passed || webhookCalls.some(({ cluster }) => cluster === name)) {
      const soakMs = dossier.batches[batch]?.soakMs ?? 0;
      if (flight.healthyMs < 0)
        throw new Violation('stale report', `${name} passed a step that it never reached`);
      if (flight.healthyMs < soakMs)
        throw new Violation('soak', `${name} passed after ${flight.healthyMs} ms of a ${soakMs} ms soak`);
      if (passed && flight.whole) {
        this.undo.finished(flight.cluster, dossier);
        this.approvals.finished(name, dossier.revisions.get(name) ?? '');
      }
    }
    if (through || !isLive(dossier.run)) this.flights.delete(name);
    return passed;
  }

  private checkOutcomes(view: DecisionInput, { runClusters: rows, records: entries }: Decision): void {
    const { clusters } = this.world;
    for (const [serial, changed] of rows) {
      const dossier = this.dossiers.get(serial);
      for (const [name, { state, batch, reason }] of changed) {
        const [terms, cluster] = [dossier?.batches[batch], clusters.get(name)];
        const { inRun: before, observation, heartbeat } = view.clusters.get(name) ?? {};
        const inLine =
          observation?.inLine &&
          observation.fence === before?.fence &&
          view.nowMs - (heartbeat?.atMs ?? 0) < 30_000;
        if (inLine && serial === view.state.run?.serial && (state === 'Failed' || state === 'Succeeded'))
          throw new Violation(
            'in line',
            `${name} is ${state}, though it waits for another rollout's turn to end`,
          );
        if (!dossier || !terms || !cluster) continue;
        if (serial === view.state.run?.serial && before?.state === state && before.batch === batch) continue;
        const revision = dossier.revisions.get(name);
        const adopted = this.adopted.get(cluster) === revision;
        const goal = Math.min(cluster.size, amount(terms.ramp.at(-1) ?? 0, cluster.size));
        if (state === 'Succeeded' && !adopted && (cluster.revision !== revision || cluster.updated < goal))
          throw new Violation('goal', `${name} succeeded with ${cluster.updated} pods of ${cluster.image}`);
        const well = this.seenWell.get(cluster);
        const observed =
          well && well.atMs >= (dossier.run.startedAtMs ?? 0) && (adopted || well.revision === revision);
        if (state === 'Succeeded' && !observed)
          throw new Violation(
            'observed',
            `${name} succeeded, and was not seen healthy during ${dossier.run.id}`,
          );
        const earliestMs = Math.max((dossier.run.startedAtMs ?? 0) + terms.deadlineMs, view.graceUntilMs);
        if (
          state === 'Failed' &&
          /(?<!webhook gate passed its )deadline/.test(reason) &&
          view.nowMs < earliestMs
        )
          throw new Violation('deadline', `${name} failed ${earliestMs - view.nowMs} ms early`);
      }
    }
    for (const [name, entry] of entries) {
      const cluster = clusters.get(name);
      if (!cluster || entry?.finished === undefined || entry.moving !== undefined) continue;
      // Once its Cluster is deleted, nothing tells the planner that it was rebuilt just before.
      if (this.adopted.get(cluster) === entry.finished || !view.fleet.clusters.has(name)) continue;
      if (cluster.revision !== entry.finished || cluster.updated < cluster.size)
        throw new Violation(
          'goal',
          `${name} counts as finished with ${cluster.updated} pods of ${cluster.image}`,
        );
    }
  }

  private checkAdmission(name: string, move: Move, dossier: Dossier, view: DecisionInput): void {
    const { rows, batches } = dossier;
    const batch = move.steps[move.step]?.batch ?? -1;
    const place = batches[batch]?.places.get(name);
    const cluster = this.world.clusters.get(name);
    if (!place || !cluster) throw new Violation('order', `${name} is not of batch ${batch}`);
    this.checkGates(name, batch, dossier, view);
    this.approvals.admitted(name, move.revision, dossier, view, !this.undo.tenureOf(cluster).finishedIn);
    for (const [at, { places }] of batches.slice(0, batch + 1).entries()) {
      for (const [other, { turn }] of places) {
        if ((at < batch || turn < place.turn) && !isThrough(rows.get(other), at))
          throw new Violation(
            'order',
            `${name} started batch ${batch} before ${other} was through batch ${at}`,
          );
      }
    }
    // An offline cluster may pass its deadline later in the same commit.
    const hadFailed = (peer: string): boolean =>
      rows.get(peer)?.state === 'Failed' &&
      rows.get(peer)?.batch === batch &&
      view.clusters.get(peer)?.inRun?.state !== 'Waiting';
    const failures = place.peers.filter(
      (peer) => hadFailed(peer) || this.flights.get(peer)?.shown === 'illness',
    );
    if (failures.length > place.budget)
      throw new Violation('budget', `${name} started though ${failures.join(', ')} exceed ${place.budget}`);
    this.undo.admitted(cluster, dossier);
    this.soaks.admitted(name, move, dossier, batch, view);
    this.flights.set(name, {
      cluster,
      dossier,
      batch,
      ramp: move.step - move.steps.findIndex((step) => step.batch === batch),
      fence: move.fence,
      assignedAtMs: view.nowMs,
      written: false,
      whole: move.steps.slice(0, move.step + 1).some(({ replicas }) => replicas === '100%'),
      healthyMs: -1,
      shown: 'nothing',
      wasHealthy: false,
    });
    if (this.flights.size > place.limit)
      throw new Violation(
        'concurrency',
        `${[...this.flights.keys()].join(', ')} are over the limit of ${place.limit}`,
      );
  }

  private checkGates(name: string, batch: number, dossier: Dossier, view: DecisionInput): void {
    const { run, opened, strategy } = dossier;
    if (dossier.paused || (view.rollout.resource.spec.disabled && run.kind !== 'Rollback'))
      throw new Violation('pause', `${name} started a step of ${run.id}, which is paused`);
    if (!isOpen(view.fleet, view.rollout.resource.metadata, name, view.nowMs, dossier.ignoresWindows))
      throw new Violation('window', `${name} was admitted while closed`);
    const [hook] = strategy?.webhooks?.filter(({ failurePolicy }) => failurePolicy === 'Fail') ?? [];
    for (const [at, { breakpoint, places }] of dossier.batches.slice(0, batch + 1).entries()) {
      if (breakpoint && run.kind === 'Release' && !opened.has(`breakpoint ${at}`) && at === batch)
        throw new Violation('breakpoint', `${name} started batch ${at}, and nobody said continue`);
      const point = at === batch ? 'PreBatch' : 'PostBatch';
      if (places.size > 0 && hook?.when.includes(point) && !opened.has(`${point} ${at}`))
        throw new Violation('webhook', `${name} started batch ${batch} with no OK from ${point} ${at}`);
    }
  }
}
