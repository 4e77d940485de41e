// A file that was sorted, edited or learned by the command has rows that the model knows by other ids.

import { call, sendSome } from "./api.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { model } from "./model.js";
import { count, isSameSet, number, quoted } from "./words.js";

/** Fewer may well read the same by chance. */
const LEAST_COPIES = 5;

/** Each row's `input` as a hash, and by that hash the model's `examples`, with `id` and `labels`. */
async function lookUp(job, rows) {
  const [inputs, examples] = [[], {}];
  while (inputs.length < rows.length) {
    await sendSome(rows.slice(inputs.length), (row) => job.sizeOf(row), async (some) => {
      const cells = some.map((row) => job.cellsOf(row));
      const found = await call("studio/alike", job.isOneText ? { texts: cells.flatMap(Object.values) } : { rows: cells });
      for (const input of found.inputs) inputs.push(input);
      Object.assign(examples, found.examples);
    });
  }
  return { inputOf: new Map(rows.map((row, at) => [row, inputs[at]])), examples };
}

/** By row, the id of an example that reads the same. None serves two rows, and equal labels pair first. */
function paired(rows, inputOf, examples, given) {
  const [ids, taken] = [new Map(), new Set()];
  for (const byLabel of [true, false]) {
    for (const row of rows.filter((it) => !ids.has(it) && (!byLabel || given.has(it)))) {
      const own = examples[inputOf.get(row)] ?? [];
      const at = own.findIndex((it) => !taken.has(it.id) && (!byLabel || isSameSet(it.labels, given.get(row))));
      if (at < 0) continue;
      const [{ id }] = own.splice(at, 1);
      ids.set(row, id);
      taken.add(id);
    }
  }
  return ids;
}

/**
 * If much of the file reads as the model's examples, or much of those as the file, ask whether they
 * are the same, and if so give the rows those ids. `rows` are those that came with no id. Resolves to
 * false if the user backs out.
 */
export async function recognise(job, rows, labelled) {
  const loose = new Set(rows);
  const asked = job.usable.filter((row) => loose.has(row));
  if (!model.canTeach || !model.hasExamples || asked.length < LEAST_COPIES) return true;
  const { inputOf, examples } = await lookUp(job, asked).catch((error) => {
    if (error.status !== 400) throw error;
    return { inputOf: new Map(), examples: {} }; // Reading the file sets the refused row aside.
  });
  const known = new Set(Object.values(examples).flat().map((it) => it.id));
  for (const input in examples) examples[input] = examples[input].filter((it) => job.rowOf(it.id) === undefined);
  const [news, given] = [asked.filter((row) => !known.has(job.rows[row].id)), new Map(labelled)];
  const ids = paired(news, inputOf, examples, given);
  const nOthers = model.info.record.rows - (asked.length - news.length);
  const isMuch = (part, whole) => part >= LEAST_COPIES && 2 * part >= whole;
  const nGiven = (own) => own.filter((row) => given.has(row)).length;
  if (!isMuch(nGiven([...ids.keys()]), nGiven(news)) && !isMuch(ids.size, nOthers)) return true;
  const answer = await openDialog({
    title: "Are these rows that the model has?",
    body: [
      h("p", `Of the ${count(job.rows.length, "row")} in ${quoted(job.name)}, ${number(ids.size)} read the same as examples that were taught before.`),
      h("p.hint", "In a sorted or edited copy they are the same rows, and keep their labels. New rows that only read the same, such as next month’s payments, each count as one more example."),
    ],
    confirm: "The same rows",
    other: "New rows",
  });
  if (answer === true) job.rows = job.rows.map((it, row) => ({ ...it, id: ids.get(row) ?? it.id }));
  return Boolean(answer);
}
