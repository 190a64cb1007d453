import { expect, test } from 'vitest';
import { LABEL } from '../../services/executor/pass/labels.ts';
import { exposureWarning } from '../../services/executor/workload/rules/exposure.ts';
import { rulesOf } from '../../services/executor/workload/rules/next-write.ts';
import { templateDigest } from '../../services/executor/workload/rules/snapshot.ts';

const templateOf = (version) => ({ spec: { containers: [{ name: 'app', image: `app:${version}` }] } });
const hashOf = (version) => templateDigest(templateOf(version));

/** A held workload that last finished version 1. It has had the versions of `history`, and has the last one now. */
function held(kind, { history, pods, released, wanted = history.at(-1) }) {
  const template = templateOf(wanted);
  const labels = released ? { [LABEL.source]: `${hashOf(released)}.${hashOf(released)}` } : {};
  const isDeployment = kind === 'Deployment';
  const metadataOf = (version) => ({
    name: `v${version}`,
    uid: `v${version}`,
    annotations: { 'deployment.kubernetes.io/revision': String(history.indexOf(version) + 1) },
  });
  return {
    workload: { apiVersion: 'apps/v1', kind, metadata: { name: 'web', labels }, spec: { template } },
    own: {},
    template,
    base: hashOf(1),
    pods: pods.map((version) => ({
      metadata: {
        labels: { 'controller-revision-hash': `v${version}` },
        ownerReferences: [{ uid: `v${version}` }],
      },
      spec: {},
    })),
    surged: [],
    replicaSets: (isDeployment ? history : []).map((version) => ({
      metadata: metadataOf(version),
      spec: { replicas: pods.filter((one) => one === version).length, template: templateOf(version) },
    })),
    revisions: (isDeployment ? [] : history).map((version, at) => ({
      metadata: metadataOf(version),
      revision: at + 1,
      data: { spec: { template: templateOf(version) } },
    })),
    nowMs: 0,
  };
}

const CASES = [
  ['the controller has not seen a rollback', { history: [1, 2], pods: [1, 2], released: 1, wanted: 1 }, 0],
  ['no pod has moved', { history: [1, 2, 3], pods: [1, 1, 1] }, 0],
  ['a pod has the waiting template', { history: [1, 2], pods: [1, 1, 2] }, 1],
  ['a pod has a template that waited before', { history: [1, 2, 3], pods: [1, 1, 2] }, 1],
  ['pods have both', { history: [1, 2, 3], pods: [1, 2, 3] }, 2],
  ['the template went back after a leak', { history: [2, 1], pods: [1, 1, 2] }, 1],
  ['a step to 100% ended after an edit', { history: [1, 2, 3], pods: [2, 2, 2], released: 2 }, 0],
  ['two runs were superseded', { history: [1, 2, 3, 4], pods: [1, 2, 3], released: 3 }, 0],
  ['a leak followed a superseded run', { history: [1, 2, 3, 4], pods: [1, 2, 3], released: 2 }, 1],
  ['the released template is not in the history', { history: [1, 2, 4], pods: [1, 2, 2], released: 3 }, 0],
  ['a rollback stopped half-way', { history: [2, 1], pods: [1, 1, 2], released: 1 }, 0],
];

for (const kind of ['Deployment', 'StatefulSet', 'DaemonSet'])
  test.for(CASES)(`counts the unreleased pods of a held ${kind}: %s`, ([, situation, leaked]) => {
    const snapshot = held(kind, situation);
    const warning = exposureWarning(snapshot, rulesOf(snapshot.workload).countPods(snapshot), { hold: true });
    expect(Number(warning?.match(/has (\d+) pod/)[1] ?? 0)).toBe(leaked);
  });
