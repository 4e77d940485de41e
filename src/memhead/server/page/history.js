// The model's changes, from any tab or program, with an undo for each lesson.

import { call } from "./api.js";
import { announce, inTurn, takeBack } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { button, createNotice, emptyState, fill, h } from "./dom.js";
import { followMoved } from "./following.js";
import { exampleText } from "./inputs.js";
import { model } from "./model.js";
import { coalesced, whileShown } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, quoted } from "./words.js";

const AT_ONCE = 15;
const NAMED_ROWS = 50;
const VERBS = { rename: "Renamed", join: "Joined", forget: "Removed", erase: "Erased", relabel: "Moved", undo: "Undid", merge: "Merged in" };

const isLesson = (entry) => entry.action.split(", ").includes("learn");

/** A lesson is named by its examples, for as long as the record has them. */
async function describe(entry) {
  const { action, source, change, rows_added: added } = entry;
  if (action === "create") return "Started an empty model";
  if (!isLesson(entry)) return `${Object.hasOwn(VERBS, action) ? VERBS[action] : action} ${source}`;
  const found = model.hasExamples && !entry.undone ? await call(`examples?change=${change}&limit=${NAMED_ROWS}`) : { rows: [] };
  const { rows, cut } = found;
  const labels = [...new Set(rows.map((it) => it.label))];
  const text = rows.length === 1 && exampleText(rows[0]);
  const size = cut ? Math.max(added, rows.length) : rows.length || added;
  const what = text ? quoted(text, 70) : size > 0 ? count(size, "example") : "a correction";
  return `Taught ${what}${labels.length === 1 && !cut ? ` as ${quoted(labelText(model.split(labels[0])))}` : ""}`;
}

function drawEntry(entry, name, isLatest) {
  const time = new Date(entry.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const canUndo = model.canTeach && !entry.undone && (isLesson(entry) || isLatest);
  const undo = () => openDialog({
    title: `Undo change ${entry.change}?`,
    body: [h("p", `${name}.`), h("p.hint", "The model becomes as if this had never happened. Later lessons stay.")],
    confirm: "Undo it",
    action: async () => {
      await inTurn(() => takeBack(entry.change));
      announce(`Undone: ${name}.`);
      await followMoved().catch(() => {}); // A download also catches up.
    },
  });
  return h(entry.undone ? "li.undone" : "li",
    h("span.hint", String(entry.change)),
    h("p", h("span.what", name), h("time.hint", { dateTime: entry.time }, time)),
    entry.undone && h("span.tag", { "data-tone": "quiet" }, "Undone"),
    canUndo && h("button", { type: "button", onclick: undo, "aria-label": `Undo change ${entry.change}` }, "Undo"));
}

export function createHistory() {
  const notice = createNotice();
  const [list, empty] = [h("ol.history"), emptyState("Nothing yet", "Each lesson and change will be listed here.")];
  const [newer, older] = [button("Newer", () => turn(-1)), button("Older", () => turn(1))];
  const node = h(".card.stack", h("h3.large", "History"), h("p.hint", "Every change, from this page or from elsewhere. Any lesson can be undone."), notice.node, list, empty, h(".row.pages", newer, older));
  let [first, drawn] = [0, ""];

  const load = coalesced(notice.watch(async () => {
    const all = (await call("history")).changes.reverse().filter((it) => it.action !== "create");
    const latest = all.find((it) => !it.undone && it.action !== "undo");
    const isFinal = ({ action, source }) => action.includes("erase") || source === "(forgotten)";
    const shown = all.slice(first, first + AT_ONCE);
    const names = await Promise.all(shown.map(describe));
    if (drawn !== (drawn = JSON.stringify([shown, names]))) {
      fill(list, shown.map((entry, at) => drawEntry(entry, names[at], entry === latest && !isFinal(entry))));
    }
    [empty.hidden, newer.hidden, older.hidden] = [all.length > 0, !first, first + AT_ONCE >= all.length];
  }));

  function turn(step) {
    first = Math.max(0, first + step * AT_ONCE);
    load();
  }

  empty.hidden = newer.hidden = older.hidden = true;
  whileShown(node, load);
  return node;
}
