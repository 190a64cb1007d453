// What the witness knows of one rollout: its runs, the steps that they admitted and what each cluster finished.
import {
  type Amount,
  FIRST_TAG,
  type Place,
  type Reader,
  type Rollout,
  type Row,
  type Run,
  type Status,
  type Versions,
  isActive,
  keyOf,
  tagOf,
} from './terms.ts';

/** A run has let a cluster go to an amount of new pods, some time after etcd's revision `rv`. */
export interface Admission {
  run: string;
  cluster: string;
  batch: number;
  amount: Amount;
  rv: number;
  /** By workload. Set at the end of the span in which the step began. */
  partial?: Record<string, boolean>;
}

/** Tideway says that a run took a workload to its end. */
export interface Finish extends Place {
  run: Run;
  /** What it finished: one tag, unless the witness cannot tell. Empty until the next rest if it has no idea. */
  tags: string[];
  checked: boolean;
}

export interface Standing {
  /** Revisions that are not an exposure: finished ones, and those that the owner rolled out alone. */
  settled: Set<string>;
  /** Tags that came by no run that the witness saw finish, and that a rollback may therefore leave or restore. */
  foreign: Set<string>;
  /** How many unfinished pods the last rest left. */
  carried: number;
}

/** Commands look past a catch-up and a partial rollback, to the release. */
const isAside = (run?: Run | null): boolean => run?.kind === 'CatchUp' || run?.partial === true;

export class Dossier {
  readonly rollout: Rollout;
  status!: Status;
  /** Read only when a sequence ends. */
  versions: Versions | undefined;
  /** In the order of their creation. */
  readonly runs = new Map<string, Run>();
  admissions: Admission[] = [];
  readonly finishes: Finish[] = [];
  /** The commands that Tideway took, or may have. */
  readonly commands: { verb: string; run?: string }[] = [];
  /** Images that came by a trigger whose run was then canceled. */
  readonly withdrawn = new Map<string, Set<string>>();
  /** For a rollback to a named run, that run. */
  readonly returns = new Map<string, string>();
  /** For a partial rollback that was asked for: the one cluster that it is for, if any, and whether all was at rest. */
  readonly partials = new Map<string, { cluster?: string; fromRest: boolean }>();
  private readonly contents = new Map<string, { tag?: string; workloads: string[]; selector?: true }>();
  private readonly standings = new Map<string, Standing>();
  private readAtRv = 0;

  constructor(rollout: Rollout) {
    this.rollout = rollout;
  }

  standing(place: Place): Standing {
    const key = keyOf(place);
    const fresh = { settled: new Set([FIRST_TAG]), foreign: new Set<string>(), carried: 0 };
    return this.standings.get(key) ?? this.standings.set(key, fresh).get(key)!;
  }

  covers({ cluster, workload }: Place): boolean {
    return this.rollout.clusters.includes(cluster) && this.rollout.workloads.includes(workload);
  }

  /** The tag that a run gives a cluster, if the witness can tell. */
  tagFor(row: Row): string | undefined {
    return this.contents.get(row.revision)?.tag;
  }

  workloadsFor(row: Row): string[] {
    return this.contents.get(row.revision)?.workloads ?? this.rollout.workloads;
  }

  /** A selector asks for no workload by name, so one that is absent is no part of the run. */
  choseBySelector({ run, cluster }: Finish): boolean {
    return run.clusters.some(
      ({ name, revision }) => name === cluster && this.contents.get(revision)?.selector,
    );
  }

  /** The tags among these images that are of the rollout's container. */
  tagsIn(images: string[]): string[] {
    return [...new Set(images.filter((image) => image.includes(`/${this.rollout.container}:`)).map(tagOf))];
  }

  /** The run that commands act on. */
  get subject(): Run | undefined {
    const { run } = this.status;
    if (isActive(run) || !isAside(run) || (run?.partial && run.phase === 'Failed')) return run ?? undefined;
    return this.lastRelease ?? run;
  }

  /** The last run that started and was not a catch-up or a partial rollback. */
  get lastRelease(): Run | undefined {
    return [...this.runs.values()].findLast((run) => !isAside(run) && run.startedAt);
  }

  /** Whether a rollback was under way at the last reading, or has been asked for since. */
  get mayBeRollingBack(): boolean {
    const { run } = this.status;
    return (isActive(run) && run?.kind === 'Rollback') || this.commands.at(-1)?.verb === 'rollback';
  }

  /** The partial rollbacks that had this cluster, oldest first. */
  takingsBack(cluster: string): Run[] {
    return [...this.runs.values()].filter(
      ({ partial, clusters }) => partial && clusters.some(({ name }) => name === cluster),
    );
  }

  /** Whether the run failed only to make way for the rollback of one of its clusters. */
  wasStopped({ id, reasonCode }: Run): boolean {
    const undone = [...this.runs.values()].some(({ partial, rollbackOf }) => partial && rollbackOf === id);
    return undone && reasonCode === 'StoppedForRollback';
  }

  /** `rv` must have been reached before this call. What is new in the answer then happened after the last one's. */
  async read(reader: Reader, rv: number): Promise<void> {
    const { name } = this.rollout;
    const status = await reader.status(name);
    const heads = (one?: Status) => `${one?.run?.id} ${one?.queued?.id}`;
    // Behind a partial rollback, a command can end the release and leave the heads as they are.
    const same = heads(status) === heads(this.status) && !status.run?.partial;
    const ids = same ? [] : (await reader.history(name)).map(({ id }) => id);
    for (const id of ids) {
      const known = this.runs.get(id);
      if (id === status.run?.id) this.learn(status.run);
      else if (!known || ['Queued', 'Progressing', 'Paused', 'Failed'].includes(known.phase))
        this.learn((await reader.status(name, id)).run!);
    }
    if (status.run) this.learn(status.run);
    this.status = status;
    this.readAtRv = rv;
  }

  private learn(run: Run): void {
    this.runs.set(run.id, run);
    for (const row of run.clusters) {
      if (run.kind === 'Release' && !this.contents.has(row.revision)) this.learnContent(run, row);
      if (run.phase === 'Queued') continue;
      for (const [index, { replicas, breakpoint }] of run.batches.entries()) {
        if (row.batches[index] === null) continue;
        const amount = replicas.at(-1)!;
        const begun = run.clusters.some(({ batches }) => (batches[index] ?? 'Pending') !== 'Pending');
        if (run.startedAt && (index < run.batch || (index === run.batch && (begun || !breakpoint))))
          this.admit(run, row.name, index, amount);
        if (amount === '100%' && row.batches[index] === 'Succeeded') this.finish(run, row);
      }
    }
  }

  // The status is read after each edit, so a revision that is new is of the spec as it stands.
  private learnContent(run: Run, row: Row): void {
    const { change, tag, workloads, selector } = this.rollout;
    const tags = change === 'images' || change === 'hold' ? this.tagsIn(row.images ?? run.images) : [tag];
    this.contents.set(row.revision, {
      tag: tags.length === 1 ? tags[0] : undefined,
      workloads: [...workloads],
      selector,
    });
  }

  private admit({ id, kind }: Run, cluster: string, batch: number, amount: Amount): void {
    // A rollback brings only finished revisions, so it admits no unfinished pod.
    if (kind === 'Rollback') return;
    // A retry goes on without the clusters that were rolled back.
    const isOut = ({ run, checked, cluster: name }: Finish) =>
      checked && name === cluster && run.partial && run.rollbackOf === id;
    if (this.finishes.some(isOut)) return;
    if (this.admissions.some((one) => one.run === id && one.cluster === cluster && one.amount === amount))
      return;
    this.admissions.push({ run: id, cluster, batch, amount, rv: this.readAtRv });
  }

  private finish(run: Run, row: Row): void {
    if (this.finishes.some((one) => one.run.id === run.id && one.cluster === row.name)) return;
    // A rollback can give a workload that its revision does not name something else.
    const tag = run.kind === 'Rollback' ? undefined : this.tagFor(row);
    const undone = this.runs.get(run.rollbackOf ?? '')?.clusters.find(({ name }) => name === row.name);
    for (const workload of new Set([row, undone ?? row].flatMap((one) => this.workloadsFor(one))))
      this.finishes.push({ cluster: row.name, workload, run, tags: tag ? [tag] : [], checked: false });
  }
}
