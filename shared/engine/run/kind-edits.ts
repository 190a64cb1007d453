import { same } from '../../base/digest.ts';
import { customKindFor } from '../../changes/custom-kind.ts';
import { isActive } from '../../state/run.ts';
import { because } from '../../text/reasons.ts';
import type { ChangeSet } from '../change-set.ts';
import { desiredSpec } from '../release/desired.ts';
import { assignRest } from './assignments.ts';
import { contextOf } from './context.ts';
import { restartSteps } from './run-clusters.ts';

/** A WorkloadKind says where fields are, not what should run. So its edit starts no run, and holds at once. */
export function followKindEdits(changes: ChangeSet): void {
  const { state, input, clusters } = changes;
  if (input.fleet.unreadable.some(({ kind }) => kind === 'WorkloadKind') && state.customKind) return;
  const customKind = customKindFor(desiredSpec(changes), input.fleet);
  if (!customKind || same(customKind, state.customKind)) return;
  state.customKind = customKind;
  for (const [name, { record }] of clusters) {
    if (record?.assigned?.mode !== 'rest') continue;
    const { revision, follows = false } = record.assigned;
    assignRest(changes, name, { revision, follows });
    changes.passes.set(name, {});
  }
  if (isActive(state.run)) restartSteps(contextOf(changes, state.run), because('WorkloadKindEdited'));
}
