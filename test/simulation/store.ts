import type { Procedure } from '../../shared/base/procedure.ts';
import type { ChangeSpec, Content } from '../../shared/changes/content.ts';
import { SLICE_SIZE } from '../../shared/engine/change-set.ts';
import type { ClusterInput } from '../../shared/engine/cluster-input.ts';
import { WHOLE_ROLLOUT, type DecisionInput, type Upstream } from '../../shared/engine/input.ts';
import type { Commit, Committed, Resources, RolloutStorage } from '../../shared/engine/storage.ts';
import { generationOf } from '../../shared/resources/resource.ts';
import type { Assignment } from '../../shared/state/assignment.ts';
import type { ClusterRecord } from '../../shared/state/cluster-record.ts';
import type { Event } from '../../shared/state/event.ts';
import type { Heartbeat } from '../../shared/state/heartbeat.ts';
import type { Observation } from '../../shared/state/observation.ts';
import type { Plan } from '../../shared/state/plan.ts';
import { contentKey, initialState } from '../../shared/state/rollout-state.ts';
import type { RunCluster } from '../../shared/state/run-cluster.ts';
import type { Run } from '../../shared/state/run.ts';
import { wholeContent } from '../../shared/changes/recipe.ts';

type Surroundings = Pick<DecisionInput, 'nowMs' | 'graceUntilMs' | 'fleet'> &
  Partial<Resources> & { nudge?: string };

/** Another rollout in the same Redis. */
export interface Neighbour {
  store: MemoryStore;
  observed: boolean;
}

function write<K, V>(stored: Map<K, V>, changes: Iterable<[K, V | null]>): void {
  for (const [key, value] of changes) {
    if (value === null) stored.delete(key);
    else stored.set(key, value);
  }
}

function present<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`${what} is no longer stored`);
  return value;
}

/** Runs a procedure whose every wait is for a value that is there already. */
export function runNow<T>(procedure: Procedure<T>): T {
  let step = procedure.next();
  while (!step.done) step = procedure.next(step.value);
  return step.value;
}

/** What Redis holds of one rollout. The engine's own code loads from it and commits to it. */
export class MemoryStore {
  state = initialState('history', 'salt');
  readonly rows = new Map<number, Map<string, RunCluster>>();
  readonly entries = new Map<string, ClusterRecord>();
  readonly past = new Map<number, Run>();
  readonly plans = new Map<string, Plan>();
  readonly due = new Map<string, number>();
  readonly needed = new Map<string, number>();
  readonly contents = new Map<string, Content | ChangeSpec>();
  readonly assignments = new Map<string, Assignment>();
  readonly observations = new Map<string, Observation>();
  readonly events: Event[] = [];
  /** The versions at which the rollout came to rest. The sweep passes it by until they change. */
  mark = '';
  gone = false;
  private version = '';
  private armedAtMs = 0;
  private readonly heartbeatOf: (cluster: string) => Heartbeat | undefined;

  constructor(heartbeatOf: (cluster: string) => Heartbeat | undefined) {
    this.heartbeatOf = heartbeatOf;
  }

  content(key: string): Content | ChangeSpec {
    const stored = this.contents.get(key);
    return present(
      wholeContent(stored, (template) => this.contents.get(template)),
      'a piece of content',
    );
  }

  plan(id: string): Plan {
    return present(this.plans.get(id), 'a plan');
  }

  facts(serial: number | undefined, names: Iterable<string>): Map<string, ClusterInput> {
    const rows = this.rows.get(serial ?? 0);
    const facts = new Map<string, ClusterInput>();
    for (const name of names) {
      if (name === WHOLE_ROLLOUT || facts.has(name)) continue;
      facts.set(name, {
        inRun: rows?.get(name),
        record: this.entries.get(name),
        observation: this.observations.get(name),
        heartbeat: this.heartbeatOf(name),
      });
    }
    return facts;
  }

  /** `around` is what Redis holds besides this rollout's state. */
  storage(around: () => Surroundings, neighbours: ReadonlyMap<string, Neighbour>): RolloutStorage {
    return {
      readHead: (_known, clusters) => {
        const { nowMs, graceUntilMs, rollout, fleet, nudge } = around();
        const due = [...this.due].filter(([, atMs]) => atMs <= nowMs).sort(([, a], [, b]) => a - b);
        const names = [...clusters, ...due.slice(0, SLICE_SIZE).map(([name]) => name)];
        return {
          nowMs,
          graceUntilMs,
          version: this.version,
          state: this.state,
          generation: rollout && !this.gone ? generationOf(rollout) : '',
          fleetVersion: fleet.version,
          nudge,
          clusters: this.facts(this.state.run?.serial, names),
        };
      },
      readResources: ({ generation }) => {
        const { rollout, fleet } = around();
        return generation && rollout ? { rollout, fleet } : undefined;
      },
      readVersion: () => this.version,
      readHistory: () => ({
        past: this.pastRuns(),
        contents: new Map(this.needed),
        recorded: [...this.entries.keys()],
      }),
      readPlan: (id) => this.plan(id),
      readSpec: (state, id) => {
        const owner = [...neighbours.values()].find(({ store }) => store.state === state)?.store ?? this;
        return owner.content(contentKey(state, id)) as ChangeSpec;
      },
      readClusters: (serial, names) => this.facts(serial, names),
      readTriggerTime: () => undefined,
      readUpstream: (name) => {
        const other = neighbours.get(name);
        return other?.store.asUpstream(other.observed);
      },
      newState: () => this.state,
      commit: (commit) => this.commit(commit),
    };
  }

  private pastRuns(): Run[] {
    return [...this.past.values()].sort((a, b) => a.serial - b.serial);
  }

  asUpstream(observed: boolean): Upstream | undefined {
    return this.gone
      ? undefined
      : { state: this.version ? this.state : undefined, past: this.pastRuns(), observed };
  }

  private commit({ input, decision, contents, droppedRuns, mark, rearm }: Commit): Committed {
    this.version = String(Number(this.version) + 1);
    this.state = decision.state;
    this.gone = decision.deleted;
    this.events.push(...decision.events);
    write(this.assignments, decision.assignments);
    for (const [name, assignment] of decision.assignments) if (!assignment) this.observations.delete(name);
    for (const [serial, changed] of decision.runClusters) {
      const rows = this.rows.get(serial) ?? new Map<string, RunCluster>();
      write(rows, changed);
      this.rows.set(serial, rows);
    }
    write(this.entries, decision.records);
    if (decision.resetDue) this.due.clear();
    write(this.due, decision.due);
    if (mark !== undefined) {
      write(this.plans, decision.plans);
      write(this.past, decision.past);
      for (const serial of droppedRuns) this.rows.delete(serial);
      write(this.contents, contents);
      write(this.needed, decision.contentUse);
      this.mark = mark;
    }

    const firstMs = Math.min(...this.due.values());
    const armed = !rearm && this.armedAtMs > input.nowMs && this.armedAtMs <= firstMs;
    const wakeAtMs = firstMs === Infinity || armed ? undefined : (this.armedAtMs = firstMs);
    return { version: this.version, wakeAtMs };
  }
}
