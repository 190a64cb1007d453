import { ADMINISTRATOR, type Caller } from '../access/allows.ts';
import { same } from '../base/digest.ts';
import { refuse, rejectInput, TidewayError } from '../base/errors.ts';
import { LIMITS } from '../base/limits.ts';
import { configNames } from '../changes/addon.ts';
import type { ChangeSpec } from '../changes/content.ts';
import { customKindFor, refuseIfUndescribed } from '../changes/custom-kind.ts';
import { type RolloutSpecs, withPromotedChange } from '../changes/promoted-change.ts';
import { changeSpecOf, rendererOf, traitsOf } from '../changes/registry.ts';
import { buildPlan, checkStrategyFits, selectedClusters } from '../engine/plan/build.ts';
import { desiredSpecFrom, livePin } from '../engine/release/desired.ts';
import { unreadableUsedBy, usesResource } from '../engine/release/unreadable-resources.ts';
import type { Named } from '../resources/match.ts';
import { locate, parseResources, refuseAll, type Source } from '../resources/parse.ts';
import {
  fitsTraffic,
  type Fleet,
  type Kind,
  type Rollout,
  specOf,
  type Stored,
  strategyOf,
  TRAFFIC_MISFIT,
} from '../resources/resource.ts';
import { EVERYTHING } from '../resources/scalars.ts';
import { rampOf, type StrategySpec } from '../resources/strategy.ts';
import { describes } from '../resources/workload-kind.ts';
import type { RolloutState } from '../state/rollout-state.ts';
import { redisNow, type Store } from '../store/connection.ts';
import { readFleet, readKind, readResources } from '../store/resources.ts';
import { readSpec, readState } from '../store/rollout-reads.ts';
import { analysisRefusals } from './analysis-users.ts';
import { authorizeApply } from './authorize.ts';
import { checkImmutable } from './config-preview.ts';
import { deliveryWarnings } from './delivery-notes.ts';
import { readDesiredSpec } from './desired-spec.ts';
import { type Action, changeOf, resourceWarnings, withChanges } from './stored-changes.ts';
import { noteTransfers } from './transfers.ts';
import { checkUpstreams, readSpecsAround } from './upstream-checks.ts';

/** What applying some valid resources would do. */
export interface ValidatedApply {
  nowMs: number;
  resources: { kind: Kind; name: string; action: Action }[];
  /** The resources that are created or configured, as they would be stored. */
  changed: Stored[];
  /** The fleet as it would be. */
  fleet: Fleet;
  /** The rollouts that are given, or that use a Strategy, AddonConfig or WorkloadKind that is. */
  rollouts: Stored<Rollout>[];
  warnings: string[];
}

function checkConfigsExist(change: ChangeSpec): void {
  if (change.type !== 'addon') return;
  const missing = configNames(change.change).find((name) => !Object.hasOwn(change.configs, name));
  if (missing) rejectInput(`AddonConfig ${missing} does not exist: apply it first, or in the same file`);
}

function checkCustomKind(spec: ChangeSpec, fleet: Fleet, strategy: StrategySpec | undefined): void {
  refuseIfUndescribed(spec, fleet);
  const customKind = customKindFor(spec, fleet);
  if (spec.type !== 'workloads' || !customKind) return;
  const isPartial = strategy?.batches.some(
    (batch) => batch.slidingWindow ?? rampOf(batch).some((amount) => amount !== EVERYTHING),
  );
  if (!customKind.partition && (spec.change.hold || isPartial))
    rejectInput(
      `the WorkloadKind of ${spec.change.kind} has no partition, so it cannot be held, and every step must be 100%`,
    );
}

/** Throws if the rollout's next run could not start. Otherwise it returns warnings. */
async function checkRollout(
  store: Store,
  rollout: Rollout,
  fleet: Fleet,
  specs: { before: RolloutSpecs; after: RolloutSpecs },
): Promise<string[]> {
  const { name } = rollout.metadata;
  const spec = withPromotedChange(rollout.spec, specs.after);
  const [{ readable }, state] = await Promise.all([readKind(store, 'Rollout', name), readState(store, name)]);
  const lastSpec =
    !readable.has(name) && state?.run?.desired && (await readSpec(store, state, state.run.desired.specId));
  const stored = readable.get(name)?.resource.spec;
  const before = stored ? withPromotedChange(stored, specs.before) : lastSpec;
  if (state?.terminating)
    refuse('the rollout is being deleted: wait for that, or finish it with `tideway delete --force`');
  const was = before && traitsOf(before).subject;
  const { subject } = traitsOf(spec);
  if (!subject)
    return [`Rollout ${name} waits, since the rollout that it takes its change from cannot be read`];
  if (was && was !== subject)
    rejectInput(`the rollout moves ${was}, and that cannot change: delete it first, or use a new name`);
  const unreadable = unreadableUsedBy(spec, fleet, new Map());
  if (unreadable) return [`Rollout ${name} waits, since ${unreadable.problem}`];
  const change = changeSpecOf(spec, fleet);
  checkConfigsExist(change);
  checkCustomKind(change, fleet, strategyOf(spec, fleet));
  if (!fitsTraffic(spec)) rejectInput(`spec.traffic ${TRAFFIC_MISFIT}`);
  if (spec.config && state) await checkImmutable(store, spec.config, state);
  const strategy = strategyOf(spec, fleet);
  const clusters = selectedClusters(spec, fleet);
  const render = rendererOf(change);
  if (strategy && clusters.length > 0) {
    const { workloadNames } = traitsOf(change);
    const targetFor = (cluster: Named): { revision: string } => ({ revision: render(cluster).revision });
    buildPlan(spec, strategy, clusters, targetFor, { workloadNames, allowEmptyBatches: false });
  } else {
    if (strategy) checkStrategyFits(spec, strategy);
    for (const cluster of clusters) render(cluster);
  }
  const batchPaces = strategy?.batches.map((batch) => ({ ...strategy.pace, ...batch.pace })) ?? [];
  const paces = [strategy?.pace, ...batchPaces];
  return [
    !strategy && `names Strategy ${JSON.stringify(spec.strategy)}, which does not exist yet; it waits for it`,
    clusters.length === 0 && 'matches no cluster yet',
    ...deliveryWarnings(spec, clusters),
    state &&
      (await isPinnedByRollback(store, change, state)) &&
      'was rolled back, and stays so until its change is edited or released again with `trigger --from-spec`',
    paces.some((pace) => pace?.type === 'All' && pace.maxConcurrency !== undefined) &&
      'has pace type All, which ignores maxConcurrency; use type Progressive to keep to it',
  ].flatMap((warning) => (warning ? `Rollout ${name} ${warning}` : []));
}

/** Whether a rollback keeps the spec from taking effect. A rollback of only a trigger's image does not. */
async function isPinnedByRollback(store: Store, spec: ChangeSpec, state: RolloutState): Promise<boolean> {
  const pin = livePin(state, spec);
  if (!pin?.specId) return pin !== undefined;
  return !same(await readDesiredSpec(store, spec, state), desiredSpecFrom(state, spec, undefined));
}

export async function validateApply(
  store: Store,
  sources: readonly Source[],
  { caller = ADMINISTRATOR, by, reason }: { caller?: Caller; by?: string; reason?: string } = {},
): Promise<ValidatedApply> {
  const resources = parseResources(sources);
  const reaches = await authorizeApply(store, caller, resources);
  const [current, nowMs] = await Promise.all([readFleet(store), redisNow(store)]);
  const edit = by === undefined ? undefined : { by, reason, atMs: nowMs };
  const changes = await Promise.all(
    resources.map((resource) =>
      changeOf(store, current, resource, edit, reaches.get(resource.metadata.name)),
    ),
  );
  const changed = changes.flatMap(({ stored, action }) => (action === 'unchanged' ? [] : stored));
  await noteTransfers(store, changed);
  const fleet = withChanges(current, changed);
  if (fleet.clusters.size > LIMITS.clusters)
    rejectInput(
      'that is over the limit of 20,000 clusters: give the rest an installation with its own prefix',
    );
  // Each rollout, with the index of the resource to blame if it cannot run.
  const affected = new Map<string, { rollout: Stored<Rollout>; index: number }>();
  if (resources.some(({ kind }) => ['Strategy', 'AddonConfig', 'WorkloadKind'].includes(kind))) {
    for (const [name, rollout] of await readResources(store, 'Rollout')) {
      const index = resources.findIndex(({ kind, metadata }) =>
        usesResource(rollout.resource.spec, kind, metadata.name),
      );
      if (index >= 0) affected.set(name, { rollout, index });
    }
  }
  changes.forEach(({ stored: { resource, ...identity } }, index) => {
    if (resource.kind === 'Rollout')
      affected.set(resource.metadata.name, { rollout: { ...identity, resource }, index });
  });
  const warnings = resources.flatMap((resource) => resourceWarnings(resource, fleet, nowMs));
  const refusals = await analysisRefusals(store, fleet, resources, sources);
  const specs = await readSpecsAround(
    store,
    resources,
    [...affected.values()].map(({ rollout }) => rollout.resource),
  );
  for (const [name, { rollout, index }] of affected) {
    try {
      if (resources[index]?.kind === 'Rollout')
        await checkUpstreams(store, name, rollout.resource.spec, specs.after);
      warnings.push(
        ...(await checkRollout(store, { ...rollout.resource, spec: specOf(rollout) }, fleet, specs)),
      );
    } catch (error) {
      if (!(error instanceof TidewayError) || error.code === 'Unavailable') throw error;
      const message = `${resources[index]?.kind === 'Rollout' ? 'cannot run' : `would stop Rollout ${name}`}: ${error.message}`;
      refusals.push(locate(sources[index] ?? { value: rollout.resource }, { path: ['spec'], message }));
    }
  }
  resources.forEach((resource, at) => {
    const other =
      resource.kind === 'WorkloadKind' &&
      [...(fleet.workloadKinds ?? [])].find(
        ([name, one]) => name !== resource.metadata.name && describes(one.resource.spec, resource.spec),
      );
    if (other)
      refusals.push(
        locate(sources[at] ?? { value: resource }, {
          path: ['spec', 'kind'],
          message: `is described by WorkloadKind ${other[0]} already: edit that one`,
        }),
      );
  });
  if (refusals.length > 0) refuseAll(refusals);
  return {
    nowMs,
    resources: changes.map(({ stored: { resource }, action }) => ({
      kind: resource.kind,
      name: resource.metadata.name,
      action,
    })),
    changed,
    fleet,
    rollouts: [...affected.values()].map(({ rollout }) => rollout),
    warnings,
  };
}
