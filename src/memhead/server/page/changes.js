// This tab's changes to the model: saved in order in the background, undone and redone.
//
// An action has a `name` and `apply()`, which adds the numbers that it gets in the history to its
// `changes`. Undo takes back just those, unless it has a `revert()` of its own, so another tab's
// work is never touched. `begin()` and `end()` show it on the page before it is saved.

import { call } from "./api.js";
import { painted } from "./dom.js";
import { withdraw } from "./job.js";
import { model, refreshModel } from "./model.js";

const RETRY_MS = 2000;

export const changes = {
  done: [],
  undone: [],
  waiting: 0,
  /** Whether the server cannot save just now. The banner at the top says why. */
  isBlocked: false,
  /** Whether the last one to end was refused. */
  wasRefused: false,
  message: "",
  onchange: () => {},
};

let last = Promise.resolve();
let lastUndo = Promise.resolve();

function note(values) {
  Object.assign(changes, values).onchange();
}

async function persist(task) {
  for (;;) {
    try {
      return await task();
    } catch (error) {
      if (!error.isPassing) throw error;
      note({ isBlocked: true });
      refreshModel();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** Run a task after all earlier ones, and again for as long as the server is away. */
export function inTurn(task) {
  note({ waiting: changes.waiting + 1 });
  const result = Promise.all([last, painted()]).then(async () => {
    let wasRefused = true;
    try {
      await persist(task);
      wasRefused = false;
    } finally {
      model.version++;
      await refreshModel();
      if (changes.waiting === 1) model.coming.clear();
      note({ waiting: changes.waiting - 1, isBlocked: false, wasRefused });
    }
  });
  last = result.catch(() => {});
  return result;
}

async function run(action, message) {
  action.changes ??= [];
  action.begin?.();
  changes.done.push(action);
  note({ message });
  try {
    await inTurn(() => action.apply());
  } catch (error) {
    if (!action.changes.length) changes.done = changes.done.filter((it) => it !== action);
    note({ message: `Not saved: ${action.name}.` });
    throw error;
  } finally {
    action.end?.();
  }
}

export function perform(action) {
  changes.undone = [];
  return run(action, `${action.name}.`);
}

/** Take one change of the history back, whoever made it. */
export async function takeBack(change) {
  await call(`undo?change=${change}`, {});
  withdraw(new Set([change]));
  for (const action of changes.done.filter((it) => it.changes.includes(change))) {
    action.changes = action.changes.filter((it) => it !== change);
    if (!action.changes.length) changes.done = changes.done.filter((it) => it !== action);
  }
}

export function undo() {
  const result = undoLast();
  lastUndo = Promise.allSettled([lastUndo, result]);
  return result;
}

async function undoLast() {
  const action = changes.done.pop();
  if (!action) return note({ message: "There is nothing of yours to undo. Upkeep has the whole history." });
  try {
    await inTurn(async () => {
      if (action.revert) return action.revert();
      for (; action.changes.length; action.changes.pop()) await takeBack(action.changes.at(-1));
    });
  } catch (error) {
    throw new Error(`Not undone: ${action.name}. ${error.message}`);
  }
  action.afterUndo?.();
  changes.undone.push(action);
  note({ message: `Undone: ${action.name}.` });
}

export async function redo() {
  await lastUndo; // One that is still being saved is the one to redo.
  const action = changes.undone.pop();
  if (action) await run(action, `Redone: ${action.name}.`);
}

/** For a change with no way back. */
export async function performForGood(name, task) {
  await inTurn(task);
  note({ done: [], undone: [], message: `${name}.` });
}

export const announce = (message) => note({ message });
