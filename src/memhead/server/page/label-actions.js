// Renaming, joining and removing a label. Each says first what will go, and can be undone.

import { performOrFail } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { field, h, select, setText } from "./dom.js";
import { model } from "./model.js";
import { byName, count, named } from "./words.js";

export const examplesOf = (label) => model.counts.get(label) ?? model.info.none_rows;

function wayBack(label) {
  const isListed = model.info.record.rows === model.info.rows && examplesOf(label) <= model.info.most_moves;
  return h("p.hint", isListed
    ? "Undo brings it back, until something is erased or removed for good."
    : "The server has no list of all these examples, so Undo brings it back only while this is among the last five changes.");
}

export async function rename(label) {
  const name = h("input", { value: label, required: true, autocomplete: "off" });
  const asked = openDialog({
    title: `Rename ${named(label)}`,
    body: [field("New name", name), h("p", `Only the name goes. Its ${count(examplesOf(label), "example")} stay, and Undo brings the old name back.`)],
    confirm: "Rename",
    action(signal) {
      const next = name.value.trim();
      const taken = model.named(next);
      if (next === label) return;
      if (taken !== label && model.counts.has(taken)) throw new Error(`There is a label ${named(taken)} already. To make the two one, use Join.`);
      return performOrFail(`Renamed ${named(label)} to ${named(next)}`, { kind: "rename", old: label, new: next }, signal);
    },
  });
  name.select();
  await asked;
}

export function join(label, suggested) {
  const others = [...model.counts.keys()].filter((it) => it !== label).sort(byName);
  const [into, outcome] = [select(others.map((it) => [it, it])), h("p")];
  into.value = suggested ?? others[0];
  into.onchange = () => setText(outcome, `The label ${named(label)} will go. Its ${count(examplesOf(label), "example")} will count as ${named(into.value)}, which has ${count(examplesOf(into.value), "example")} now.`);
  into.onchange();
  return openDialog({
    title: `Join ${named(label)} with another label`,
    body: [field("Join it into", into), outcome, wayBack(label)],
    confirm: "Join",
    action: (signal) => performOrFail(`Joined ${named(label)} into ${named(into.value)}`, { kind: "join", old: label, new: into.value }, signal),
  });
}

export function remove(label) {
  const forGood = h("input", { type: "checkbox" });
  const examples = count(examplesOf(label), "example");
  return openDialog({
    title: `Remove ${named(label)}?`,
    body: [
      h("p", model.takesSeveral ? `The label will be taken off its ${examples}, which stay.` : `The label and its ${examples} will go, as if they had never been taught.`, model.tuningNote, " Rows in an open file lose it too."),
      wayBack(label),
      h("label.check", forGood, "Remove for good: leave no copy on the server. No earlier move, join or removal can then be undone either."),
    ],
    confirm: "Remove",
    isDangerous: true,
    action: (signal) => performOrFail(`Removed ${named(label)}`, { kind: forGood.checked ? "forget" : "remove", old: label }, signal),
  });
}
