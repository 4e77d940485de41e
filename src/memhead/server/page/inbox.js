// A job's rows in the server's memory, where they are encoded once, and the answers to them.

import { call, sendSome, upload, withoutCode } from "./api.js";
import { showingDownloads } from "./encoder-progress.js";
import { model } from "./model.js";
import { coalesced, jobChanged, rowsRead } from "./signals.js";

const PHOTOS_AT_ONCE = 8;
const ROWS_AT_ONCE = 250;
const ANSWERS_AT_ONCE = 2500;
/** The server has lost the rows, since it was restarted or needed the room. */
const LOST = 409;

export class Inbox {
  /** How many of the job's rows the server has. */
  size = 0;
  problems = new Map();
  /** Each is a prediction, with the `version` of the model that gave it. */
  answers = new Map();
  /** Why the last attempt to send rows failed. */
  failure = null;
  isClosed = false;

  constructor(job) {
    this.job = job;
    this.path = `inboxes/${job.id}`;
    /** Send the rows that the server lacks, in order. */
    this.fill = coalesced(() => this.#fill());
  }

  async #fill() {
    try {
      this.failure = null;
      this.#note(await call(this.path));
      while (this.size < this.job.rows.length && !this.isClosed && this.job.fitsModel) {
        await showingDownloads(this.#sendNext()).catch(async (error) => {
          if (error.status !== LOST) throw error;
          this.#note(await call(this.path));
        });
      }
    } catch (error) {
      this.failure = error;
      jobChanged.emit(this.job);
    }
  }

  async #sendNext() {
    const { job, size: start } = this;
    const length = Math.min(job.isPhotos ? PHOTOS_AT_ONCE : ROWS_AT_ONCE, job.rows.length - start);
    const next = Array.from({ length }, (_, offset) => start + offset);
    await sendSome(next, (row) => job.sizeOf(row), async (rows) => {
      if (job.isPhotos) return this.#sendPhotos(rows);
      try {
        this.#note(await call(`${this.path}?start=${start}`, this.#bodyOf(rows)));
      } catch (error) {
        // One row that is refused, such as a number that reads two ways, must not block the next.
        const isItsOwn = [400, 413].includes(error.status) && model.takes && rows.length === 1;
        if (!isItsOwn || job.rows[start].problem) throw error;
        job.setAside(start, error.message.replace(/\.$/, ""));
      }
    });
  }

  #bodyOf(rows) {
    const cells = rows.map((row) => this.job.cellsOf(row));
    if (this.job.isOneText) return { texts: cells.flatMap(Object.values) };
    return { rows: cells, columns: model.takes ? {} : this.job.kinds };
  }

  /** A photo that cannot be sent goes as an empty file, so that the later ones keep their numbers. */
  async #sendPhotos(rows) {
    const { job } = this;
    for (const row of rows) {
      await job.rows[row].file.slice(0, 1).arrayBuffer().catch(() => job.setAside(row, "it cannot be opened"));
    }
    const files = rows.map((row) => (job.rows[row].problem ? new File([], "none") : job.rows[row].file));
    try {
      const found = await call(`${this.path}/images?start=${rows[0]}`, await upload("images", files));
      const made = found.thumbnails.map((it, at) => it && ["thumbnail", rows[at], `data:image/jpeg;base64,${it}`]);
      job.put(made.filter(Boolean));
      this.#note(found);
    } catch (error) {
      if (error.status !== 413 || rows.length > 1 || !files[0].size) throw error;
      job.setAside(rows[0], "it is too large for the proxy in front of the server");
    }
  }

  #note({ rows, problems }) {
    this.size = rows;
    const found = Object.entries(problems).map(([row, why]) => [Number(row), withoutCode(why)]);
    if (String(found) !== String([...this.problems])) this.problems = new Map(found);
    jobChanged.emit(this.job);
    rowsRead.emit(this.job);
  }

  /** Those of the rows that can be asked about so far. */
  had(rows) {
    return rows.filter((row) => row < this.size);
  }

  /** Resolves to null if the rows must be sent again. `rowsRead` then says when to ask anew. */
  async ask(route, body) {
    if (!this.size || this.isClosed || !this.job.fitsModel) return null;
    try {
      return await call(`${this.path}/${route}`, body);
    } catch (error) {
      if (error.status !== LOST) throw error;
      this.size = 0;
      this.fill();
      return null;
    }
  }

  answerOf(row) {
    const answer = this.answers.get(row);
    // An earlier one serves until the next comes, unless a label in it has gone since.
    const isSound = answer && (answer.labels ?? [answer]).every((it) => model.counts.has(it.label));
    return isSound && model.counts.size ? answer : undefined;
  }

  async predict(wanted, options) {
    const { version } = model;
    const rows = this.had(wanted).filter((row) => !this.job.problemOf(row));
    const found = rows.length && model.counts.size && (await this.ask("predict", { rows, ...options }));
    if (!found) return;
    for (const [at, answer] of found.predictions.entries()) {
      const known = this.answers.get(rows[at]);
      const isBetter = !known || known.version < version || (known.version === version && !known.explanation);
      if (isBetter) this.answers.set(rows[at], { ...answer, version });
    }
    jobChanged.emit(this.job);
  }

  /** Bring the answers of all rows up to date, as far as the server has the rows. */
  async predictAll() {
    const stale = this.job.usable.filter((row) => this.answers.get(row)?.version !== model.version);
    for (let start = 0; start < stale.length; start += ANSWERS_AT_ONCE) {
      await this.predict(stale.slice(start, start + ANSWERS_AT_ONCE), { top: 1 });
    }
  }

  /** Also take the rows out of the server's memory. If that fails, they only stay a while longer. */
  close() {
    this.isClosed = true;
    call(this.path, undefined, { method: "DELETE", keepalive: true }).catch(() => {});
  }
}
