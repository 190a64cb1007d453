import { same } from '../../../shared/base/digest.ts';
import { keepEnds } from '../../../shared/base/values.ts';
import { lastingWarningsOf } from '../../../shared/state/legacy-records.ts';
import type { Observation } from '../../../shared/state/observation.ts';
import type { PassResult } from './cluster-driver.ts';
import { areStartingInTime, hasLostHealth, readyPodsText } from './soak.ts';

const LONGEST_TEXT = 1000;
const LONGEST_ITEM = 400;
const MOST_ITEMS = 1000;

const truncate = (text: string): string => keepEnds(text, LONGEST_TEXT);
const truncateList = (texts: string[] | undefined, most: number): string[] | undefined =>
  texts?.length ? texts.slice(0, most).map((text) => keepEnds(text, LONGEST_ITEM)) : undefined;

/** The parts of the previous observation to keep when a pass ends before it has read the cluster. */
export function lastKnown(previous: Observation | undefined): Partial<PassResult> {
  const { drift, held, source, warnings, versions, routes } = previous ?? {};
  return { drift, held, source, warnings, versions, routes, lasting: lastingWarningsOf(previous) };
}

/** Turns a pass's result into a stored observation. It truncates long texts, and records since when the step has been `done`. */
export function observationOf(
  seen: PassResult,
  previous: Observation | undefined,
  pass: { fence: number; soaks: boolean; startedAtMs: number; endedAtMs: number },
): Observation {
  const { recheckMs: _, pods = [], starting, ...result } = seen;
  const { source } = result;
  const last = previous?.fence === pass.fence ? previous : undefined;
  const stayedHealthy = last?.verdict === 'done' && !hasLostHealth(pods, last.readyPods);
  const addsPods = pass.soaks && stayedHealthy && result.verdict === 'progressing' && starting === true;
  const verdict = addsPods && areStartingInTime(pods, pass.endedAtMs) ? 'done' : result.verdict;
  const exposure = last?.overexposed ? last.exposure : (result.exposure ?? last?.exposure);
  const lasting = new Map(result.lasting?.map(({ code, text }) => [text.slice(0, LONGEST_ITEM), code]));
  const sameSource = previous?.source?.version === source?.version ? previous?.source : undefined;
  return {
    ...result,
    atMs: pass.startedAtMs,
    fence: pass.fence,
    verdict,
    reason: truncate(result.reason),
    sinceMs: verdict === 'done' ? (stayedHealthy ? last.sinceMs : pass.endedAtMs) : undefined,
    readyPods: pass.soaks && verdict === 'done' ? readyPodsText(pods) : undefined,
    overexposed: truncateList(result.overexposed, 20),
    exposure: exposure && truncate(exposure),
    workloads: result.workloads?.slice(0, MOST_ITEMS),
    drift: truncateList(result.drift, MOST_ITEMS),
    held: truncateList(result.held, MOST_ITEMS),
    warnings: truncateList([...new Set([...(result.warnings ?? []), ...lasting.keys()])], 20),
    lasting: lasting.size > 0 ? [...lasting].slice(0, 20).map(([text, code]) => ({ code, text })) : undefined,
    source: source && {
      ...source,
      images: truncateList(source.images, 100) ?? [],
      sinceMs: sameSource?.sinceMs ?? pass.endedAtMs,
    },
  };
}

/** Whether the planner must hear of it. Clients read versions and the values of metrics by themselves. */
export function hasChanged(observation: Observation, previous: Observation | undefined): boolean {
  const gistOf = (seen: Observation): object => ({
    ...seen,
    atMs: 0,
    versions: undefined,
    metrics: seen.metrics?.map(({ verdict }) => verdict),
  });
  return previous?.fence !== observation.fence || !same(gistOf(observation), gistOf(previous));
}
