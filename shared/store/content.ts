import * as z from 'zod';
import { cacheLatest } from '../base/cache.ts';
import { digestOfText } from '../base/digest.ts';
import { canonicalOfParts } from '../base/shared-parts.ts';
import { Content } from '../changes/content.ts';
import { AddonTemplate, Recipe, renderRecipe } from '../changes/recipe.ts';
import type { Store } from './connection.ts';
import { damagedRecord, decode } from './records.ts';
import { present } from './rollout-reads.ts';

/** Every executor reads a template in the same instant, and Redis holds a copy of each reply until it is sent. */
const TEMPLATE_PIECE_BYTES = 64 * 1024;

const WholeOrRecipe = z.discriminatedUnion('type', [...Content.options, Recipe]);

/** A diff of a fleet renders one or two templates for every cluster. */
const decodeTemplate = cacheLatest(2, (text: string) => decode(AddonTemplate, text, 'template'));

async function readTemplate({ redis, keys }: Store, key: string): Promise<AddonTemplate> {
  const pieces: Buffer[] = [];
  for (let at = 0; (pieces.at(-1)?.length ?? Infinity) >= TEMPLATE_PIECE_BYTES; at += TEMPLATE_PIECE_BYTES)
    pieces.push(await redis.getrangeBuffer(keys.content(key), at, at + TEMPLATE_PIECE_BYTES - 1));
  return decodeTemplate(present(Buffer.concat(pieces).toString(), "a revision's template"));
}

/** A revision's content. One that is stored as a recipe is rendered here. */
export async function readContent(store: Store, key: string): Promise<Content> {
  const text = present(await store.redis.get(store.keys.content(key)), "a revision's content");
  const stored = decode(WholeOrRecipe, text, 'revision');
  if (stored.type !== 'recipe') return stored;
  const content = renderRecipe(await readTemplate(store, stored.template), stored);
  if (digestOfText(canonicalOfParts(content)) === stored.revision) return content;
  const problem = `revision ${stored.revision} renders to other objects than it did in the planner`;
  throw damagedRecord(problem, 'run the same version of Tideway everywhere, or restore a backup');
}
