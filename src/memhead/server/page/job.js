// Rows to label: a file, some photos, or what was typed. Their labels are the model's, by their ids.

import { randomKey } from "./ids.js";
import { Inbox } from "./inbox.js";
import { mayBeAbsent, model, refreshModel, watchRows } from "./model.js";
import { outbox } from "./outbox.js";
import { jobChanged } from "./signals.js";

/** The open jobs: what was tried, and the file that is worked through. */
export const jobs = { tried: null, file: null };

export const PHOTOS = { columns: [{ title: "file" }], reads: [{ name: "input", kind: "image", at: 0 }] };

const openJobs = () => Object.values(jobs).filter(Boolean);

watchRows(() => openJobs().flatMap((job) => job.rows.map((it) => it.id)));

/** The open job that has an example, and its row there. */
export function rowOfExample(id) {
  const job = openJobs().find((it) => it.rowOf(id) !== undefined);
  return job && { job, row: job.rowOf(id) };
}

export class Job {
  /** Each has its `id` and `cells`, and may have a `problem`. Some also have a `file`, and the `batch` they came in. */
  rows = [];
  thumbnails = new Map();
  /** Files that never became rows, as [name, why]. */
  leftOut = [];
  /** Where the user is in it. The queue keeps this. */
  place = null;
  /** Whether it waits for its labels, or for those of its file to be taught. The first row waits too. */
  isOpening = false;
  #usable = {};
  #index = {};

  /** `reads` names the model's inputs, each with its `kind`, the column that it is `at`, and any `decimal` mark. */
  constructor({ name, columns, reads, note = "", id = randomKey() }, store = null) {
    Object.assign(this, { name, columns, reads, note, id, store });
    this.inbox = new Inbox(this);
  }

  static restored(entries, store) {
    const own = entries.find(([kind]) => kind === "job");
    if (!own) return null;
    const job = new Job(own[2], store);
    job.take(entries);
    // An earlier release gave a row no id, but noted that of its example.
    const marks = new Map(entries.filter(([kind]) => kind === "marks").map(([, row, all]) => [row, all.at(-1)?.id]));
    job.rows = job.rows.map((it, row) => (it.id ? it : { ...it, id: marks.get(row) ?? `${job.id}-${row}` }));
    return job;
  }

  /** Take in entries of the store. */
  take(entries) {
    for (const [kind, at, value] of entries) {
      if (kind === "rows") this.rows = this.rows.slice(0, at).concat(value, this.rows.slice(at + value.length));
      if (kind === "set aside") this.rows = this.rows.with(at, { ...this.rows[at], problem: value });
      if (kind === "thumbnail") this.thumbnails.set(at, value);
      if (kind === "left out") this.leftOut = value;
      if (kind === "place") this.place = value;
    }
    jobChanged.emit(this);
  }

  put(entries) {
    this.take(entries);
    if (!this.store?.isBroken) this.store?.write(entries);
  }

  /** Make this the store's job. */
  keep() {
    const { name, columns, reads, note, id } = this;
    return this.store.write([["job", 0, { name, columns, reads, note, id }], ["rows", 0, this.rows]], { replaces: true });
  }

  /** Rows that it has already are not added again. Returns the number of each that was given. */
  add(rows, leftOut = []) {
    const batch = this.rows.length;
    const unique = new Map(rows.toReversed().map((it) => [it.id, it]));
    const news = rows.filter((it) => unique.get(it.id) === it && this.rowOf(it.id) === undefined);
    const copies = rows.filter((it) => unique.get(it.id) !== it).map((it) => [it.cells[0], `it is a copy of ${unique.get(it.id).cells[0]}`]);
    const aside = new Map([...this.leftOut, ...leftOut, ...copies]);
    this.put([...(news.length ? [["rows", batch, news.map((it) => ({ ...it, batch }))]] : []), ["left out", 0, [...aside]]]);
    refreshModel();
    return [...new Set(rows.map((it) => this.rowOf(it.id)))];
  }

  get isPhotos() {
    return this.reads[0].kind === "image";
  }

  get noun() {
    return this.isPhotos ? "photo" : "row";
  }

  get isOneText() {
    return this.reads.length === 1 && this.reads[0].kind === "text";
  }

  /** A job that was begun on an empty model may not suit what that has been taught since. */
  get fitsModel() {
    if (!model.takes) return true;
    if (this.isPhotos) return model.takes === "photos";
    const needed = model.columns.filter((it) => !mayBeAbsent(it));
    if (this.isOneText) return needed.length === 1 && needed[0].kind === "text";
    const among = (columns) => ({ name, kind }) => columns.some((it) => it.name === name && it.kind === kind);
    return needed.every(among(this.reads)) && this.reads.every(among(model.columns));
  }

  inputsOf(row) {
    return this.reads.map(({ at }) => this.rows[row].cells[at]);
  }

  titleOf(row) {
    return this.inputsOf(row).filter(Boolean).join(", ");
  }

  /** A row's filled cells as [title, cell]: those that the model reads, or else all others. */
  pairsOf(row, areRead = true) {
    const wanted = (at) => this.reads.some((it) => it.at === at) === areRead;
    return this.rows[row].cells.flatMap((cell, at) => (wanted(at) && cell.trim() ? [[this.columns[at].title, cell]] : []));
  }

  /** Like the title, but several cells come with their columns' names. */
  summaryOf(row) {
    return this.reads.length === 1 ? this.titleOf(row) : this.pairsOf(row).map((it) => it.join(": ")).join(" · ");
  }

  sizeOf(row) {
    return this.rows[row].file?.size ?? this.titleOf(row).length * 3 + this.reads.length * 32;
  }

  get kinds() {
    return Object.fromEntries(this.reads.map((it) => [it.name, it.kind]));
  }

  /** A row as a request takes it, unless it is a photo. One with a problem goes blank. */
  cellsOf(row) {
    return Object.fromEntries(this.reads.map((read) => {
      const text = this.rows[row].problem ? "" : this.rows[row].cells[read.at];
      return [read.name, (read.decimal && this.columns[read.at].doubtful[text]?.[read.decimal]) ?? text];
    }));
  }

  setAside(row, problem) {
    this.put([["set aside", row, problem]]);
  }

  /** Why a row is set aside, if it is. */
  problemOf(row) {
    const isBlank = !this.inputsOf(row).some((cell) => cell.trim());
    return this.rows[row].problem ?? (isBlank ? "blank" : this.inbox.problems.get(row));
  }

  /** The rows that are not set aside. It is the same array until those may have changed. */
  get usable() {
    const { rows, inbox: { problems } } = this;
    if (this.#usable.rows !== rows || this.#usable.problems !== problems) {
      this.#usable = { rows, problems, found: [...rows.keys()].filter((row) => !this.problemOf(row)) };
    }
    return this.#usable.found;
  }

  #indexed() {
    const { rows } = this;
    if (this.#index.rows !== rows) {
      const byInput = Map.groupBy(rows.keys(), (row) => this.titleOf(row).toLowerCase().replace(/\s+/g, " ").trim());
      const twins = new Set([...byInput.values()].filter((own) => own.length > 1 && !this.isPhotos).flat());
      this.#index = { rows, twins, byId: new Map(rows.map(({ id }, row) => [id, row])) };
    }
    return this.#index;
  }

  rowOf(id) {
    return this.#indexed().byId.get(id);
  }

  hasTwin(row) {
    return this.#indexed().twins.has(row);
  }

  /** The labels that the model has for a row, or undefined. */
  labelsOf(row) {
    return model.rows.get(this.rows[row].id) ?? undefined;
  }

  /** Those that the user has given it, and that the server has yet to answer. */
  pendingOf(row) {
    return outbox.labels.get(this.rows[row].id);
  }

  decisionOf(row) {
    return this.pendingOf(row) ?? this.labelsOf(row);
  }

  get labelled() {
    return this.usable.filter((row) => this.labelsOf(row));
  }

  get decided() {
    return this.usable.filter((row) => this.decisionOf(row));
  }
}
