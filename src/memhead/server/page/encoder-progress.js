// The progress of an encoder's download, which the first text or photo on a new machine waits for.

import { call } from "./api.js";
import { h, setText } from "./dom.js";
import { megabytes } from "./words.js";

const POLL_MS = 500;

const text = h("span");
const bar = h("progress", { "aria-label": "Download of the encoder" });
const node = h("p.download", { hidden: true }, text, bar);

export const createDownloads = () => node;

function draw(download) {
  node.hidden = !download;
  if (!download) return;
  const { bytes, total } = download;
  const amount = total ? `${megabytes(bytes)} of ${megabytes(total)}` : megabytes(bytes);
  setText(text, `Downloading what the model reads with. This happens once: ${amount}`);
  if (total && bytes) Object.assign(bar, { max: total, value: bytes });
  else bar.removeAttribute("value");
}

/** Wait for a request that may need an encoder. */
export async function showingDownloads(request) {
  let isOver = false;
  const poll = async () => {
    const found = isOver ? null : await call("downloads").catch(() => null);
    if (isOver) return;
    draw(found?.downloads[0]);
    setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);
  try {
    return await request;
  } finally {
    isOver = true;
    draw(null);
  }
}
