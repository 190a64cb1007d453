import { titleOf } from '../../../shared/changes/object-identity.ts';
import type { Pod, Workload } from '../kube/objects.ts';
import type { KubeReader } from '../kube/reader.ts';
import { SharedLists } from '../workload/shared-lists.ts';

/** One of the change's workloads, with its live pods if the pass has read them. */
export interface Sighting {
  workload: Workload;
  pods?: Pod[];
}

/** What a pass has read of the change's workloads, so that saying which images run takes no second read. */
export class Sightings {
  private readonly byTitle = new Map<string, Sighting>();
  private shared: SharedLists | undefined;

  /** False if the pass ended before it read them. */
  hasRead = false;

  noteWorkloads(workloads: Workload[]): void {
    this.hasRead = true;
    this.shared = undefined;
    for (const workload of workloads) this.byTitle.set(titleOf(workload), { workload });
  }

  notePods(workload: Workload, pods: Pod[]): void {
    const sighting = this.byTitle.get(titleOf(workload));
    if (sighting) sighting.pods = pods;
  }

  sharedLists(reader: KubeReader): SharedLists {
    return (this.shared ??= new SharedLists(
      reader,
      this.all().map(({ workload }) => workload),
    ));
  }

  all(): Sighting[] {
    return [...this.byTitle.values()];
  }
}
