import * as z from 'zod';
import { ConfigReference } from '../changes/addon.ts';
import { Traffic } from '../resources/traffic.ts';
import { Release } from './plan.ts';

/** What a rollout remembers of a cluster from run to run. */
export const ClusterRecord = z.object({
  /** The last revision that it finished, soak included. */
  finished: z.string().optional(),
  finishedFence: z.number().optional(),
  finishedImages: z.array(z.string()).optional(),
  /** The serial of the run in which it did. */
  finishedIn: z.number().optional(),
  /** The revision that it was last allowed to move to, until it finishes that. */
  moving: z.string().optional(),
  movingFence: z.number().optional(),
  /** The revision that the newest run meant for it, and the id of that run's ChangeSpec. Only a trigger offers it again. */
  offered: z.string().optional(),
  specId: z.string().optional(),
  /** The id of the last run that let it move. */
  movedBy: z.string().optional(),
  /** A rollback of only some clusters sent it to this release. It gets no catch-up until a later run has succeeded. */
  undone: z.object({ serial: z.number(), run: z.string(), release: Release }).optional(),
  /** It missed a run, and is owed a catch-up. */
  deferred: z.boolean().optional(),
  /** Why it is being handed back. */
  unwanted: z.enum(['deselected', 'deleted']).optional(),
  /** The Cluster's `binding` when this was written. After a rebind, the record is of another real cluster. */
  binding: z.string().optional(),
  /** The last breach of the bound on new pods that an event has reported. */
  exposure: z.string().optional(),
  /** The held template or followed config that an idle rollout last saw there. */
  followed: z.object({ digest: z.string(), waiting: z.string() }).optional(),
  /** The routes that runs may have changed since it last finished one. */
  routes: z.array(Traffic).optional(),
  configs: z.array(ConfigReference).optional(),
  finishedConfigs: z.array(ConfigReference).optional(),
  assigned: z
    .object({
      mode: z.enum(['check', 'move', 'rest', 'leave']),
      fence: z.number(),
      revision: z.string(),
      /** Of a leave: held workloads may roll. */
      release: z.boolean().optional(),
      /** The run of a check or a move. */
      serial: z.number().optional(),
      /** The content was chosen to watch for changes, rather than delivered. */
      follows: z.boolean().optional(),
    })
    .optional(),
});
export type ClusterRecord = z.infer<typeof ClusterRecord>;
