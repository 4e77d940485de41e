// The order in which a job's rows are shown. The next few are always at hand, with their answers,
// so that going on never waits for the server.

import { MOST_CHOICES } from "./picker.js";

const ROWS_AHEAD = 10;
const MOST_STEPS_BACK = 500;

export class Queue {
  upcoming = [];

  constructor(job) {
    this.job = job;
    /** The rows that were shown, and the place of the present one. Past the end, none is left. */
    this.trail = job.place?.trail ?? [];
    this.at = job.place?.at ?? 0;
    this.skipped = new Set(job.place?.skipped);
  }

  get current() {
    return this.trail[this.at];
  }

  get nSkipped() {
    return [...this.skipped].filter((row) => !this.job.decisionOf(row)).length;
  }

  get isRunningLow() {
    return this.upcoming.filter((row) => this.isOpen(row)).length <= ROWS_AHEAD / 2;
  }

  isOpen(row) {
    return !this.job.decisionOf(row) && !this.skipped.has(row) && !this.job.problemOf(row);
  }

  /** Ask the model, as it now is, which rows would teach it most. */
  async reorder() {
    const { job } = this;
    const labelled = job.inbox.had(job.decided);
    const unusable = [...job.rows.keys()].filter((row) => job.rows[row].problem);
    // The row on screen is about to be labelled, so rows like it can wait.
    const shown = this.current === undefined ? [] : job.inbox.had([this.current]);
    const skipped = job.inbox.had([...this.skipped, ...unusable]);
    const found = await job.inbox.ask("next", { labelled: [...labelled, ...shown], skipped, count: ROWS_AHEAD });
    if (!found) return;
    await job.inbox.predict(found.rows, { top: MOST_CHOICES });
    this.upcoming = found.rows;
  }

  /** Go to the next row that needs a label. */
  advance() {
    const isNext = (row) => row !== this.current && this.isOpen(row);
    const waiting = this.trail.slice(this.at + 1);
    const row = waiting.find(isNext) ?? this.upcoming.find(isNext) ?? [...this.job.rows.keys()].find(isNext);
    if (row === undefined) this.#moveTo(this.trail.length);
    else if (waiting.includes(row)) this.#moveTo(this.trail.lastIndexOf(row));
    else this.jump(row);
  }

  skip() {
    if (this.current === undefined) return;
    if (!this.job.decisionOf(this.current)) this.skipped.add(this.current);
    if (this.at + 1 < this.trail.length) this.#moveTo(this.at + 1);
    else this.advance();
  }

  previous() {
    this.#moveTo(Math.max(0, this.at - 1));
  }

  /** A row that was shown before is found where it was, so that the rows after it follow again. */
  jump(row) {
    this.skipped.delete(row);
    if (!this.trail.includes(row)) this.trail = [...this.trail.slice(-MOST_STEPS_BACK), row];
    this.#moveTo(this.trail.lastIndexOf(row));
  }

  unskip() {
    this.skipped.clear();
    this.advance();
  }

  #moveTo(at) {
    this.at = at;
    this.job.put([["place", 0, { trail: this.trail, at, skipped: [...this.skipped] }]]);
  }
}
