import type { Awaitable } from '../base/procedure.ts';
import type { ChangeSpec, StoredContent } from '../changes/content.ts';
import { Plan } from '../state/plan.ts';
import { contentKey, RolloutState } from '../state/rollout-state.ts';
import { isActive } from '../state/run.ts';
import { settledMark } from '../state/settled-mark.ts';
import type { Decision } from './change-set.ts';
import type { Cause, DecisionInput, FullState, Upstream } from './input.ts';
import { readsLabelsOnlyToSelect } from './membership/cluster-edits.ts';

/** What every decision needs, read at one instant. */
export interface Head extends Pick<DecisionInput, 'nowMs' | 'graceUntilMs' | 'clusters'> {
  /** Changes with each commit. Empty before the first. */
  version: string;
  /** Left out if the reader has this version already. */
  state: RolloutState | undefined;
  /** Of the Rollout resource. Empty if there is none. */
  generation: string;
  fleetVersion: string;
  /** Changes with each commit of an upstream rollout that this one must hear of. */
  nudge?: string;
}

export type Resources = Pick<DecisionInput, 'rollout' | 'fleet'>;

/** A decision with all that follows from it for the store. */
export interface Commit {
  input: DecisionInput;
  cause: Cause;
  decision: Decision;
  /** The version that the input was read at. */
  version: string;
  /** Content and ChangeSpecs by key. Null removes. */
  contents: Map<string, StoredContent | ChangeSpec | null>;
  /** The serials of the runs whose RunClusters go. */
  droppedRuns: number[];
  /** After a decision on the full state: the rollout's mark if it is settled, or empty if it is not. */
  mark: string | undefined;
  /** Whether to nudge the rollouts that name this one in `from` or `after`. */
  nudges: boolean;
  /** The timer job has fired or may be lost, so another must be added. */
  rearm: boolean;
}

export interface Committed {
  version: string;
  /** When the timer job must fire, unless the one that is queued will do. */
  wakeAtMs: number | undefined;
  /** The rollouts that the commit has nudged. Each gets a job, and if that is lost, the sweep finds the nudge. */
  nudged?: string[];
}

/** One rollout's stored state: in Redis for the planner and `plan`, and in memory for the simulation. */
export interface RolloutStorage {
  /** Its clusters are the ones named, and the ones that are due. */
  readHead(knownVersion: string, clusters: string[]): Awaitable<Head>;
  readResources(head: Head): Awaitable<Resources | undefined>;
  readVersion(): Awaitable<string>;
  /** The past runs, the stored content, and the clusters that have a ClusterRecord. */
  readHistory(): Awaitable<Pick<FullState, 'past' | 'contents'> & { recorded: string[] }>;
  readPlan(id: string): Awaitable<Plan>;
  readSpec(state: RolloutState, id: string): Awaitable<ChangeSpec>;
  readClusters(serial: number | undefined, names: string[]): Awaitable<DecisionInput['clusters']>;
  /** Nothing if there is no such rollout. */
  readUpstream(name: string): Awaitable<Upstream | undefined>;
  /** When a trigger with this id was taken. */
  readTriggerTime(id: string): Awaitable<number | undefined>;
  /** Called often during long work, so that the process can do other work in between. */
  giveWay?(): Awaitable<void>;
  /** A state for a rollout that has none yet. */
  newState(): RolloutState;
  /** Stores all of it, or nothing if another planner has committed since the input was read. */
  commit(commit: Commit): Awaitable<Committed | undefined>;
}

/** All of a rollout's state that downstream rollouts act on, besides its past runs. */
const newsOf = ({ seen, run, queued }: RolloutState): string =>
  [seen, run?.serial, run?.phase, queued?.serial].join();

export function commitOf(base: Pick<Commit, 'input' | 'cause' | 'decision' | 'version' | 'rearm'>): Commit {
  const { input, decision } = base;
  const { state } = decision;
  const contents: Commit['contents'] = new Map();
  if (!input.full) return { ...base, contents, droppedRuns: [], mark: undefined, nudges: false };
  for (const [id, serial] of decision.contentUse) {
    const added = input.full.contents.has(id)
      ? undefined
      : (decision.contents.get(id) ?? decision.specs.get(id));
    if (serial === null) contents.set(contentKey(state, id), null);
    else if (added) contents.set(contentKey(state, id), added);
  }
  const droppedRuns = [...decision.past].flatMap(([serial, run]) =>
    run || serial === state.run?.serial ? [] : serial,
  );
  const nudges = decision.deleted || decision.past.size > 0 || newsOf(input.state) !== newsOf(state);
  const settled = !isActive(state.run) && !state.listening && state.reconcileAtMs === undefined;
  return {
    ...base,
    contents,
    droppedRuns,
    mark: settled ? settledMark(input.versions, readsLabelsOnlyToSelect(input, decision)) : '',
    nudges,
  };
}
