import * as z from 'zod';
import { LIMITS } from '../base/limits.ts';
import { isRecord } from '../base/values.ts';
import { isHook } from '../changes/hooks.ts';
import { Match, Selector } from './match.ts';
import { ClusterName, Images, Name, PositiveAmount } from './scalars.ts';
import { uniqueNames } from './strategy.ts';
import { ApiVersion, isCustomKind, KindName } from './workload-kind.ts';

export const AppsKind = z.enum(
  ['Deployment', 'StatefulSet', 'DaemonSet'],
  'must be Deployment, StatefulSet or DaemonSet; other kinds are not supported',
);
export type AppsKind = z.infer<typeof AppsKind>;

const workloadChoice = {
  apiVersion: z.literal('apps/v1', 'must be apps/v1; other workloads are not supported').optional(),
  names: z
    .array(Name)
    .min(1, 'must name at least one workload')
    .optional()
    .describe('The workloads, by name.'),
  selector: Selector.optional().describe('The workloads, by label. `{}` selects all.'),
};

const TemplatePatch = z.strictObject({
  metadata: z.record(z.string(), z.unknown()).optional().describe('Labels and annotations of the pods.'),
  spec: z.record(z.string(), z.unknown()).optional().describe('Part of a pod spec.'),
});

export const WorkloadsChange = z
  .strictObject({
    kind: z
      .string()
      .describe('`Deployment`, `StatefulSet`, `DaemonSet`, or with `apiVersion` a custom kind.'),
    namespace: Name.default('default').describe('Their namespace.'),
    ...workloadChoice,
    apiVersion: ApiVersion.optional().describe(
      'Of a custom kind, which is built in or has a WorkloadKind. Default: `apps/v1`',
    ),
    images: Images.optional().describe(
      'Images by `CONTAINER` or `WORKLOAD/CONTAINER`. A trigger can also give them.',
    ),
    patch: TemplatePatch.refine(
      (patch) => !patch.spec || !('template' in patch.spec || 'replicas' in patch.spec),
      'patches the pod template, not the workload: start at the template, as in {spec: {containers: [...]}}',
    )
      .optional()
      .describe('A strategic merge patch of the pod template.'),
    hold: z.boolean().default(false).describe('Another tool edits the template, and Tideway releases it.'),
  })
  .refine(
    (change) => change.names !== undefined || change.selector !== undefined,
    'needs names or selector; write selector: {} for every workload of the kind in the namespace',
  )
  .refine((change) => (isCustomKind(change) ? KindName : AppsKind).safeParse(change.kind).success, {
    path: ['kind'],
    error: 'must be Deployment, StatefulSet or DaemonSet; for another kind, give its apiVersion too',
  });
export type WorkloadsChange = z.infer<typeof WorkloadsChange>;

export const Manifest = z.looseObject({
  apiVersion: z.string().regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9]+$/, 'must be like v1 or apps/v1'),
  kind: z.string().regex(/^[A-Za-z][A-Za-z0-9-]*$/, 'must be a kind, such as ConfigMap'),
  metadata: z.looseObject({
    name: z.string().regex(/^(?!\.\.?$)[^/%]+$/, 'must be an object name, with no "/" or "%"'),
    namespace: z.string().min(1).nullish(),
    labels: z.record(z.string(), z.string().nullable()).nullish(),
    annotations: z.record(z.string(), z.string().nullable()).nullish(),
  }),
});
export type Manifest = z.infer<typeof Manifest>;

/** Argo CD's hooks often have only `generateName`. Tideway makes a hook anew under one name. */
function withHookName(object: unknown): unknown {
  if (!isRecord(object) || !isRecord(object.metadata)) return object;
  const { generateName, ...metadata } = object.metadata;
  if (typeof generateName !== 'string' || !isHook(object)) return object;
  return { ...object, metadata: { name: generateName.replace(/[-.]+$/, ''), ...metadata } };
}

const objects = z
  .array(z.preprocess(withHookName, Manifest))
  .max(LIMITS.objects, `is over the limit of 1,000 objects in a rollout: split it`);

const Variant = z.strictObject({
  name: Name,
  clusters: Match,
  objects: objects.describe('Each replaces the object of its kind and name, or is added. Or give `files`.'),
});
export type Variant = z.infer<typeof Variant>;

const delivery = {
  objects: objects.default([]).describe('The objects to deliver. Give these, `files`, or both.'),
  variants: z
    .array(Variant)
    .superRefine(uniqueNames)
    .optional()
    .describe('Objects for some clusters. Every variant that matches applies, in order.'),
  namespace: Name.default('default').describe('For objects that name no namespace.'),
  createNamespace: z
    .boolean()
    .optional()
    .describe('Create the namespaces that are missing. Default: `false`'),
  images: Images.optional().describe('Replace those in the objects, by `CONTAINER` or `WORKLOAD/CONTAINER`.'),
  prune: z.boolean().default(true).describe('Delete objects that are no longer listed.'),
  force: z.boolean().default(false).describe('Take over fields that another manager owns.'),
  allowEmpty: z.boolean().optional().describe('Accept no objects, which prunes all. Default: `false`'),
};
const notEmptied = (change: { objects: unknown[]; variants?: Variant[]; allowEmpty?: boolean }): boolean =>
  [change, ...(change.variants ?? [])].some((one) => one.objects.length > 0) || change.allowEmpty === true;
const EMPTIED = {
  path: ['objects'],
  error:
    'is empty, which would prune everything that the rollout delivered; set allowEmpty: true if you mean that',
};

export const ManifestsChange = z.strictObject(delivery).refine(notEmptied, EMPTIED);
export type ManifestsChange = z.infer<typeof ManifestsChange>;

export const AddonChange = z
  .strictObject({
    ...delivery,
    defaults: z.array(Name).default([]).describe('The AddonConfigs for every cluster.'),
    placements: z
      .array(z.strictObject({ name: Name, clusters: Match, configs: z.array(Name).default([]) }))
      .superRefine(uniqueNames)
      .default([])
      .describe('AddonConfigs for some clusters. The last placement that matches replaces `defaults`.'),
    overrides: z.record(ClusterName, z.array(Name)).default({}).describe('AddonConfigs by cluster name.'),
  })
  .refine(notEmptied, EMPTIED);
export type AddonChange = z.infer<typeof AddonChange>;

export const AddonValue = z.union(
  [z.string(), z.array(z.unknown()), z.record(z.string(), z.unknown())],
  'must be text, a list or a map: put a number or a boolean in quotes',
);
export type AddonValue = z.infer<typeof AddonValue>;

export const AddonConfigSpec = z.strictObject({
  type: Name.describe('What it configures, such as `logging`. Configs are chosen by type.'),
  values: z
    .record(
      z
        .string()
        .regex(/^[A-Z][A-Z0-9_]*$/, 'must be an upper-case name, such as LOG_LEVEL')
        .refine((name) => name !== 'CLUSTER_NAME', 'is filled in by Tideway: choose another name'),
      AddonValue,
    )
    .default({})
    .describe('The value of each placeholder, by its upper-case name: text, a list or a map.'),
});
export type AddonConfigSpec = z.infer<typeof AddonConfigSpec>;

function dataBytes(data: Record<string, string | null>): number {
  return Object.values(data).reduce((sum, value) => sum + Buffer.byteLength(value ?? ''), 0);
}

const parameterNames = z.array(z.string().min(1)).default([]);

export const ConfigChange = z
  .strictObject({
    kind: z.enum(['ConfigMap', 'Secret'], 'must be ConfigMap or Secret; other kinds are not supported'),
    namespace: Name.default('default').describe('The namespace of the config and its pods.'),
    name: Name.describe('The name of the ConfigMap or Secret.'),
    data: z
      .record(
        z.string().regex(/^[-\w.]{1,253}$/, 'must be a key of letters, digits, "-", "_" and "."'),
        z.string().nullable(),
      )
      .refine(
        (data) => dataBytes(data) <= LIMITS.configBytes,
        "is over Kubernetes' limit of 1 MiB: split it across several objects",
      )
      .optional()
      .describe('The keys to write; `null` deletes one. Without `data`, Tideway follows edits.'),
    workloads: z
      .strictObject({ kind: AppsKind.optional(), ...workloadChoice })
      .optional()
      .describe('Whose pods to update. Default: all in the namespace that use it'),
    policy: z
      .enum(['Auto', 'Parallel', 'Rolling', 'Reload', 'None'])
      .default('Auto')
      .describe('How pods get the new data.'),
    restart: z.enum(['Evict', 'InPlace']).default('Evict').describe('How a pod restarts.'),
    maxUnavailable: PositiveAmount.default(1).describe('Pods that `Rolling` restarts at once.'),
    roles: z
      .strictObject({ label: z.string().min(1), order: z.array(z.string()) })
      .optional()
      .describe('Restart pods in the `order` of the values of a pod `label`.'),
    reload: z
      .strictObject({ container: Name.optional(), command: z.array(z.string()).min(1) })
      .optional()
      .describe('The command that reloads a pod. Policy `Reload` requires it.'),
    parameters: z
      .strictObject({ dynamic: parameterNames, static: parameterNames, immutable: parameterNames })
      .prefault({})
      .describe('Which parameters allow a reload, need a restart, or must not change.'),
  })
  .refine((change) => change.policy !== 'Reload' || change.reload !== undefined, {
    path: ['reload'],
    error: 'is required by policy Reload, such as reload: {command: [pg_ctl, reload]}',
  });
export type ConfigChange = z.infer<typeof ConfigChange>;
