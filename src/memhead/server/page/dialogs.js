// Questions that need an answer before the work goes on.

import { button, createNotice, form, h } from "./dom.js";

const open = new Set();
let nOpened = 0;

/**
 * Resolves to true once `action` has worked, to "other" for the button of that name, and else to
 * false. A failure is shown in the dialog, which stays open. With `cancel: null` there is no way out.
 * `action` gets a signal, which aborts if the user leaves while it is at work.
 */
export function openDialog({ title, body, confirm, other, cancel = "Cancel", isDangerous, action }) {
  const notice = createNotice();
  const id = `dialog-${nOpened++}`;
  const dialog = h("dialog", { "aria-labelledby": id });
  const submit = h(isDangerous ? "button.danger" : "button.primary", confirm);
  const waiting = h("p.hint", { role: "status", hidden: true }, "Waiting for the server…");
  let work = null;
  const accept = notice.guard(async () => {
    if (work) return;
    work = new AbortController();
    waiting.hidden = !action;
    try {
      await action?.(work.signal);
      dialog.close("confirm");
    } finally {
      [work, waiting.hidden] = [null, true];
    }
  });
  const buttons = [
    cancel && button(cancel, () => dialog.close()),
    other && button(other, () => dialog.close("other")),
    submit,
  ];
  dialog.append(form(".stack", accept, h("h2", { id }, title), body, notice.node, waiting, h(".row.end", buttons)));
  // Enter goes on with what the user was doing, unless that cannot be taken back lightly.
  submit.autofocus = !isDangerous && !dialog.querySelector("input, select, textarea");
  document.body.append(dialog);
  dialog.showModal();
  if (cancel) open.add(dialog);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (!cancel && !dialog.returnValue) return dialog.showModal();
      if (!dialog.returnValue) work?.abort();
      dialog.remove();
      open.delete(dialog);
      resolve(dialog.returnValue === "other" ? "other" : dialog.returnValue === "confirm");
    };
  });
}

/** For when what they ask about is gone. */
export const closeDialogs = () => open.forEach((dialog) => dialog.close());
