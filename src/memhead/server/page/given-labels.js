// The labels that a table comes with, in the column that the user names.

import { model } from "./model.js";
import { count, quoted } from "./words.js";

const LIST = /^(?:\[([^[\]]*)\]|\{([^{}:]*)\}|\{.choices.: *\[(.*)\]\})$/s;
const ITEM = /'((?:[^'\\]|\\.)*)'|("(?:[^"\\]|\\.)*")|[^,\s](?:[^,]*[^,\s])?/g;
const SIGNS = /[;|#,]/;

const tidy = (labels) => [...new Set(labels.map((it) => it.trim()).filter(Boolean))];

function unquoted([item, single, double]) {
  try {
    return double ? JSON.parse(double) : (single?.replace(/\\(['\\])/g, "$1") ?? item);
  } catch {
    return double.slice(1, -1);
  }
}

/** A cell's labels, if a row may have several. `separator` is the one that the file shows. */
function partsOf(cell, separator) {
  if (model.counts.has(cell)) return [cell];
  const list = LIST.exec(cell);
  if (list) return tidy([...list.slice(1).join("").matchAll(ITEM)].map(unquoted));
  const own = model.info.label_separator ?? ";";
  const [parts, pieces] = [cell.split(own).flatMap((it) => it.split(separator ?? own)), tidy(cell.split(SIGNS))];
  return pieces.length > 1 && pieces.every((it) => model.counts.has(it)) ? pieces : tidy(parts);
}

const verdictOf = (table, at) => table.columns.find((it, place) => it.declined && place !== at);

/** `at` is a column's place, or `SAVED` for the labels of a download. */
export const SAVED = -1;

const separatorOf = (table, at) => (at === SAVED ? table : table.columns[at]).separator;

/** As [row, cell], less a labelling tool's rejects. Only in a download does a blank cell mean "none of these". */
function labelledCells(table, at) {
  const declined = new Set(verdictOf(table, at)?.declined);
  const pairs = table.rows.map(({ cells, given }, row) => [row, at === SAVED ? given : cells[at].trim() || undefined]);
  return pairs.filter(([row, cell]) => cell !== undefined && (at === SAVED || !declined.has(row)));
}

export function joinedCells(table, at) {
  const cells = labelledCells(table, at).map(([, cell]) => cell);
  return cells.filter((cell) => partsOf(cell, separatorOf(table, at)).length > 1);
}

/** As [row, labels]. */
export function givenLabels(table, at) {
  const pairs = labelledCells(table, at).map(([row, cell]) => {
    const parts = partsOf(cell, separatorOf(table, at));
    const isList = /^\[\s*(['"]|\])/.test(cell) && parts.length < 2;
    const labels = model.takesSeveral || isList || !cell ? parts : [cell];
    // What was typed into a download is read as if it were typed here.
    return [row, at === SAVED && table.rows[row].isChanged ? tidy(labels.map((it) => model.named(it))) : labels];
  });
  return pairs.filter(([, labels]) => labels.length || (at === SAVED && model.takesSeveral));
}

/** What the user should know before these labels are learned. */
export function cautionOf(table, at, takesSeveral) {
  const [notes, verdict, joined] = [[], verdictOf(table, at), joinedCells(table, at)];
  if (at !== SAVED && verdict?.declined.length) {
    notes.push(`The column ${quoted(verdict.title)} rejects or skips ${count(verdict.declined.length, "row")}, whose labels are not learned.`);
  }
  const changed = at === SAVED ? table.rows.filter((it) => it.isChanged && it.given) : [];
  if (changed.length) notes.push(`Changed in the file, and so to be learned: ${count(changed.length, "label")}, such as ${quoted(changed[0].given)}.`);
  const nCleared = at === SAVED ? table.rows.filter((it) => it.isChanged && !it.given).length : 0;
  const fate = takesSeveral ? "Such a row is learned as “None of these”." : "That takes no example out of the model. Erase those under Labels.";
  if (nCleared) notes.push(`Emptied in the file: ${count(nCleared, "label")}. ${fate}`);
  if (joined.length && !takesSeveral) {
    const cure = model.mayTakeSeveral ? "tick “A row can have several labels”" : "start a new model, and tick “A row can have several labels”";
    notes.push(`${quoted(joined[0])} looks like several labels, but each such cell will become one label. To take them apart, ${cure}.`);
  }
  const isDoubtful = ([, cell]) => SIGNS.test(cell.slice(1, -1)) && !model.counts.has(cell);
  const doubtful = takesSeveral && !joined.length && labelledCells(table, at).find(isDoubtful);
  if (doubtful) {
    notes.push(`${quoted(doubtful[1])} will become one label. If it is several, join them with ${quoted(model.info.label_separator ?? ";")} in the file.`);
  }
  return notes.join(" ");
}
