// Which images a change's workloads run, for `tideway get versions`.
import { byText } from '../../../shared/base/values.ts';
import { titleOf } from '../../../shared/changes/object-identity.ts';
import { MOST_VERSIONS, PodImages, WorkloadVersions } from '../../../shared/state/versions.ts';
import { imagesIn } from '../changes/workloads/rules/template.ts';
import { KubeError } from '../kube/errors.ts';
import { type Pod, containersOf } from '../kube/objects.ts';
import { LABEL, isStampedBy, labelOf } from '../pass/labels.ts';
import { PassClient } from '../pass/pass-client.ts';
import type { Sighting } from '../pass/sightings.ts';
import { mapRequests, readChildren } from './read.ts';
import { rulesOf } from './rules/next-write.ts';
import { sizeOf } from './rules/snapshot.ts';

/** `specs` are pod specs, each with the number of pods that have it. */
function countImages(specs: [spec: Pod['spec'], pods: number][]): PodImages {
  const counts = new Map<string, PodImages[number]>();
  for (const [spec, pods] of specs) {
    for (const { name: container, image = '' } of pods > 0 ? containersOf(spec) : []) {
      const key = `${container} ${image}`;
      counts.set(key, { container, image: image.slice(0, 1024), pods: pods + (counts.get(key)?.pods ?? 0) });
    }
  }
  return [...counts]
    .sort(([a], [b]) => byText(a, b))
    .slice(0, MOST_VERSIONS.images)
    .map(([, count]) => count);
}

/** Such a pod comes and goes with no change to its workload, and so with no watch event. */
const hasDetachedPod = ({ pods = [] }: Sighting): boolean =>
  pods.some((pod) => labelOf(pod, LABEL.surge) !== undefined);

const DETACHED_RECHECK_MS = 2000;

/** When the pods must be counted again, though nothing announces a change. Call it after `readVersions`. */
export function recountInMs({ sightings }: PassClient): number | undefined {
  return sightings.all().some(hasDetachedPod) ? DETACHED_RECHECK_MS : undefined;
}

async function imagesOf(
  client: PassClient,
  sighting: Sighting,
  before: WorkloadVersions | undefined,
): Promise<Pick<WorkloadVersions, 'images' | 'countedAt'>> {
  const { workload } = sighting;
  const { resourceVersion } = workload.metadata;
  if (!sighting.pods) {
    if (before?.countedAt === resourceVersion && before)
      return { images: before.images, countedAt: resourceVersion };
    // The next cluster waits for the end of a step, so its pods are counted a moment later, at rest.
    if (client.assignment.mode === 'move' && rulesOf(workload).isComplete(workload))
      return { images: countImages([[workload.spec.template.spec, sizeOf(workload)]]) };
    await readChildren(client, workload, { withRevisions: false, mayLag: true });
  }
  return {
    images: countImages((sighting.pods ?? []).map(({ spec }) => [spec, 1])),
    countedAt: hasDetachedPod(sighting) ? undefined : resourceVersion,
  };
}

/** Call at the end of a pass. Pods that cannot be read fail no step, so then the earlier versions stay. */
export async function readVersions(client: PassClient): Promise<WorkloadVersions[] | undefined> {
  const { sightings, context } = client;
  const earlier = context.previous?.versions;
  if (!sightings.hasRead) return earlier;
  const byTitle = new Map(earlier?.map((one) => [titleOf({ kind: one.kind, metadata: one }), one]));
  const versionsOf = async (sighting: Sighting): Promise<WorkloadVersions> => {
    const { workload } = sighting;
    const { name, namespace = '' } = workload.metadata;
    const before = byTitle.get(titleOf(workload));
    // Another rollout's stamp may have replaced this one's, unless this one sees the workload for the first time.
    const isUnwritten =
      labelOf(workload, LABEL.rollout) === undefined ||
      (!before && !isStampedBy(workload, client.assignment));
    const original = isUnwritten ? imagesIn(workload.spec.template) : before?.original;
    return { kind: workload.kind, namespace, name, ...(await imagesOf(client, sighting, before)), original };
  };
  return mapRequests(sightings.all().slice(0, MOST_VERSIONS.workloads), versionsOf).catch(
    (error: unknown) => {
      if (error instanceof KubeError) return earlier;
      throw error;
    },
  );
}
