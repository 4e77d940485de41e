// A job as a CSV file: its own columns, each row's label, and who decided that.

import { h } from "./dom.js";
import { followMoved } from "./following.js";
import { model, refreshModel } from "./model.js";
import { guessOf } from "./verdict.js";

const ADDED = ["label", "decided_by", "confidence"];
const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const NUMBER = /^[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?$/i;

/** What a spreadsheet would run as a formula gets an apostrophe, and so stays text. */
function cell(text) {
  const safe = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** A cell of a file that this page wrote, as it was before. */
export const unescaped = (text) => (text[0] === "'" && FORMULA.test(text.slice(1)) ? text.slice(1) : text);

function decisionOf(job, row) {
  const joined = (labels) => labels.join(model.info.label_separator ?? ";");
  const answer = job.problemOf(row) ? undefined : job.inbox.answerOf(row);
  if (job.labelsOf(row)) return [joined(job.labelsOf(row)), "user", ""];
  return guessOf(answer) ? [joined(guessOf(answer)), "model", answer.confidence.toFixed(3)] : ["", "", ""];
}

/** If the server is away, a file with only the user's labels is better than none. */
export async function downloadCsv(job) {
  await Promise.all([job.inbox.fill(), refreshModel()]);
  const catchUp = () => followMoved().then(() => job.inbox.predictAll());
  const failure = job.inbox.failure ?? (await catchUp().catch((error) => error));
  if (failure) job.inbox.answers.clear();
  const titles = job.columns.map((it) => it.title);
  let added = ADDED;
  while (titles.some((it) => added.includes(it.trim().toLowerCase()))) added = added.map((it) => `new_${it}`);
  const rows = [[...titles, ...added], ...job.rows.map(({ cells }, row) => [...cells, ...decisionOf(job, row)])];
  const lines = rows.map((cells) => `${cells.map(cell).join(",")}\r\n`);
  // By the mark at its start, Excel knows that the file is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  h("a", { href, download: `${job.name.replace(/\.\w+$/, "")}-labelled.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  if (failure) throw new Error(`The file has your labels, but none of the model’s. ${failure.message}`);
}
