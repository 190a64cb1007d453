import type { Content } from '../../../shared/changes/content.ts';
import { Analyses } from '../../../shared/resources/analysis.ts';
import { MetricReport } from '../../../shared/state/analysis.ts';
import type { Assignment } from '../../../shared/state/assignment.ts';
import type { ObjectDryRun } from '../../../shared/state/dry-run.ts';
import type { Observation, Verdict } from '../../../shared/state/observation.ts';
import type { Trial, TrialAnswer } from '../../../shared/state/trial.ts';
import type { Pod } from '../kube/objects.ts';

/** A blocked pass polls, because no watch event comes when the other rollout's run ends. */
const BLOCKED_RECHECK_MS = 1000;

/** Polling for what no watch covers: a new kind that is not served yet, or an object outside the revision. */
export const UNWATCHED_RECHECK_MS = 200;

/** What one pass may know and do, besides talking to its cluster. */
export interface PassContext<A extends Assignment = Assignment, C extends Content = Content> {
  assignment: A;
  /** The name of the Cluster resource. */
  cluster: string;
  content: C;
  previous: Observation | undefined;
  /** Redis's clock. */
  now(): number;
  /**
   * Call between reading an object and writing it. It throws `AssignmentReplaced` if the assignment is no longer
   * current, and stops the pass if this is the step's `first` write and the cluster is closed.
   */
  guard(options?: GuardOptions): Promise<void>;
  /** What an earlier pass asked `guard` to remember. */
  recall(field: string): Promise<string | undefined>;
  /** The fields that can be recalled. */
  remembered(): Promise<string[]>;
  /** The evidence of one Analysis, as text. */
  readEvidence(analysis: string): Promise<string | undefined>;
  /** Replaces the evidence, and returns false if it is no longer `before` or the assignment has been replaced. */
  swapEvidence(analysis: string, before: string | undefined, after: string): Promise<boolean>;
  /** What every other rollout may do in this cluster. */
  otherAssignments(): Promise<Assignment[]>;
  contentOf(other: Assignment): Promise<Content>;
}

export interface GuardOptions {
  first?: boolean;
  remember?: Record<string, string>;
  /** Workloads to claim, all or none. It ends the pass if another rollout has one. */
  claims?: string[];
}

/** What a pass saw. `recheckMs` asks for another, where no watch event is sure to come. */
export interface PassResult extends Omit<Observation, 'atMs' | 'fence' | 'sinceMs' | 'source' | 'readyPods'> {
  source?: Omit<NonNullable<Observation['source']>, 'sinceMs'>;
  recheckMs?: number;
  /** The pods that have the change. `starting` means that only pods that are still starting prevent `done`. */
  pods?: Pod[];
  starting?: boolean;
}

/** What a step's Analyses have found so far. `recheckMs` is the time until the next look. */
export interface Measured {
  metrics: MetricReport[];
  recheckMs?: number;
}

/** Asks for a pass within this many milliseconds. `ended` asks for one at once, to record that a plain step is complete. */
export type OnChange = (within: number | 'ended') => void;

/** All that an executor needs of a cluster. */
export interface ClusterDriver {
  /** Reads, makes the next writes, and says what it saw. */
  pass(context: PassContext): Promise<PassResult>;
  /** After a pass of a step with Analyses. It makes the looks that are due, if the step is healthy. */
  measure?(context: PassContext, healthySinceMs: number | undefined): Promise<Measured>;
  /** Reads the pods of the context's content, and runs the Analyses' queries for them once. */
  tryOut?(context: PassContext, analyses: Analyses): Promise<TrialAnswer>;
  /** What the cluster would make of the context's content. */
  dryRun?(context: PassContext, options: NonNullable<Trial['dryRun']>): Promise<ObjectDryRun[]>;
  /** Watches what the assignment concerns, in place of what was watched for its rollout. */
  watch(assignment: Assignment, content: Content, onChange: OnChange): void;
  unwatch(rollout: string): void;
  /** Resolves once the cluster has answered or failed to. `onSync` is called each time that it is back. */
  open(onSync: () => void): Promise<void>;
  inSync(): boolean;
  /** The UID that tells the real cluster from others; empty if it may not be read. Absent until it has answered. */
  identify?(forPass?: boolean): Promise<string | undefined>;
  /** The requests recently refused for lack of permission. */
  denied(): string[];
  close(): void;
}

/** Ends a pass early with a verdict. */
export class EndPass extends Error {
  readonly result: PassResult;

  constructor(verdict: Verdict, reason: string, details: Partial<PassResult> = {}) {
    super(reason);
    this.result = { verdict, reason, ...details };
  }
}

/** Ends a pass that must wait for another rollout. `inLine` is as in an observation. */
export function blocked(reason: string, inLine = false, reasonCode?: string): EndPass {
  return new EndPass('blocked', reason, {
    reasonCode,
    inLine: inLine || undefined,
    recheckMs: BLOCKED_RECHECK_MS,
  });
}

/** Ends a pass whose assignment has been replaced. It records nothing. */
export class AssignmentReplaced extends Error {}

/** Fails the cluster: it cannot take this change, and waiting will not help. */
export function refused(reason: string, reasonCode?: string): EndPass {
  return new EndPass('refused', reason, { reasonCode });
}
