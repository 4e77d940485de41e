// The server's token. Only one that works is kept, and only for this tab.

import { openDialog } from "./dialogs.js";
import { field, h } from "./dom.js";
import { remembered } from "./remembered.js";

const token = remembered("sessionStorage", "token");
let asking = null;

/** A header holds bytes, so any letter goes as its UTF-8. */
export function authorization(text = token.get()) {
  const bytes = Array.from(new TextEncoder().encode(text), (it) => String.fromCharCode(it));
  return text ? { Authorization: `Bearer ${bytes.join("")}` } : {};
}

export function askForToken() {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  asking ??= openDialog({
    title: "This server needs its token",
    body: [h("p", "The token is the secret that the server was started with."), field("Token", input)],
    confirm: "Continue",
    cancel: null,
    async action() {
      const headers = authorization(input.value.trim());
      const response = await fetch("downloads", { headers }).catch(() => {
        throw new Error("The server cannot be reached. Check that it is still running.");
      });
      input.select();
      if (response.status === 401) throw new Error("That token is wrong. Try again.");
      token.set(input.value.trim());
    },
  }).finally(() => (asking = null));
  return asking;
}
