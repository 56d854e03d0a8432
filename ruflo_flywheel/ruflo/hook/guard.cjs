// Makes ruflo's own writes to the pointer of one of our projects fail, whichever code tries them.
// The pointer's read-only mode does the same, but not for root.
'use strict';

const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { dirname } = require('node:path');
const { isOurs } = require('./project.cjs');

const POINTER = /\.claude-flow[\\/]harness-active-policy\.json$/;

function refusePointer(path) {
  if (typeof path === 'string' && POINTER.test(path) && isOurs(dirname(dirname(path)))) {
    throw new Error('only ruflo-flywheel changes what is served in this project');
  }
}

function guardPointer() {
  // Each function that can replace a file, and which of its arguments names that file.
  for (const [name, position] of [['writeFile', 0], ['rename', 1], ['copyFile', 1]]) {
    const blocking = fs[`${name}Sync`];
    const promising = fs.promises[name];
    fs[`${name}Sync`] = (...given) => {
      refusePointer(given[position]);
      return blocking(...given);
    };
    fs.promises[name] = async (...given) => {
      refusePointer(given[position]);
      return promising(...given);
    };
  }
  syncBuiltinESMExports();
}

module.exports = { guardPointer };
