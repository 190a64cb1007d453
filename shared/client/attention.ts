import type { RolloutState } from '../state/rollout-state.ts';
import type { ClusterState } from '../state/run-cluster.ts';
import { isActive, type Run } from '../state/run.ts';
import type { Store } from '../store/connection.ts';
import { findRunCluster } from '../store/rollout-reads.ts';
import { stoppedText } from '../text/status.ts';
import { type RolloutSummary, timeOf } from './views.ts';

type Attention = NonNullable<RolloutSummary['attention']>;

async function causeIn(
  store: Store,
  rollout: string,
  run: Run,
  state: ClusterState,
): Promise<Omit<Attention, 'needsPerson'> | undefined> {
  const count = run.counts[state] ?? 0;
  const [cluster, inRun] = (count > 0 && (await findRunCluster(store, rollout, run.serial, state))) || [];
  const others = count > 1 ? ` and ${count - 1} more` : '';
  return inRun && { cause: `${cluster}${others}: ${inRun.reason || state}`, until: timeOf(inRun.untilMs) };
}

/** Why a rollout needs a person, or else what its run waits for. */
export async function attentionOf(
  store: Store,
  { state, runs }: { state: RolloutState | undefined; runs: Run[] },
  summary: RolloutSummary,
): Promise<Attention | undefined> {
  const { name, phase, conditions } = summary;
  const run = state?.run;
  const urgent = (cause: string): Attention => ({ needsPerson: true, cause });
  if (phase === 'Disabled') return undefined;
  if (run?.phase === 'Paused' || run?.phase === 'Failed') return urgent(summary.run?.reason ?? run.phase);
  if (summary.stopped) return urgent(stoppedText(summary.stopped));
  const undone = run?.automatic ? runs.find(({ serial }) => serial === run.undoes) : undefined;
  if (undone)
    return urgent(
      `run ${undone.id} ${isActive(run) ? 'is rolling' : 'rolled'} itself back: ${undone.reason}`,
    );
  const trouble =
    run &&
    run.phase !== 'Succeeded' &&
    ((await causeIn(store, name, run, 'Degraded')) ?? (await causeIn(store, name, run, 'Failed')));
  if (trouble)
    return urgent(isActive(run) ? trouble.cause : `run ${summary.run?.id} ended with ${trouble.cause}`);
  if (!isActive(run)) {
    const broken =
      phase !== 'Terminating' &&
      conditions.find(({ type, status }) => type === 'Ready' && status === 'False');
    return broken ? urgent(broken.message) : undefined;
  }
  const waiting =
    run.counts.Progressing || run.counts.Soaking ? undefined : await causeIn(store, name, run, 'Waiting');
  return waiting && { needsPerson: false, ...waiting };
}
