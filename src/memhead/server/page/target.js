// How often an answer must be right to go out unchecked, and what share of answers then can.

import { withoutCode } from "./api.js";
import { performOrFail } from "./changes.js";
import { button, createNotice, field, form, h, setText } from "./dom.js";
import { model } from "./model.js";
import { whileShown } from "./signals.js";
import { targetName } from "./steps.js";
import { count, exactPercent, percent } from "./words.js";

export function createTarget() {
  const notice = createNotice();
  const wanted = h("input", { type: "number", required: true, min: 1, max: 99.9, step: "any", inputMode: "decimal", placeholder: "95" });
  const [alone, right, why] = [h("strong"), h("strong"), h("p.hint")];
  const figures = h(".row.figures", h("p.figure", alone, h("span", "Would need no review")), h("p.figure", right, h("span", "Right, at least")));
  const waiting = h("p.hint", { role: "status", hidden: true }, "Testing the model on its examples…");
  const set = notice.guard(async (precision) => {
    waiting.hidden = false;
    await performOrFail(targetName(precision), { kind: "target", precision }).finally(() => (waiting.hidden = true));
    notice.clear(); // An earlier try may have failed meanwhile.
  });
  const drop = button("Remove the target", () => set(0));
  const asking = form(".row.asking", () => set(Number((wanted.valueAsNumber / 100).toFixed(6))), field("Percent of answers", wanted), h("button.primary", "Set"), drop);
  const node = h(".card.stack", h("h3.large", "How often must it be right?"), figures, why, asking, waiting, notice.node);

  function explanation(target) {
    if (target?.reason) return withoutCode(target.reason);
    if (target) return `The other answers are marked for review. This rests on ${count(target.rows, "example")} that the model answered without having seen them.`;
    if (!model.canTeach) return "Nothing is asked of this model, so no answer is marked for review.";
    if (!model.hasExamples) return "This needs examples that the model keeps a record of.";
    return "The model then gives alone only the answers that it is sure enough of, and marks the others for review.";
  }

  whileShown(node, () => {
    const { target } = model.info;
    [figures.hidden, drop.hidden, asking.hidden] = [!target, !target, !model.canTeach || !model.hasExamples];
    setText(why, explanation(target));
    if (!target) return;
    setText(alone, percent(target.coverage));
    setText(right, exactPercent(target.precision));
  });
  return node;
}
