// How a text, a row or a photo is shown.

import { protectedImage, withQuery } from "./api.js";
import { h } from "./dom.js";
import { model } from "./model.js";

const MOST_CHARACTERS = 20_000;

const shortened = (text) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text);

export function drawPhoto(job, row) {
  const src = job.thumbnails.get(row);
  return src ? h("img.photo", { src, alt: "" }) : h("span.photo.blank");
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

/** What the server has kept of an example's cells, in one line. */
export function exampleText({ input }) {
  const all = Object.entries(input);
  const read = all.filter(([name]) => Object.hasOwn(model.info.columns, name));
  const cells = read.length ? read : all;
  return cells.length === 1 ? String(cells[0][1]) : cells.map(([name, it]) => `${name}: ${it}`).join(" · ");
}

/** An example of the model's record. */
export function drawExample(example) {
  const { id } = example;
  if (!model.info.shows_inputs) return h("span.hint", `Example ${id}. This server does not show it.`);
  if (model.takes === "photos") return protectedImage(withQuery("examples/thumbnail", { id }), `Example ${id}`);
  const text = exampleText(example);
  return text ? h("span.clamp", { dir: "auto" }, shortened(text)) : h("span.hint", `Example ${id}. Its text was not kept.`);
}
