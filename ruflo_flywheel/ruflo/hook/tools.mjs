// Stands in for ruflo's mcp-tools/metaharness-tools.js, whose tool would sign with any key file that
// a model names. A key that the store trusts would let the model promote on its own.
import { resolve } from 'node:path';
import * as original from 'ruflo:mcp-tools/metaharness-tools.js';
import { findProject } from './project.cjs';

export * from 'ruflo:mcp-tools/metaharness-tools.js';

const NOT_GIVEN = 'This server was not given that key, so nothing was run. To let it sign, the person ' +
  "sets RUFLO_FLYWHEEL_SIGNING_KEY to the key's file in its environment, and restarts it.";

function namesForbiddenKey({ operation, privateKeyPath, projectRoot }) {
  if (String(operation) !== 'run' || !privateKeyPath) return false;
  const given = process.env.RUFLO_FLYWHEEL_SIGNING_KEY;
  if (given && resolve(given) === resolve(String(privateKeyPath))) return false;
  // The server's own project counts too, or a model could have another project's receipt signed.
  const folders = ['.', process.env.CLAUDE_FLOW_CWD, projectRoot];
  return folders.some((folder) => folder && findProject(String(folder)));
}

function guarded(tool) {
  const refusal = { success: false, data: { reason: NOT_GIVEN }, degraded: false, exitCode: 2 };
  const handler = async (input, ...rest) => (
    namesForbiddenKey(input) ? refusal : tool.handler(input, ...rest)
  );
  return { ...tool, handler };
}

export const metaharnessTools = original.metaharnessTools?.map(
  (tool) => (tool.name === 'metaharness_flywheel' ? guarded(tool) : tool),
);
