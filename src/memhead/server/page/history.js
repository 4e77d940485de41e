// What was done to the model, from any tab or program, with Undo or Redo for each step.

import { call, withQuery } from "./api.js";
import { performOrFail } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { button, createNotice, emptyState, fill, h } from "./dom.js";
import { model } from "./model.js";
import { coalesced, whileShown } from "./signals.js";
import { detailsOf, nameOf } from "./steps.js";

const AT_ONCE = 15;

function drawStep(step) {
  const time = new Date(step.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const [name, verb] = [nameOf(step), step.undone ? "Redo" : "Undo"];
  const ask = () => openDialog({
    title: `${verb} this?`,
    body: [h("p", `${name}.`), h("p.hint", "Later changes stay, and so does any label that one of them has given.")],
    confirm: `${verb} it`,
    action: (signal) => performOrFail(name, { kind: verb.toLowerCase(), step: step.key }, signal),
  });
  return h(step.undone ? "li.undone" : "li",
    h("div", h("p.what", name), detailsOf(step).map((it) => h("p.hint", it)), h("time.hint", { dateTime: step.time }, `${time} · change ${step.change}`)),
    step.undone && h("span.tag", { "data-tone": "quiet" }, "Undone"),
    model.canTeach && step.may_turn && h("button", { type: "button", onclick: ask, "aria-label": `${verb}: ${name}` }, verb));
}

export function createHistory() {
  const notice = createNotice();
  const [list, empty] = [h("ol.history"), emptyState("Nothing yet", "Each lesson and change will be listed here.")];
  const [newer, older] = [button("Newer", () => turn(-1)), button("Older", () => turn(1))];
  const node = h(".card.stack", h("h3.large", "History"), h("p.hint", "Everything that was done, on this page or elsewhere, the newest first."), notice.node, list, empty, h(".row.pages", newer, older));
  let [offset, drawn] = [0, ""];

  const load = coalesced(notice.watch(async () => {
    const { steps, cut } = await call(withQuery("studio/steps", { offset }));
    if (!steps.length && offset) return void turn(-1);
    if (drawn !== (drawn = JSON.stringify([steps, model.canTeach]))) fill(list, steps.map(drawStep));
    [empty.hidden, newer.hidden, older.hidden] = [steps.length > 0, !offset, !cut];
  }));

  function turn(step) {
    offset = Math.max(0, offset + step * AT_ONCE);
    load();
  }

  empty.hidden = newer.hidden = older.hidden = true;
  whileShown(node, load);
  return node;
}
