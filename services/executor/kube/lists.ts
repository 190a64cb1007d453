import { asWorkload } from './custom-kinds.ts';
import { hasStatus, KubeError } from './errors.ts';
import type { Kube, List } from './http.ts';
import type { KubeObject } from './objects.ts';
import { pathOf, queryOf, type Scope } from './paths.ts';

const PAGE_SIZE = 250;

/** An object as a list or a watch gave it. Nothing reads a pod's field managers, which are half of its size. */
export function received<T extends KubeObject>(object: T, { apiVersion, kind, custom }: Scope): T {
  if (kind === 'Pod') object.metadata.managedFields = undefined;
  return asWorkload(Object.assign(object, { apiVersion, kind }), custom);
}

/** The scope's objects at one version. They are read in pages, so that no answer is larger than a page. */
export async function listInPages<T extends KubeObject>(
  kube: Kube,
  scope: Scope,
  signal?: AbortSignal,
): Promise<{ items: T[]; version: string }> {
  const items: T[] = [];
  for (let next: string | undefined; ;) {
    const query = { ...queryOf(scope), limit: String(PAGE_SIZE), continue: next };
    const page = await kube.send<List<T>>({ path: pathOf(scope), query, signal }).catch((error: unknown) => {
      throw hasStatus(error, 410) ? new KubeError(409, `the list of ${scope.plural} expired`) : error;
    });
    for (const item of page.items ?? []) items.push(received(item, scope));
    next = page.metadata.continue;
    if (!next) return { items, version: page.metadata.resourceVersion };
  }
}
