// Labels: how many examples each has, how well it is recognised, and what can be done with it.

import { call } from "./api.js";
import { button, createNotice, emptyState, fill, h, setText, wrapping } from "./dom.js";
import { createExamples } from "./examples.js";
import { examplesOf, join, remove, rename } from "./label-actions.js";
import { mayStartFromNames, startFromNames } from "./label-names.js";
import { model } from "./model.js";
import { coalesced, whileShown } from "./signals.js";
import { ENOUGH_EXAMPLES } from "./verdict.js";
import { byName, count, named, number, percent } from "./words.js";

/** Past so many examples an estimate takes many seconds, and so it waits to be asked for. */
export const MOST_ROWS_UNASKED = 2000;
const LEAST_TO_ESTIMATE = 3;

export function createLabelsView() {
  const notice = createNotice();
  const fromNames = button("Start from a list of labels", startFromNames);
  const firstSteps = h(".row", h("a.button.primary", { href: "#try" }, "Teach the first"), fromNames);
  const empty = h(".card", emptyState("No labels yet", "Labels appear here as you teach them, with how well the model knows each.", firstSteps));
  const [nLabels, nExamples, accuracy, method] = [h("strong"), h("strong"), h("strong"), h("p.hint")];
  const estimateButton = button("Estimate the accuracy", () => estimate());
  const figure = (value, text) => h("p.figure", value, h("span", text));
  const figures = h(".card.stack.tight", h(".row.figures", figure(nLabels, "Labels"), figure(nExamples, "Examples"), figure(accuracy, "Estimated accuracy"), estimateButton), method, notice.node);
  const search = h("input", { type: "search", "aria-label": "Find a label", placeholder: "Find a label" });
  const body = h("tbody");
  const head = h("thead", h("tr", ["Label", "Examples", "Recognised"].map((it) => h("th", { scope: "col" }, it))));
  const [title, advice, examples] = [h("h3.large", { tabIndex: -1 }), h("p.hint"), createExamples()];
  const joinButton = button("Join…", () => join(current));
  const actions = h(".row", button("Rename…", () => rename(current)), joinButton, button("Remove…", () => remove(current)));
  const detail = h(".card.stack", h(".row", title, actions), advice, examples.node);
  const full = h(".stack", figures, h(".split", h(".card.stack", search, h(".scroll", h("table.labels", head, body))), detail));
  const node = h("section", h("h2.unseen", "Labels"), empty, full);
  let [current, report, isEstimating, drawn] = [null, null, false, ""];

  const names = () => [...[...model.counts.keys()].sort(byName), ...(model.info.none_rows ? [model.info.none_label] : [])];
  const canEstimate = () => model.hasExamples && [...model.counts.values()].filter((it) => it >= LEAST_TO_ESTIMATE).length > 1;

  function recallOf(label) {
    if (!report || !canEstimate() || examplesOf(label) < LEAST_TO_ESTIMATE) return undefined;
    if (label === model.info.none_label) return report.none_recall;
    return Object.hasOwn(report.labels, label) ? report.labels[label].recall : undefined;
  }

  const estimate = coalesced(notice.watch(async () => {
    const { version } = model;
    if (!canEstimate() || report?.version === version) return;
    isEstimating = true;
    draw();
    try {
      report = { ...(await call("eval")), version };
    } finally {
      isEstimating = false;
      draw();
    }
  }));

  function drawLine(label) {
    const recall = recallOf(label);
    const open = button(h("span", wrapping(label)), () => {
      current = label;
      draw();
      examples.show(current);
      title.focus();
    }, ".open");
    open.setAttribute("aria-current", label === current);
    const score = recall === undefined ? h("span.hint", "–") : [h("progress", { value: recall, "aria-hidden": true }), h("span", percent(recall))];
    const isNone = label === model.info.none_label;
    return h("tr", h("th", { scope: "row" }, open, isNone && h("span.hint", " (none of these)")), h("td", number(examplesOf(label))), h("td", score));
  }

  function adviceFor(label) {
    const mistake = report?.confusions.find((it) => it.label === label && it.predicted);
    const few = model.canTeach && examplesOf(label) < ENOUGH_EXAMPLES ? ` Teach at least ${ENOUGH_EXAMPLES}.` : "";
    return `${count(examplesOf(label), "example")}.${few}${mistake ? ` Most often mistaken for ${named(mistake.predicted)}.` : ""}`;
  }

  function methodText() {
    if (!model.hasExamples) return "The model keeps no record of its examples, so its accuracy cannot be estimated.";
    if (!canEstimate()) return `An estimate needs two labels with ${LEAST_TO_ESTIMATE} examples each.`;
    if (isEstimating) return "Estimating…";
    const stale = report && report.version !== model.version ? " The model has changed since." : "";
    const whole = model.takesSeveral ? " It counts as right only if all its labels are." : "";
    return `Each example is put to a model that was made without it.${whole} If you labelled the hardest rows first, new rows usually do better than this.${stale}`;
  }

  function draw() {
    const all = names();
    [empty.hidden, full.hidden] = [all.length > 0, !all.length];
    [firstSteps.hidden, fromNames.hidden] = [!model.canTeach, !mayStartFromNames()];
    current = [current, model.info.old_names[current]].find((it) => all.includes(it)) ?? all[0] ?? null;
    if (!all.length) return;
    setText(nLabels, number(model.counts.size));
    setText(nExamples, number(model.info.rows));
    setText(accuracy, report && canEstimate() ? percent(report.accuracy) : "–");
    setText(method, methodText());
    estimateButton.hidden = !canEstimate() || model.info.rows <= MOST_ROWS_UNASKED || report?.version === model.version;
    search.hidden = all.length < 10;
    const listed = all.filter((it) => it.toLowerCase().includes(search.value.trim().toLowerCase()));
    if (drawn !== (drawn = JSON.stringify([current, listed.map((it) => [it, examplesOf(it), recallOf(it)])]))) {
      const focused = [...body.querySelectorAll("button")].indexOf(document.activeElement);
      fill(body, listed.map(drawLine));
      body.querySelectorAll("button")[focused]?.focus();
    }
    setText(title, current);
    setText(advice, adviceFor(current));
    actions.hidden = !model.canTeach;
    joinButton.hidden = ![...model.counts.keys()].some((it) => it !== current);
  }

  search.oninput = draw;
  whileShown(node, () => {
    draw();
    examples.show(current);
    if (model.info.rows <= MOST_ROWS_UNASKED) estimate();
  });
  return { node };
}
