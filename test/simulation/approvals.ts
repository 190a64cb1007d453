// The checker's own record of who has approved what, and of what each cluster has finished.
import type { Cause, DecisionInput } from '../../shared/engine/input.ts';
import type { ApprovalPolicySpec, Principal } from '../../shared/resources/access.ts';
import type { Dossier } from './dossiers.ts';
import { picks } from './terms.ts';
import { Violation } from './violation.ts';

/** Every policy that the simulation draws names these two, and they write nothing. */
export const LEAD = { user: 'lee', groups: ['sre', 'qa'] };
export const DEPUTY = { user: 'dee', groups: ['sre', 'qa'] };

function isApprover({ approvers }: ApprovalPolicySpec, { user, groups, token }: Principal): boolean {
  return approvers.some((one) =>
    one.group ? groups?.includes(one.group) : one.user === user && one.token === token,
  );
}

export class Approvals {
  readonly counts = { approvals: 0, rejections: 0, approvedSteps: 0, inheritedApprovals: 0 };
  private readonly given: { dossier: Dossier; principal: Principal }[] = [];
  private readonly triggerers = new Map<Dossier, string | undefined>();
  /** By cluster, the latest last. */
  private readonly had = new Map<string, string[]>();

  /** `dossier` is of the run that an accepted request was answered with. */
  heard({ fleet }: DecisionInput, cause: Cause, dossier: Dossier | undefined): void {
    if (dossier && cause.type === 'trigger') this.triggerers.set(dossier, cause.trigger.by);
    if (!dossier || cause.type !== 'command') return;
    const { verb, principal = {} } = cause.command;
    if (verb !== 'approve' && verb !== 'reject') return;
    const policies = [...(fleet.approvalPolicies?.values() ?? [])];
    if (!policies.some(({ resource }) => isApprover(resource.spec, principal)))
      throw new Violation('approval', `${JSON.stringify(principal)} is no approver, and could ${verb}`);
    this.counts[verb === 'approve' ? 'approvals' : 'rejections']++;
    if (verb === 'approve') this.given.push({ dossier, principal });
    else if (dossier.run.phase !== 'Canceled')
      throw new Violation('approval', `${dossier.run.id} was rejected, and is ${dossier.run.phase}`);
  }

  finished(cluster: string, revision: string): void {
    this.had.set(cluster, [...(this.had.get(cluster) ?? []), revision]);
  }

  admitted(name: string, revision: string, dossier: Dossier, view: DecisionInput, isNew: boolean): void {
    const { fleet, rollout } = view;
    const { run } = dossier;
    if (this.had.get(name)?.at(-1) === revision) return;
    for (const { resource } of fleet.approvalPolicies?.values() ?? []) {
      const { spec } = resource;
      const isCovered = (one: string): boolean =>
        picks(spec.clusters, fleet.clusters.get(one)?.resource.metadata);
      if (!picks(spec.rollouts, rollout.resource.metadata) || !isCovered(name)) continue;
      const wasFinished = [...this.had].some(([one, had]) => isCovered(one) && had.includes(revision));
      if (run.kind === 'Rollback' && (revision === 'original' || wasFinished)) continue;
      const counted = this.given.filter(
        ({ dossier: approved, principal }) =>
          (approved === dossier || this.passesOn(approved, dossier, name, view, isNew)) &&
          isApprover(spec, principal) &&
          (spec.allowAuthor || !principal.user || this.triggerers.get(approved) !== principal.user),
      );
      const { size } = new Set(counted.map(({ principal }) => principal.user ?? principal.token));
      if (size < spec.count)
        throw new Violation(
          'approval',
          `${name} started a step of ${run.id} with ${size} of the ${spec.count} approvals of ${resource.metadata.name}`,
        );
      const isOwn = counted.some((one) => one.dossier === dossier);
      this.counts[isOwn ? 'approvedSteps' : 'inheritedApprovals']++;
    }
  }

  /** A catch-up or a rollback may use the approvals of its revision, or of its spec where it releases no template. */
  private passesOn(
    approved: Dossier,
    { run, revisions }: Dossier,
    name: string,
    view: DecisionInput,
    isNew: boolean,
  ): boolean {
    if (run.kind === 'Release') return false;
    if ([...approved.revisions.values()].includes(revisions.get(name) ?? '')) return true;
    const { workloads } = view.rollout.resource.spec;
    const keepsTemplate = workloads?.hold === true && isNew;
    return keepsTemplate && approved.run.desired?.specId === run.desired?.specId;
  }
}
