// How the modules tell each other of changes.

import { isShown } from "./dom.js";

function createSignal() {
  const listeners = [];
  return {
    on: (listener) => listeners.push(listener),
    emit: (...given) => listeners.forEach((listener) => listener(...given)),
  };
}

export const modelChanged = createSignal();
export const outboxChanged = createSignal();
/** It carries the step of the history that this tab has undone. */
export const stepUndone = createSignal();
/** Sooner than that, it carries the id of the one row that the step taught, if that is known. */
export const undoAsked = createSignal();
export const screenChanged = createSignal();
/** Each of these two carries the job. The second says that the server has read more of its rows. */
export const jobChanged = createSignal();
export const rowsRead = createSignal();

/** Keep what is on screen in step with the model. What is hidden catches up when it appears. */
export function whileShown(node, action) {
  for (const signal of [modelChanged, screenChanged]) signal.on(() => isShown(node) && action());
}

/** One run at a time. All calls during a run share one more run after it. */
export function coalesced(action) {
  let last = Promise.resolve();
  let waiting = null;
  return () => {
    waiting ??= last.then(() => {
      waiting = null;
      return action();
    });
    last = waiting.catch(() => {});
    return waiting;
  };
}
