// Giving labels to a job's rows, and to the model's examples.

import { perform } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { mayTeach, recordToSend } from "./keeping.js";
import { model } from "./model.js";
import { labelText } from "./verdict.js";
import { count, isSameSet, named, quoted } from "./words.js";

function nameOf(job, pairs) {
  const [[row, labels]] = pairs;
  const what = pairs.length === 1 ? quoted(job.titleOf(row)) : count(pairs.length, "example");
  return `Taught ${what}${pairs.every(([, it]) => isSameSet(it, labels)) ? ` as ${named(labelText(labels))}` : ""}`;
}

/**
 * `pairs` are [row, labels]. Resolves to whether they were saved.
 *
 * A person's choice is a correction, which wins when its input comes again. That would be wrong for
 * the labels that came in a file, and for a row that reads like another of its file.
 */
export function teach(job, pairs, { isImport = false } = {}) {
  const rows = pairs.map(([row, labels]) => ({
    id: job.rows[row].id,
    labels,
    corrects: !isImport && !job.hasTwin(row),
    ...(job.isPhotos ? { file: job.rows[row].file } : { cells: job.cellsOf(row) }),
  }));
  const body = { kind: "teach", columns: job.kinds, record: recordToSend(), multi_label: model.takesSeveral, source: isImport ? job.name : undefined };
  return perform(nameOf(job, pairs), body, rows);
}

/** Resolves to those of the pairs that may be taught. Labels that rows have are replaced only if the user agrees. */
export async function agreed(job, pairs) {
  const replaces = ([row, labels]) => job.decisionOf(row) && !isSameSet(job.decisionOf(row), labels);
  const [taken, free] = [pairs.filter(replaces), pairs.filter((it) => !replaces(it))];
  const tell = ([row, labels]) => h("li", `${quoted(job.titleOf(row))}: ${named(labelText(job.decisionOf(row)))} would become ${named(labelText(labels))}.`);
  const answer = !taken.length || await openDialog({
    title: `Replace the labels of ${count(taken.length, job.noun)}?`,
    body: [h("ul.quotes", taken.slice(0, 3).map(tell)), taken.length > 3 && h("p", `And ${count(taken.length - 3, `more ${job.noun}`)}.`)],
    confirm: "Replace",
    other: free.length > 0 && "Only teach the others",
    isDangerous: true,
  });
  const wanted = answer === true ? pairs : answer ? free : [];
  return wanted.length && (await mayTeach(job)) ? wanted : [];
}

/** `labelsOf` gives an example's new labels. */
export function move(examples, labelsOf) {
  const name = `Moved ${count(examples.length, "example")} to ${named(labelText(labelsOf(examples[0])))}`;
  return perform(name, { kind: "move" }, examples.map((it) => ({ id: it.id, labels: labelsOf(it) })));
}
