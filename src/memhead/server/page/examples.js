// A label's examples, to move to another label or to erase.

import { call, withQuery } from "./api.js";
import { perform, performForGood } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { button, createNotice, fill, form, h, setText } from "./dom.js";
import { followErased, followMoved } from "./following.js";
import { drawExample, exampleText } from "./inputs.js";
import { model } from "./model.js";
import { coalesced } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, number, quoted } from "./words.js";

const AT_ONCE = 30;

/** `labelsOf` gives an example's new labels. Undo moves each back to those that it had. */
export function relabel(examples, labelsOf, hooks = {}) {
  const send = async (own) => {
    const fixes = examples.map((it) => [it.id, model.takesSeveral ? own(it) : own(it)[0]]);
    await call("relabel", { fixes: Object.fromEntries(fixes) });
    await followMoved();
  };
  const text = examples.length === 1 && exampleText(examples[0]);
  const name = `Moved ${text ? quoted(text, 40) : count(examples.length, "example")} to ${quoted(labelText(labelsOf(examples[0])))}`;
  return perform({ name, apply: () => send(labelsOf), revert: () => send((it) => model.split(it.label)), ...hooks });
}

export function createExamples() {
  const notice = createNotice();
  const search = h("input", { type: "search", "aria-label": "Search the examples", placeholder: "Search the examples" });
  const target = h("input", { list: "known-labels", autocomplete: "off", "aria-label": "Label to move to", placeholder: "To label" });
  const [list, status, tally] = [h("ul.examples"), h("p.hint"), h("span.hint")];
  const [previous, next] = [button("Previous page", () => turn(-1)), button("Next page", () => turn(1))];
  const actions = h(".bulk", h(".row", tally, form(".row.joined", notice.guard(move), target, h("button", "Move")), button("Erase", notice.guard(erase))));
  const node = h(".stack", search, actions, notice.node, list, status, h(".row.pages", previous, next));
  const selected = new Map();
  let [label, offset, drawn] = [null, 0, ""];

  function chosen() {
    if (!selected.size) throw new Error("Tick some examples first.");
    return [...selected.values()];
  }

  async function move() {
    const [examples, to, from] = [chosen(), model.split(target.value), label];
    if (!to.length) throw new Error("Type the label that they should have.");
    await relabel(examples, (it) => [...new Set([...to, ...model.split(it.label).filter((own) => own !== from)])]);
    target.value = "";
  }

  function erase() {
    const ids = chosen().map((it) => it.id);
    const what = count(ids.length, "example");
    return openDialog({
      title: `Erase ${what} for good?`,
      body: h("p", "The model becomes as if it had never seen them, and no copy stays on the server. In an open file, their rows lose their labels. This cannot be undone, and neither can an earlier join or removal."),
      confirm: "Erase",
      isDangerous: true,
      action: () => performForGood(`Erased ${what}`, () => call("erase", { ids }).then(() => followErased(ids))),
    });
  }

  const drawTally = () => setText(tally, `${number(selected.size)} selected`);

  function drawLine(example) {
    const box = h("input", { type: "checkbox", checked: selected.has(example.id), hidden: !model.canTeach });
    box.onchange = () => {
      if (box.checked) selected.set(example.id, example);
      else selected.delete(example.id);
      drawTally();
    };
    const others = model.takesSeveral && h("span.hint", labelText(model.split(example.label)));
    return h("li", h("label.check", box, drawExample(example), others));
  }

  const load = coalesced(notice.watch(async () => {
    const asked = label;
    const query = { label, offset, limit: AT_ONCE, search: search.value.trim() || undefined };
    const found = label !== null && model.hasExamples ? await call(withQuery("examples", query)) : { rows: [] };
    if (asked !== label) return;
    if (!found.rows.length && offset) return void turn(-1);
    for (const id of selected.keys()) if (!found.rows.some((it) => it.id === id)) selected.delete(id);
    if (drawn !== (drawn = JSON.stringify(found.rows))) fill(list, found.rows.map(drawLine));
    list.classList.toggle("tiles", model.takes === "photos");
    search.hidden = model.takes === "photos" || !model.info.shows_inputs || !model.hasExamples;
    actions.hidden = !model.canTeach || !found.rows.length;
    [previous.hidden, next.hidden] = [!offset, !found.cut];
    setText(status, found.rows.length ? "" : query.search ? "No example has those words." : "The model keeps no record of this label’s examples, so they cannot be listed.");
    drawTally();
  }));

  function turn(step) {
    offset = Math.max(0, offset + step * AT_ONCE);
    load();
  }

  search.oninput = () => turn(-Infinity);
  return {
    node,
    show(newLabel) {
      if (newLabel !== label) {
        [label, offset, drawn, search.value] = [newLabel, 0, "", ""];
        selected.clear();
        notice.clear();
        fill(list);
      }
      load();
    },
  };
}
