// Requests to the server. Every path is relative, so the page works under any prefix.

import { h } from "./dom.js";
import { askForToken, authorization } from "./sign-in.js";
import { exactPercent } from "./words.js";

/** The server takes 32 MB in a request, of which a form's own lines need a little. */
export const MOST_FILE_BYTES = 31_900_000;
const BYTES_A_PART = 8_000_000;
const PROXY_STATUSES = [502, 503, 504];
const TOO_LARGE = "It is too large for the proxy in front of the server.";

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    /** Whether the same request may work later. */
    this.isPassing = [0, 410, ...PROXY_STATUSES].includes(status);
  }
}

const CODE = /`|\bModel\.[a-z]|\b[a-z_]+=\S|\bpathlib\b/;

/** The server's messages serve programs too. A cure that is Python is of no use here. */
export function withoutCode(text) {
  // What is in quotation marks is the user's own text, whatever it looks like.
  const isCode = (part) => CODE.test(part.replace(/(?<![\w=])(['"]).*?\1(?!\w)/g, ""));
  const asTarget = (_, article, share) => `${article} target${share ? ` of ${exactPercent(Number(share))}` : ""}`;
  const worded = text.replace(/\b(A|No) `precision`(?: of (0\.\d+))?/g, asTarget).replace(/(?<=promise )(a) precision of (0\.\d+)/g, asTarget);
  const [cause, ...cures] = worded.replaceAll("`precision`", "the target").split(/(?<=\.) /);
  const clauses = isCode(cause) ? cause.replace(/`(\w+)`/g, (_, name) => `“${name.replaceAll("_", " ")}”`).split(/(?=[,:] )/) : [cause];
  const kept = clauses.filter((it) => !isCode(it)).join("").replace(/^[,:] /, "") || "The server cannot use this";
  return [cause.endsWith(".") && !kept.endsWith(".") ? `${kept}.` : kept, ...cures.filter((it) => !isCode(it))].join(" ");
}

const unreachable = () => new Refusal(0, "The server cannot be reached. Check that it is still running.");

async function send(path, body, options, isSecondTry = false) {
  const headers = authorization();
  const isUpload = body instanceof FormData;
  if (body && !isUpload) headers["Content-Type"] = "application/json";
  const request = { method: body ? "POST" : "GET", headers, cache: "no-store", ...options };
  try {
    return await fetch(path, { ...request, body: isUpload ? body : JSON.stringify(body) });
  } catch {
    // A proxy may hang up on an upload that is over its limit, before its answer is read.
    const isUp = isUpload && (await fetch("health").then((it) => it.ok, () => false));
    if (isUp && !isSecondTry) return send(path, body, options, true);
    throw isUp ? new Refusal(413, "The upload was cut off. It may be too large for a proxy.") : unreachable();
  }
}

export async function request(path, body, options) {
  let response;
  while ((response = await send(path, body, options)).status === 401) await askForToken();
  if (response.ok) return response;
  const { status } = response;
  const { detail } = await response.json().catch(() => ({}));
  if (typeof detail === "string") throw new Refusal(status, withoutCode(detail));
  if (status === 413) throw new Refusal(status, TOO_LARGE);
  const who = PROXY_STATUSES.includes(status) ? "The proxy gets no answer from the server" : "The server failed";
  throw new Refusal(status, `${who} (error ${status}).`);
}

export const call = async (...given) => (await request(...given)).json().catch(() => {
  throw unreachable(); // The answer broke off.
});

export const withQuery = (path, values) =>
  `${path}?${new URLSearchParams(Object.entries(values).filter(([, it]) => it !== undefined))}`;

/** Files are read first, so that one that has gone is not taken for a server that is down. */
export async function upload(name, files) {
  const data = new FormData();
  for (const file of files) {
    const bytes = await file.arrayBuffer().catch(() => {
      throw new Error(`${file.name} cannot be opened. It may have been moved or changed.`);
    });
    data.append(name, new Blob([bytes]), file.name);
  }
  return data;
}

/** Send the first few items, or fewer if they are refused as too large. Returns how many went. */
export async function sendSome(items, sizeOf, action) {
  let room = BYTES_A_PART;
  let size = Math.max(1, items.filter((item) => (room -= sizeOf(item)) >= 0).length);
  for (;;) {
    try {
      await action(items.slice(0, size));
      return size;
    } catch (error) {
      if (error.status !== 413 || size === 1) throw error;
      size = Math.ceil(size / 2);
    }
  }
}

/** An image cannot send the token by itself, so its bytes are fetched for it. */
export function protectedImage(path, alt) {
  const image = h("img.photo", { alt });
  image.onload = () => URL.revokeObjectURL(image.src);
  request(path)
    .then(async (response) => (image.src = URL.createObjectURL(await response.blob())))
    .catch(() => image.replaceWith(h("span.hint", "The photo was not kept.")));
  return image;
}
