// The sentence for each reason code of a cluster, a run or a condition. Programs read the code, and people the sentence.
import type { RoleSubject } from '../resources/access.ts';
import type { Heartbeat } from '../state/heartbeat.ts';
import type { Observation, Verdict } from '../state/observation.ts';
import type { Reason } from '../state/reason.ts';
import { UpstreamRun } from '../state/run.ts';
import { counted, formatDuration, some, subjectsText } from './phrases.ts';

const offline = (heartbeat: Heartbeat | undefined): string =>
  heartbeat
    ? `offline: last seen ${new Date(heartbeat.atMs).toISOString().slice(0, 19)}Z`
    : 'offline: no executor has been seen for it';

const CLUSTER_REASONS = {
  Checking: () => 'checking',
  Confirming: (problem?: string) =>
    `confirming that it has this revision already${problem ? `: ${problem}` : ''}`,
  AlreadyFinished: () => 'had this revision already',
  Starting: () => 'starting',
  Soaking: () => 'soaking',
  SoakUnconfirmed: () => 'its executor has not confirmed the soak',
  AnalysisMeasuring: (metric?: string) =>
    metric ? `analysis ${metric}` : 'its analysis has not reported yet',
  AnalysisNoData: (metric: string) => `analysis ${metric}`,
  AnalysisCannotAsk: (metric: string) => `analysis ${metric}`,
  AnalysisFailed: (metric: string) => `analysis ${metric}`,
  AnalysisEdited: () => 'its Analysis was edited, so the soak starts again',
  WorkloadKindEdited: () => 'its WorkloadKind was edited, so the step starts again',
  WaitingForStepWebhook: (webhook: string, message?: string) =>
    `waits for ${webhook}${message ? `: ${message}` : ''}`,
  LostHealth: (problem: string) => `lost health in the soak: ${problem}`,
  BetweenSteps: () => 'between steps',
  GoalRaised: () => 'its goal was raised',
  RunPaused: () => 'the run is paused',
  OverBudget: () => 'waits while failures exceed the budget',
  Unapproved: (policies: string[]) => `waits for approval under ${some(policies)}`,
  Offline: offline,
  ExecutorTooOld: (features: string[]) => `upgrade its executor: this run needs ${some(features)}`,
  DeadlineExceeded: (deadlineMs: number, problem: string) =>
    `the deadline of ${formatDuration(deadlineMs)} passed: ${problem}`,
  Deferred: (why: string) => `deferred, ${why}`,
  SkippedByCommand: (by: string, problem?: string) =>
    `skipped by ${by}${problem === undefined ? '' : `: ${problem}`}`,
  Deselected: () => 'no longer selected',
  Rebound: () => 'it was rebound',
  HandedBack: () => 'it was handed back or rebound',
  Restored: () => 'restored from a backup',
  RunEnded: () => 'the run ended before it was through',
  RolledBackHere: (by: string) => `${by} rolled it back`,
};

const RUN_REASONS = {
  Queued: () => 'waits for the active run to end',
  CheckingClusters: () => 'checking the clusters before the first write',
  BatchUnderWay: (batch: string) => batch,
  WaitingForWebhook: (batch: string, webhook: string, message?: string) =>
    `${batch}: waits for ${webhook}${message ? `: ${message}` : ''}`,
  PausedByCommand: (by: string, why?: string) => `paused by ${by}${why ? `: ${why}` : ''}`,
  PausedByRestore: (why: string) => `restored from a backup, and paused since ${why}`,
  Breakpoint: (batch: string) => `waits at the breakpoint before ${batch}`,
  WaitingForApproval: (
    clusters: string,
    policies: { name: string; given: number; count: number; approvers: RoleSubject[]; outOfReach: boolean }[],
  ) =>
    `waits for approval before ${clusters}: ${policies.map(({ name, given, count, approvers, outOfReach }) => `${name} has ${given} of ${count} from ${subjectsText(approvers)}${outOfReach ? ', but too few approvers are not authors: edit the policy, or cancel the run' : ''}`).join('; ')}`,
  Rejected: (by: string, why?: string) => `rejected by ${by}${why ? `: ${why}` : ''}`,
  ChangedByOtherWriter: (cluster: string, what: string) => `${cluster}: ${what}`,
  AnalysisUndecided: (cluster: string, why?: string) =>
    why
      ? `${cluster} has no verdict at its deadline: ${why}`
      : `${cluster} had no verdict at its deadline, and has passed since`,
  Completed: (failed: number, skipped: number) =>
    [failed > 0 && `${failed} failed within the budget`, skipped > 0 && `${skipped} skipped`]
      .filter(Boolean)
      .join(', '),
  NothingToDo: () => 'every cluster had this revision already',
  ClustersFailed: (count: number, last: string) =>
    count === 1 ? last : `${count} clusters failed; the last was ${last}`,
  BatchMatchesNothing: (batch: string) =>
    `${batch} matches no workload in any cluster: fix its match, or set optional: true`,
  WebhookFailed: (webhook: string, failures: number) =>
    `${webhook} failed ${failures === 1 ? 'once' : `${failures} times`}`,
  WebhookDeadlineExceeded: (webhook: string, deadline: string) =>
    `${webhook} passed its deadline of ${deadline}`,
  CanceledByCommand: (by: string, why?: string) => `by ${by}${why ? `: ${why}` : ''}`,
  RollbackStarted: (by: string) => `${by} started a rollback`,
  StoppedForRollback: (by: string, clusters: string) =>
    `${by} rolled back ${clusters}; \`retry\` goes on with the other clusters`,
  WaitingForUpstream: (rollouts: string[]) => `waits for ${some(rollouts)}`,
  UpstreamRolledBack: ({ id, rollout }: UpstreamRun) => `run ${id} was rolled back in ${rollout}`,
  RolloutDeleted: () => 'the rollout was deleted',
  NewerRun: (id: string) => `run ${id} took its place`,
  SourceChanged: (cluster: string) => `what it was releasing changed again in ${cluster}`,
  NoClustersLeft: () => 'every cluster left it',
};

const CONDITION_REASONS = {
  Ready: () => 'it has a strategy and clusters',
  NoClusters: () => 'no cluster matches spec.clusters',
  RunStarted: () => 'a run is under way',
  RunActive: (id: string) => `run ${id} is active`,
  Idle: () => 'no run is active',
  UpToDate: () => 'the newest revision has had its run',
  Disabled: () => 'the rollout is disabled',
  Manual: () => 'it waits for a trigger',
  UnknownHistory: () =>
    'its workloads carry stamps from a history that this Redis does not know: check the spec, then trigger it',
  NothingToRelease: () => 'it has no images or patch: a trigger can bring an image',
  NothingPromoted: (from: string) => `it waits for a release of ${from} to be promoted`,
  NoneWaiting: () => 'no workload waits with a new template',
  AlreadyTried: () => 'the waiting template has had its run: change it, or trigger another',
  WorkloadsWaiting: (what: 'templates' | 'edit') =>
    what === 'edit'
      ? 'an edit waits: a trigger releases it'
      : 'workloads wait with a new template: a trigger releases them',
  NotAllWaiting: (clusters: string[], count: number = clusters.length) =>
    `not every workload waits with a new template in ${clusters.length > 0 ? some(clusters, 3, count) : counted(count, 'cluster')}: a trigger releases those that do`,
  NoEdit: () => 'no cluster has an edit that has not had its run',
  Settling: () => 'an edit was seen: waiting a moment for any more',
};

const REASONS = { ...CLUSTER_REASONS, ...RUN_REASONS, ...CONDITION_REASONS };
type Details = { [Code in keyof typeof REASONS]: Parameters<(typeof REASONS)[Code]> };
const SENTENCES: { [Code in keyof Details]: (...details: Details[Code]) => string } = REASONS;

export function because<Code extends keyof Details>(reasonCode: Code, ...details: Details[Code]): Reason {
  return { reason: SENTENCES[reasonCode](...details), reasonCode };
}

const VERDICT_CODES: Record<Verdict, string | undefined> = {
  done: undefined,
  progressing: 'NotReady',
  degraded: 'Unhealthy',
  blocked: 'WaitingForRollout',
  closed: 'WindowClosed',
  disturbed: 'ChangedByOtherWriter',
  refused: 'ChangeRefused',
  unknownHistory: 'UnknownHistory',
};

/** An executor's own words for what it saw. */
export function observedReason({ reason, reasonCode, verdict }: Observation): Reason {
  return { reason, reasonCode: reasonCode ?? VERDICT_CODES[verdict] };
}
