// The open file's work, kept in the browser's IndexedDB and shared with its other tabs.
//
// Each row's marks are a record of their own, so two tabs never overwrite each other's.

const finished = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

export class Store {
  /** Set once a write has failed, as it does when the disk is full. */
  isBroken = false;
  /** Called with another tab's entries, or with null if it has put another job in. */
  onchange = () => {};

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

  /** Returns entries, which are [kind, number, value], in that order. */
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
    try {
      const transaction = (await this.database).transaction("work", "readwrite");
      const work = transaction.objectStore("work");
      if (replaces) work.delete(this.range);
      for (const entry of entries) work.put(entry, [this.scope, entry[0], entry[1]]);
      await finished(transaction);
      this.channel.postMessage(replaces ? null : entries);
    } catch {
      this.isBroken = true;
    }
  }
}
