// Stores the content of revisions, and keeps each template for as long as a recipe needs it.
import type { Rendering } from '../../changes/kind.ts';
import type { Plan, Target } from '../../state/plan.ts';
import { contentKey, linkOf, parseLink } from '../../state/rollout-state.ts';
import { type ChangeSet, clusterIn, fullStateOf } from '../change-set.ts';

/** As the serial of the last run that needs it. Templates and their links do not go by age. */
const UNTIL_UNLINKED = Number.MAX_SAFE_INTEGER;

/** Call for each cluster that gets the revision, since one with an older executor needs it whole. */
export function keepContent(changes: ChangeSet, rendering: Rendering, cluster: string): void {
  const { revision, templated } = rendering;
  if (fullStateOf(changes).contents.has(revision)) return;
  const { heartbeat } = clusterIn(changes, cluster);
  if (!templated || (heartbeat && !heartbeat.features?.includes('Recipes')))
    return void changes.contents.set(revision, rendering.content);
  if (changes.contents.has(revision)) return;
  const { id, template, recipe } = templated;
  changes.contents.set(revision, { ...recipe, type: 'recipe', template: contentKey(changes.state, id) });
  changes.contents.set(id, template);
  changes.contentUse.set(id, UNTIL_UNLINKED).set(linkOf(revision, id), UNTIL_UNLINKED);
}

export function withRecipesMarked(changes: ChangeSet, plan: Plan): Plan {
  const links = [...fullStateOf(changes).contents.keys(), ...changes.contentUse.keys()];
  const linked = new Set(links.flatMap((id) => parseLink(id)?.revision ?? []));
  const isRecipe = ({ revision }: Target): boolean =>
    linked.has(revision) && changes.contents.get(revision)?.type !== 'manifests';
  const targets = plan.targets.map((target) => (isRecipe(target) ? { ...target, isRecipe: true } : target));
  return { ...plan, targets };
}

/** Call once the decision has settled which revisions stay. */
export function dropUnusedTemplates(changes: ChangeSet): void {
  const use = new Map([...fullStateOf(changes).contents, ...changes.contentUse]);
  const links = [...use.keys()].flatMap((id) => parseLink(id) ?? []);
  const isLive = ({ revision }: { revision: string }): boolean => typeof use.get(revision) === 'number';
  const needed = new Set(links.filter(isLive).map(({ template }) => template));
  for (const link of links.filter((one) => !isLive(one))) {
    changes.contentUse.set(linkOf(link.revision, link.template), null);
    if (!needed.has(link.template)) changes.contentUse.set(link.template, null);
  }
}
