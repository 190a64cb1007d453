// The parts of Kubernetes' objects that Tideway reads, as plain JSON: the client library's types hold Dates.
import type { Selector } from '../../../shared/resources/match.ts';

export type Fields = Record<string, unknown>;

export interface ManagedFields {
  apiVersion?: string;
  manager?: string;
  operation?: string;
  subresource?: string;
  time?: string;
  fieldsV1?: Fields;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  finalizers?: string[];
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { uid: string; kind?: string; controller?: boolean }[];
  managedFields?: ManagedFields[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

interface Reference {
  name?: string;
}

interface KeyReference extends Reference {
  key?: string;
}

export interface Container {
  name: string;
  image?: string;
  restartPolicy?: string;
  env?: { valueFrom?: { configMapKeyRef?: KeyReference; secretKeyRef?: KeyReference } }[];
  envFrom?: { configMapRef?: Reference; secretRef?: Reference }[];
  volumeMounts?: { name: string; mountPath: string; subPath?: string; subPathExpr?: string }[];
}

export interface VolumeSource extends Reference {
  secretName?: string;
  items?: { key: string; path: string }[];
}

export interface PodSpec {
  nodeName?: string;
  containers: Container[];
  initContainers?: Container[];
  volumes?: {
    name: string;
    configMap?: VolumeSource;
    secret?: VolumeSource;
    projected?: { sources?: { configMap?: VolumeSource; secret?: VolumeSource }[] };
  }[];
}

export interface PodTemplate {
  metadata?: { labels?: Record<string, string>; annotations?: Record<string, string> };
  spec: PodSpec;
}

export interface ContainerStatus {
  name: string;
  imageID?: string;
  containerID?: string;
  restartCount: number;
  state?: {
    waiting?: { reason?: string; message?: string };
    running?: { startedAt?: string };
    terminated?: { exitCode: number; reason?: string };
  };
  lastState?: ContainerStatus['state'];
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: {
    phase?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

export interface UpdateStrategy {
  type?: string;
  rollingUpdate?: { maxSurge?: number | string; maxUnavailable?: number | string; partition?: number };
}

/** A Deployment, a StatefulSet, a DaemonSet or a ReplicaSet. */
export interface Workload extends KubeObject {
  spec: {
    selector: Selector;
    template: PodTemplate;
    replicas?: number;
    minReadySeconds?: number;
    paused?: boolean;
    strategy?: UpdateStrategy;
    updateStrategy?: UpdateStrategy;
    podManagementPolicy?: string;
    ordinals?: { start?: number };
  };
  status?: {
    observedGeneration?: number;
    conditions?: Condition[];
    replicas?: number;
    updatedReplicas?: number;
    /** Only of a custom kind. */
    updatedReadyReplicas?: number;
    readyReplicas?: number;
    availableReplicas?: number;
    currentRevision?: string;
    updateRevision?: string;
    desiredNumberScheduled?: number;
    currentNumberScheduled?: number;
    numberMisscheduled?: number;
    updatedNumberScheduled?: number;
    numberReady?: number;
    numberAvailable?: number;
  };
}

export interface ControllerRevision extends KubeObject {
  revision: number;
  data?: { spec?: { template?: PodTemplate } };
}

export interface DisruptionBudget extends KubeObject {
  spec: { selector?: Selector; minAvailable?: number | string; maxUnavailable?: number | string };
  status?: { observedGeneration?: number; disruptionsAllowed?: number; desiredHealthy?: number };
}

export function isOwnedBy(object: KubeObject, owner: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}

/** Whether the object's controller has seen its latest spec. */
export function isObserved(object: KubeObject & { status?: { observedGeneration?: number } }): boolean {
  return (object.status?.observedGeneration ?? 0) >= (object.metadata.generation ?? 0);
}

export function conditionOf(
  object: { status?: { conditions?: Condition[] } },
  type: string,
): Condition | undefined {
  const conditions = object.status?.conditions;
  return Array.isArray(conditions) ? conditions.find((condition) => condition?.type === type) : undefined;
}

export function containersOf(spec: PodSpec): Container[] {
  return [...(spec.initContainers ?? []), ...spec.containers];
}
