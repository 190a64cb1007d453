// The checker's own record of what each cluster finished, and so of what a rollback and a catch-up may give it.
import type { Move } from '../../shared/state/assignment.ts';
import type { ModelCluster } from './cluster.ts';
import type { Dossier } from './dossiers.ts';
import { type Scope, isPartial } from './partials.ts';
import { selectedIn } from './terms.ts';
import { Violation } from './violation.ts';
import type { World } from './world.ts';

const ORIGINAL = 'original';

/** One real cluster, from when the rollout first has it until it is handed back or rebuilt. */
export interface Tenure {
  finished: string;
  /** The run that last let it move, and whether it has written anything since it last finished. */
  movedBy?: Dossier;
  halfway: boolean;
  finishedIn?: Dossier;
  /** The partial rollback that took it back, until a release moves it or a later run for all clusters succeeds. */
  takenBackBy?: Dossier;
}

/** What a cluster had finished at some moment. That says nothing of a later tenure under the same name. */
export interface Had {
  tenure: Tenure;
  revision: string;
}

/** What a rollback owes one cluster. */
export interface Debt {
  tenure: Tenure;
  /** The revisions that it may be given. If it has no past to return to, any that a cluster finished will do. */
  revisions: string[] | undefined;
  /** The revision that is being taken away. */
  except?: string;
  /** The rollback may not leave it out. */
  due: boolean;
}

export class Undo {
  private readonly tenures = new WeakMap<ModelCluster, Tenure>();
  /** Each image that some cluster has finished. */
  private readonly proven = new Set([ORIGINAL]);
  /** By revision, the turn of the first run in which a cluster finished it. */
  private readonly firstFinished = new Map<string, number>();
  private readonly world: World;

  constructor(world: World) {
    this.world = world;
  }

  tenureOf(cluster: ModelCluster): Tenure {
    let tenure = this.tenures.get(cluster);
    if (!tenure) this.tenures.set(cluster, (tenure = { finished: ORIGINAL, halfway: false }));
    return tenure;
  }

  admitted(cluster: ModelCluster, dossier: Dossier): void {
    const tenure = this.tenureOf(cluster);
    const { run, partial, leftOut } = dossier;
    if (leftOut.has(cluster.name) || (run.kind === 'CatchUp' && tenure.takenBackBy))
      throw new Violation('taken back', `${run.id} moves ${cluster.name}, which was rolled back by itself`);
    if (run.kind === 'Release' || partial) tenure.takenBackBy = partial ? dossier : undefined;
    tenure.movedBy = dossier;
    if (dossier.touched.get(cluster.name)?.tenure !== tenure)
      dossier.touched.set(cluster.name, { tenure, revision: tenure.finished });
  }

  wrote(cluster: ModelCluster, move: Move, dossier: Dossier): void {
    const { run, debts, goesTo } = dossier;
    const { name, image } = cluster;
    const tenure = this.tenureOf(cluster);
    tenure.halfway = true;
    dossier.written.add(tenure);
    // Each cluster's edit of a followed config is its own, and no other cluster could have finished it.
    if (run.kind !== 'Release' && !this.proven.has(image) && !this.world.rollout?.resource.spec.config)
      throw new Violation(
        'unfinished revision',
        `${run.id} gave ${name} ${image}, which no cluster finished`,
      );
    const debt = debts?.get(name);
    if (debt?.tenure !== tenure) return;
    if (move.revision === debt.except || debt.revisions?.includes(move.revision) === false)
      throw new Violation(
        goesTo ? 'rollback --to' : 'rollback',
        `${run.id} gave ${name} ${image} (${move.revision}), and owed it ${debt.revisions?.join(' or ') ?? 'an earlier one'}`,
      );
  }

  finished(cluster: ModelCluster, dossier: Dossier): void {
    Object.assign(this.tenureOf(cluster), {
      finished: cluster.revision,
      halfway: false,
      finishedIn: dossier,
    });
    this.proven.add(cluster.image);
    if (!this.firstFinished.has(cluster.revision)) this.firstFinished.set(cluster.revision, dossier.turn);
    dossier.finishers++;
  }

  handedBack(cluster: ModelCluster): void {
    this.tenures.delete(cluster);
  }

  /** Keeps what each cluster has as a run succeeds. A rollback must by then have paid every debt. */
  succeeded(dossier: Dossier): void {
    const { run, debts, rows, goesTo } = dossier;
    const selected = this.selected();
    dossier.results = new Map();
    for (const [name, cluster] of this.world.clusters) {
      const tenure = this.tenureOf(cluster);
      const isForAll = run.kind !== 'CatchUp' && !dossier.partial;
      if (isForAll && dossier.turn > (tenure.takenBackBy?.turn ?? 0)) tenure.takenBackBy = undefined;
      const tookPart = dossier.revisions.has(name) && selected.includes(name) && !rows.get(name)?.left;
      if (tenure.finished !== ORIGINAL || tookPart)
        dossier.results.set(name, { tenure, revision: tenure.finished });
      const debt = debts?.get(name);
      if (!debt?.due || debt.tenure !== tenure || rows.get(name)?.state === 'Skipped') continue;
      if (tenure.halfway || cluster.updated < cluster.size)
        throw new Violation(
          'half-updated',
          `${run.id} left ${name} with ${cluster.updated} pods of ${cluster.image}`,
        );
      if (tenure.finished === debt.except || debt.revisions?.includes(tenure.finished) === false)
        throw new Violation(
          goesTo ? 'rollback --to' : 'rollback',
          `${run.id} left ${name} on ${cluster.image}`,
        );
    }
  }

  /** What a rollback of `undone` that started now would owe each cluster. It may move no other. */
  debtsOf(undone: Dossier, earlier: Dossier | undefined, scope: Scope = {}): Map<string, Debt> {
    const { clusters, fleet, store } = this.world;
    const selected = this.selected();
    const debts = new Map<string, Debt>();
    for (const [name, cluster] of clusters) {
      if (!fleet.clusters.has(name) || scope.only?.includes(name) === false) continue;
      const tenure = this.tenureOf(cluster);
      const debt = earlier ? this.goingBack(name, tenure, earlier) : this.undoing(name, tenure, undone);
      if (selected.includes(name)) {
        if (scope.overtaken && !this.mayHaveChange(name, tenure, undone)) continue;
        const isBack = !tenure.halfway && debt.revisions?.includes(tenure.finished);
        debts.set(name, { ...debt, due: debt.due && !(isPartial(scope) && isBack) });
        continue;
      }
      // A deselected cluster only has to be made whole, and only if it has said that it is not.
      const isStranded =
        tenure.halfway && cluster.updated < cluster.size && !!store.observations.get(name)?.held;
      const due = isStranded && (!scope.overtaken || this.mayHaveChange(name, tenure, undone));
      debts.set(name, { tenure, revisions: debt.revisions && [...debt.revisions, tenure.finished], due });
    }
    return debts;
  }

  /** A superseded run is gone from a cluster that it never moved, or that has finished another revision since. */
  private mayHaveChange(name: string, tenure: Tenure, { touched, turn, revisions }: Dossier): boolean {
    if ((tenure.takenBackBy?.turn ?? 0) > turn) return true;
    const isPast = (tenure.finishedIn?.turn ?? 0) > turn && tenure.finished !== revisions.get(name);
    return touched.has(name) && !isPast;
  }

  private selected(): string[] {
    const spec = this.world.rollout?.resource.spec;
    return spec ? selectedIn(spec, this.world.fleet) : [];
  }

  private goingBack(name: string, tenure: Tenure, earlier: Dossier): Debt {
    const had = earlier.results?.get(name);
    if (had?.tenure !== tenure) return { tenure, revisions: undefined, due: tenure.halfway };
    return { tenure, revisions: [had.revision], due: tenure.halfway || tenure.finished !== had.revision };
  }

  private undoing(name: string, tenure: Tenure, undone: Dossier): Debt {
    const { run, turn } = undone;
    const { finished, halfway, movedBy } = tenure;
    // A cluster that is half-way through its own rollback may be taken the rest of the way.
    const taken = movedBy === tenure.takenBackBy ? movedBy?.revisions.get(name) : undefined;
    const stays = { tenure, revisions: [finished, ...(taken ? [taken] : [])], due: halfway };
    // What it had before the undone run may be the very revision that was taken back.
    const back =
      tenure.takenBackBy && tenure.takenBackBy.turn > turn && tenure.takenBackBy.revisions.get(name);
    if (back && (run.kind !== 'Rollback' || undone.revisions.has(name)))
      return { tenure, revisions: [back], due: halfway || finished !== back };
    if (run.kind === 'Rollback') {
      const debt = undone.debts?.get(name);
      const revision = undone.revisions.get(name);
      if (revision === undefined) return stays;
      if (debt?.tenure !== tenure) return { tenure, revisions: undefined, due: halfway };
      return { ...debt, due: halfway || (debt.due && finished !== revision) };
    }
    const had = undone.touched.get(name);
    if (had?.tenure === tenure)
      return { tenure, revisions: [had.revision], due: halfway || undone.written.has(tenure) };
    // The run's record is from before a hand-back or a rebuild, and the cluster may go by either.
    if (had) return { ...stays, revisions: [had.revision, finished] };
    if (run.kind !== 'Release' || !undone.results || !movedBy || movedBy.turn < turn) return stays;
    // A catch-up has brought it the release. That goes, unless the release changed nothing.
    const brought = movedBy.revisions.get(name) ?? '';
    const isNews = this.firstFinished.get(brought) === turn;
    return { tenure, revisions: undefined, except: isNews ? brought : undefined, due: halfway || isNews };
  }
}
