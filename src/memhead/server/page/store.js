// Entries that the browser keeps in IndexedDB, and shares with its other tabs.

const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

export class Store {
  /** Set once a write has failed, as it does when the disk is full, until all is replaced. */
  isBroken = false;
  /** Called with another tab's entries, or with null if it has replaced them all. */
  onchange = () => {};
  onbreak = () => {};

  constructor(scope) {
    this.scope = scope;
    this.range = IDBKeyRange.bound([scope], [scope, []]);
    this.database = (async () => {
      const opening = indexedDB.open("memhead", 1);
      opening.onupgradeneeded = () => opening.result.createObjectStore("work");
      return finished(opening);
    })();
    this.channel = new BroadcastChannel(`memhead ${scope}`);
    this.channel.onmessage = ({ data }) => this.onchange(data);
  }

  /** Returns entries, which are [kind, place, value], in that order. */
  async read() {
    try {
      const work = (await this.database).transaction("work").objectStore("work");
      return await finished(work.getAll(this.range));
    } catch {
      this.isBroken = true;
      return [];
    }
  }

  async write(entries, { replaces = false } = {}) {
    if (replaces) this.isBroken = false;
    const isWritten = await this.#change((work) => {
      if (replaces) work.delete(this.range);
      for (const entry of entries) work.put(entry, [this.scope, entry[0], entry[1]]);
    });
    if (isWritten) return this.channel.postMessage(replaces ? null : entries);
    this.isBroken = true;
    this.onbreak();
    // What was to be replaced must not come back after a reload.
    if (replaces) await this.#change((work) => work.delete(this.range));
  }

  remove(kind, place) {
    return this.#change((work) => work.delete([this.scope, kind, place]));
  }

  async #change(edit) {
    try {
      const transaction = (await this.database).transaction("work", "readwrite");
      edit(transaction.objectStore("work"));
      await finished(transaction);
      return true;
    } catch {
      return false;
    }
  }
}
