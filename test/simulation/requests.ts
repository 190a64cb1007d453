// The checker's own reading of which requests must be accepted, and of what an accepted one may do.
import type { UserRequest } from '../../shared/engine/input.ts';
import type { Amendment, Command, Trigger } from '../../shared/resources/requests.ts';
import type { StrategySpec } from '../../shared/resources/strategy.ts';
import { LEAD } from './approvals.ts';
import { type Dossier, dossierOf, isLive } from './dossiers.ts';
import { type Scope, isPartial } from './partials.ts';
import { hasRoomForAnalyses, picks, selectedIn } from './terms.ts';
import type { Undo } from './undo.ts';
import { Violation } from './violation.ts';
import type { World } from './world.ts';

/** What the sender of a request with `expect` was looking at. */
export interface Shown {
  aim: string;
  /** Nothing has changed since. */
  current: boolean;
}

export class Requests {
  private readonly world: World;
  private readonly dossiers: ReadonlyMap<number, Dossier>;
  private readonly undo: Undo;

  constructor(world: World, dossiers: ReadonlyMap<number, Dossier>, undo: Undo) {
    this.world = world;
    this.dossiers = dossiers;
    this.undo = undo;
  }

  /**
   * The active run, else the last that was neither a catch-up nor a partial rollback. A plain rollback looks past an
   * active one of those too, and may name a superseded release.
   */
  subjectOf(
    { verb, run: id, to }: Pick<Command, 'verb' | 'run' | 'to'>,
    state = this.world.store.state,
  ): Dossier | undefined {
    const newest = this.dossiers.get(state.run?.serial ?? 0);
    if (!newest || newest.run.id === id) return newest;
    const undoes = verb === 'rollback' && to === undefined;
    const named = dossierOf(this.dossiers, id);
    if (undoes && named?.run.kind === 'Release' && named.run.phase === 'Superseded') return named;
    const isAside = ({ run, partial }: Dossier): boolean => run.kind === 'CatchUp' || partial === true;
    const isOpen = isLive(newest.run) || (newest.partial && newest.run.phase === 'Failed');
    if (!isAside(newest) || (isOpen && !undoes)) return newest;
    const started = [...this.dossiers.values()].filter((one) => !isAside(one) && one.turn > 0);
    return started.sort((a, b) => a.turn - b.turn).at(-1) ?? newest;
  }

  /** Which clusters a rollback of `undone` is for. One that resumes a partial rollback is for that one's. */
  scopeOf({ clusters, to }: Command, undone: Dossier, state = this.world.store.state): Scope {
    const known = [...this.world.fleet.clusters.values()].map(({ resource }) => resource.metadata);
    const meant =
      clusters && (clusters.names ?? known.flatMap((one) => (picks(clusters, one) ? one.name : [])));
    const resumed = undone.partial && to === undefined ? [...undone.revisions.keys()] : undefined;
    return {
      only: meant?.filter((name) => resumed?.includes(name) ?? true) ?? resumed,
      overtaken: undone.run.kind === 'Release' && undone !== this.subjectOf({ verb: 'rollback' }, state),
    };
  }

  /** The runs, and the place in them, that a request would act on now. With another aim it is another request. */
  aimOf(request: UserRequest): string {
    const { run: newest, queued } = this.world.store.state;
    if (request.type !== 'command')
      return `${isLive(newest) ? newest?.id : 'no run'}, and ${queued?.id} queued`;
    const { verb } = request.command;
    const { run, pauses = 0, failures = 0 } = this.subjectOf(request.command) ?? {};
    switch (verb) {
      case 'pause':
      case 'approve':
      case 'reject':
        return `${run?.id}`;
      case 'continue':
        return `${run?.id} at batch ${run?.batch}, in pause ${pauses}`;
      case 'retry':
        return `${run?.id} at batch ${run?.batch}, after failure ${failures}`;
      case 'skip':
      case 'amend':
        return `${run?.id} at batch ${run?.batch}`;
      case 'cancel':
        if (queued && request.command.run === queued.id) return `the queued ${queued.id}`;
        return `${run?.id}, and ${queued?.id} queued`;
      case 'rollback':
        return `${run?.id}, and ${queued?.id} queued`;
    }
  }

  /** Reads the request before the planner does. The result is to be called with the planner's refusal, if any. */
  hear(request: UserRequest, shown?: Shown): (refusal?: string) => void {
    const what = JSON.stringify(request);
    const wrong = this.whyUnintended(request, shown);
    const applies = !wrong && !shown && this.applies(request);
    return (refusal) => {
      if (refusal === undefined) {
        if (wrong) throw new Violation('intent', `${what} was accepted, though ${wrong}`);
      } else if (shown?.current) {
        throw new Violation('listed command', `${what} was offered, and then refused: ${refusal}`);
      } else if (applies) {
        throw new Violation('refusal', `${what} applies, and was refused: ${refusal}`);
      }
    };
  }

  private whyUnintended(request: UserRequest, shown: Shown | undefined): string | undefined {
    const aim = shown && this.aimOf(request);
    if (aim !== shown?.aim) return `it was meant for ${shown?.aim}, and met ${aim}`;
    if (request.type !== 'command') return undefined;
    const { verb, batch, run: id } = request.command;
    if (verb === 'cancel' && id !== undefined && id === this.world.store.state.queued?.id) return undefined;
    const run = this.subjectOf(request.command)?.run;
    if (id !== undefined && id !== run?.id) return `commands act on ${run?.id}`;
    if (batch !== undefined && Number(batch) - 1 !== run?.batch) return `${run?.id} is at another batch`;
    return undefined;
  }

  /** A rebind that the planner has yet to see comes before any request, and may end the run. */
  awaitsRebind(): boolean {
    const { store, fleet } = this.world;
    return [...store.entries].some(
      ([name, { binding }]) => fleet.clusters.has(name) && fleet.clusters.get(name)?.binding !== binding,
    );
  }

  /** False also where the docs leave the answer open. */
  private applies(request: UserRequest): boolean {
    if (request.type === 'delete') return request.deletion.release;
    if (request.type === 'promote' || this.world.store.state.terminating || this.awaitsRebind()) return false;
    return request.type === 'trigger' ? this.mayTrigger(request.trigger) : this.mayCommand(request.command);
  }

  private fills(batches: StrategySpec['batches'], names: string[]): boolean {
    const { clusters } = this.world.fleet;
    return batches.every(
      (batch) =>
        batch.optional || names.some((name) => picks(batch.clusters, clusters.get(name)?.resource.metadata)),
    );
  }

  private mayTrigger(trigger: Trigger): boolean {
    const { rollout, fleet, store } = this.world;
    const spec = rollout?.resource.spec;
    if (!spec || spec.disabled || (trigger.images && !spec.workloads)) return false;
    const names = selectedIn(spec, fleet);
    const strategy = (trigger.strategy ?? spec.strategy) as StrategySpec;
    if (names.length === 0 || !this.fills(strategy.batches, names) || !hasRoomForAnalyses(strategy))
      return false;
    const templates = new Set(names.map((name) => store.observations.get(name)?.source?.images.join()));
    return !spec.workloads?.hold || trigger.reason !== undefined || templates.size === 1;
  }

  private mayCommand(command: Command): boolean {
    const { rollout, store } = this.world;
    const spec = rollout?.resource.spec;
    const subject = this.subjectOf(command);
    if (command.verb === 'cancel' && store.state.queued) return true;
    if (!subject) return false;
    const { run } = subject;
    // A batch alone cannot tell a pause from the breakpoint behind it, one waiver from the next, nor a second skip
    // from the first.
    const ambiguous =
      command.verb === 'continue'
        ? (run.point === 'breakpoint' && run.pause?.cause !== 'breakpoint') || run.pause?.cause === 'analysis'
        : run.skippedBatch === run.batch;
    if (command.batch !== undefined && ambiguous) return false;
    const mayMove = !spec?.disabled || run.kind === 'Rollback';
    const reopens = run.phase === 'Failed' && !subject.undone && mayMove;
    switch (command.verb) {
      case 'pause':
        return run.phase === 'Progressing';
      case 'continue':
        return run.phase === 'Paused' && mayMove && run.pause?.cause !== 'approval';
      case 'approve':
      case 'reject':
        // The planner may have yet to see that a policy is gone.
        return run.pause?.cause === 'approval' && this.world.observed && command.by === LEAD.user;
      case 'retry':
        return reopens;
      case 'skip':
        // The check itself cannot be skipped, only the clusters that failed it.
        return run.batch >= 0 ? reopens || isLive(run) : reopens && run.counts.Failed > 0;
      case 'cancel':
        return isLive(run) || run.phase === 'Failed';
      case 'amend':
        return isLive(run) && this.mayAmend(subject, command.strategy ?? {});
      case 'rollback':
        return !spec?.config && this.mayRollBack(subject, command);
    }
  }

  /** The pace may always change, and so may the batches that have not begun. */
  private mayAmend(dossier: Dossier, given: Amendment): boolean {
    const { run, strategy, revisions } = dossier;
    if (!strategy) return false;
    const { batches, pace = strategy.pace, analysis = strategy.analysis } = given;
    const begun = run.batch + (run.point === 'breakpoint' ? 0 : 1);
    const amended = { pace, analysis, batches: batches ?? strategy.batches };
    if (!hasRoomForAnalyses(amended, dossier.batches.slice(0, Math.max(0, begun)))) return false;
    if (!batches) return true;
    const keeps =
      JSON.stringify(batches.slice(0, begun)) === JSON.stringify(strategy.batches.slice(0, begun));
    const last = batches.at(-1);
    const completes = batches.length > begun && !last?.clusters && [last?.replicas].flat().includes('100%');
    return keeps && completes && this.fills(batches.slice(begun), [...revisions.keys()]);
  }

  private mayRollBack(subject: Dossier, command: Command): boolean {
    const { run } = subject;
    const { store, fleet } = this.world;
    const earlier = dossierOf(this.dossiers, command.to);
    const scope = this.scopeOf(command, subject);
    if (isPartial(scope) && isLive(store.state.run) && store.state.run?.kind === 'Rollback') return false;
    if (scope.overtaken && !store.past.has(run.serial)) return false;
    if (command.clusters?.names?.some((name) => !store.entries.has(name) || !fleet.clusters.has(name)))
      return false;
    if (earlier) {
      const kept = store.past.has(earlier.run.serial);
      if (earlier === subject || !kept || !earlier.results || earlier.finishers === 0) return false;
    } else if (subject.undone || (run.kind === 'Rollback' && isLive(run))) {
      return false;
    }
    return [...this.undo.debtsOf(subject, earlier, scope).values()].some(({ due }) => due);
  }
}
