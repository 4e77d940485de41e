// One gesture does one thing: a double click is a click, and a key that is held is pressed once.

const DOUBLE_TAP_MS = 350;
const DOUBLE_TAP_PIXELS = 24;

export const isInTextBox = ({ target }) => target.matches("textarea, input:not([type=checkbox])");

export const isTyping = (event) => isInTextBox(event) || event.target.matches("select");

/** For shortcuts, which rest while a dialog is open. */
export function onKey(listener) {
  document.addEventListener("keydown", (event) => {
    const isBusy = event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]");
    if (!isBusy && !event.repeat) listener(event);
  });
}

/** The second click may land on whatever the first has put there, so all buttons ignore it. */
export function ignoreRepeats() {
  let tap = null;
  let isSecondTap = false; // Not every phone counts taps in a click's `detail`.
  const listen = (type, listener) => document.addEventListener(type, listener, { capture: true });
  listen("pointerdown", (event) => {
    const isNear = tap && Math.hypot(event.x - tap.x, event.y - tap.y) < DOUBLE_TAP_PIXELS;
    isSecondTap = Boolean(isNear) && event.timeStamp - tap.timeStamp < DOUBLE_TAP_MS;
    tap = event.pointerType === "touch" ? event : null;
  });
  listen("click", (event) => {
    const isRepeat = event.detail > 1 || (event.detail === 1 && isSecondTap);
    if (!isRepeat || !event.target.closest("button:not(.repeats)")) return;
    event.preventDefault();
    event.stopPropagation();
  });
  listen("keydown", (event) => {
    if (event.repeat && event.key === "Enter" && !event.shiftKey) event.preventDefault();
  });
}
