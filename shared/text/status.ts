// What the command line and the dashboard's pages both say of a status.
import type {
  BatchShape,
  ClusterProgress,
  ClusterStanding,
  ClusterStatus,
  FleetStatus,
  PlacementStatus,
  RolloutStatus,
  RolloutSummary,
  RunStatus,
  RunSummary,
} from '../client/views.ts';
import type { WorkloadProgress } from '../state/observation.ts';
import type { ClusterState } from '../state/run-cluster.ts';
import { counted, formatDuration, numeral, shortRevision, some } from './phrases.ts';

/** Cluster states, the most urgent first. */
export const MOST_PRESSING: readonly ClusterState[] = [
  'Failed',
  'Degraded',
  'Progressing',
  'Soaking',
  'Waiting',
  'Skipped',
  'Pending',
  'Succeeded',
];

export function countsText(counts: RunStatus['counts']): string {
  const parts = MOST_PRESSING.flatMap((state) => (counts[state] ? `${numeral(counts[state])} ${state}` : []));
  return parts.join(', ');
}

export function ago(time: string, nowMs: number): string {
  return `${formatDuration(Math.max(0, Math.floor((nowMs - Date.parse(time)) / 1000)) * 1000)} ago`;
}

export function batchLabel({ name }: BatchShape, index: number): string {
  return `Batch ${index + 1}${name ? ` (${name})` : ''}`;
}

export function batchRules(batch: BatchShape): string {
  const limit =
    batch.maxConcurrency !== null && batch.maxConcurrency < batch.total ? batch.maxConcurrency : 0;
  return [
    batch.breakpoint && 'after a breakpoint',
    `pods ${batch.replicas.join(' → ')}`,
    batch.weights &&
      `weight ${batch.weights.map((weight) => (weight === null ? 'by pods' : `${weight}%`)).join(' → ')}`,
    batch.headers && `requests with ${headersText(batch.headers)}`,
    batch.pace === 'ProgressivePerGroup' && 'group by group',
    limit > 0 && `${numeral(limit)} at a time`,
    batch.soakMs > 0 && `soak ${formatDuration(batch.soakMs)}`,
    batch.analyses && `analysis ${batch.analyses.join(' + ')}`,
  ]
    .filter(Boolean)
    .join(', ');
}

function headersText(headers: Record<string, string>): string {
  return Object.entries(headers)
    .map(([name, value]) => `${name}: ${value}`)
    .join(' and ');
}

/** The weight in force. */
export function trafficText({ traffic }: Pick<ClusterProgress, 'traffic'>): string | undefined {
  if (!traffic) return undefined;
  const { weight, route, headers } = traffic;
  return `new pods get ${weight}% of route ${route}${headers ? `, and requests with ${headersText(headers)}` : ''}`;
}

export function fleetWarnings({ freeze, planner }: Pick<FleetStatus, 'freeze' | 'planner'>): string[] {
  return [
    ...(freeze ? [`the fleet is frozen by ${freeze.by}: ${freeze.reason}`] : []),
    ...(planner ? [] : ['no planner is running, so nothing moves: start `tideway planner` or `tideway up`']),
  ];
}

export function partialFreezeText({
  selector,
  by,
  reason,
}: Record<'selector' | 'by' | 'reason', string>): string {
  return `the rollouts with ${selector} are frozen by ${by}: ${reason}`;
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

/** Why an executor was refused, and what to do about it. */
export function turnedAway(
  cluster: string,
  { uid, otherUid }: Pick<ClusterStatus, 'uid' | 'otherUid'>,
): { cause: string; remedy: string } | undefined {
  if (otherUid === undefined) return undefined;
  return {
    cause: `${cluster} is bound to the cluster whose kube-system namespace has UID ${uid}, and an executor that sees UID ${otherUid} was turned away`,
    remedy: `if the cluster was rebuilt, run \`tideway rebind cluster ${shellWord(cluster)}\`; otherwise fix that executor's --cluster or kubeconfig`,
  };
}

/** Each cluster's images, by cluster name. The map is empty if all clusters get the same images. */
export function ownImages({ clusters }: Pick<RunStatus, 'clusters'>): Map<string, string> {
  const first = String(clusters[0]?.images);
  if (clusters.every(({ images }) => String(images) === first)) return new Map();
  return new Map(
    clusters.map(({ name, images = [], revision }) => [name, some(images) || `revision ${revision}`]),
  );
}

export function isLive(run: Pick<RunSummary, 'phase'> | null): boolean {
  return run?.phase === 'Progressing' || run?.phase === 'Paused' || run?.phase === 'Queued';
}

export const stoppedText = ({ id, reason }: RunSummary): string => `run ${id} is Failed: ${reason}`;

/** Why no run is active. It returns nothing if the rollout is simply up to date. */
export function idleReason({
  conditions,
  observed,
  run,
  stopped,
}: Pick<RolloutSummary, 'conditions' | 'observed' | 'stopped'> & { run: RunSummary | null }):
  string | undefined {
  const messageIfFalse = (type: string): string | undefined =>
    conditions.find((one) => one.type === type && one.status === 'False' && one.reason !== 'UpToDate')
      ?.message;
  if (isLive(run)) return undefined;
  if (!observed) return 'no planner has seen the latest edit yet';
  return messageIfFalse('Ready') ?? (stopped && stoppedText(stopped)) ?? messageIfFalse('Triggered');
}

export interface Note {
  label: 'Drift' | 'Held' | 'Deferred' | 'Behind' | 'Warning';
  text: string;
}

/** What clusters report apart from the run. Clusters with the same text share one note. */
export function clusterNotes(
  { clusters, phase }: Pick<RolloutStatus, 'clusters' | 'phase'>,
  all = false,
): Note[] {
  const most = all ? Infinity : 3;
  const notesOf = (
    label: Note['label'],
    textsOf: (cluster: ClusterStanding) => string[] | undefined,
  ): Note[] => {
    const byText = new Map<string, string[]>();
    for (const cluster of clusters) {
      for (const text of textsOf(cluster) ?? []) {
        const names = byText.get(text) ?? [];
        names.push(cluster.name);
        byText.set(text, names);
      }
    }
    return [...byText].map(([text, names]) => ({ label, text: `${some(names, most)}: ${text}` }));
  };
  return [
    ...notesOf('Behind', ({ rolledBackBy }) =>
      rolledBackBy ? [`rolled back by run ${rolledBackBy}, until the next release`] : [],
    ),
    ...notesOf('Warning', ({ warnings }) => warnings),
    ...notesOf('Drift', ({ drift }) => drift),
    // During a run, being held between steps is the ordinary state of a workload.
    ...notesOf('Held', ({ held }) => (phase === 'Progressing' ? [] : held)),
    ...notesOf('Deferred', ({ deferred }) => (deferred ? ['catches up when it is back online'] : [])),
  ];
}

export function podsText(workloads: readonly WorkloadProgress[]): string {
  const sum = (field: 'updated' | 'size' | 'ready'): number =>
    workloads.reduce((total, each) => total + each[field], 0);
  const what = workloads.length === 1 ? workloads[0]?.name : counted(workloads.length, 'workload');
  return workloads.length === 0 ? '' : `${what} ${sum('updated')}/${sum('size')} new, ${sum('ready')} Ready`;
}

/** The batch that a cluster is in now. Its reason and pod counts belong to that batch. */
export function batchOf({ batches, state }: ClusterProgress, run: Pick<RunStatus, 'batch'>): number {
  return state === 'Pending' ? batches.indexOf(state) : batches.lastIndexOf(state, run.batch);
}

export function configVersions(configs: PlacementStatus['desiredConfigs']): string {
  return configs.map(({ name, hash }) => `${name}@${shortRevision(hash)}`).join(', ') || '-';
}

export function isConfigured({ conditions }: ClusterStanding): boolean {
  return conditions?.some(({ type, status }) => type === 'Configured' && status === 'True') ?? false;
}
