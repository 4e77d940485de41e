// Likely wrong labels: examples that the others contradict, to confirm or to fix.

import { call } from "./api.js";
import { button, createNotice, emptyState, fill, form, h, isShown, setText, working } from "./dom.js";
import { drawExample } from "./inputs.js";
import { join } from "./label-actions.js";
import { MOST_ROWS_UNASKED } from "./labels-view.js";
import { move } from "./lessons.js";
import { model, refreshModel, watchRows } from "./model.js";
import { outbox } from "./outbox.js";
import { modelChanged, outboxChanged, screenChanged } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, isSameSet, named } from "./words.js";

const AT_ONCE = 20;

const confirmed = () => new Set(model.remembered("confirmed").get());
const keyOf = ({ id, label }) => JSON.stringify([id, label]);
const said = (cell) => named(labelText(model.split(cell)));

/** The tone and the words for what has become of an example, if anything has. */
function outcomeOf(example) {
  const [pending, labels] = [outbox.labels.get(example.id), model.rows.get(example.id)];
  if (pending) return ["quiet", "Saving…"];
  if (labels === null) return ["quiet", "The model no longer has this"];
  if (labels && !isSameSet(labels, model.split(example.label))) return ["good", `Changed to ${named(labelText(labels))}`];
  return confirmed().has(keyOf(example)) ? ["good", `Kept ${said(example.label)}`, true] : [];
}

/** A line that is settled stays where it is, so that the next does not slide under the pointer. */
function drawSuspect(example) {
  const tag = h("span.tag", { tabIndex: -1 });
  const other = h("input", { list: "known-labels", required: true, pattern: ".*\\S.*", autocomplete: "off", "aria-label": "Another label", placeholder: "Another label" });
  const moveTo = (labels) => {
    move([example], () => labels);
    tag.focus();
  };
  /** The model has this label already, so there is only to stop asking. */
  const keep = (isKept) => {
    const keys = confirmed();
    keys[isKept ? "add" : "delete"](keyOf(example));
    model.remembered("confirmed").set([...keys]);
    line.update();
    (isKept ? tag : actions.firstChild).focus();
  };
  const actions = h(".row",
    button(`Keep ${said(example.label)}`, () => keep(true)),
    button(`Change to ${said(example.suggested)}`, () => moveTo(model.split(example.suggested)), ".suggested"),
    form(".row.joined", () => moveTo(model.typed(other.value)), other, h("button", "Change")));
  const again = button("Ask again", () => keep(false), ".link");
  const outcome = h("p.outcome", tag, again);
  const finding = h("span.hint", `Labelled ${said(example.label)}, but it looks like ${said(example.suggested)}.`);
  const line = h("li.stack.tight", drawExample(example), model.canTeach ? h(".decision", actions, outcome) : finding);
  line.update = () => {
    const [tone, text = "", isKept] = outcomeOf(example);
    [tag.dataset.tone, outcome.hidden, actions.hidden, again.hidden] = [tone, !text, Boolean(text), !isKept];
    setText(tag, text);
  };
  line.update();
  return line;
}

export function createAudit() {
  const notice = createNotice();
  const [results, check] = [h(".stack"), button("Check the labels", notice.guard(load))];
  const node = h(".card.stack", h(".row", h("h3.large", "Likely wrong labels"), check), h("p.hint", "Examples that look more like another label than their own, the most doubtful first."), notice.node, results);
  let [checked, listed] = [null, []];

  const canCheck = () => model.hasExamples && model.counts.size > 1;

  async function load() {
    checked = model.version;
    if (!canCheck()) return fill(results, emptyState("Nothing to check yet", "This needs two labels, and examples that the model keeps a record of."));
    fill(results, working(`Checking ${count(model.info.record.rows, "example")}…`));
    const found = await call("audit").finally(() => fill(results));
    const known = confirmed();
    const suspects = found.rows.filter((it) => !known.has(keyOf(it)));
    listed = suspects.slice(0, AT_ONCE);
    refreshModel();
    const drawAlike = ({ labels: [a, b] }) => h("p.row.caution", `${named(a)} and ${named(b)} are often taken for each other.`, model.canTeach && button("Join them…", () => join(a, b), ".link"));
    fill(results,
      found.alike.map(drawAlike),
      suspects.length ? h("ul.suspects", listed.map(drawSuspect)) : emptyState("None found", "Every example agrees with the others, or was confirmed."),
      suspects.length > AT_ONCE && h("p.hint", `Check again after these, for ${count(suspects.length - AT_ONCE, "more example")}.`));
  }

  watchRows(() => listed.map((it) => it.id));
  for (const signal of [modelChanged, outboxChanged]) signal.on(() => results.querySelectorAll(".suspects > li").forEach((it) => it.update()));
  screenChanged.on(() => isShown(node) && checked !== model.version && model.info.rows <= MOST_ROWS_UNASKED && notice.watch(load)());
  return node;
}
