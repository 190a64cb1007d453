// Which template a workload last finished, and whether more pods are off it than a step allows.
import { titleOf } from '../../../../shared/changes/object-identity.ts';
import { counted } from '../../../../shared/text/phrases.ts';
import { leftAs } from '../../changes/workloads/rules/template.ts';
import { type Pod, type PodTemplate, type Workload, isObserved } from '../../kube/objects.ts';
import { LABEL, labelOf } from '../../pass/labels.ts';
import { type Goal, lastGoalOf } from './goal.ts';
import { type Intent, rulesOf } from './next-write.ts';
import { hasReplicas, revisionNumberOf } from './replica-sets.ts';
import { isBorrowed } from './settings.ts';
import {
  type PodCounts,
  type WorkloadSnapshot,
  isOfBase,
  templateDigest,
  updatedCount,
  withoutControllerFields,
} from './snapshot.ts';

/** Stands for the hash of a template that was deleted before it was recorded. */
const UNKNOWN_BASE = 'unknown';

/** The hashes of the templates that it runs, earliest first. A ReplicaSet counts while its only pod is being replaced. */
function runningTemplates(snapshot: WorkloadSnapshot): string[] {
  const { workload, pods, replicaSets } = snapshot;
  const rules = rulesOf(workload);
  const ofSets = replicaSets
    .filter(hasReplicas)
    .sort((a, b) => revisionNumberOf(a) - revisionNumberOf(b))
    .map(({ spec }) => spec.template);
  const ofPods = pods
    .toSorted((a, b) => rules.revisionNumberOf(snapshot, a) - rules.revisionNumberOf(snapshot, b))
    .flatMap((pod) => rules.templateOf(snapshot, pod) ?? []);
  return [...new Set(ofSets.length > 0 ? ofSets : ofPods)].map(templateDigest);
}

/** The templates that Kubernetes has kept of it, each with its revision number. */
function historyOf({
  replicaSets,
  revisions,
}: WorkloadSnapshot): { template: PodTemplate; number: number }[] {
  return [
    ...replicaSets.map((set) => ({ template: set.spec.template, number: revisionNumberOf(set) })),
    ...revisions.flatMap(({ data, revision }) =>
      data?.spec?.template ? { template: data.spec.template, number: revision } : [],
    ),
  ];
}

/** The base: the hash of the last finished template. The base label is stale once a step to 100% has finished. */
export function findBase(snapshot: WorkloadSnapshot): string {
  const { workload } = snapshot;
  const labelled = labelOf(workload, LABEL.base);
  const running = runningTemplates(snapshot);
  // If every pod has the wanted template, the label shows that none of them is finished.
  const onlyNew = running.every((one) => one === templateDigest(snapshot.template));
  const unfinished = lastGoalOf(workload)?.all === false || onlyNew;
  if (labelled !== undefined && (unfinished || running.includes(labelled))) return labelled;
  return running[0] ?? templateDigest(workload.spec.template);
}

/**
 * Whether the ReplicaSet of a Deployment's finished template was deleted. The controller of a paused Deployment
 * then starts the newest one that is left, though its template may have been rolled back.
 */
function hasLostBase({ workload, replicaSets }: WorkloadSnapshot): boolean {
  const base = labelOf(workload, LABEL.base);
  const isEarlier = (set: Workload): boolean =>
    revisionNumberOf(set) < revisionNumberOf(workload) && templateDigest(set.spec.template) !== base;
  return replicaSets.length > 0 && replicaSets.every(isEarlier);
}

/** Under `hold`: the base to record while another template waits. It shows a leak even if every pod gets that template. */
export function waitingBase(snapshot: WorkloadSnapshot): string | undefined {
  if (hasLostBase(snapshot)) return UNKNOWN_BASE;
  const base = findBase(snapshot);
  return base === templateDigest(snapshot.template) ? undefined : base;
}

/**
 * Under `hold`: the last finished template, if no pod has it any more. It is looked for in the workload's history, and
 * among the `stored` templates of earlier runs.
 */
export function vanishedBase(
  snapshot: WorkloadSnapshot,
  { old }: Pick<PodCounts, 'old'>,
  stored: PodTemplate[],
): PodTemplate | undefined {
  if (old.length > 0 && !hasLostBase(snapshot)) return undefined;
  const found = [...historyOf(snapshot).map(({ template }) => template), ...stored].find(
    (template) => templateDigest(template) === labelOf(snapshot.workload, LABEL.base),
  );
  return found && withoutControllerFields(found);
}

/** Under `hold`: whether pods have its template, though no run has released that. */
export function hasLeakedTemplate(
  snapshot: WorkloadSnapshot,
  { updated, old }: Pick<PodCounts, 'updated' | 'old'>,
): boolean {
  const { workload, template, base } = snapshot;
  const isNew = base === undefined ? old.length > 0 : !isOfBase(snapshot, template);
  return isNew && updated.length > 0 && !isReleased(workload);
}

/** Under `hold`: the pods of templates that came after the last released one, and were edited away before a run. */
function leakedEarlier(snapshot: WorkloadSnapshot, { old }: Pick<PodCounts, 'old'>): Pod[] {
  const rules = rulesOf(snapshot.workload);
  const left = leftAs(snapshot.workload);
  const released = historyOf(snapshot).find(({ template }) => templateDigest(template) === left);
  // A released template that got no pod may have lost its ReplicaSet. Then any pod may be from an earlier run.
  if (isReleased(snapshot.workload) || (left !== undefined && !released)) return [];
  return old.filter(
    (pod) =>
      !isOfBase(snapshot, rules.templateOf(snapshot, pod)) &&
      rules.revisionNumberOf(snapshot, pod) > (released?.number ?? 0),
  );
}

/** Under `hold`: a warning if pods have a template that no run has released. */
function leakWarning(
  snapshot: WorkloadSnapshot,
  counts: Pick<PodCounts, 'updated' | 'old'>,
): string | undefined {
  const present = hasLeakedTemplate(snapshot, counts) ? counts.updated : [];
  const leaked = present.length + leakedEarlier(snapshot, counts).length;
  return leaked > 0 ? unreleasedPods(snapshot.workload, leaked) : undefined;
}

/** Under `hold`: whether a run has released the template that it has. */
export const isReleased = (workload: Workload): boolean =>
  leftAs(workload) === templateDigest(workload.spec.template);

export const unreleasedPods = (workload: Workload, pods: number): string =>
  `${titleOf(workload)} has ${counted(pods, 'pod')} of a template that no run has released, as after a scale, a resume or on a new node`;

/**
 * Under `hold`: a warning if the template went back to the finished one in the middle of a run. The workload does not
 * count as waiting: the run that started then would release the abandoned template in the clusters that still have it.
 */
export function strandedWarning(
  snapshot: WorkloadSnapshot,
  { updated, old }: Pick<PodCounts, 'updated' | 'old'>,
): string | undefined {
  const isBack = snapshot.base === templateDigest(snapshot.template);
  if (!isBack || updated.length === 0 || old.length === 0) return undefined;
  return `its template was reverted during a run, which left ${counted(old.length, 'pod')} on the abandoned template: run \`tideway rollback\` to finish the revert`;
}

export const aboveGoal = (workload: Workload, pods: number, goal: Goal): string =>
  `${titleOf(workload)} has ${counted(pods, 'new pod')} where its goal is ${goal.pods}, as after a scale, a resume or on a new node`;

/** A warning for a workload that lost its last old pod in a partial step. It is no longer held, and is above its goal. */
export function overrunWarning(workload: Workload): string | undefined {
  if (isBorrowed(workload) || !isObserved(workload)) return undefined;
  const updated = updatedCount(workload);
  const [goal, base] = [lastGoalOf(workload), labelOf(workload, LABEL.base)];
  const unfinished = base !== undefined && base !== templateDigest(workload.spec.template);
  return unfinished && goal?.all === false && updated > goal.pods
    ? aboveGoal(workload, updated, goal)
    : undefined;
}

/** A warning if Kubernetes or another writer has broken the bound on new pods. */
export function exposureWarning(
  snapshot: WorkloadSnapshot,
  counts: Pick<PodCounts, 'updated' | 'old'>,
  intent: Intent,
): string | undefined {
  const { workload, template } = snapshot;
  if (intent.hold && counts.old.length > 0 && hasLostBase(snapshot))
    return `${titleOf(workload)} has ${counted(counts.old.length, 'pod')} of an earlier template, since the ReplicaSet of its finished one was deleted`;
  const leak = intent.hold && !intent.goal && leakWarning(snapshot, counts);
  // The goal still holds where a run has stopped half-way.
  const goal =
    intent.goal ?? (labelOf(workload, LABEL.base) === undefined ? undefined : lastGoalOf(workload));
  if (leak || !goal || goal.all) return leak || undefined;
  const title = titleOf(workload);
  const fresh = isOfBase(snapshot, template) ? 0 : counts.updated.length;
  if (fresh > goal.pods) return aboveGoal(workload, fresh, goal);
  const isSuperseded = (pod: Pod): boolean =>
    !isOfBase(snapshot, rulesOf(workload).templateOf(snapshot, pod));
  const unfinished = fresh + counts.old.filter(isSuperseded).length;
  if (unfinished <= goal.pods) return undefined;
  const has = `${title} has ${counted(unfinished, 'pod')} of unfinished templates where its goal is ${goal.pods}`;
  if (workload.kind === 'DaemonSet') return `${has}, since a DaemonSet cannot give pods back`;
  // Otherwise they are being given back.
  const lost = snapshot.base !== undefined && !runningTemplates(snapshot).includes(snapshot.base);
  return lost ? `${has}, since no pod of its last finished template is left` : undefined;
}
