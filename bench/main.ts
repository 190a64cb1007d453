// `npm run bench [NAME...]`: prints a table of the benchmarks named, or of all.
import { cpus } from 'node:os';
import { benchDashboard, benchVersionsPage } from './dashboard.ts';
import { benchFanOut, benchScale } from './fan-out.ts';
import { benchFootprint } from './footprint.ts';
import { benchDistance, benchHandOff, benchPulse } from './hand-off.ts';
import { benchLargeAddon } from './large-addon.ts';
import { benchLargeDeployment, benchManyDeployments } from './large-clusters.ts';
import { benchManifests } from './manifests.ts';
import { benchBurst, benchLabelEdit } from './neighbours.ts';
import { benchNotifications } from './notifications.ts';
import { benchRestarts } from './restarts.ts';
import { benchSoak } from './soak.ts';
import { type Row, printTable } from './table.ts';
import { benchTransports } from './transports.ts';
import { benchPromotion, benchVersions } from './versions.ts';
import { benchWindows } from './windows.ts';

const BENCHMARKS = new Map<string, () => Promise<Row[]>>([
  ['hand-off', benchHandOff],
  ['distance', benchDistance],
  ['pulse', benchPulse],
  ['many-deployments', benchManyDeployments],
  ['large-deployment', benchLargeDeployment],
  ['large-addon', benchLargeAddon],
  ['manifests', benchManifests],
  ['fan-out', benchFanOut],
  ['scale', benchScale],
  ['burst', benchBurst],
  ['label-edit', benchLabelEdit],
  ['versions', benchVersions],
  ['promotion', benchPromotion],
  ['notifications', benchNotifications],
  ['soak', benchSoak],
  ['windows', benchWindows],
  ['dashboard', benchDashboard],
  ['versions-page', benchVersionsPage],
  ['transports', benchTransports],
  ['footprint', benchFootprint],
  ['restarts', benchRestarts],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...BENCHMARKS.keys()];
const unknown = names.find((name) => !BENCHMARKS.has(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}": choose from ${[...BENCHMARKS.keys()].join(', ')}.`);
  process.exit(2);
}
console.error(`Node ${process.version} on ${cpus().length} cores of ${cpus()[0]?.model}`);
const rows: Row[] = [];
for (const name of names) {
  console.error(`Measuring ${name}`);
  rows.push(...((await BENCHMARKS.get(name)?.()) ?? []));
}
printTable(rows);
process.exit(0);
