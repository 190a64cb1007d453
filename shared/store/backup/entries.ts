import * as z from 'zod';
import { digest } from '../../base/digest.ts';
import { KINDS } from '../../resources/resource.ts';
import { ClusterName, Name } from '../../resources/scalars.ts';
import { RolloutState, contentKey, parseLink } from '../../state/rollout-state.ts';
import { Run } from '../../state/run.ts';
import { decode, decodeIfAny } from '../records.ts';

/** The first line of a backup. Its shape never changes, so that any version can detect a newer format. */
export const Header = z.object({
  tideway: z.literal('backup'),
  format: z.int().min(1),
  takenAt: z.iso.datetime(),
});
export type Header = z.infer<typeof Header>;

/** The last line, with the SHA-256 of all the others. */
export const Trailer = z.strictObject({ type: z.literal('end'), sha256: z.string() });

/** A record exactly as it is stored, with its own format version. */
const Stored = z.string().min(1);
const Pairs = z.array(z.tuple([z.string(), Stored]));
const Scores = z.array(z.tuple([z.string(), z.number()]));

/** The large, immutable pieces of a rollout. In the file they come before the rollout's own entry. */
export const Part = z.discriminatedUnion('type', [
  z.object({ type: z.literal('content'), rollout: Name, id: z.string().regex(/^[\da-f]+$/), text: Stored }),
  z.object({ type: z.literal('plan'), rollout: Name, id: z.string(), text: Stored }),
  z.object({ type: z.literal('rows'), rollout: Name, id: z.string().regex(/^\d+$/), rows: Pairs }),
]);
export type Part = z.infer<typeof Part>;

/** A rollout at one instant, with each cluster's assignment, observation and executor memory. */
export const RolloutEntry = z.object({
  type: z.literal('rollout'),
  resource: Stored,
  state: Stored.optional(),
  runs: Pairs,
  rows: Pairs,
  entries: Pairs,
  triggers: Scores,
  contents: Scores,
  events: z.array(Stored),
  clusters: z.array(
    z.object({
      name: ClusterName,
      assignment: Stored.optional(),
      observation: Stored.optional(),
      memory: z.array(z.tuple([z.string(), z.string()])),
    }),
  ),
});
export type RolloutEntry = z.infer<typeof RolloutEntry>;

/** One line between the header and the trailer. It holds no Redis key, so it can be restored under any prefix. */
export const BackupEntry = z.discriminatedUnion('type', [
  ...Part.options,
  RolloutEntry,
  z.object({ type: z.literal('resources'), kind: z.enum(KINDS), items: z.array(Stored) }),
  z.object({ type: z.literal('events'), events: z.array(Stored) }),
  z.object({
    type: z.literal('fleet'),
    freeze: Stored.optional(),
    freezes: Stored.optional(),
    /** Each named token's hash and record. */
    tokens: Pairs.optional(),
    /** Only backups of earlier versions have the events here. */
    events: z.array(Stored),
    /** The UID that each bound Cluster is bound to. Backups of earlier versions have none. */
    uids: z.array(z.tuple([ClusterName, z.string()])).optional(),
  }),
]);
export type BackupEntry = z.infer<typeof BackupEntry>;

export interface PartRef extends Pick<Part, 'type' | 'id'> {
  /** A past run can be retried, which changes its rows. The digest of its head detects that. */
  runDigest?: string;
}

/** The parts that a rollout refers to. */
export function partsOf(rollout: Pick<RolloutEntry, 'state' | 'runs' | 'contents'>): PartRef[] {
  const state = decodeIfAny(RolloutState, rollout.state, 'state of a rollout');
  if (!state) return [];
  const past = rollout.runs.map(([, text]) => decode(Run, text, 'run'));
  const plans = new Set([...past, state.run, state.queued].flatMap((run) => run?.plan ?? []));
  return [
    ...rollout.contents
      .filter(([id]) => !parseLink(id))
      .map(([id]): PartRef => ({ type: 'content', id: contentKey(state, id) })),
    ...[...plans].map((id): PartRef => ({ type: 'plan', id })),
    ...past.map((run): PartRef => ({ type: 'rows', id: String(run.serial), runDigest: digest(run) })),
  ];
}
