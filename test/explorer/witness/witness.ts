// Watches one sequence and holds it against the six promises.
import { setTimeout as sleep } from 'node:timers/promises';
import { analysis } from './analysis.ts';
import { availability } from './availability.ts';
import type { Case, Check } from './case.ts';
import { chart } from './chart.ts';
import { Dossier } from './dossier.ts';
import { exposure } from './exposure.ts';
import { gistOf, intent } from './intent.ts';
import { type Workload, writeOf } from './objects.ts';
import { type Patience, startPatience } from './patience.ts';
import { controllers, progress } from './progress.ts';
import { Scene } from './scene.ts';
import { Span } from './span.ts';
import {
  BrokenPromise,
  type Disturbance,
  type Finding,
  type Place,
  type Reader,
  type Rollout,
  type Shape,
} from './terms.ts';
import { traffic } from './traffic.ts';
import { truth } from './truth.ts';
import { undo } from './undo.ts';
import { versions } from './versions.ts';
import type { Recording } from './watch.ts';

/** In the order in which their findings are told. */
const CHECKS: Check[] = [
  progress,
  chart,
  availability,
  traffic,
  exposure,
  truth,
  analysis,
  undo,
  intent,
  controllers,
  versions,
];

const LOOK_MS = { first: 120, longest: 1000 };

export interface WitnessOptions {
  shape: Shape;
  places: Place[];
  recording: Recording;
  reader: Reader;
  /** Resolves once a release of its own has gone through the same services and controllers. */
  probe(): Promise<void>;
}

export class Witness {
  readonly dossiers: Dossier[] = [];
  frozen = false;
  healed = false;
  readonly metrics = { cutOff: false, hadOutage: false };
  /** Nothing has been done since the last rest. */
  atRest = false;
  private readonly options: WitnessOptions;
  private readonly disturbances: Disturbance[] = [];
  private readonly events: Case['events'] = new Map();
  private span: Span;
  private readsVersions = false;

  constructor(options: WitnessOptions) {
    this.options = options;
    this.span = new Span(new Scene(), options.recording.writes, 0);
  }

  get found(): Case {
    const { dossiers, span, disturbances, frozen, metrics, healed, events } = this;
    const { shape, places } = this.options;
    return {
      shape,
      places,
      dossiers,
      span,
      scene: span.end(),
      disturbances,
      frozen,
      metrics,
      healed,
      events,
    };
  }

  follow(rollout: Rollout): Dossier {
    this.dossiers.push(new Dossier(rollout));
    return this.dossiers.at(-1)!;
  }

  /** Call it before the deed. The function that it returns tells what was done. */
  before(place: Place): (what: Disturbance['what'], details?: Partial<Disturbance>) => void {
    const rv = this.options.recording.rv();
    return (what, details) => {
      const disturbance = { cluster: place.cluster, workload: place.workload, rv, what, ...details };
      this.span.disturbances.push(disturbance);
      this.disturbances.push(disturbance);
    };
  }

  /** Makes another writer's write to a workload, and notes what the server's answer shows of the moment. */
  async written(
    place: Place,
    write: () => Promise<object>,
    what: 'edited' | 'resumed' | 'scaled',
  ): Promise<void> {
    const note = this.before(place);
    const { pulsing, held, template } = writeOf(
      place.cluster,
      this.options.shape.kind,
      'MODIFIED',
      await write(),
    ) as Workload;
    if (pulsing) note('written in a pulse');
    if (what === 'scaled') return;
    note('edited');
    if (what === 'resumed') return note('resumed');
    // A hold that was in force at the last rest is Tideway's to keep, except during its own last step.
    const promised = this.dossiers.some((one) => one.rollout.change === 'hold' && one.covers(place));
    const lapsed =
      !this.span.start.workload(place)?.held || this.span.has(place, ['deleted', 'resumed', 'unselected']);
    if (!held && (!promised || lapsed)) note('rolled by Kubernetes', { template });
    // A rollback is a last step too. The template must still be held again, and its pods told of.
    else if (!held && this.dossiers.some((one) => one.mayBeRollingBack)) note('edited in a rollback');
  }

  async read(): Promise<void> {
    const { reader, recording } = this.options;
    for (const dossier of this.dossiers) {
      await dossier.read(reader, recording.rv());
      dossier.versions = this.readsVersions ? await reader.versions(dossier.rollout.name) : undefined;
    }
  }

  /** A rest at which the list of versions must agree with the pods too. */
  async compareVersions(): Promise<void> {
    this.readsVersions = true;
    await this.rest().finally(() => (this.readsVersions = false));
  }

  /** Waits until the planner has acted on the last edit. */
  async readObserved(): Promise<void> {
    const patience = startPatience(() => this.options.probe());
    for (await this.read(); !this.dossiers.every(({ status }) => status.observed); await this.read()) {
      if (await patience.isSpent())
        throw new BrokenPromise({ promise: 'progress', message: 'no planner sees an edit' });
      await sleep(LOOK_MS.first);
    }
  }

  private async readEvents(): Promise<void> {
    for (const { rollout } of this.dossiers)
      this.events.set(rollout.name, await this.options.reader.events(rollout.name, 500));
  }

  private gist(): string {
    return this.options.recording.writes.length + this.dossiers.map(({ status }) => gistOf(status)).join();
  }

  /**
   * Waits until nothing moves and all that must come to hold does, then judges the span. `demand` adds to what
   * must hold, and `heal` ends the faults that last until a rest and says whether there were any.
   */
  async rest({
    demand,
    heal,
  }: { demand?: (found: Case) => Iterable<Finding>; heal?: () => boolean } = {}): Promise<void> {
    const { recording, shape } = this.options;
    const patience: Patience = startPatience(() => this.options.probe());
    const open = (found: Case) => [
      ...CHECKS.flatMap((check) => [...(check.eventually?.(found) ?? [])]),
      ...(demand?.(found) ?? []),
    ];
    let [gist, judged] = ['', ''];
    for (let lookMs = LOOK_MS.first; ; lookMs = Math.min(LOOK_MS.longest, lookMs * 1.4)) {
      const heard = recording.writes.length;
      await sleep(lookMs);
      if (recording.writes.length === heard) await this.read();
      const still = gist === this.gist();
      gist = this.gist();
      if (!still) {
        patience.renew();
        lookMs = Math.min(lookMs, 2 * LOOK_MS.first);
      }
      const spent = await patience.isSpent();
      const lingers = lookMs === LOOK_MS.longest && judged !== gist;
      if (!spent && (!still || (!lingers && open(this.found).length > 0))) continue;

      // The status is read on both sides of the lists, so that it and the record are of one moment.
      await this.readEvents();
      const whole = await recording.isCaughtUp(shape.kind);
      await this.read();
      if ((!whole || gist !== this.gist()) && spent !== 'restless') continue;
      judged = gist;
      const { found } = this;
      const [broken] = whole ? CHECKS.flatMap((check) => [...(check.always?.(found) ?? [])]) : [];
      if (broken) throw new BrokenPromise(broken);
      const [unmet] = open(found);
      if (spent === 'restless')
        throw new BrokenPromise({
          promise: 'progress',
          message: `it never comes to rest${unmet ? `: ${unmet.message}` : ''}`,
        });
      if (unmet && spent) throw new BrokenPromise(unmet);
      if (unmet) continue;
      if (heal?.()) {
        gist = '';
        continue;
      }
      for (const check of CHECKS) check.rested?.(found);
      this.span = new Span(found.scene, recording.writes, recording.writes.length);
      this.atRest = true;
      return;
    }
  }
}
