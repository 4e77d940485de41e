// Likely wrong labels: examples that the others contradict, to confirm or to fix.

import { call } from "./api.js";
import { perform } from "./changes.js";
import { button, createNotice, emptyState, fill, form, h, isShown, working } from "./dom.js";
import { relabel } from "./examples.js";
import { drawExample } from "./inputs.js";
import { join } from "./label-actions.js";
import { MOST_ROWS_UNASKED } from "./labels-view.js";
import { model } from "./model.js";
import { remembered } from "./remembered.js";
import { screenChanged } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, quoted } from "./words.js";

const AT_ONCE = 20;

const confirmed = () => remembered("localStorage", `confirmed ${model.info.file}`);
const keyOf = ({ id, label }) => JSON.stringify([id, label]);
const named = (cell) => quoted(labelText(model.split(cell)), 200);

/** The model has this label already, so there is only to stop asking. */
function confirm(example, hooks) {
  const others = () => (confirmed().get() ?? []).filter((it) => it !== keyOf(example));
  return perform({
    name: `Confirmed ${named(example.label)}`,
    apply: () => confirmed().set([...others(), keyOf(example)]),
    revert: () => confirmed().set(others()),
    ...hooks,
  });
}

/** A line that is settled stays where it is, so that the next does not slide under the pointer. */
function drawSuspect(example) {
  const notice = createNotice();
  const outcome = h("span.tag", { "data-tone": "good", hidden: true, tabIndex: -1 });
  const other = h("input", { list: "known-labels", required: true, autocomplete: "off", "aria-label": "Another label", placeholder: "Another label" });
  const show = (text) => {
    [outcome.textContent, outcome.hidden, actions.hidden] = [text, !text, Boolean(text)];
  };
  const decide = (text, action) => notice.guard(async () => {
    const settled = text();
    const saved = action({ begin: () => show(settled), afterUndo: () => show("") });
    outcome.focus();
    await saved.catch((error) => {
      show("");
      throw error;
    });
  });
  const moveTo = (cell) => decide(() => `Changed to ${named(cell())}`, (hooks) => {
    const labels = model.split(cell());
    return relabel([example], () => labels, hooks);
  });
  const actions = h(".row",
    button(`Keep ${named(example.label)}`, decide(() => `Kept ${named(example.label)}`, (hooks) => confirm(example, hooks))),
    button(`Change to ${named(example.suggested)}`, moveTo(() => example.suggested), ".suggested"),
    form(".row.joined", moveTo(() => other.value), other, h("button", "Change")));
  const said = h("span.hint", `Labelled ${named(example.label)}, but it looks like ${named(example.suggested)}.`);
  return h("li.stack.tight", drawExample(example), h(".decision", model.canTeach ? actions : said, outcome), notice.node);
}

export function createAudit() {
  const notice = createNotice();
  const [results, check] = [h(".stack"), button("Check the labels", notice.guard(load))];
  const node = h(".card.stack", h(".row", h("h3.large", "Likely wrong labels"), check), h("p.hint", "Examples that look more like another label than their own, the most doubtful first."), notice.node, results);
  let checked = null;

  const canCheck = () => model.hasExamples && model.counts.size > 1;

  async function load() {
    checked = model.version;
    if (!canCheck()) return fill(results, emptyState("Nothing to check yet", "This needs two labels, and examples that the model keeps a record of."));
    fill(results, working(`Checking ${count(model.info.record.rows, "example")}…`));
    const found = await call("audit").finally(() => fill(results));
    const known = new Set(confirmed().get());
    const suspects = found.rows.filter((it) => !known.has(keyOf(it)));
    const drawAlike = ({ labels: [a, b] }) => h("p.row.caution", `${quoted(a)} and ${quoted(b)} are often taken for each other.`, model.canTeach && button("Join them…", () => join(a, b), ".link"));
    fill(results,
      found.alike.map(drawAlike),
      suspects.length ? h("ul.suspects", suspects.slice(0, AT_ONCE).map(drawSuspect)) : emptyState("None found", "Every example agrees with the others, or was confirmed."),
      suspects.length > AT_ONCE && h("p.hint", `Check again after these, for ${count(suspects.length - AT_ONCE, "more example")}.`));
  }

  screenChanged.on(() => isShown(node) && checked !== model.version && model.info.rows <= MOST_ROWS_UNASKED && notice.watch(load)());
  return node;
}
