// The report: how each lesson was answered before the model learned it.

import { call, request } from "./api.js";
import { createNotice, emptyState, fill, h } from "./dom.js";
import { model } from "./model.js";
import { coalesced, whileShown } from "./signals.js";
import { count, named, percent } from "./words.js";

function drawLatest({ tested, accuracy, alone, precision, has_fallen: hasFallen, worse }) {
  const went = precision === null ? "" : ` ${percent(alone)} needed no review, and ${percent(precision)} of those were right.`;
  const weaker = worse.length ? ` It got worse at ${worse.map((it) => named(it.label)).join(", ")}.` : "";
  return [
    h("p", `In the latest test, it was right on ${percent(accuracy)} of ${count(tested, "row")}.${went}${weaker}`),
    hasFallen && h("p.caution", "That is a clear fall. Either many of those labels are wrong, or the data has changed."),
  ];
}

export function createReport() {
  const notice = createNotice();
  const [summary, image] = [h(".stack.tight"), h("img", { alt: "A plot of the share of right answers in each lesson, and of the shares that needed no review or were unknown" })];
  const plot = h(".plot", { hidden: true, tabIndex: 0, role: "group", "aria-label": "Plot" });
  const node = h(".card.stack", h("h3.large", "How it did, lesson by lesson"), summary, notice.node, plot);
  let drawn = null;

  whileShown(node, coalesced(notice.watch(async () => {
    if (drawn === model.version) return;
    const { version } = model;
    const latest = model.hasExamples && (await call("studio/report")).lessons.findLast((it) => it.tested);
    fill(summary, latest ? drawLatest(latest) : emptyState("No test yet", "The model answers a file’s own labelled rows before it learns them. Labels that are given here beside its guesses are no fair test."));
    plot.hidden = !latest || !image.src;
    if (latest) {
      const picture = await (await request("studio/report.png")).blob();
      URL.revokeObjectURL(image.src);
      [image.src, plot.hidden] = [URL.createObjectURL(picture), false];
      fill(plot, image);
    }
    drawn = version;
  })));
  return node;
}
