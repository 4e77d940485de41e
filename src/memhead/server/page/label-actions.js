// Renaming, joining and removing a label. Each says first what will go, and can be undone.

import { call } from "./api.js";
import { perform, performForGood, takeBack } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { field, h, select, setText } from "./dom.js";
import { jobs } from "./job.js";
import { model } from "./model.js";
import { byName, count, quoted } from "./words.js";

const WAY_BACK = "Undo brings it back, for as long as this is the model’s latest change.";

export const examplesOf = (label) => model.counts.get(label) ?? model.info.none_rows;

/** The server keeps a copy from before the change, which it can go back to only from the next. */
function undoable(name, route, body, more = {}) {
  return perform({
    name,
    async apply() {
      this.changes = [(await call(route, body)).change];
      more.afterApply?.();
    },
    async revert() {
      await takeBack(this.changes[0]).catch((error) => {
        if (error.status !== 400) throw error;
        if (more.inverse) return more.inverse();
        throw new Error("The model has been changed since. If that was by four changes at most, undo those in Upkeep, the newest first, and then this one.");
      });
      this.changes = [];
    },
    afterUndo: more.afterUndo,
  });
}

export async function rename(label) {
  const name = h("input", { value: label, required: true, autocomplete: "off" });
  const asked = openDialog({
    title: `Rename ${quoted(label)}`,
    body: [field("New name", name), h("p", `Only the name goes. Its ${count(examplesOf(label), "example")} stay, and Undo brings the old name back.`)],
    confirm: "Rename",
    action() {
      const next = name.value.trim();
      if (next === label) return;
      if (model.counts.has(next)) throw new Error(`There is a label ${quoted(next)} already. To make the two one, use Join.`);
      const inverse = () => call("rename", { old: next, new: label });
      return undoable(`Renamed ${quoted(label)} to ${quoted(next)}`, "rename", { old: label, new: next }, { inverse });
    },
  });
  name.select();
  await asked;
}

export function join(label, suggested) {
  const others = [...model.counts.keys()].filter((it) => it !== label).sort(byName);
  const [into, outcome] = [select(others.map((it) => [it, it])), h("p")];
  into.value = suggested ?? others[0];
  into.onchange = () => setText(outcome, `The label ${quoted(label)} will go. Its ${count(examplesOf(label), "example")} will count as ${quoted(into.value)}, which has ${count(examplesOf(into.value), "example")} now.`);
  into.onchange();
  return openDialog({
    title: `Join ${quoted(label)} with another label`,
    body: [field("Join it into", into), outcome, h("p.hint", WAY_BACK)],
    confirm: "Join",
    action: () => undoable(`Joined ${quoted(label)} into ${quoted(into.value)}`, "join", { labels: [label], into: into.value }),
  });
}

/** Take the label off the open jobs' rows. Returns a function that puts it back. */
function unmark(names) {
  const has = (mark) => mark.labels.some((it) => names.has(it));
  const without = (mark) => ({ ...mark, labels: mark.labels.filter((it) => !names.has(it)) });
  const restores = Object.values(jobs).filter(Boolean).map((job) => {
    const [before, rows] = [new Map(job.marks), job.rowsMarked(has)];
    // The marks before a correction were replaced, and do not count again.
    job.editMarks(rows, (marks) => (model.takesSeveral ? marks.map(without) : marks.slice(marks.findLastIndex(has) + 1)));
    return () => job.editMarks(rows, (_, row) => before.get(row));
  });
  return () => restores.forEach((restore) => restore());
}

export function remove(label) {
  const forGood = h("input", { type: "checkbox" });
  const examples = count(examplesOf(label), "example");
  const names = new Set([label, ...Object.keys(model.info.old_names).filter((it) => model.today(it) === label)]);
  const name = `Removed ${quoted(label)}`;
  let restore;
  const afterApply = () => (restore = unmark(names));
  return openDialog({
    title: `Remove ${quoted(label)}?`,
    body: [
      h("p", model.takesSeveral ? `The label will be taken off its ${examples}, which stay.` : `The label and its ${examples} will go, as if they had never been taught.`, " Rows in an open file lose it too."),
      h("p.hint", WAY_BACK),
      h("label.check", forGood, "Leave no copy on the server. There is then no way back."),
    ],
    confirm: "Remove",
    isDangerous: true,
    action: () => (forGood.checked
      ? performForGood(`${name} for good`, () => call("forget", { labels: [label] }).then(afterApply))
      : undoable(name, "forget", { labels: [label], undoable: true }, { afterApply, afterUndo: () => restore() })),
  });
}
