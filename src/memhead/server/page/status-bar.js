// The bar that is always on screen: what was done last, whether it is saved, Undo and Redo.

import { changes, redo, undo } from "./changes.js";
import { button, createNotice, fill, h, setText } from "./dom.js";
import { createDownloads } from "./downloads.js";
import { isTyping, onKey } from "./gestures.js";
import { model } from "./model.js";
import { modelChanged } from "./signals.js";
import { count, number } from "./words.js";

function savingState() {
  if (!model.canTeach) return ["quiet", "Read-only"];
  if (changes.isBlocked) return ["bad", `${count(changes.waiting, "change")} not saved yet`];
  if (changes.waiting) return ["busy", changes.waiting > 1 ? `Saving ${number(changes.waiting)}…` : "Saving…"];
  return changes.wasRefused ? ["bad", "Not saved"] : ["good", "Saved"];
}

export function showStatusBar(bar) {
  const notice = createNotice();
  const message = h("p", { id: "message", role: "status" });
  const state = h("p", { id: "saving" });
  const [undoing, redoing] = [notice.guard(undo), notice.guard(redo)];
  const [undoButton, redoButton] = [button("Undo", undoing), button("Redo", redoing)];
  undoButton.setAttribute("aria-keyshortcuts", "Control+Z");
  redoButton.setAttribute("aria-keyshortcuts", "Control+Shift+Z");
  fill(bar, notice.node, createDownloads(), h(".row", state, message, undoButton, redoButton));

  function offer(node, action, shortcut) {
    node.hidden = !model.canTeach;
    node.setAttribute("aria-disabled", !action); // Unlike `disabled`, this keeps the focus.
    node.title = action ? `${action.name} (${shortcut})` : shortcut;
  }

  function draw() {
    const [tone, text] = savingState();
    state.dataset.tone = tone;
    setText(state, text);
    if (changes.waiting) notice.clear();
    setText(message, changes.isBlocked ? "The page keeps trying." : changes.message);
    offer(undoButton, changes.done.at(-1), "Ctrl+Z");
    offer(redoButton, changes.undone.at(-1), "Ctrl+Shift+Z");
  }

  changes.onchange = draw;
  modelChanged.on(draw);
  draw();
  bar.hidden = false;

  onKey((event) => {
    const letter = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
    // In a field with text, these keys are the field's own.
    if (!["z", "y"].includes(letter) || !model.canTeach || (isTyping(event) && event.target.value)) return;
    event.preventDefault();
    (letter === "y" || event.shiftKey ? redoing : undoing)();
  });
  addEventListener("beforeunload", (event) => changes.waiting && event.preventDefault());
}
