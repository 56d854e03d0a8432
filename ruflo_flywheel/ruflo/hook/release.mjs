// Decides whether this release of ruflo may write to the flywheel. Every release may read it.
import { readFileSync } from 'node:fs';
import { fail } from './python.cjs';
import { releaseOf } from './redirect.cjs';

const OLDEST = '3.39.0';
const TESTED = '@claude-flow/cli 3.42.5';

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
  'services/flywheel-receipt.js': 'export function createFlywheelReceipt(',
  'services/harness-flywheel.js': 'export const DEFAULT_CONFIG',
};

/** Fails unless the ruflo that the stand-in at `standInUrl` serves is one that we know. */
export function requireKnownRelease(standInUrl) {
  const { base, version } = releaseOf(standInUrl);
  if (version.localeCompare(OLDEST, 'en', { numeric: true }) < 0) {
    fail(`ruflo ${version} is too old: its receipts cannot be promoted. ` +
      `Install ${OLDEST} or later, such as ${TESTED}.`, 2);
  }
  const changed = changedModules(base);
  if (changed.length > 0) {
    fail(`In ruflo ${version}, ${changed.join(' and ')} is not as the hook expects, so it may not ` +
      `write to the flywheel. Install ${TESTED}, or a newer ruflo-flywheel.`, 2);
  }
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
