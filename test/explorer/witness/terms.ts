// The witness's own words. Nothing here, or anywhere in this folder, comes from the product.

export const PROMISES = ['exposure', 'availability', 'truth', 'undo', 'progress', 'intent'] as const;
export type PromiseName = (typeof PROMISES)[number];

export interface Finding {
  promise: PromiseName;
  message: string;
}

export class BrokenPromise extends Error {
  readonly promise: PromiseName;

  constructor({ promise, message }: Finding) {
    super(message);
    this.promise = promise;
  }
}

export type Kind = 'Deployment' | 'StatefulSet' | 'DaemonSet' | 'CollaSet';
export type Change = 'images' | 'hold' | 'config' | 'manifests' | 'addon';
export type Amount = number | string;

export const COLLASET_VERSION = 'apps.kusionstack.io/v1alpha1';

export const CLUSTERS = ['a', 'b'];
/** What every image and config is at before a sequence begins. */
export const FIRST_TAG = 'v1';

/** The workloads of a sequence, as their owner made them. */
export interface Shape {
  kind: Kind;
  size: number;
  maxSurge: Amount;
  maxUnavailable: Amount;
}

/** A rollout as its user last applied it. */
export interface Rollout {
  name: string;
  change: Change;
  container: 'app' | 'sidecar';
  /** The image tag or config value in the spec. */
  tag?: string;
  clusters: string[];
  workloads: string[];
  /** It chooses its workloads by a selector. */
  selector?: true;
  disabled: boolean;
  parallel: boolean;
}

/** One workload in one cluster. */
export interface Place {
  cluster: string;
  workload: string;
}

/** Something that was done to a workload behind Tideway's back, after etcd's revision `rv`. */
export interface Disturbance extends Place {
  rv: number;
  what:
    | 'scaled up'
    | 'scaled down'
    | 'lost pods'
    | 'edited'
    | 'edited in a rollback'
    | 'rolled by Kubernetes'
    | 'written in a pulse'
    | 'resumed'
    | 'deleted'
    | 'unselected'
    | 'left in mid-step';
  pods?: number;
  /** The pods that were taken directly. */
  uids?: string[];
  /** The size that a scale led to. */
  size?: number;
  /** The pod template that an edit led to. */
  template?: Template;
  /** The config's value in a cluster that was handed back, as it is selected again. */
  data?: string;
}

export interface Template {
  app: string;
  sidecar: string;
  /** The annotation that the rollout patches in. */
  patch?: string;
  /** The annotations that restarts and other edits leave. */
  marks: string;
}

// What is read of the client's answers. Optional fields are those that an earlier release lacks.

export interface Row {
  name: string;
  state: string;
  reason: string;
  reasonCode?: string;
  until?: string | null;
  revision: string;
  batches: (string | null)[];
  workloads: { name: string; size: number; goal: number; updated: number; ready: number }[];
  images?: string[];
  stale?: boolean;
}

export interface Run {
  id: string;
  kind: 'Release' | 'CatchUp' | 'Rollback';
  phase: string;
  reason: string;
  batch: number;
  images: string[];
  reasonCode?: string;
  startedAt?: string | null;
  partial?: boolean;
  rollbackOf?: string;
  rolledBackBy?: string;
  batches: { replicas: Amount[]; breakpoint: boolean; deadlineMs: number | null; analyses?: string[] }[];
  clusters: Row[];
}

export interface Offer {
  verb: string;
  effect: string;
  expect: string;
  run?: string;
}

export interface Status {
  observed: boolean;
  run: Run | null;
  queued: { id: string } | null;
  clusters: { name: string; revision?: string; waiting?: string; drift?: string[]; warnings?: string[] }[];
  conditions: { reason: string }[];
  commands?: Offer[];
}

export interface RolloutEvent {
  time: string;
  type: string;
  message: string;
  run?: string;
  cluster?: string;
  by?: string;
}

export interface Versions {
  items: (Place & { images: { container: string; image: string; pods: number }[] })[];
  unknown: { clusters: string[]; reason: string }[];
}

export interface Reader {
  versions(rollout: string): Promise<Versions>;
  status(rollout: string, run?: string): Promise<Status>;
  history(rollout: string): Promise<{ id: string }[]>;
  events(rollout: string, most?: number): Promise<RolloutEvent[]>;
}

export const keyOf = ({ cluster, workload }: Place): string => `${cluster}/${workload}`;
export const isBroken = (tag: string | undefined): boolean => tag?.includes('crash') ?? false;
export const isHarmful = (tag: string | undefined): boolean => tag?.includes('errors') ?? false;
/** The release's pods are sound, and its migration fails. */
export const failsHook = (tag: string | undefined): boolean => tag?.includes('halt') ?? false;
export const delivers = ({ change }: { change: Change }): boolean =>
  change === 'manifests' || change === 'addon';
export const isCustom = ({ shape }: { shape: Shape }): boolean => shape.kind === 'CollaSet';
export const isActive = (run?: Run | null): boolean =>
  run?.phase === 'Progressing' || run?.phase === 'Paused';

export function isAtBreakpoint(run: Run): boolean {
  const untouched = run.clusters.every(({ batches }) => (batches[run.batch] ?? 'Pending') === 'Pending');
  return run.phase === 'Paused' && untouched && /breakpoint/i.test(run.reason);
}

export function podsOf(amount: Amount, size: number, round = Math.ceil): number {
  return typeof amount === 'number' ? amount : round((Number.parseInt(amount, 10) * size) / 100);
}

export const tagOf = (image: string): string => image.split('@')[0]!.split(':')[1] ?? 'unknown';
