import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { convert } from '../../cli/convert/convert.ts';
import { layersFor, resolveLayers, valuesOf } from '../../shared/changes/addon.ts';
import { renderObjects } from '../../shared/changes/placeholders.ts';
import { buildPlan } from '../../shared/engine/plan/build.ts';
import { type Match, type Named, matches } from '../../shared/resources/match.ts';
import { parseResources } from '../../shared/resources/parse.ts';
import type { Kind, Resource, ResourceOf } from '../../shared/resources/resource.ts';
import { timingOf } from '../../shared/resources/schedule.ts';
import { nextStart } from '../../shared/windows/occurrences.ts';

/** `place` is `name` or `namespace/name`, and `body` is YAML. */
const peer =
  (apiVersion: string) =>
  (kind: string, place: string, body = '{}', labels?: Record<string, string>) => {
    const [name, namespace] = place.split('/').reverse();
    return {
      apiVersion,
      kind,
      metadata: { name, ...(namespace && { namespace }), ...(labels && { labels }) },
      ...parse(body),
    };
  };
const kusion = peer('rollout.kusionstack.io/v1alpha1');
const fleet = peer('fleet.cattle.io/v1alpha1');
const hub = peer('cluster.open-cluster-management.io/v1beta1');
const work = peer('work.open-cluster-management.io/v1alpha1');
const addon = peer('addon.open-cluster-management.io/v1alpha1');
const tideway = peer('tideway.dev/v1');

function run(...values: unknown[]) {
  const { resources, notes } = convert(values.map((value) => ({ file: 'in.yaml', value })));
  const parsed = parseResources(resources.map((value) => ({ value })));
  const all = <K extends Kind>(kind: K) =>
    parsed.filter((each: Resource): each is ResourceOf<K> => each.kind === kind);
  const one = <K extends Kind>(kind: K): ResourceOf<K> => {
    const [first] = all(kind);
    if (!first) throw new Error(`no ${kind} came out`);
    return first;
  };
  return { resources, notes, text: notes.join('\n'), all, one };
}

const SET = 'cluster.open-cluster-management.io/clusterset';
const CLUSTERS: Named[] = [
  { name: 'lab', labels: { tier: 'test', [SET]: 'inner' } },
  { name: 'oslo', labels: { tier: 'live', [SET]: 'inner' } },
  { name: 'lima', labels: { tier: 'live', [SET]: 'outer' } },
];
const reached = (match: Match) => CLUSTERS.filter((each) => matches(match, each)).map(({ name }) => name);

describe('any input', () => {
  it("passes Tideway's resources through, and renames what would clash with them", () => {
    const own = tideway('Cluster', 'oslo', 'spec: {paused: false}');
    const { resources, text } = run(own, fleet('Cluster', 'north/oslo'));
    expect(resources).toEqual([own, tideway('Cluster', 'north-oslo')]);
    expect(text).toContain('now north-oslo');
  });

  it('is silent about what the server adds', () => {
    const cluster = hub(
      'ManagedCluster',
      'oslo',
      '{spec: {hubAcceptsClient: true, leaseDurationSeconds: 60, taints: null}, status: {a: 1}}',
    );
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
    Object.assign(cluster.metadata, {
      uid: 'u',
      generation: 4,
      managedFields: [{ manager: 'm' }],
      annotations,
    });
    expect(run(cluster)).toMatchObject({ resources: [tideway('Cluster', 'oslo')], notes: [] });
  });

  it('names fields it has never heard of, without their values or control characters', () => {
    const { notes } = run(
      fleet('Cluster', 'oslo', 'spec: {token: hunter2, "x\\e[2J": 0, blank: {list: []}}'),
    );
    expect(notes).toEqual([
      expect.stringMatching(/^Cluster oslo: spec\.token: has no equivalent/),
      expect.stringContaining('spec.x\uFFFD[2J'),
    ]);
    expect(notes.join()).not.toContain('hunter2');
  });

  it.each([
    ['nothing', [], /nothing to convert/],
    ['a scalar', ['text'], /in\.yaml: a document is not a Kubernetes resource/],
    ['only plain objects', [peer('v1')('Service', 'shop')], /nothing to convert[^]*Service shop.*manifests/],
    [
      'a field of the wrong type',
      [fleet('Cluster', 'a', 'spec: {paused: maybe}')],
      /Cluster a: spec\.paused must be/,
    ],
    [
      'two versions of a resource',
      [fleet('Cluster', 'a'), fleet('Cluster', 'a', 'spec: {paused: true}')],
      /keep one/,
    ],
    ['a broken Tideway resource', [tideway('Rollout', 'a')], /Rollout a: spec is required/],
  ])('refuses %s', (_name, values, message) => {
    expect(() => run(...values)).toThrow(
      expect.objectContaining({ code: 'Invalid', message: expect.stringMatching(message) }),
    );
  });
});

describe('KusionStack', () => {
  const rollout = (match: string, place = 'shop/till', kind = 'StatefulSet') =>
    kusion(
      'Rollout',
      place,
      `spec: {strategyRef: slow, historyLimit: 10, triggerPolicy: Auto, workloadRef: {apiVersion: apps/v1, kind: ${kind}, match: ${match}}}`,
    );
  const strategy = (body: string, place = 'shop/slow') => kusion('RolloutStrategy', place, body);
  const WHOLE = 'batch: {batches: [{replicas: 100%}]}';
  const PAIRS = '{names: [{cluster: lab, name: till}, {cluster: oslo, name: till}]}';
  const batches = (body: string) => run(strategy(body)).one('Strategy').spec.batches;

  it('holds the workloads, keeps to the named clusters and adds no deadline', () => {
    const { resources, notes } = run(
      rollout(PAIRS),
      strategy(
        'batch: {batches: [{replicas: 2, replicaSlidingWindow: 1}, {replicas: 150%, breakpoint: true}]}',
      ),
    );
    expect(notes).toEqual([]);
    expect(resources).toEqual([
      tideway(
        'Strategy',
        'slow',
        'spec: {pace: {progressDeadline: None}, batches: [{replicas: 2, slidingWindow: 1}, {replicas: 100%, breakpoint: true}]}',
      ),
      tideway(
        'Rollout',
        'till',
        'spec: {clusters: {names: [lab, oslo]}, strategy: slow, workloads: {kind: StatefulSet, namespace: shop, names: [till], hold: true}}',
      ),
    ]);
  });

  it.each([
    '{names: [{name: till}]}',
    '{selector: {matchLabels: {app: till}}}',
    '{names: [{cluster: lab, name: a}, {cluster: oslo, name: b}]}',
  ])('reaches no cluster for %s', (match) => {
    const { one, text } = run(rollout(match), strategy(WHOLE));
    expect(reached(one('Rollout').spec.clusters)).toEqual([]);
    expect(text).toContain('reaches none');
  });

  it('reads a strategy alike with and without spec, in V1 and V2', () => {
    const expected = batches('batch: {batches: [{replicas: 1}, {replicas: 100%}]}');
    expect(
      batches('spec: {batchV2: {batches: [{targets: [{replicas: 1}]}, {targets: [{replicas: 100%}]}]}}'),
    ).toEqual(expected);
    expect(() => batches(`{${WHOLE}, batchV2: {batches: [{targets: [{replicas: 1}]}]}}`)).toThrow('keep one');
  });

  it("keeps a batch's properties, which its webhooks get", () => {
    expect(batches('batch: {batches: [{replicas: 100%, properties: {stage: all}}]}')).toMatchObject([
      { properties: { stage: 'all' } },
    ]);
  });

  it('splits pairs into batches that take no other pair, and ends at 100% behind a breakpoint', () => {
    expect(
      batches(
        'batch: {batches: [{replicas: 1, breakpoint: true, matchTargets: {names: [{cluster: lab, name: a}, {cluster: oslo, name: b}]}}]}',
      ),
    ).toMatchObject([
      { clusters: { names: ['lab'] }, workloads: { names: ['a'] }, breakpoint: true },
      { clusters: { names: ['oslo'] }, workloads: { names: ['b'] }, breakpoint: false },
      { replicas: '100%', breakpoint: true },
    ]);
  });

  it('adds no batch when the matches cover the rollout', () => {
    const { one } = run(
      rollout(PAIRS),
      strategy(`batch: {batches: [{replicas: 100%, matchTargets: ${PAIRS}}]}`),
    );
    expect(one('Strategy').spec.batches).toHaveLength(1);
  });

  it('pauses after a canary, and before one that routing protected', () => {
    const pauses = (canary: string) =>
      batches(`{${WHOLE}, canary: ${canary}}`).map((each) => each.breakpoint);
    expect(pauses('{replicas: 1}')).toEqual([false, true]);
    expect(pauses('{replicas: 1, traffic: {http: {weight: 0}}}')).toEqual([true, true]);
  });

  it('keeps a canary hook as a gate', () => {
    const hook =
      '{name: Smoke Test, hookTypes: [PostCanaryStepHook], clientConfig: {url: "https://ci.example/a", timeoutSeconds: 30}}';
    const { one, text } = run(strategy(`{${WHOLE}, canary: {replicas: 1}, webhooks: [${hook}]}`));
    expect(one('Strategy').spec.webhooks).toMatchObject([
      { name: 'smoke-test', when: ['PostBatch'], timeout: '30s', failurePolicy: 'Fail' },
    ]);
    expect(text).toMatch(/TLS is always verified[^]*Processing for 1h/);
  });

  it("never binds a rollout to another namespace's strategy", () => {
    const refs = (...strategies: unknown[]) =>
      run(rollout(PAIRS, 'a/till'), rollout(PAIRS, 'b/till'), ...strategies)
        .all('Rollout')
        .map(({ metadata, spec }) => [metadata.name, spec.strategy]);
    expect(refs(strategy(WHOLE, 'a/slow'), strategy(WHOLE, 'b/slow'))).toEqual([
      ['a-till', 'a-slow'],
      ['b-till', 'b-slow'],
    ]);
    expect(refs(strategy(WHOLE, 'a/slow'))).toEqual([
      ['a-till', 'slow'],
      ['b-till', 'b-slow'],
    ]);
  });

  const ofKind = (apiVersion: string, kind: string, refs = '[]') =>
    kusion(
      'Rollout',
      'shop/till',
      `spec: {strategyRef: slow, trafficTopologyRefs: ${refs}, workloadRef: {apiVersion: ${apiVersion}, kind: ${kind}, match: ${PAIRS}}}`,
    );

  it('holds a CollaSet, and leaves out a kind that is not built in', () => {
    const apiVersion = 'apps.kusionstack.io/v1alpha1';
    const { one, notes } = run(ofKind(apiVersion, 'CollaSet'), strategy(WHOLE));
    expect(one('Rollout').spec.workloads).toMatchObject({ apiVersion, kind: 'CollaSet', hold: true });
    expect(notes).toEqual([]);
    for (const other of [ofKind(apiVersion, 'PodDecoration'), ofKind('apps/v1', 'CollaSet')]) {
      const { all, text } = run(other, strategy(WHOLE));
      expect(all('Rollout')).toEqual([]);
      expect(text).toContain('is not supported');
    }
  });

  const TOPOLOGY = 'trafficType: InCluster, backend: {name: till}, routes: [{name: front}]';
  const routed = (http: string, topology = TOPOLOGY, kind = 'Deployment', refs = '[net]') =>
    run(
      ofKind('apps/v1', kind, refs),
      kusion('TrafficTopology', 'shop/net', `spec: {${topology}}`),
      strategy(`{${WHOLE}, canary: {replicas: 1, traffic: {http: ${http}}}}`),
    );
  const BETA = 'headers: [{name: x-beta, value: "1"}]';

  it.each([
    ['{weight: 10}', '10%', undefined, false],
    [`{matches: [{${BETA}}]}`, '0%', { 'x-beta': '1' }, false],
    [`{matches: [{path: {value: /a}}, {${BETA}}]}`, '0%', { 'x-beta': '1' }, true],
    [`{matches: [{${BETA}, path: {value: /a}}]}`, '0%', undefined, true],
    [`{weight: 50, matches: [{${BETA}}]}`, '0%', undefined, true],
    ['{matches: [{headers: [{type: RegularExpression, name: a, value: b}]}]}', '0%', undefined, true],
  ])('sends new pods no more requests than %s did', (http, weight, headers, isNoted) => {
    const { one, text } = routed(http);
    expect(one('Rollout').spec.traffic).toMatchObject({ httpRoute: 'front', service: 'till' });
    const [first] = one('Strategy').spec.batches;
    expect([first?.weight, first?.headers, first?.breakpoint]).toEqual([weight, headers, false]);
    expect(text.includes('canary.traffic')).toBe(isNoted);
  });

  it.each([
    ['only for Deployments', TOPOLOGY, 'StatefulSet', '[net]'],
    ['other is not in the input', TOPOLOGY, 'Deployment', '[other]'],
    ['one route and one Service', TOPOLOGY, 'Deployment', '[net, other]'],
    ['no Rollout in the input names it', TOPOLOGY, 'Deployment', '[]'],
    ['spans clusters', TOPOLOGY.replace('InCluster', 'MultiCluster'), 'Deployment', '[net]'],
    ['one HTTPRoute', TOPOLOGY.replace('front', 'front, kind: Ingress'), 'Deployment', '[net]'],
  ])('puts a breakpoint in place of a weight, and notes "%s"', (note, topology, kind, refs) => {
    const { one, text } = routed('{weight: 10}', topology, kind, refs);
    const [first] = one('Strategy').spec.batches;
    expect([one('Rollout').spec.traffic, first?.weight, first?.breakpoint]).toEqual([
      undefined,
      undefined,
      true,
    ]);
    expect(text).toContain(note);
  });
});

describe('Fleet', () => {
  const schedule = (cron: string, targets = '[{clusterSelector: {}}]', location = 'UTC') =>
    fleet(
      'Schedule',
      'north/quiet',
      `spec: {schedule: "${cron}", duration: 1h, location: ${location}, targets: {clusters: ${targets}}}`,
    );
  const NOW_MS = Date.parse('2030-03-01T00:00:00Z'); // a Friday
  const opening = (cron: string, location?: string) => {
    const startMs = nextStart(
      timingOf(run(schedule(cron, undefined, location)).one('Schedule').spec),
      NOW_MS,
    );
    return startMs && new Date(startMs).toISOString().slice(0, 19);
  };

  it.each([
    ['0 0 3 ? * 1', '2030-03-03T03:00:00'],
    ['0 0 3 ? * 7', '2030-03-02T03:00:00'],
    ['0 0 3 ? * 2-5 *', '2030-03-04T03:00:00'],
    ['0 0 3 ? * 2/3', '2030-03-04T03:00:00'],
    ['0 0 3 ? * */4', '2030-03-03T03:00:00'],
    ['15 0 3 * * tue,4', '2030-03-05T03:00:15'],
    ['0 0 3 ? * 2L', '2030-03-25T03:00:00'],
    ['0 0 3 ? * L', '2030-03-30T03:00:00'],
    ['0 0 3 ? * 1#2', '2030-03-10T03:00:00'],
    ['0 5/20 3 L * ?', '2030-03-31T03:05:00'],
    ['@weekly', '2030-03-03T00:00:00'],
  ])('opens "%s" at %s', (cron, expected) => expect(opening(cron)).toBe(expected));

  it('makes a single window of one date in one year', () => {
    expect(opening('0 30 1 9 7 ? 2032', 'Asia/Tokyo')).toBe('2032-07-08T16:30:00');
  });

  it.each(['0 0 3 15W * ?', '0 0 3 LW * ?', '0 0 3 L-2 * ?', '0 0 3 * * ? 2031'])(
    'keeps clusters closed under "%s"',
    (cron) => {
      const { one, text } = run(schedule(cron));
      expect(opening(cron)).toBeUndefined();
      expect(reached(one('Schedule').spec.clusters)).toHaveLength(3);
      expect(text).toContain('never opens');
    },
  );

  it.each(['0 3 * * 1', '0 0 3 ? * 0', '0 0 3 ? * FRI-MON', '0 0 3 1 * 2', '0 0 25 * * ?'])(
    'refuses "%s"',
    (cron) => {
      expect(() => run(schedule(cron))).toThrow('spec.schedule');
    },
  );

  it.each([
    ['[{clusterName: lab}, {clusterName: lima}]', ['lab', 'lima']],
    ['[{name: caption}]', []],
    ['[{clusterGroup: live}]', ['oslo', 'lima']],
    ['[{clusterGroup: live, clusterName: oslo}]', ['oslo']],
    ['[{clusterGroup: live, clusterSelector: {matchLabels: {tier: test}}}]', []],
    ['[{clusterGroup: live, clusterSelector: {matchLabels: {tier: ""}}}]', []],
    ['[{clusterGroupSelector: {matchLabels: {owner: ops}}}]', ['oslo', 'lima']],
  ])('targets %s', (targets, expected) => {
    const group = fleet('ClusterGroup', 'north/live', 'spec: {selector: {matchLabels: {tier: live}}}', {
      owner: 'ops',
    });
    expect(reached(run(schedule('@daily', targets), group).one('Schedule').spec.clusters)).toEqual(expected);
  });

  it('closes, and does not open, the clusters that a missing group might hold', () => {
    const { all } = run(
      schedule('@daily', '[{clusterGroup: gone, clusterSelector: {matchLabels: {tier: live}}}]'),
    );
    const gates = all('Schedule').map(({ spec }) => [
      reached(spec.clusters),
      nextStart(timingOf(spec), NOW_MS) !== undefined,
    ]);
    expect(gates).toEqual([
      [[], true],
      [['oslo', 'lima'], false],
    ]);
  });

  it("does not reach into another namespace's clusters", () => {
    const { one, all } = run(
      schedule('@daily'),
      fleet('Cluster', 'north/edge'),
      fleet('Cluster', 'south/edge'),
    );
    const gated = all('Cluster').filter(({ metadata }) => matches(one('Schedule').spec.clusters, metadata));
    expect(gated.map(({ metadata }) => metadata.name)).toEqual(['north-edge']);
  });
});

describe('Open Cluster Management', () => {
  const OBJECT =
    '{apiVersion: v1, kind: ConfigMap, metadata: {name: motd, creationTimestamp: null}, data: {a: b}}';
  const LIVE = '{requiredClusterSelector: {labelSelector: {matchLabels: {tier: live}}, claimSelector: {}}}';
  const GROUPED =
    'decisionStrategy: {groupStrategy: {clustersPerDecisionGroup: 100%, decisionGroups: [{groupName: First Wave, groupClusterSelector: {labelSelector: {matchLabels: {tier: test}}}}]}}';
  const placement = (spec: string, name = 'where') => hub('Placement', `ops/${name}`, `spec: {${spec}}`);
  const binding = (set: string) =>
    hub('ManagedClusterSetBinding', `ops/${set}`, `spec: {clusterSet: ${set}}`);
  const replicaSet = (strategy = '{}', template = '') =>
    work(
      'ManifestWorkReplicaSet',
      'ops/motd',
      `spec: {cascadeDeletionPolicy: Background, placementRefs: [{name: where, rolloutStrategy: ${strategy}}], manifestWorkTemplate: {workload: {manifests: [${OBJECT}]}, ${template}}}`,
    );
  const paced = (strategy: string, ...more: unknown[]) => {
    const { one, text } = run(replicaSet(strategy), placement(GROUPED), binding('global'), ...more);
    const { spec } = one('Rollout');
    return { text, spec, pace: typeof spec.strategy === 'string' ? undefined : spec.strategy.pace };
  };

  it('converts a replica set as the server returns it, without a note', () => {
    const { resources, notes } = run(
      replicaSet('{type: All, all: {progressDeadline: None, minSuccessTime: "0", maxFailures: 0}}'),
      placement('prioritizerPolicy: {mode: Additive}'),
      binding('global'),
    );
    expect(notes).toEqual([]);
    expect(resources).toEqual([
      tideway(
        'Rollout',
        'motd',
        `spec: {clusters: {selector: {}}, strategy: {pace: {progressDeadline: None}}, deletionPolicy: Delete, manifests: {force: true, objects: [${OBJECT}]}}`,
      ),
    ]);
  });

  const decision = hub(
    'PlacementDecision',
    'ops/where-1',
    'status: {decisions: [{clusterName: lima, reason: ""}]}',
    { 'cluster.open-cluster-management.io/placement': 'where' },
  );
  const bySelector = hub(
    'ManagedClusterSet',
    'labs',
    'spec: {clusterSelector: {selectorType: LabelSelector, labelSelector: {matchLabels: {tier: test}}}}',
  );
  it.each([
    ['sets and predicates', [placement(`clusterSets: [inner], predicates: [${LIVE}]`)], ['oslo']],
    ['bound sets only', [placement('clusterSets: [inner, outer]'), binding('outer')], ['lima']],
    ['a set by selector', [placement(''), binding('labs'), bySelector], ['lab']],
    ['unknown bindings', [placement(`predicates: [${LIVE}]`)], []],
    ['a count', [placement('clusterSets: [global], numberOfClusters: 1')], []],
    ['a count of 0', [placement('clusterSets: [global], numberOfClusters: 0')], []],
    [
      'a count with its decisions',
      [placement('clusterSets: [global], numberOfClusters: 1'), decision],
      ['lima'],
    ],
    [
      'claims',
      [
        placement(
          'clusterSets: [global], predicates: [{requiredClusterSelector: {claimSelector: {matchExpressions: [{key: a, operator: Exists}]}}}]',
        ),
      ],
      [],
    ],
    ['a field of a later version', [placement('clusterSets: [global], affinity: near')], []],
    ['a missing Placement', [], []],
  ])('never widens: %s', (_name, more, expected) => {
    expect(reached(run(replicaSet(), ...more).one('Rollout').spec.clusters)).toEqual(expected);
  });

  it.each(['type', 'rolloutType'])('reads the pace under %s', (key) => {
    const { pace, spec } = paced(
      `{${key}: Progressive, progressive: {maxConcurrency: 2, minSuccessTime: 5m, maxFailures: 10%, mandatoryDecisionGroups: [{groupName: First Wave}, {groupName: gone}]}}`,
    );
    expect(pace).toEqual({
      type: 'Progressive',
      maxConcurrency: 2,
      minSuccessTime: '5m',
      maxFailures: '10%',
      progressDeadline: 'None',
      mandatoryGroups: ['first-wave'],
    });
    expect(spec).toMatchObject({ disabled: false, groups: [{ name: 'first-wave' }] });
  });

  it('leaves out the soak and budget that All ignored', () => {
    const { pace, text } = paced('{all: {minSuccessTime: 5m, maxFailures: 2, progressDeadline: 3m}}');
    expect(pace).toEqual({ progressDeadline: '3m' });
    expect(text).toMatch(/all\.minSuccessTime[^]*all\.maxFailures/);
  });

  it('says that a deadline of 0 has no equivalent', () => {
    const { pace, text } = paced('{all: {progressDeadline: 0s}}');
    expect(pace).toEqual({ progressDeadline: 'None' });
    expect(text).toContain('all.progressDeadline: of 0 would fail every cluster');
  });

  it('tolerates no failure where the budget was larger than the fleet', () => {
    const cluster = hub('ManagedCluster', 'oslo', 'spec: {hubAcceptsClient: true}');
    expect(
      paced('{type: Progressive, progressive: {maxFailures: 4}}', cluster).pace?.maxFailures,
    ).toBeUndefined();
  });

  it.each([
    '{type: Progressive, progressive: {maxConcurency: 1}}',
    '{type: Progressive, progressive: {mandatoryDecisionGroups: [{groupIndex: 3}]}}',
  ])('disables a rollout whose pace is in doubt: %s', (strategy) =>
    expect(paced(strategy).spec.disabled).toBe(true),
  );

  it('neither writes what was only read, nor deletes what was orphaned', () => {
    const spec = (template: string) => run(replicaSet('{}', template)).one('Rollout').spec;
    expect(spec('manifestConfigs: [{updateStrategy: {type: ReadOnly}}]').disabled).toBe(true);
    expect(spec('deleteOption: {propagationPolicy: Orphan}')).toMatchObject({
      deletionPolicy: 'Orphan',
      manifests: { prune: false },
    });
  });

  it.each([
    ['{hubAcceptsClient: false}', true],
    ['{hubAcceptsClient: true, taints: [{key: gpu, effect: NoSelect}]}', true],
    [
      '{hubAcceptsClient: true, taints: [{key: cluster.open-cluster-management.io/unreachable, effect: NoSelect}]}',
      false,
    ],
  ])('a cluster with %s has paused: %s', (spec, paused) => {
    expect(run(hub('ManagedCluster', 'oslo', `spec: ${spec}`)).one('Cluster').spec).toEqual({ paused });
  });

  const template = addon(
    'AddOnTemplate',
    'probe',
    `spec: {addonName: probe, agentSpec: {workload: {manifests: [
    {apiVersion: v1, kind: ConfigMap, metadata: {name: probe}, data: {line: "{{CLUSTER_NAME}} {{logLevel}} {{instance}}"}},
    {apiVersion: batch/v1, kind: Job, metadata: {name: wipe, annotations: {addon.open-cluster-management.io/addon-pre-delete: ""}}}]}}}`,
  );
  const config = (place: string, level: string) =>
    addon('AddOnDeploymentConfig', place, `spec: {customizedVariables: [{name: logLevel, value: ${level}}]}`);
  const ref = (namespace: string) =>
    `{resource: addondeploymentconfigs, namespace: ${namespace}, name: levels}`;
  const placed = addon(
    'ClusterManagementAddOn',
    'probe',
    `spec: {defaultConfigs: [{resource: addontemplates, name: probe}, ${ref('base')}], installStrategy: {type: Placements, placements: [
    {namespace: ops, name: where, rolloutStrategy: {type: Progressive, progressive: {mandatoryDecisionGroups: [{groupName: First Wave}]}}},
    {namespace: ops, name: live, configs: [${ref('ops')}], rolloutStrategy: {type: Progressive, progressive: {maxConcurrency: 1}}}]}}`,
  );

  it('gives each cluster of an add-on the values and the pace that it had', () => {
    const { one, all, text } = run(
      placed,
      template,
      binding('global'),
      placement(GROUPED),
      placement(`predicates: [${LIVE}]`, 'live'),
      config('base/levels', 'info'),
      config('ops/levels', 'warn'),
      config('lima/levels', 'debug'),
      addon('ManagedClusterAddOn', 'lima/probe', `spec: {configs: [${ref('lima')}]}`),
    );
    const { spec } = one('Rollout');
    const { addon: change, strategy } = spec;
    if (!change || typeof strategy === 'string') throw new Error('not an add-on with its own strategy');
    const configs = Object.fromEntries(
      all('AddonConfig').map((each) => [each.metadata.name, { generation: 1, spec: each.spec }]),
    );
    const rendered = CLUSTERS.flatMap((cluster) =>
      renderObjects(
        change,
        valuesOf(resolveLayers(layersFor(change, cluster), configs), configs),
        cluster.name,
      ),
    );
    expect(rendered.map(({ data }) => data)).toEqual(
      ['lab info', 'oslo warn', 'lima debug'].map((line) => ({ line: `${line} {{instance}}` })),
    );
    expect(text).toContain('Job wipe is a pre-delete hook');

    const plan = buildPlan(spec, strategy, CLUSTERS, () => ({ revision: 'r' }), {
      workloadNames: undefined,
      allowEmptyBatches: false,
    });
    expect(plan.members[0]?.map((index) => plan.targets[index]?.name)).toEqual(['oslo', 'lima']);
    expect(strategy.batches.map(({ pace }) => pace)).toMatchObject([
      { maxConcurrency: 1 },
      { mandatoryGroups: ['where-first-wave'] },
    ]);
    expect(spec.disabled).toBe(false);
  });

  it("disables an add-on whose missing placement might own another's clusters", () => {
    expect(run(placed, template, binding('global'), placement(GROUPED)).one('Rollout').spec.disabled).toBe(
      true,
    );
  });

  it('installs a Manual add-on only where it was installed', () => {
    const manual = addon(
      'ClusterManagementAddOn',
      'probe',
      'spec: {supportedConfigs: [{resource: addontemplates, defaultConfig: {name: probe}}]}',
    );
    expect(reached(run(manual, template).one('Rollout').spec.clusters)).toEqual([]);
    expect(
      reached(run(manual, template, addon('ManagedClusterAddOn', 'oslo/probe')).one('Rollout').spec.clusters),
    ).toEqual(['oslo']);
  });
});
