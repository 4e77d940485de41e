// Starting a model of texts from a list of its labels' names.

import { performOrFail } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { field, h } from "./dom.js";
import { model } from "./model.js";
import { count, named, plain } from "./words.js";

/** A tab is what parts two columns that were pasted from a spreadsheet. */
const LINE = /^(.*?)(?:(?:\t|:\s+)(.*))?$/;

export const mayStartFromNames = () => model.canTeach && !model.info.rows && model.info.head !== "memory" && [null, "texts"].includes(model.takes);

function descriptionsIn(text) {
  const found = new Map();
  for (const line of text.split("\n").map((it) => it.trim()).filter(Boolean)) {
    const [, name, sentence = ""] = LINE.exec(line).map((it) => it?.trim());
    if (found.has(plain(name))) throw new Error(`${named(name)} is there twice. Give each label one line.`);
    found.set(plain(name), [name, sentence]);
  }
  if (found.size < 2) throw new Error("Give at least two names, each on a line of its own.");
  return [...found.values()];
}

export function startFromNames() {
  const names = h("textarea", { rows: 7, required: true, placeholder: "lost card\nrefund: I want my money back" });
  const several = h("input", { type: "checkbox", checked: model.wantsSeveral });
  return openDialog({
    title: "Start from a list of labels",
    body: [
      h("p", "The model guesses from the names alone, and gets better with each text that you label."),
      field("One name a line. After a colon, you can say what it means.", names),
      model.mayTakeSeveral && h("label.check", several, "One text can have several labels"),
    ],
    confirm: "Start",
    action(signal) {
      const pairs = descriptionsIn(names.value);
      const body = { kind: "describe", descriptions: Object.fromEntries(pairs), multi_label: several.checked };
      return performOrFail(`Started from ${count(pairs.length, "label name")}`, body, signal);
    },
  });
}
