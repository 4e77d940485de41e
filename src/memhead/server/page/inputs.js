// How a text, a row or a photo is shown.

import { protectedImage, withQuery } from "./api.js";
import { h } from "./dom.js";
import { jobs } from "./job.js";
import { model } from "./model.js";

const MOST_CHARACTERS = 20_000;
const BROWSERS_SHOW = ["image/jpeg", "image/png", "image/webp"];
const previews = new WeakMap();

const shortened = (text) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);

/** Until the server has made a thumbnail, the browser shows the file itself if it can. */
export function photoOf(job, row) {
  const { file } = job.rows[row];
  if (job.thumbnails.has(row) || !BROWSERS_SHOW.includes(file?.type)) return job.thumbnails.get(row);
  if (!previews.has(file)) previews.set(file, URL.createObjectURL(file));
  return previews.get(file);
}

export function drawPhoto(job, row) {
  const src = photoOf(job, row);
  return src ? h("img.photo", { loading: "lazy", src, alt: "" }) : h("span.photo.blank");
}

/** A row in full. The cells that the model does not read come last, as context. */
export function drawRow(job, row) {
  const { cells } = job.rows[row];
  if (job.isPhotos) return h("figure", drawPhoto(job, row), h("figcaption", cells[0]));
  const read = job.reads.map(({ at }) => at).sort((a, b) => a - b);
  const others = [...cells.keys()].filter((at) => !read.includes(at) && cells[at].trim());
  const list = (style, places) => places.length > 0
    && h(style, places.map((at) => h("div", h("dt", job.columns[at].title), h("dd", shortened(cells[at])))));
  const main = job.isOneText ? h("p.text", { dir: "auto" }, shortened(cells[read[0]])) : list("dl", read);
  return [main, list("dl.context", others)];
}

/** An example that the server has not kept may still be in an open job. */
function rowOfExample(id) {
  for (const job of Object.values(jobs).filter(Boolean)) {
    const [row] = job.rowsMarked((mark) => mark.id === id);
    if (row !== undefined) return { job, row };
  }
}

/** An example's cells in one line, if they are known. */
export function exampleText({ id, input }) {
  const all = Object.entries(input);
  const own = !all.length && rowOfExample(id);
  if (own) return own.job.titleOf(own.row);
  const read = all.filter(([name]) => Object.hasOwn(model.info.columns, name));
  const cells = read.length ? read : all;
  return cells.length === 1 ? String(cells[0][1]) : cells.map(([name, it]) => `${name}: ${it}`).join(" · ");
}

/** An example of the model's record. */
export function drawExample(example) {
  const { id } = example;
  if (!model.info.shows_inputs) return h("span.hint", `Example ${id}. This server does not show it.`);
  if (model.takes === "photos") {
    const own = rowOfExample(id);
    const src = own && photoOf(own.job, own.row);
    return src ? h("img.photo", { src, alt: own.job.titleOf(own.row) }) : protectedImage(withQuery("examples/thumbnail", { id }), `Example ${id}`);
  }
  const text = exampleText(example);
  return text ? h("span.clamp", { dir: "auto" }, shortened(text)) : h("span.hint", `Example ${id}. Its text was not kept.`);
}
