// What the witness keeps of each Kubernetes object.
import { isServing } from '../../../sandbox/objects.ts';
import { type Kind, type Template, tagOf } from './terms.ts';

export const SICK = 'sandbox.tideway.dev/ready';
export const MARKS = ['kubectl.kubernetes.io/restartedAt', 'example.com/edit'];
/** A ConfigMap that kubectl applied before a chart listed it, and its `version` then. */
export const ADOPTED = 'adopted';
export const BEFORE_ADOPTION = 'theirs';
/** What routes and Services belong to, in place of a workload. */
export const ROUTING = 'routing';
const HASH = 'pod-template-hash';
const NEVER_AVAILABLE = 2147483646;

interface Written {
  cluster: string;
  rv: number;
  /** When the witness heard of it. Only for printing. */
  heardAtMs: number;
  uid: string;
  name: string;
  /** The workload that it is, or belongs to. */
  workload: string;
  gone: boolean;
}

export interface Pod extends Written {
  kind: 'Pod';
  template: Template;
  /** Each container's name and image, as the pod spells it now. */
  images: string[];
  hash?: string;
  node?: string;
  owner?: string;
  serving: boolean;
  terminating: boolean;
  /** It will not become Ready by waiting. */
  doomed: boolean;
  restarts: number;
  /** The config's value when its containers last started. The replay fills this in. */
  config?: string;
}

export interface Workload extends Written {
  kind: Kind | 'ReplicaSet';
  template: Template;
  size: number;
  observed: boolean;
  /** Its controller replaces no pod, or only those above a partition. */
  held: boolean;
  pulsing: boolean;
  counts: { pods: number; ready: number; updated: number };
  /** The fields that Tideway may borrow. */
  settings: string;
  /** The run that wrote it last. Only for printing. */
  stamp: string;
}

export interface Config extends Written {
  kind: 'ConfigMap';
  tag: string;
  keys: string[];
}

/** A chart's migration hook. */
export interface Job extends Written {
  kind: 'Job';
  /** The release that it is of. */
  tag: string;
  succeeded: boolean;
}

export interface Binding extends Written {
  kind: 'RoleBinding';
  tag: string;
  terminating: boolean;
}

export interface Service extends Written {
  kind: 'Service';
  /** The `pod-template-hash` that it selects. */
  hash?: string;
}

export interface Route extends Written {
  kind: 'HTTPRoute';
  /** Each rule's weights, by Service. */
  rules: Record<string, number>[];
  annotations: string[];
}

export type Write = Pod | Workload | Config | Job | Binding | Service | Route;

function templateOf({ metadata, spec }): Template {
  // An in-place restart may spell an image by its digest alone, so a pod's tag can be unknown.
  const tag = (name: string) => tagOf(spec.containers.find((one) => one.name === name)?.image ?? '');
  const marks = MARKS.flatMap((mark) => metadata.annotations?.[mark] ?? []).join('+');
  return {
    app: tag('app'),
    sidecar: tag('sidecar'),
    marks,
    patch: metadata.annotations?.['example.com/patch'],
  };
}

export function writeOf(cluster: string, kind: string, type: string, object): Write {
  const { metadata, spec, status = {} } = object;
  const written = {
    cluster,
    rv: Number(metadata.resourceVersion),
    heardAtMs: Date.now(),
    uid: metadata.uid,
    name: metadata.name,
    workload: metadata.labels?.app ?? metadata.name,
    gone: type === 'DELETED',
  };
  if (kind === 'ConfigMap') {
    const { data = {} } = object;
    return { ...written, kind, tag: data.version?.split(' ')[0] ?? 'none', keys: Object.keys(data).sort() };
  }
  if (kind === 'Service') return { ...written, kind, workload: ROUTING, hash: spec.selector?.[HASH] };
  if (kind === 'HTTPRoute') {
    const rules = spec.rules.map(({ backendRefs }) =>
      Object.fromEntries(backendRefs.map(({ name, weight }) => [name, weight])),
    );
    return {
      ...written,
      kind,
      workload: ROUTING,
      rules,
      annotations: Object.keys(metadata.annotations ?? {}),
    };
  }
  const tag = metadata.labels?.release;
  if (kind === 'Job') return { ...written, kind, tag, succeeded: status.succeeded > 0 };
  if (kind === 'RoleBinding') return { ...written, kind, tag, terminating: 'deletionTimestamp' in metadata };
  if (kind === 'Pod') {
    const containers = status.containerStatuses ?? [];
    return {
      ...written,
      kind,
      template: templateOf(object),
      images: spec.containers.map(({ name, image }) => `${name}=${image}`),
      hash: metadata.labels?.[HASH],
      node: spec.nodeName,
      owner: metadata.labels?.['tideway.dev/surge']
        ? undefined
        : metadata.ownerReferences?.find(({ controller }) => controller)?.uid,
      serving: !written.gone && isServing(object),
      terminating: written.gone || metadata.deletionTimestamp !== undefined,
      doomed:
        metadata.annotations?.[SICK] === 'false' ||
        containers.some(({ state }) => state.waiting?.reason === 'CrashLoopBackOff'),
      restarts: containers.reduce((sum, { restartCount }) => sum + restartCount, 0),
    };
  }
  const { paused, minReadySeconds, progressDeadlineSeconds, strategy, updateStrategy } = spec;
  const { partition } = updateStrategy?.rollingUpdate?.byPartition ?? updateStrategy?.rollingUpdate ?? {};
  const pulsing = kind === 'Deployment' && !paused && minReadySeconds === NEVER_AVAILABLE;
  return {
    ...written,
    kind: kind as Workload['kind'],
    template: templateOf(spec.template),
    size: spec.replicas ?? status.desiredNumberScheduled ?? 0,
    observed: status.observedGeneration >= metadata.generation,
    held: Boolean(paused || pulsing || partition || updateStrategy?.type === 'OnDelete'),
    pulsing,
    counts: {
      pods: status.replicas ?? status.currentNumberScheduled ?? 0,
      ready: status.readyReplicas ?? status.numberReady ?? 0,
      updated: status.updatedReplicas ?? status.updatedNumberScheduled ?? 0,
    },
    settings: JSON.stringify({ paused, minReadySeconds, progressDeadlineSeconds, strategy, updateStrategy }),
    stamp: metadata.labels?.['tideway.dev/run'] ?? '',
  };
}
