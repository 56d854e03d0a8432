// Tells the projects that have a store from those that are left to ruflo.
'use strict';

const { existsSync, lstatSync, readFileSync } = require('node:fs');
const { dirname, join, resolve } = require('node:path');

// What `ruflo init` writes, and ruflo's own store.
const RUFLO_MARKERS = ['.claude-flow/config.yaml', '.claude-flow/flywheel-v1'];

/** Whether this very folder is ours. A fence without a store means that the store was lost. */
function isOurs(folder) {
  if (existsSync(join(folder, '.ruflo-flywheel')) || namesRemoteStore(folder)) return true;
  try {
    return lstatSync(join(folder, '.claude-flow/flywheel-v1/transaction-state.lock')).isSymbolicLink();
  } catch {
    return false;
  }
}

/** Whether a checkout's `flywheel.toml` gives a remote outside any table. Python fetches it. */
function namesRemoteStore(folder) {
  const [unnamed] = textOf(join(folder, 'flywheel.toml')).split(/^\s*\[policies/m);
  return /^\s*remote\s*=/m.test(unnamed);
}

function isGitWorktree(folder) {
  return /^gitdir: .*\/worktrees\//.test(textOf(join(folder, '.git')));
}

function textOf(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return ''; // It is missing, or a folder.
  }
}

/** The nearest project of ours from `start` upwards, or null if a separate project comes first. */
function findProject(start) {
  for (let folder = resolve(start); ; folder = dirname(folder)) {
    if (isOurs(folder)) return folder;
    const isRuflos = RUFLO_MARKERS.some((marker) => existsSync(join(folder, marker)));
    if (isRuflos || isGitWorktree(folder) || folder === dirname(folder)) return null;
  }
}

/** A function of a project root that runs `ours` in a project with a store, and else ruflo's own. */
function byProject(theirs, ours) {
  return (root, ...rest) => {
    const project = findProject(root);
    return project ? ours(project, ...rest) : theirs(root, ...rest);
  };
}

module.exports = { byProject, findProject, isOurs };
