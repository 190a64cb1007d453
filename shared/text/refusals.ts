// Why the engine refuses a request. Each sentence names the cause and the remedy.
import { TidewayError } from '../base/errors.ts';
import type { ContainerImage } from '../changes/images.ts';
import type { Verb } from '../resources/requests.ts';
import type { Amount } from '../resources/scalars.ts';
import type { Run } from '../state/run.ts';
import { some, formatDuration } from './phrases.ts';

const NOT_DONE = 'nothing was done';
const THINGS_CHANGED = `${NOT_DONE}, since things have changed`;
const NAME_A_RUN = 'name the run to go back to with --to';
const END_WITH_ALL = 'end with a batch of replicas: 100%';

const PHASE_RULES: Record<Exclude<Verb, 'rollback' | 'approve' | 'reject'>, string> = {
  pause: 'only a progressing run can be paused',
  continue: 'only a paused run can continue',
  retry: 'only a failed run can be retried',
  skip: 'only a live or failed run has anything to skip',
  cancel: 'has ended already',
  amend: 'only an active run can be amended',
};

const NOT_FOUND = {
  RunMissing: (rollout: string, id: string) =>
    `rollout ${rollout} has no run "${id}": see \`tideway history ${rollout}\``,
  UpstreamRunMissing: (from: string, id: string) =>
    `rollout ${from} has no run "${id}": see \`tideway history ${from}\``,
  StrategyMissing: (name: unknown) =>
    `Strategy ${JSON.stringify(name)} does not exist: apply it, or name another`,
  AnalysisMissing: (name: string) =>
    `Analysis ${JSON.stringify(name)} does not exist: apply it first, or in the same file`,
};

const INVALID = {
  TakesNoImages: (rollout: string) =>
    `rollout ${rollout} changes a config, so it takes no images: edit its spec instead`,
  UnknownContainer: (key: string, known: string[]) =>
    `no delivered object has the container "${key}"${known.length > 0 ? `: use ${some(known, 10)}` : ''}`,
  AmbiguousContainer: (one: ContainerImage, other: ContainerImage) =>
    `container "${one.container}" is ambiguous, since it runs ${one.image} in ${one.workload} and ${other.image} in ${other.workload}: name the workload, as in ${one.workload}/${one.container}`,
  WeightWithoutTraffic: (batch: string) =>
    `${batch} has a weight or headers, and the rollout has no traffic: add spec.traffic with its httpRoute and service, or leave them out`,
  WorkloadKindMissing: ({ apiVersion, kind }: { apiVersion?: string; kind: string }) =>
    `no WorkloadKind describes ${kind} of ${apiVersion}: apply one first, or in the same file`,
  UnknownGroup: (group: string, known: string[]) =>
    `the strategy's mandatory group "${group}" is not a group of the rollout; ${known.length > 0 ? `its groups are ${some(known, 10)}` : 'add it under spec.groups'}`,
  EmptyBatch: (batch: string, what: 'cluster' | 'workload') =>
    `${batch} matches no ${what} of the rollout: fix its match, or set optional: true`,
  WorkloadLeftShort: (workloads: string, cluster: string) =>
    `the batches would leave ${workloads} short of 100% in cluster ${cluster}: ${END_WITH_ALL}`,
  SoakTooShort: (batch: string, soakMs: number, analysis: string, leastMs: number) =>
    `${batch} soaks for ${formatDuration(soakMs)}, and Analysis ${analysis} needs three intervals: set pace.minSuccessTime to at least ${leastMs / 1000}s, shorten the interval, or give the batch analysis: []`,
};

const REFUSED = {
  Terminating: (rollout: string) => `rollout ${rollout} is being deleted`,
  Disabled: (rollout: string) => `rollout ${rollout} is disabled: apply it with disabled: false first`,
  Expired: () =>
    'no planner took this up before its sender stopped waiting, so it was dropped: send it again',
  ResourceUnreadable: (problem: string) => problem,
  NoClusters: (rollout: string) =>
    `rollout ${rollout} matches no cluster: check spec.clusters against \`tideway get clusters\``,
  NothingToRelease: (rollout: string) =>
    `rollout ${rollout} has nothing to release: give the trigger an image, or the rollout images or a patch`,
  TemplateUntried: (cluster: string, images: string[], ahead: string[]) =>
    `${cluster} waits with ${some(images)}, but ${some(ahead)} would go first without that template: change the template there too, or give the trigger a --reason to release it untried`,
  WouldReleasePods: (rollout: string, held: string[]) =>
    `deleting rollout ${rollout} would release the rest of the pods of ${some(held)}: run \`tideway rollback ${rollout}\` first, or pass --release to let them roll`,

  NoUpstream: (rollout: string) =>
    `rollout ${rollout} has no spec.from, so there is nothing to promote: use trigger`,
  NothingPromoted: () =>
    'the rollout takes its change from another, and none has been promoted yet: use promote',
  NoUpstreamRelease: (from: string) =>
    `rollout ${from} has no release that succeeded and still stands: release something there first`,
  NotPromotable: (from: string, { id }: Run, why: string) =>
    `run ${id} of ${from} cannot be promoted: it ${why}`,
  OlderPromotion: (from: string, { id }: Run, promoted: string) =>
    `the newest release of ${from} that still stands is ${id}, which is older than the promoted ${promoted}: to go back to it, name it with --run`,
  NoSharedContainer: (from: string, keys: string[]) =>
    `no image of ${from} is for a container of this rollout${keys.length > 0 ? `; it has ${some(keys, 10)}` : ''}: give the workloads and containers the same names`,

  NoRun: (rollout: string, verb: Verb) => `rollout ${rollout} has had no run, so there is nothing to ${verb}`,
  OtherRun: (named: Run, current: Run) =>
    `run ${named.id} is ${named.phase}, and commands now act on run ${current.id}`,
  WrongPhase: ({ id, phase }: Run, verb: keyof typeof PHASE_RULES) =>
    `run ${id} is ${phase}, and ${verb === 'continue' && phase === 'Failed' ? 'goes on by retry or skip' : PHASE_RULES[verb]}`,
  EffectChanged: (verb: string, effect: string, expect: string) =>
    `${THINGS_CHANGED}: ${verb} now ${effect}. To do that, send it with the expect value ${expect}`,
  UnknownBatch: ({ id }: Run, batch: string | number, known: string[]) =>
    `run ${id} has no batch "${batch}": its batches are ${some(known, 10)}`,
  OtherBatch: ({ id }: Run, verb: Verb, meant: string | number, current: string) =>
    `${NOT_DONE}: ${verb} was meant for batch ${meant}, and run ${id} is at ${current}`,
  PausedBeforeBreakpoint: ({ id, pause }: Run, batch: string) =>
    `${NOT_DONE}: run ${id} has stopped ahead of the breakpoint of ${batch} (${pause?.reason}): lift that pause without --batch first`,
  PausedForVerdict: ({ id, pause }: Run) =>
    `${NOT_DONE}: run ${id} is paused since ${pause?.reason}: to pass that step, continue without --batch`,
  PausedForUpstream: ({ id, pause }: Run) =>
    `${NOT_DONE}: run ${id} is paused since ${pause?.reason}: roll it back too, or continue without --batch`,
  AlreadySkipped: (batch: string) =>
    `${NOT_DONE}: ${batch} has had a skip already: to skip more of it, use --expect`,
  StillChecking: ({ id, phase }: Run) =>
    phase === 'Failed'
      ? `run ${id} stopped during its check of the clusters, which cannot be skipped: retry it, or cancel it`
      : `run ${id} is checking its clusters, which cannot be skipped: wait, or cancel it`,
  CannotGoOn: ({ id, reason }: Run) => `run ${id} cannot go on: ${reason}`,
  RolledBack: ({ id }: Run, verb: Verb) =>
    `run ${id} has been rolled back: ${verb === 'rollback' ? NAME_A_RUN : 'trigger a new run instead'}`,

  Irreversible: (rollout: string, why: string) => `rollout ${rollout} cannot be rolled back: ${why}`,
  NoResult: ({ id, phase }: Run) =>
    `run ${id} is ${phase}, and has no result to go back to: choose a run that some cluster finished, and that succeeded`,
  SameRun: ({ id }: Run) =>
    `run ${id} is the one that a rollback would undo: name an earlier run, or leave --to out`,
  RollbackUnderWay: ({ id }: Run) =>
    `run ${id} is a rollback, and is under way: wait for it, or ${NAME_A_RUN}`,
  RollbackComplete: ({ id }: Run) => `run ${id} is a rollback, and is complete: ${NAME_A_RUN}`,
  NothingToRollBack: (run: Run) =>
    `run ${run.id} changed no cluster that is still known, so there is nothing to roll back${run.endedAtMs === undefined ? '; use cancel' : ''}`,
  ClusterUnknown: (rollout: string, names: string[], known: string[]) =>
    `rollout ${rollout} has no cluster ${some(names.map((name) => JSON.stringify(name)))}; it has ${some(known, 10)}`,
  NoClusterMatches: (rollout: string, selector: string) =>
    `no cluster of rollout ${rollout} matches ${selector}: compare it with \`tideway get clusters\``,
  NothingToRollBackThere: ({ id }: Run, clusters: string[]) =>
    `${some(clusters)} ${clusters.length === 1 ? 'has' : 'have'} nothing of run ${id} to roll back: see \`tideway get versions\`, or ${NAME_A_RUN}`,
  RunOvertaken: ({ id }: Run) =>
    `no cluster is left on run ${id}, since each has finished another or was never moved: roll back the latest run, or ${NAME_A_RUN}`,
  ClustersDeleted: ({ id }: Run) =>
    `every cluster that run ${id} changed has been deleted, so there is nothing to roll back`,

  NoApprovalWanted: ({ id, phase }: Run) =>
    `run ${id} is ${phase}, and waits for no approval now: see \`tideway status\``,
  NeedsApproval: ({ id, pause }: Run) => `run ${id} ${pause?.reason}: only \`tideway approve\` lets it go on`,

  RollbackHasNoStrategy: ({ id }: Run) => `run ${id} is a rollback, which has no strategy to amend`,
  BatchDropped: (batch: string) =>
    `the strategy must still list ${batch}: give every batch, the finished ones as they were`,
  BatchFinished: (batch: string) => `${batch} is finished, and cannot change: list it as it was`,
  BatchUnderWay: (batch: string) => `${batch} is under way, so only its replicas may change`,
  ReplicasLowered: (batch: string, ramp: Amount[]) =>
    `${batch} is under way, so its replicas may only go up from ${ramp.join(', ')}, in the same unit or to 100%`,
  WebhookUnderWay: () => 'a webhook is being called, so the webhooks cannot change now',
  ClustersDegraded: (names: string[]) =>
    `the replicas cannot go up while ${some(names)} ${names.length === 1 ? 'is' : 'are'} degraded: wait, skip or roll back first`,
  ClusterLeftShort: (cluster: string) =>
    `the batches would leave cluster ${cluster} short of 100%: ${END_WITH_ALL}`,
  ClusterPastLastBatch: (cluster: string) =>
    `cluster ${cluster} is through with this batch, short of 100%: keep a later batch of 100%`,
};

const REFUSALS = { ...NOT_FOUND, ...INVALID, ...REFUSED };
type Details = { [Code in keyof typeof REFUSALS]: Parameters<(typeof REFUSALS)[Code]> };
const SENTENCES: { [Code in keyof Details]: (...details: Details[Code]) => string } = REFUSALS;

export function refusal<Code extends keyof Details>(
  reasonCode: Code,
  ...details: Details[Code]
): TidewayError {
  const code = reasonCode in NOT_FOUND ? 'NotFound' : reasonCode in INVALID ? 'Invalid' : 'Refused';
  return new TidewayError(code, SENTENCES[reasonCode](...details), { reasonCode });
}

/** Rewords a refusal for a sender who was shown earlier that the command applied. */
export function outdated({ code, message, reasonCode }: TidewayError): TidewayError {
  return new TidewayError(code, `${THINGS_CHANGED}: ${message}`, { reasonCode });
}
