// Synchronous calls to one Python process, which a worker thread keeps while this thread waits.
'use strict';

const { writeSync } = require('node:fs');
const { MessageChannel, Worker, receiveMessageOnPort } = require('node:worker_threads');

const PATIENCE_MS = 600_000;

let relay;
let failureCode = 0;

/** Starts Python, unless it runs. With `verifies`, it loads what a promotion needs straight away. */
function start({ verifies = false } = {}) {
  if (relay) return;
  const { port1: port, port2 } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  new Worker(require.resolve('./relay.cjs'), {
    workerData: { port: port2, answered, verifies, env: { ...process.env } },
    transferList: [port2],
    env: {}, // The relay itself needs no hook.
    execArgv: [],
  }).unref();
  relay = { port, answered };
}

/** Runs one operation of the package `bridge` on the project at `root`, and returns its value. */
function call(operation, root, given = {}) {
  start();
  const { port, answered } = relay;
  Atomics.store(answered, 0, 0);
  port.postMessage(JSON.stringify({ operation, root, given }));
  if (Atomics.wait(answered, 0, 0, PATIENCE_MS) === 'timed-out') {
    relay = undefined; // Its late answer must not be taken for the next call's.
    fail('Python did not answer. Repeating the command is safe.', 4);
  }
  const answer = JSON.parse(receiveMessageOnPort(port).message);
  if (answer.reason) fail(answer.reason, answer.exitCode);
  return answer.value;
}

/** Prints one line to standard error, and returns the message as it was printed. */
function warn(message) {
  const line = message.replace(/\p{Cc}/gu, ' ');
  writeSync(2, `ruflo-flywheel: ${line}\n`);
  return line;
}

/** Stops the operation, and makes ruflo exit with `exitCode` when it ends. */
function fail(reason, exitCode) {
  // ruflo swallows some errors, and exits 0 on any that has a `code`.
  if (!failureCode) process.on('exit', () => { process.exitCode = failureCode; });
  failureCode = exitCode;
  throw new Error(`ruflo-flywheel stopped this operation: ${warn(reason)}`);
}

module.exports = { call, fail, start, warn };
