// Stands in for ruflo's config/harness-feedback-applier.js. Only Python writes the pointer.
import * as original from 'ruflo:config/harness-feedback-applier.js';
import { byProject } from './project.cjs';
import { call, warn } from './python.cjs';

export * from 'ruflo:config/harness-feedback-applier.js';

function notApplied(what) {
  return `${what} was not applied: under ruflo-flywheel, ` +
    'only `promote` and `ruflo-flywheel rollback` change what is served.';
}

// Every ruflo command calls this as it starts, so it prints nothing.
export const applyChampion = byProject(original.applyChampion, () => (
  { applied: false, reason: notApplied('The champion that ships with ruflo') }
));

// ruflo discards what the next two return, so their reasons are printed too.
export const applyChampionParams = byProject(original.applyChampionParams, () => {
  const legacy = process.env.RUFLO_FLYWHEEL_LEGACY_APPLY === '1';
  const what = legacy ? 'RUFLO_FLYWHEEL_LEGACY_APPLY' : "ruflo's own promotion";
  return { applied: false, reason: warn(notApplied(what)) };
});

export const rollbackActivePolicy = byProject(original.rollbackActivePolicy, () => (
  { applied: false, reason: warn(notApplied("ruflo's own drift rollback")) }
));

export const activeChampion = byProject(original.activeChampion, (project) => (
  call('champion', project) ?? original.activeChampion(project)
));
