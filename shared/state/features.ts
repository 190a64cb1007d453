/**
 * What this version can do and format 1's first release cannot. A plan lists the features that its run requires,
 * and an executor lists these in its heartbeat. Add one whenever an older version would silently ignore a new field.
 * Never remove one: replicas are compared by the length of this list.
 */
export const FEATURES = [
  /** A rollback also restores the workloads that its revision does not name. */
  'RestoreUnnamedWorkloads',
  /** An executor asks Prometheus during a soak, and for `tideway analyze`. */
  'Analysis',
  /** An image's key can name a workload. An executor also says which images run, and answers a trial with them. */
  'WorkloadImages',
  /** An object with Helm's or Argo CD's hook annotation is run as a hook. A run without this applies it like any other. */
  'Hooks',
  'CreateNamespace',
  /** An executor answers `plan --server`. */
  'DryRun',
  /** An executor refuses the cluster-scoped objects of a rollout that was applied under a Role. */
  'Confinement',
  'Traffic',
  'WorkloadKinds',
  /** An executor renders a revision that is stored as a recipe. Only the clusters that get one need this. */
  'Recipes',
] as const;
export type Feature = (typeof FEATURES)[number];

export function missingFeatures(required: readonly string[] = [], offered: readonly string[] = []): string[] {
  return required.filter((feature) => !offered.includes(feature));
}
