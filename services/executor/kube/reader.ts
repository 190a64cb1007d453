import { asWorkload } from './custom-kinds.ts';
import { hasStatus, unlessMissing, withObjectName } from './errors.ts';
import { exec, type ExecResult } from './pod-exec.ts';
import { Kube, metadataOnly, patchRequest, type List, type PatchType } from './http.ts';
import { listInPages } from './lists.ts';
import type { KubeObject, Pod } from './objects.ts';
import { pathOf, type Query, type Scope, scopeOf } from './paths.ts';

/** The requests that change nothing in a cluster. */
export class KubeReader {
  constructor(private readonly kube: Kube) {}

  get<T extends KubeObject>(scope: Scope, name: string): Promise<T | undefined> {
    return this.kube
      .send<T>({ path: pathOf(scope, name) })
      .then((one) => asWorkload(one, scope.custom), unlessMissing);
  }

  /** As `get`, for what an executor can do without. It gives nothing if the executor may not read it. */
  async getIfAllowed<T extends KubeObject>(scope: Scope, name: string): Promise<T | undefined> {
    try {
      return await this.kube.send<T>({ path: pathOf(scope, name), optional: true });
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
      return undefined;
    }
  }

  async list<T extends KubeObject>(scope: Scope): Promise<T[]> {
    return (await listInPages<T>(this.kube, scope)).items;
  }

  /** The names of the scope's objects, without the cost of their contents. */
  async names(scope: Scope): Promise<Set<string>> {
    const accept = metadataOnly('PartialObjectMetadataList');
    const { items } = await this.kube.send<List<KubeObject>>({ path: pathOf(scope), accept });
    return new Set(items?.map(({ metadata }) => metadata.name));
  }

  /** The UID of `kube-system`, which tells one real cluster from another. Empty if the executor may not read it. */
  async clusterUid(): Promise<string> {
    return (await this.getIfAllowed(scopeOf('Namespace', undefined), 'kube-system'))?.metadata.uid ?? '';
  }

  /** The contents of files in a container, one after another. */
  cat(pod: Pod, container: string, paths: string[]): Promise<ExecResult> {
    return withObjectName(pod, exec(this.kube, pod, container, ['cat', ...paths]));
  }

  /** What the object would be after the patch, with defaults and admission webhooks. */
  async dryRun<T extends KubeObject>(
    scope: Scope,
    name: string,
    body: object,
    type: PatchType,
    query: Query,
  ): Promise<T> {
    return asWorkload(
      await this.kube.send<T>(patchRequest(scope, name, body, type, { ...query, dryRun: 'All' })),
      scope.custom,
    );
  }
}
