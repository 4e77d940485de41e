// The changes that the server has yet to answer. They outlast a reload, and any tab may send them.

import { Store } from "./store.js";
import { byName } from "./words.js";

let [store, nAdded] = [null, 0];

export const outbox = {
  /** Oldest first. Each has its `name`, its request's `body`, and any `rows` with `id` and `labels`. */
  changes: [],
  /** By id, the labels that are on their way. */
  labels: new Map(),
  /** Their names, in the order of the changes. */
  names: [],

  /** Resolves to those that were left over. */
  async open(scope) {
    store = new Store(`${scope} outbox`);
    return (await store.read()).map(([, , change]) => change);
  },

  /** One that is asked for in a dialog is not kept: it ends with that dialog. */
  add(change, { isKept }) {
    this.changes.push(change);
    if (isKept && !change.place) {
      change.place = `${Date.now()} ${String(nAdded++).padStart(9, "0")} ${change.body.key}`;
      store.write([["change", change.place, change]]);
    }
    this.reckon();
  },

  remove(change) {
    this.changes = this.changes.filter((it) => it !== change);
    if (change.place) store.remove("change", change.place);
    this.reckon();
  },

  reckon() {
    const turns = new Map(this.changes.map(({ body }) => [body.step, body.kind]));
    const standing = this.changes.filter(({ body }) => turns.get(body.key) !== "undo");
    this.labels = new Map(standing.flatMap(({ rows }) => rows ?? []).map(({ id, labels }) => [id, labels]));
    const namesIn = (rows = []) => [...new Set(rows.flatMap((it) => it.labels))].sort(byName);
    this.names = [...new Set(standing.flatMap(({ rows }) => namesIn(rows)))];
  },
};
