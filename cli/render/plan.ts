import type { FieldChange } from '../../shared/changes/field-changes.ts';
import type { ConfigPreview } from '../../shared/client/config-preview.ts';
import type { HookPreview } from '../../shared/client/delivery-notes.ts';
import type { ClusterDryRuns } from '../../shared/client/dry-runs.ts';
import type { ClusterPreview, Preview, RolloutPreview, RevisionChange } from '../../shared/client/preview.ts';
import type { RevisionDiff } from '../../shared/client/version-views.ts';
import type { ObjectDryRun } from '../../shared/state/dry-run.ts';
import { counted, formatDuration, some } from '../../shared/text/phrases.ts';
import { batchLabel, batchRules } from '../../shared/text/status.ts';
import { align, clip, toned, type Line, type Span } from '../terminal/styled-lines.ts';
import { actionLine, truncateLines } from './format.ts';

export const MOST_LISTED = 20;
const WIDEST_FIELD = 200;
/** An image's name, tag and digest together are shorter than this. */
const LONGEST_WORD = 512;
const BEFORE_DIFFERENCE = 30;
const NOT_PRUNED = ' (no longer listed, but not pruned)';

const RESOURCE_ACTIONS = {
  created: 'would be created',
  configured: 'would be configured',
  unchanged: 'unchanged',
};

const OBJECT_ACTIONS: Partial<Record<string, Span>> = {
  create: toned('good', '+ create'),
  change: toned('warn', '~ change'),
  prune: toned('bad', '- prune '),
  keep: toned('faint', '= keep  '),
  unchanged: toned('faint', '= same  '),
  replace: toned('warn', '± replace'),
  untried: toned('faint', '? untried'),
  refused: toned('bad', '! refused'),
} satisfies Record<ObjectDryRun['action'], Span>;

function podsText(pods: ClusterPreview['pods']): string {
  const listed = (list: typeof pods): string =>
    some(list.map(({ workload, size, goals }) => `${workload} ${goals.join(' → ')} of ${size}`));
  const [sure, unsure] = [pods.filter((one) => !one.ifLabelsMatch), pods.filter((one) => one.ifLabelsMatch)];
  return [
    ...(sure.length > 0 ? [listed(sure)] : []),
    ...(unsure.length > 0
      ? [`if ${unsure.length > 1 ? 'their' : 'its'} labels match: ${listed(unsure)}`]
      : []),
  ].join('; ');
}

function clusterRow({ name, group, untouched, waits, pods, approvals }: ClusterPreview): Line[] {
  const delays = [approvals && `needs approval under ${some(approvals)}`, waits].filter(Boolean).join('; ');
  const remark = untouched ? toned('faint', 'has this revision already') : toned('warn', delays);
  return [`    ${name}${group ? ` (${group})` : ''}`, untouched ? '' : podsText(pods), remark];
}

type BatchPreview = RolloutPreview['batches'][number];

function withEveryClusterChanging(batch: BatchPreview): BatchPreview {
  return { ...batch, clusters: batch.clusters.map((cluster) => ({ ...cluster, untouched: false })) };
}

function batchLines(batch: BatchPreview, index: number, most: number): Line[] {
  const deadline = batch.deadlineMs === null ? 'no deadline' : `deadline ${formatDuration(batch.deadlineMs)}`;
  const rules = `${batchRules(batch)}, ${deadline}, ${counted(batch.maxFailures, 'failure')} tolerated`;
  return [
    ['  ', toned('strong', batchLabel(batch, index)), `: ${counted(batch.total, 'cluster')}, ${rules}`],
    ...truncateLines(align(batch.clusters.map(clusterRow)), most, '    '),
  ];
}

const valueText = (value: unknown): string => (value === undefined ? '(none)' : JSON.stringify(value));

/** For a file's text, the lines that only one side has. */
function textDiff(before: string, after: string): Line[] {
  const only = (text: string, other: string): string[] => {
    const others = new Set(other.split('\n'));
    return text.split('\n').filter((line) => !others.has(line));
  };
  return [
    ...only(before, after).map((line) => toned('bad', `          - ${line}`)),
    ...only(after, before).map((line) => toned('good', `          + ${line}`)),
  ];
}

/** The part of a long value where it starts to differ from `other`. One word, such as an image, stays whole. */
function excerpt(value: string, other: string): Line {
  const width = WIDEST_FIELD / 2;
  if (value.length <= (/\s/.test(value) ? width : LONGEST_WORD)) return value;
  const [characters, others] = [Array.from(value), Array.from(other)];
  const differsAt = characters.findIndex((character, at) => character !== others[at]);
  const from = Math.max(0, differsAt - BEFORE_DIFFERENCE);
  return clip(from > 0 ? `…${characters.slice(from).join('')}` : value, width);
}

function fieldLines({ path, before, after }: FieldChange, whole: boolean): Line[] {
  const fitted = (line: Line): Line => (whole ? line : clip(line, WIDEST_FIELD));
  const texts = typeof before === 'string' && typeof after === 'string' && `${before}${after}`.includes('\n');
  const diff = texts ? textDiff(before, after) : [];
  if (diff.length > 0) return [`        ${path}:`, ...diff].map(fitted);
  const [was, now] = [valueText(before), valueText(after)];
  const line = `        ${path}: ${was} → ${now}`;
  if (whole || line.length <= WIDEST_FIELD) return [line];
  return [[fitted(`        ${path}`), ': ', excerpt(was, now), ' → ', excerpt(now, was)]];
}

export function fieldList(fields: FieldChange[], most: number): Line[] {
  const lines = fields.flatMap((field) => fieldLines(field, most === Infinity));
  return truncateLines(lines, most, '        ');
}

export function objectLines(
  { object, action, fields }: RevisionDiff['objects'][number],
  most: number,
): Line[] {
  return [
    ['    ', OBJECT_ACTIONS[action] ?? action, ` ${object}`, action === 'keep' ? NOT_PRUNED : ''],
    ...fieldList(fields, most),
  ];
}

function configLines({ policy, why, parameters }: ConfigPreview, most: number): Line[] {
  const fields = parameters.map(({ file, name, before, after }) => ({
    path: name === file ? name : `${file}: ${name}`,
    before,
    after,
  }));
  return [`    policy ${policy}: ${why}`, ...fieldList(fields, most)];
}

function hookLine({ object, phase, wave, when, only }: HookPreview): Line {
  if (!phase) return toned('faint', `    = hook   ${object} does not run (${when})`);
  return [
    '    ',
    toned('warn', '> hook  '),
    ` ${object} (${phase}${wave === 0 ? '' : `, weight ${wave}`}${only ? `, only in an ${only}` : ''})`,
  ];
}

function dryRunLines({ clusters, objects, problem }: ClusterDryRuns, most: number): Line[] {
  const listed = objects.filter(({ action }) => action !== 'unchanged');
  const same = objects.length - listed.length;
  return [
    ['  ', toned('strong', 'Dry run'), ` in ${some(clusters, most === Infinity ? most : 5)}`],
    ...(problem ? [toned('bad', `    no answer: ${problem}`)] : []),
    ...listed.flatMap(({ object, action, fields, reason }) => [
      ['    ', OBJECT_ACTIONS[action] ?? action, ` ${object}${reason ? `: ${reason}` : ''}`],
      ...fieldList(fields, most),
    ]),
    ...(same > 0 ? [toned('faint', `    ${counted(same, 'object')} unchanged`)] : []),
  ];
}

function transitionLines(
  { clusters, from, to, objects, config, drift, variants, hooks = [] }: RevisionChange,
  most: number,
): Line[] {
  const listed = objects.filter(({ action }) => action !== 'unchanged');
  const same = drift ? 0 : objects.length - listed.length;
  const drifted = (drift ?? []).map((what) => ['    ', toned('warn', '! drift '), ` ${what}`]);
  const revisions = from === to ? `${to}, again` : from ? `${from} → ${to}` : `${to}, new`;
  return [
    [
      '  ',
      toned('strong', `Revision ${revisions}`),
      ` in ${some(clusters, most === Infinity ? most : 5)}`,
      variants?.length ? `, with ${variants.length > 1 ? 'variants' : 'variant'} ${variants.join(', ')}` : '',
    ],
    ...hooks.filter(({ phase }) => phase === 'pre').map(hookLine),
    ...listed.flatMap((object) => objectLines(object, most)),
    ...hooks.filter(({ phase }) => phase !== 'pre').map(hookLine),
    ...truncateLines(drifted, most, '    '),
    ...(same > 0 ? [toned('faint', `    ${counted(same, 'object')} unchanged`)] : []),
    ...(config ? configLines(config, most) : []),
  ];
}

function rolloutLines(rollout: RolloutPreview, most: number): Line[] {
  const { name, outcome, catchUp, triggerImages, batches, transitions, dryRuns = [] } = rollout;
  const hidden = transitions.length - most;
  const idle = transitions.length === 0 && batches.length > 0;
  return [
    '',
    [toned('strong', `Rollout ${name}`), `: ${outcome}`],
    ...Object.entries(triggerImages).map(([container, image]) =>
      toned('warn', `  A trigger's ${image} stays in force until images.${container} is edited.`),
    ),
    ...(catchUp ? ['  It is a catch-up to the last successful spec, and stops at no breakpoint.'] : []),
    ...(idle ? ['  Its next change would go like this:'] : []),
    ...batches.flatMap((batch, index) =>
      batchLines(idle ? withEveryClusterChanging(batch) : batch, index, most),
    ),
    ...transitions.slice(0, most).flatMap((transition) => transitionLines(transition, most)),
    ...(hidden > 0 ? [toned('faint', `  … ${counted(hidden, 'more revision')}; --all lists them`)] : []),
    ...dryRuns.flatMap((answer) => dryRunLines(answer, most)),
  ];
}

export function planScreen({ resources, rollouts }: Preview, all = false): Line[] {
  const most = all ? Infinity : MOST_LISTED;
  const actions = resources.map((resource) =>
    actionLine({ ...resource, action: RESOURCE_ACTIONS[resource.action] }),
  );
  return [...truncateLines(actions, most), ...rollouts.flatMap((rollout) => rolloutLines(rollout, most))];
}
