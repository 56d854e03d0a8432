// Reads the policy that ruflo-flywheel serves, and verifies that the store's ledger key committed
// it. It needs only Node, so copy it into your project. journal_format.md describes the two files.

import { createHash, createPublicKey, verify } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const HEAD_DOMAIN = 'ruflo/flywheel-ledger-head/v1\0';
const KEY_PREFIX = 'ed25519:';

/**
 * Read the served policy, or throw an Error whose `code` is `nothing_served` or `unproven_policy`.
 *
 * @param {string} projectRoot The folder of the store, or the one that a follower serves into.
 * @param {object} options
 * @param {string | Buffer | Array<string | Buffer>} options.ledgerPublicKey The store's first ledger
 *   key, as PEM text or a key ID, and any key that replaced a lost one.
 * @param {string} [options.name] The policy's name, in a project that has several.
 * @returns {{params: object, paramsText: string, servingEpoch: number, championRef: string,
 *   lineageId: string}} `paramsText` keeps what JavaScript cannot, such as a 64-bit integer.
 */
export function readServedPolicy(projectRoot, { ledgerPublicKey, name } = {}) {
  const pins = [ledgerPublicKey ?? []].flat().map(keyId);
  if (pins.length === 0) throw new TypeError("Give the store's first key as ledgerPublicKey.");
  const stem = join(projectRoot, '.claude-flow', `harness-active-policy${name ? `-${name}` : ''}`);
  let pointer = readIfThere(`${stem}.json`);
  // A writer may replace both files between the two reads, so a new pointer gets a new try.
  for (let earlier; pointer !== earlier; pointer = readIfThere(`${stem}.json`)) {
    const served = proven(pointer, readIfThere(`${stem}.proof.json`), pins);
    if (served) return served;
    earlier = pointer;
  }
  if (pointer === null) throw failure('nothing_served', `${stem}.json does not exist.`);
  throw failure('unproven_policy', `Nothing shows that a pinned key committed ${stem}.json.`);
}

/** Return what a pointer serves if a head of the proof vouches for it, or else null. */
function proven(pointerText, proofText, pins) {
  try {
    const { servingEpoch, championRef, lineageId } = JSON.parse(pointerText);
    const { heads, rotations } = JSON.parse(proofText);
    const paramsText = exactParams(pointerText);
    const policyId = `sha256:${createHash('sha256').update(paramsText).digest('hex')}`;
    const vouches = (head) =>
      head.policyId === policyId &&
      head.state.servingEpoch === servingEpoch &&
      head.state.activeChampionRef === championRef &&
      head.state.lineageId === lineageId &&
      keysFrom(pins, rotations, lineageId).has(head.ledgerKey) &&
      isSignedBy(head, head.ledgerKey);
    if (!heads.some(vouches)) return null;
    return { params: JSON.parse(paramsText), paramsText, servingEpoch, championRef, lineageId };
  } catch {
    return null; // Files of any other shape prove nothing.
  }
}

/** Cut the policy's exact text out of a pointer, whose members are sorted. */
function exactParams(pointerText) {
  const start = pointerText.indexOf(',"params":') + ',"params":'.length;
  const text = pointerText.slice(start, pointerText.lastIndexOf(',"previous":'));
  // An epoch of release 1.0 spells a small number 0.00001 or 1e-7, and the exact text 1e-05.
  return text.replace(/"(?:[^"\\]|\\.)*"|[-\d][-+.e\d]*/g, (token) =>
    /^-?0\.0000|^[^"]*e-\d$/.test(token)
      ? Number(token).toExponential().replace(/-(\d)$/, '-0$1')
      : token,
  );
}

/** Return the pins, and each key that one of them handed on to. */
function keysFrom(pins, rotations, lineageId) {
  const keys = new Set(pins);
  for (const rotation of rotations) {
    const isOurs = rotation.state.lineageId === lineageId;
    if (isOurs && [...keys].some((key) => isSignedBy(rotation, key))) keys.add(rotation.ledgerKey);
  }
  return keys;
}

function isSignedBy({ signatures, ...body }, id) {
  if (!Object.hasOwn(signatures, id)) return false;
  const x = Buffer.from(id.slice(KEY_PREFIX.length), 'hex').toString('base64url');
  const key = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
  const signed = Buffer.from(HEAD_DOMAIN + canonical(body));
  return verify(null, signed, key, Buffer.from(signatures[id], 'base64'));
}

/** Write a head as RFC 8785 does. It has objects, strings, integers and nulls, and no list. */
function canonical(value) {
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  const members = Object.keys(value).sort();
  return `{${members.map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`)}}`;
}

function keyId(key) {
  if (String(key).startsWith(KEY_PREFIX)) return String(key).trim();
  const { crv, x } = createPublicKey(key).export({ format: 'jwk' });
  if (crv !== 'Ed25519') throw new TypeError('ledgerPublicKey must be an Ed25519 key.');
  return KEY_PREFIX + Buffer.from(x, 'base64url').toString('hex');
}

function readIfThere(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (error.code === 'ENOENT') return null;
    throw error;
  }
}

function failure(code, message) {
  return Object.assign(new Error(message), { code });
}
