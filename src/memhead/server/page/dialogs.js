// Questions that need an answer before the work goes on.

import { button, createNotice, form, h } from "./dom.js";

let nOpened = 0;

/**
 * Resolves to true once `action` has worked, to "other" for the button of that name, and else to
 * false. A failure is shown in the dialog, which stays open. With `cancel: null` there is no way out.
 */
export function openDialog({ title, body, confirm, other, cancel = "Cancel", isDangerous, action }) {
  const notice = createNotice();
  const id = `dialog-${nOpened++}`;
  const dialog = h("dialog", { "aria-labelledby": id });
  const submit = confirm && h(isDangerous ? "button.danger" : "button.primary", confirm);
  let isBusy = false;
  const accept = notice.guard(async () => {
    if (isBusy) return;
    isBusy = true;
    try {
      await action?.();
      dialog.close("confirm");
    } finally {
      isBusy = false;
    }
  });
  const buttons = [
    cancel && button(cancel, () => dialog.close()),
    other && button(other, () => dialog.close("other")),
    submit,
  ];
  dialog.append(form(".stack", accept, h("h2", { id }, title), body, notice.node, h(".row.end", buttons)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (!cancel && !dialog.returnValue) return dialog.showModal();
      dialog.remove();
      resolve(dialog.returnValue === "other" ? "other" : dialog.returnValue === "confirm");
    };
  });
}
