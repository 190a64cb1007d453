import { hash } from 'node:crypto';
import * as z from 'zod';
import { WorkloadKindSpec } from '../resources/workload-kind.ts';
import { Approval, DesiredRef, ImageOverrides, Run, UpstreamRun } from './run.ts';

export type ConditionType = 'Ready' | 'Triggered' | 'Progressing' | 'HandingBack';

export const Condition = z.object({
  type: z.string(),
  status: z.enum(['True', 'False']),
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: z.string(),
});
export type Condition = z.infer<typeof Condition>;

export const Answer = z.object({
  run: z.string().optional(),
  message: z.string(),
  /** From a dry run: what the command would do, and the value to send with it to do only that. */
  effect: z.string().optional(),
  expect: z.string().optional(),
  /** From a test of a Notification: whether its receiver took the message. */
  delivered: z.boolean().optional(),
});
export type Answer = z.infer<typeof Answer>;

export const RolloutState = z.object({
  history: z.string(),
  /** Makes the keys of this rollout's content unguessable. Executors never see it. */
  salt: z.string(),
  fence: z.number(),
  serial: z.number(),
  /** The versions of the spec and the fleet when the whole rollout was last reconciled; absent if that is due. */
  seen: z.string().optional(),
  /** The newest run that started, and the one that waits for it. */
  run: Run.optional(),
  queued: Run.optional(),
  images: ImageOverrides,
  /** The id of the ChangeSpec of the newest release, which does not start again by itself. */
  offered: z.string().optional(),
  /** The last release that succeeded. */
  good: DesiredRef.optional(),
  /** After a rollback: the ChangeSpec (`specId`) that replaces the rollout's own (`over`), until that is edited. */
  pin: z.object({ over: z.string(), specId: z.string().optional() }).optional(),
  /** The approvals of the latest ChangeSpecs, by id. They hold for a catch-up too. */
  approved: z.array(z.object({ specId: z.string(), approvals: z.array(Approval) })).optional(),
  /** The whole change that was last promoted came from a confined run. */
  confined: z.boolean().optional(),
  /** The newest upstream run that has been promoted. It is not promoted again by itself. */
  promoted: UpstreamRun.optional(),
  /** The WorkloadKind that its assignments carry. */
  customKind: WorkloadKindSpec.optional(),
  /** Whether stamps from a lost history were found, or a person has vouched for the rollout by a trigger. */
  trust: z.enum(['unproven', 'doubted', 'vouched']),
  /** Whether a report can start a run, or end a deletion, while no run is active. */
  listening: z.boolean(),
  /** It is idle, and listens only for changes made in the clusters. `behind` are those that a held run waits for. */
  following: z
    .object({ behind: z.object({ count: z.number(), names: z.array(z.string()) }).optional() })
    .optional(),
  /** When to reconcile the whole rollout again, though nothing has happened. */
  reconcileAtMs: z.number().optional(),
  /** From `forgetAtMs` on, clusters that have not been handed back are forgotten. */
  terminating: z.object({ release: z.boolean(), forgetAtMs: z.number().optional() }).optional(),
  conditions: z.array(Condition),
  /** The latest requests, so that a job that is delivered twice acts once. */
  answered: z.array(z.object({ token: z.string(), answer: Answer })),
});
export type RolloutState = z.infer<typeof RolloutState>;

/** Where a revision's content, or a ChangeSpec, is stored. Only someone who was given the key can find it. */
export function contentKey(state: Pick<RolloutState, 'salt'>, id: string): string {
  return hash('sha256', `${state.salt}/${id}`).slice(0, 40);
}

/** Among the ids of a rollout's content, this notes that a revision's recipe needs a template. It has no key. */
export function linkOf(revision: string, template: string): string {
  return `${revision}>${template}`;
}

export function parseLink(id: string): { revision: string; template: string } | undefined {
  const [revision = '', template] = id.split('>');
  return template === undefined ? undefined : { revision, template };
}

/** The versions of a rollout's spec and of the fleet, and its last nudge from an upstream rollout, as the planner records having seen them. */
export function versionsSeen(generation: string, fleetVersion: string, nudge?: string | null): string {
  return `${generation}@${fleetVersion}${nudge ? `+${nudge}` : ''}`;
}

export function initialState(history: string, salt: string): RolloutState {
  return {
    history,
    salt,
    fence: 0,
    serial: 0,
    images: {},
    trust: 'unproven',
    listening: false,
    conditions: [],
    answered: [],
  };
}
