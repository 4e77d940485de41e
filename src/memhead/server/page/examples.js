// A label's examples, to move to another label or to erase.

import { call, withQuery } from "./api.js";
import { performOrFail } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { button, createNotice, fill, form, h, setText } from "./dom.js";
import { drawExample } from "./inputs.js";
import { move } from "./lessons.js";
import { model, refreshModel } from "./model.js";
import { coalesced } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, number } from "./words.js";

const AT_ONCE = 30;

export function createExamples() {
  const notice = createNotice();
  const search = h("input", { type: "search", "aria-label": "Search the examples", placeholder: "Search the examples" });
  const target = h("input", { list: "known-labels", autocomplete: "off", "aria-label": "Label to move to", placeholder: "To label" });
  const [list, status, tally] = [h("ul.examples"), h("p.hint"), h("span.hint")];
  const [previous, next] = [button("Previous page", () => turn(-1)), button("Next page", () => turn(1))];
  const actions = h(".bulk", h(".row", tally, form(".row.joined", notice.guard(moveChosen), target, h("button", "Move")), button("Erase", notice.guard(erase))));
  const node = h(".stack", search, actions, notice.node, list, status, h(".row.pages", previous, next));
  const selected = new Map();
  let [label, offset, drawn] = [null, 0, ""];

  function chosen() {
    if (!selected.size) throw new Error("Tick some examples first.");
    return [...selected.values()];
  }

  function moveChosen() {
    const [examples, to, from] = [chosen(), model.typed(target.value), label];
    if (!to.length) throw new Error("Type the label that they should have.");
    move(examples, (it) => [...new Set([...to, ...model.split(it.label).filter((own) => own !== from)])]);
    target.value = "";
  }

  function erase() {
    const ids = chosen().map((it) => it.id);
    const what = count(ids.length, "example");
    return openDialog({
      title: `Erase ${what} for good?`,
      body: h("p", "The model becomes as if it had never seen them, and no copy stays on the server.", model.tuningNote, " In an open file, their rows lose their labels. This cannot be undone, and neither can an earlier move, join or removal."),
      confirm: "Erase",
      isDangerous: true,
      action: (signal) => performOrFail(`Erased ${what}`, { kind: "erase", ids }, signal),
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

  /** Another tab may just have taken the label away. The page then moves on to the next. */
  async function unlessGone(error) {
    const { version } = model;
    await refreshModel();
    if (version === model.version) throw error;
    return { rows: [] };
  }

  const load = coalesced(notice.watch(async () => {
    const asked = label;
    const query = { label, offset, limit: AT_ONCE, search: search.value.trim() || undefined };
    const found = label !== null && model.hasExamples ? await call(withQuery("examples", query)).catch(unlessGone) : { rows: [] };
    if (asked !== label) return;
    if (!found.rows.length && offset) return void turn(-1);
    const kept = found.rows.filter((it) => selected.has(it.id));
    selected.clear();
    for (const example of kept) selected.set(example.id, example);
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
