// The bar that is always on screen: what was done last, whether it is saved, Undo and Redo.

import { changes, dismissRefusals, stacks, turn } from "./changes.js";
import { button, fill, h, setText } from "./dom.js";
import { createDownloads } from "./encoder-progress.js";
import { isInTextBox, onKey } from "./gestures.js";
import { model } from "./model.js";
import { outbox } from "./outbox.js";
import { modelChanged, outboxChanged } from "./signals.js";
import { count, number } from "./words.js";

function savingState() {
  const waiting = outbox.changes.length;
  if (changes.isBlocked) return ["bad", `${count(waiting, "change")} not saved yet`];
  if (waiting) return ["busy", waiting > 1 ? `Saving ${number(waiting)}…` : "Saving…"];
  if (changes.refusals.some((it) => it.ids.length)) return ["bad", "Not saved"];
  return model.canTeach ? ["good", "Saved"] : ["quiet", "Read-only"];
}

export function showStatusBar(bar) {
  const refused = h("p", { role: "alert", tabIndex: 0 });
  const notice = h(".notice.refusals", refused, button("Dismiss", dismissRefusals, ".link"));
  const message = h("p", { id: "message", role: "status", tabIndex: 0 });
  const state = h("p", { id: "saving" });
  const buttons = { undo: button("Undo", () => turn("undo")), redo: button("Redo", () => turn("redo")) };
  buttons.undo.setAttribute("aria-keyshortcuts", "Control+Z");
  buttons.redo.setAttribute("aria-keyshortcuts", "Control+Shift+Z");
  fill(bar, notice, createDownloads(), h(".row", state, message, buttons.undo, buttons.redo));

  function draw() {
    const [tone, text] = savingState();
    state.dataset.tone = tone;
    setText(state, text);
    notice.hidden = !changes.refusals.length;
    setText(refused, changes.refusals.map((it) => it.text).join("\n"));
    setText(message, changes.isBlocked ? "The page keeps trying." : changes.message);
    for (const [kind, steps] of Object.entries(stacks())) {
      buttons[kind].hidden = !model.canTeach;
      buttons[kind].setAttribute("aria-disabled", !steps.length); // Unlike `disabled`, this keeps the focus.
      buttons[kind].title = steps.at(-1)?.name ?? "";
    }
  }

  outboxChanged.on(draw);
  modelChanged.on(draw);
  draw();
  bar.hidden = false;

  onKey((event) => {
    const letter = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
    if (!["z", "y"].includes(letter) || !model.canTeach || isInTextBox(event)) return;
    event.preventDefault();
    turn(letter === "y" || event.shiftKey ? "redo" : "undo");
  });
  addEventListener("beforeunload", (event) => outbox.changes.length && event.preventDefault());
}
