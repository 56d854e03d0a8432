// Says whether the hook knows a release of ruflo, and this Node. Run with the folder of one of
// ruflo's packages, it prints that as JSON for `doctor`, and runs none of ruflo.
'use strict';

const { existsSync, readFileSync } = require('node:fs');
const Module = require('node:module');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');

const CLI = '@claude-flow/cli';
const OLDEST = '3.39.0';
const TESTED = `${CLI} 3.42.5`;

// A function that we do not know in these modules could be a new way to write.
const ALL_FUNCTIONS = {
  'services/flywheel-transaction.js': [
    'listFlywheelReceipts', 'promoteFlywheelCandidate', 'readFlywheelReceipt',
    'readFlywheelTransactionState', 'recoverFlywheelMaterialization', 'registerFlywheelReceipt',
    'resetSequentialEvidence', 'verifyFlywheelLedger',
  ],
  'config/harness-feedback-applier.js': [
    'activeChampion', 'applyChampion', 'applyChampionParams', 'rollbackActivePolicy',
  ],
};
const NEEDED_TEXT = {
  'mcp-tools/metaharness-tools.js': 'export const metaharnessTools',
  'services/flywheel-receipt.js': 'export function createFlywheelReceipt(',
  'services/harness-flywheel.js': 'export const DEFAULT_CONFIG',
};

/** Why this Node cannot redirect ruflo's imports, or null if it can. */
function nodeProblem() {
  if (Module.registerHooks || Module.register) return null;
  return `Node ${process.versions.node} is too old for the hook. Install Node 20.6 or later.`;
}

/** Why the ruflo whose sources are at the URL `base` may not write, or null if it may. */
function releaseProblem({ base, version }) {
  if (version.localeCompare(OLDEST, 'en', { numeric: true }) < 0) {
    return `ruflo ${version} is too old: its receipts cannot be promoted. ` +
      `Install ${OLDEST} or later, such as ${TESTED}.`;
  }
  const changed = changedModules(base);
  if (changed.length === 0) return null;
  return `In ruflo ${version}, ${changed.join(' and ')} is not as the hook expects, so it may not ` +
    `write to the flywheel. Install ${TESTED}, or a newer ruflo-flywheel.`;
}

function changedModules(base) {
  const source = (name) => {
    try {
      return readFileSync(new URL(name, base), 'utf8');
    } catch {
      return '';
    }
  };
  const functionsOf = (name) =>
    [...source(name).matchAll(/^export (?:async )?function (\w+)/gm)].map((match) => match[1]);
  return [
    ...Object.keys(ALL_FUNCTIONS).filter((name) => `${functionsOf(name).sort()}` !== `${ALL_FUNCTIONS[name]}`),
    ...Object.keys(NEEDED_TEXT).filter((name) => !source(name).includes(NEEDED_TEXT[name])),
  ];
}

/** The release behind a package: the CLI is that package, is embedded in it, or is a dependency. */
function releaseBehind(folder) {
  const manifestOf = (place) => JSON.parse(readFileSync(join(place, 'package.json'), 'utf8'));
  const holders = Module.createRequire(join(folder, 'package.json')).resolve.paths(CLI);
  const cli = [folder, ...[join(folder, 'v3'), ...holders].map((holder) => join(holder, CLI))]
    .find((place) => existsSync(join(place, 'package.json')) && manifestOf(place).name === CLI);
  return cli && { base: pathToFileURL(join(cli, 'dist/src/')).href, version: manifestOf(cli).version };
}

if (require.main === module) {
  const release = releaseBehind(process.argv[2]);
  const problem = release ? nodeProblem() ?? releaseProblem(release) : `It has no ${CLI}. Install it again.`;
  console.log(JSON.stringify({ version: release?.version ?? null, problem }));
}

module.exports = { nodeProblem, releaseProblem };
