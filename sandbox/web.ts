// The Deployment `web`, which the quickstart and the benchmarks roll out.
import type { Api } from './api.ts';
import type { KubeObject } from './objects.ts';

export const deploymentsIn = (namespace: string): string =>
  `/apis/apps/v1/namespaces/${namespace}/deployments`;

/** `container` and `spec` are added to the one container and to the Deployment's spec. */
export function webDeployment(container: object, spec: object = {}, name = 'web'): object {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', ...container }] } };
  return { metadata: { name }, spec: { selector: { matchLabels: labels }, template, ...spec } };
}

export function setWebImage(api: Api, namespace: string, image: string): Promise<unknown> {
  const template = { spec: { containers: [{ name: 'web', image }] } };
  return api.patch(`${deploymentsIn(namespace)}/web`, { spec: { template } }, 'strategic');
}

/** Whether all of a Deployment's pods have its latest template and are available. */
export function isComplete({ metadata, spec, status = {} }: KubeObject): boolean {
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  const isObserved = status.observedGeneration === metadata.generation;
  return isObserved && counts.every((count) => count === spec?.replicas);
}
