import { same } from '../../base/digest.ts';
import { Plan } from '../../state/plan.ts';
import { some } from '../../text/phrases.ts';
import { because } from '../../text/reasons.ts';
import { recordEvent } from '../change-set.ts';
import { resolveBatch } from '../plan/batches.ts';
import type { RunContext } from './context.ts';
import { storePlan } from './history.ts';
import { restartSteps } from './run-clusters.ts';

/** Gives the run a plan in place of its own. Steps whose analysis differs under it start again, with no evidence. */
export function replacePlan(context: RunContext, plan: Plan): void {
  const { changes, run, batch } = context;
  changes.plans.set(run.plan, null);
  run.plan = storePlan(changes, plan);
  if (!same(batch.analyses, resolveBatch(plan, run.batch).analyses))
    restartSteps(context, because('AnalysisEdited'));
}

/** A run keeps its strategy, but follows edits of its Analyses, so that a wrong query or address can be fixed in mid-run. */
export function followAnalysisEdits(context: RunContext): void {
  const { changes, run, plan } = context;
  // An interval that is too long for this run's soak does no harm: the soak stays open for the verdict.
  const edits = Object.entries(plan.analyses ?? {}).flatMap(([name, copy]) => {
    const spec = changes.input.fleet.analyses.get(name)?.resource.spec;
    return spec && !same(spec, copy) ? [[name, spec] as const] : [];
  });
  const names = edits.map(([name]) => name);
  if (names.length === 0) return;
  replacePlan(context, { ...plan, analyses: { ...plan.analyses, ...Object.fromEntries(edits) } });
  recordEvent(changes, 'AnalysisEdited', `run ${run.id} now uses the edited Analysis ${some(names)}`, {
    run: run.id,
  });
}
