// What a cluster does by itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus } from '../../../sandbox/api.ts';
import { NODES } from '../rig.ts';
import { type Pod, SICK } from '../witness/objects.ts';
import { CLUSTERS, type Place, isCustom } from '../witness/terms.ts';
import { pathOf } from '../witness/watch.ts';
import type { World } from '../world.ts';
import { action, drawCluster, webIn } from './action.ts';

/** The pod may be gone already, or a budget may protect it. */
const unlessSpared = (error: unknown) =>
  hasStatus(error, 404, 409, 422, 429) ? undefined : Promise.reject(error);

/**
 * A budget lists evicted pods by name. If its controller first looks when a namesake is there already, it counts that
 * pod as down for two minutes. Only an entry that is no newer than the pod is removed: a newer one is a wasted eviction.
 */
async function unstallBudget(world: World, cluster: string, path: string): Promise<void> {
  const api = world.api(cluster);
  for (let before = {}; ; await sleep(6000, undefined, { ref: false })) {
    const { disruptedPods = {} } = (await api.get(path)).status;
    for (const [name, evictedAt] of Object.entries<string>(disruptedPods)) {
      if (before[name] !== evictedAt) continue;
      const pod = await api.get(pathOf('Pod', world.namespace, name)).catch(unlessSpared);
      if (!pod || pod.metadata.creationTimestamp < evictedAt) continue;
      world.say(
        `take ${name} off the budget's evicted pods in ${cluster}, since Kubernetes missed its going`,
      );
      await api.patch(`${path}/status`, { status: { disruptedPods: { [name]: null } } });
    }
    before = disruptedPods;
  }
}

const podPath = (world: World, { name }: Pod) => pathOf('Pod', world.namespace, name);

function pickPod(world: World, place: Place, index: number): Pod | undefined {
  const pods = world.witness.found.scene.pods(place).sort((a, b) => a.rv - b.rv);
  return pods.at(-1 - (index % Math.max(1, pods.length)));
}

const describe = ({ name, template, cluster }: Pod) => `pod ${name} (${template.app}) in ${cluster}`;

/** Moves the DaemonSets of a cluster on to a node or off it. */
async function moveNode(world: World, cluster: string, node: string, joins: boolean): Promise<void> {
  const size = world.nodes.get(cluster)!.length + (joins ? 1 : -1);
  for (const place of world.places.filter((one) => one.cluster === cluster))
    world.witness.before(place)(joins ? 'scaled up' : 'scaled down', { pods: 1, size });
  await world.labelNode(cluster, node, joins);
}

async function scale(world: World, place: Place, size: number): Promise<void> {
  const api = world.api(place.cluster);
  const from = (await api.get(world.path(place))).spec!.replicas as number;
  if (from === size) return;
  world.say(`scale web in ${place.cluster} from ${from} to ${size}`);
  world.witness.before(place)(size > from ? 'scaled up' : 'scaled down', {
    pods: Math.abs(size - from),
    size,
  });
  const write = () => api.patch(world.path(place, 'autoscaler'), { spec: { replicas: size } });
  await world.witness.written(place, write, 'scaled');
}

export const CLUSTER = {
  scale: action({
    weight: 7,
    fits: ({ shape }) => shape.kind !== 'DaemonSet',
    draw: (dice) => ({
      ...drawCluster(dice),
      size: dice.pick([0, 1, 2, 2, 3, 4, 5, 6]),
      andBack: dice.chance(0.4),
    }),
    async perform(world, step) {
      if (!(await world.exists(webIn(step)))) return;
      await scale(world, webIn(step), step.size);
      if (!step.andBack && step.size > 0) return;
      if (step.hurryMs === undefined) await world.rest();
      if (await world.exists(webIn(step))) await scale(world, webIn(step), world.setup.shape.size);
    },
  }),
  addNode: action({
    weight: 4,
    fits: ({ shape }) => shape.kind === 'DaemonSet',
    draw: drawCluster,
    async perform(world, { cluster }) {
      const node = NODES.find((name) => !world.nodes.get(cluster)!.includes(name));
      if (!node) return;
      world.say(`${node} joins ${cluster}`);
      await moveNode(world, cluster, node, true);
    },
  }),
  loseNode: action({
    weight: 2,
    draw: (dice) => ({ ...drawCluster(dice), index: dice.between(0, 5) }),
    async perform(world, step) {
      const { cluster } = step;
      const node = pickPod(world, webIn(step), step.index)?.node;
      const daemons = world.nodes.get(cluster);
      if (!node || (daemons && (daemons.length <= 2 || !daemons.includes(node)))) return;
      const { scene } = world.witness.found;
      const pods = world.places
        .flatMap((place) => scene.pods(place))
        .filter((pod) => pod.cluster === cluster && pod.node === node);
      world.say(`${cluster} loses ${node}, with ${pods.map(describe).join(', ')}`);
      for (const pod of pods) world.witness.before(pod)('lost pods', { pods: 1, uids: [pod.uid] });
      if (daemons) await moveNode(world, cluster, node, false);
      for (const pod of pods) {
        const options = { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
        await world.api(cluster).delete(podPath(world, pod), options).catch(unlessSpared);
      }
    },
  }),
  evict: action({
    weight: 4,
    draw: (dice) => ({ ...drawCluster(dice), index: dice.between(0, 5) }),
    async perform(world, step) {
      const pod = pickPod(world, webIn(step), step.index);
      if (!pod) return;
      world.say(`evict ${describe(pod)}`);
      world.witness.before(pod)('lost pods', { pods: 1, uids: [pod.uid] });
      const eviction = {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name: pod.name },
        deleteOptions: { preconditions: { uid: pod.uid } },
      };
      await world
        .api(pod.cluster)
        .post(`${podPath(world, pod)}/eviction`, eviction)
        .catch(unlessSpared);
    },
  }),
  sicken: action({
    weight: 2,
    draw: (dice) => ({ ...drawCluster(dice), index: dice.between(0, 5) }),
    async perform(world, step) {
      const pod = pickPod(world, webIn(step), step.index);
      if (!pod) return;
      world.say(`${describe(pod)} stops being Ready`);
      world.witness.before(pod)('lost pods', { pods: 1, uids: [pod.uid] });
      const mark = (value: string | null) => {
        const metadata = { uid: pod.uid, annotations: { [SICK]: value } };
        return world.api(pod.cluster).patch(podPath(world, pod), { metadata }).catch(unlessSpared);
      };
      await mark('false');
      world.untilEnd.push(() => mark(null));
    },
  }),
  budget: action({
    // Neither Tideway nor the stand-in evicts the pods of a custom kind.
    fits: (setup) => !isCustom(setup),
    weight: 3,
    hurries: true,
    async perform(world) {
      // Kubernetes cannot work out maxUnavailable for a DaemonSet.
      const limit = world.setup.shape.kind === 'DaemonSet' ? { minAvailable: 1 } : { maxUnavailable: 1 };
      world.say(`give web a PodDisruptionBudget of ${JSON.stringify(limit)}`);
      const path = `/apis/policy/v1/namespaces/${world.namespace}/poddisruptionbudgets`;
      const budget = {
        metadata: { name: 'web' },
        spec: { selector: { matchLabels: { app: 'web' } }, ...limit },
      };
      for (const cluster of CLUSTERS) await world.api(cluster).post(path, budget).catch(unlessSpared);
      if (world.setup.shape.kind !== 'StatefulSet') return;
      // It ends when the namespace is gone.
      for (const cluster of CLUSTERS) unstallBudget(world, cluster, `${path}/web`).catch(() => {});
    },
  }),
  lateControllers: action({
    fits: (setup) => !isCustom(setup),
    weight: 5,
    hurries: true,
    draw: (dice) => ({ ...drawCluster(dice), ms: dice.pick([200, 200, 700, 2500]) }),
    perform(world, { cluster, ms }) {
      const plane = world.rig.clusters.get(cluster)!;
      world.say(
        `make the controllers of ${cluster} hear of everything ${ms} ms late, until the next rest or for 12 s`,
      );
      plane.delayControllers(world.namespace, ms);
      const heal = () => (clearTimeout(timer), plane.delayControllers(world.namespace, 0));
      const timer = setTimeout(heal, 12_000);
      world.untilRest.push(heal);
    },
  }),
};
