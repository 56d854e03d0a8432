// Sends imports of some of ruflo's modules to our stand-ins.
//
// A stand-in imports the module that it replaces as `ruflo:PATH`, exports all of it again, and
// overrides a few functions. It names no export in an import, so it loads under any release.
'use strict';

const { readFileSync } = require('node:fs');
const { pathToFileURL } = require('node:url');

const ORIGINAL = 'ruflo:';
const STAND_INS = {
  'config/harness-feedback-applier.js': 'applier.mjs',
  'mcp-tools/metaharness-tools.js': 'tools.mjs',
  'services/flywheel-receipt.js': 'receipt.mjs',
  'services/flywheel-transaction.js': 'transaction.mjs',
  'services/harness-flywheel-generations.js': 'daemon.mjs',
  'services/harness-flywheel-runtime.js': 'runtime.mjs',
};
const EVALUATOR = 'services/harness-flywheel.js';

const versions = new Map();
let lastRedirected;

/** The `base` URL and `version` of the ruflo that a stand-in serves, which its own URL carries. */
function releaseOf(standInUrl) {
  const { search, searchParams } = new URL(standInUrl);
  return search ? Object.fromEntries(searchParams) : lastRedirected; // `require` drops the query.
}

/** Resolves a stand-in's import of one of ruflo's own modules. Undefined for any other import. */
function originalOf(specifier, { parentURL }) {
  if (!specifier.startsWith(ORIGINAL)) return undefined;
  const { base } = releaseOf(parentURL);
  return { url: base + specifier.slice(ORIGINAL.length), format: 'module', shortCircuit: true };
}

/** Replaces a resolved import by its stand-in, if it has one. */
function redirect(resolved, { parentURL }) {
  const [, base, name] = /^(file:.*\/dist\/src\/)([^?#]*)/.exec(resolved.url) ?? [];
  const standIn = STAND_INS[name];
  const version = standIn && rufloVersion(base);
  if (!version) return resolved;
  // Only the evaluator's receipts need mending. Elsewhere ruflo's library stays as it is.
  if (standIn === 'receipt.mjs' && parentURL !== base + EVALUATOR) return resolved;
  const url = new URL(standIn, pathToFileURL(__filename));
  lastRedirected = { base, version };
  url.search = new URLSearchParams(lastRedirected);
  return { url: url.href, format: 'module', shortCircuit: true };
}

/** The version of the ruflo whose sources are at `base`, or null if they are another package's. */
function rufloVersion(base) {
  if (!versions.has(base)) {
    let manifest = {};
    try {
      manifest = JSON.parse(readFileSync(new URL('../../package.json', base), 'utf8'));
    } catch {
      // No package, so not ruflo.
    }
    versions.set(base, manifest.name === '@claude-flow/cli' ? manifest.version : null);
  }
  return versions.get(base);
}

module.exports = { originalOf, redirect, releaseOf };
