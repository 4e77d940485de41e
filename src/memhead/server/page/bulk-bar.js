// What can be done with the rows that are selected in a list.

import { button, createNotice, form, h, setText } from "./dom.js";
import { agreed, teach } from "./lessons.js";
import { model } from "./model.js";
import { guessOf } from "./verdict.js";
import { count, number } from "./words.js";

/** The folder that a photo lies in, if it came in one. */
const folderOf = (job, row) => (job.isPhotos ? job.rows[row].cells[0].split("/").at(-2) : undefined);

/** `selected` is the list's set of rows, and `onChange` redraws the list. */
export function createBulkBar(selected, onChange) {
  const notice = createNotice();
  const all = h("input", { type: "checkbox" });
  const allText = h("span");
  const name = h("input", { list: "known-labels", autocomplete: "off", "aria-label": "Label for the selected", placeholder: "Their label" });
  let [job, listed] = [null, []];

  const pairsBy = (labelsOf) => [...selected].map((row) => [row, labelsOf(row)]).filter(([, labels]) => labels?.length);
  const guessed = (row) => (job.decisionOf(row) ? undefined : guessOf(job.inbox.answerOf(row)));
  const byFolder = (row) => model.typed(folderOf(job, row) ?? "");

  const teachBy = (labelsOf, ifNone) => notice.guard(async () => {
    if (!selected.size) throw new Error(`Tick some ${job.noun}s first.`);
    if (!pairsBy(labelsOf).length) throw new Error(ifNone);
    const [own, offered] = [job, pairsBy(labelsOf)];
    const wanted = await agreed(own, offered);
    if (!wanted.length) return;
    for (const [row] of offered) selected.delete(row);
    name.value = "";
    teach(own, wanted);
    onChange();
  });

  const accept = button("", teachBy(guessed, "The model has no guess for these. Type their label instead."));
  const folders = button("", teachBy(byFolder, "These did not come in folders."), ".primary");
  const typed = form(".row.joined", teachBy(() => model.typed(name.value), "Type their label first."), name, h("button", "Teach"));
  const node = h(".bulk", h(".row", h("label.check", all, allText), typed, accept, folders), notice.node);

  all.onchange = () => {
    for (const row of listed) selected[all.checked ? "add" : "delete"](row);
    onChange();
  };

  return {
    node,
    update(newJob, newListed) {
      [job, listed] = [newJob, newListed];
      node.hidden = !model.canTeach || !listed.length;
      if (node.hidden) return;
      const nFolders = new Set(pairsBy(byFolder).map(([, labels]) => String(labels))).size;
      const nGuesses = pairsBy(guessed).length;
      all.checked = selected.size === listed.length;
      all.indeterminate = selected.size > 0 && !all.checked;
      setText(allText, selected.size ? `${number(selected.size)} selected` : `Select all ${number(listed.length)}`);
      setText(accept, nGuesses ? `Accept ${number(nGuesses)} ${nGuesses === 1 ? "guess" : "guesses"}` : "Accept guesses");
      setText(folders, `Use the ${nFolders === 1 ? "folder’s name" : `names of the ${count(nFolders, "folder")}`}`);
      accept.hidden = !model.counts.size;
      folders.hidden = !nFolders;
    },
  };
}
