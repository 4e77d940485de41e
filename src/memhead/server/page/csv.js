// A job as a CSV file, with each row's label, who decided that, and its key. And such a file read back.

import { hashOf } from "./ids.js";
import { model } from "./model.js";
import { guessOf } from "./verdict.js";

const ADDED = ["label", "decided_by", "confidence", "row_key"];
/** Apostrophes before a formula count too, so that taking one off again is exact. */
const FORMULA = /^'*(\s*[=+\-@]|[\t\r])/;
const NUMBER = /^[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?$/i;

/** What a spreadsheet would run as a formula gets an apostrophe, and so stays text. */
function cell(text) {
  const safe = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

const unescaped = (text) => (text[0] === "'" && FORMULA.test(text) ? text.slice(1) : text);

/** It tells a label that a person has changed from one that a spreadsheet only spells otherwise, as it does 007 and true. */
export function checkOf(label) {
  const text = label.trim();
  return hashOf(/^(true|false)$/i.test(text) ? text.toLowerCase() : /^[+-]?\d*\.?\d+$/.test(text) ? Number(text) : text).slice(0, 6);
}

export const joined = (labels = []) => labels.join(model.info.label_separator ?? ";");

function addedTo(job, row) {
  const [decided, answer] = [job.decisionOf(row), job.problemOf(row) ? undefined : job.inbox.answerOf(row)];
  const guess = !decided && answer?.version === model.version ? guessOf(answer) : undefined;
  // A label that is not saved yet is marked as changed, so that opening the file teaches it.
  const key = `${job.rows[row].id}~${checkOf(joined(job.labelsOf(row) ?? guess))}`;
  return decided ? [joined(decided), "user", "", key] : guess ? [joined(guess), "model", answer.confidence.toFixed(3), key] : ["", "", "", key];
}

export function asCsv(job) {
  const titles = job.columns.map((it) => it.title);
  let added = ADDED;
  while (titles.some((it) => added.includes(it.trim().toLowerCase()))) added = added.map((it) => `new_${it}`);
  const rows = [[...titles, ...added], ...job.rows.map(({ cells }, row) => [...cells, ...addedTo(job, row)])];
  // By the mark at its start, Excel knows that the file is UTF-8.
  return new Blob(["\ufeff", ...rows.map((cells) => `${cells.map(cell).join(",")}\r\n`)], { type: "text/csv" });
}

/** Where a download has the columns that the page added, or undefined for any other file. */
function addedPlaces(columns) {
  const names = columns.map((it) => it.name);
  const prefixes = names.map((it) => /^((?:new_)*)(decided_by|row_key)$/.exec(it)?.[1]).filter((it) => it !== undefined);
  const prefix = prefixes.sort().findLast((it) => names.includes(`${it}label`));
  return prefix === undefined ? undefined : ADDED.map((it) => names.indexOf(prefix + it));
}

/**
 * Take a download apart, and leave any other table as it is. Its rows get their `id` and `check` back, and if
 * their label is a person's, that as `given`, with `isChanged` if it was changed in the file.
 */
export function withoutAdded(table) {
  const places = addedPlaces(table.columns);
  if (!places) return table;
  const own = (values) => values.filter((_, at) => !places.includes(at));
  const columns = own(table.columns).map(({ name, title, doubtful, ...rest }) => ({
    ...rest,
    name: unescaped(name),
    title: unescaped(title),
    doubtful: doubtful && Object.fromEntries(Object.entries(doubtful).map(([text, values]) => [unescaped(text), values])),
  }));
  const rows = table.rows.map((row) => {
    const cells = row.cells.map(unescaped);
    const [label, who, , key] = places.map((at) => (cells[at] ?? "").trim());
    const [, id, check] = /^(.+)~([0-9a-f]{6})$/s.exec(key) ?? [];
    const isChanged = Boolean(check) && check !== checkOf(label);
    const isGiven = who === "user" || isChanged || (label && who !== "model");
    return { ...row, cells: own(cells), id, check, isChanged, given: isGiven ? label : undefined };
  });
  const name = table.name.replace(/-labelled( ?\(\d+\))?(?=\.\w+$)/, "");
  return { ...table, name, columns, rows, isDownload: true, separator: table.columns[places[0]].separator };
}
