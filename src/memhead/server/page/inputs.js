// How a text, a row or a photo is shown.

import { call, protectedImage, withQuery } from "./api.js";
import { fill, h, longText } from "./dom.js";
import { rowOfExample } from "./job.js";
import { marked } from "./marks.js";
import { model } from "./model.js";
import { coalesced } from "./signals.js";

const MOST_CHARACTERS = 20_000;
const BROWSERS_SHOW = ["image/jpeg", "image/png", "image/webp"];
const previews = new WeakMap();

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

/** A row in full, with the `words` that decided marked. The cells that the model does not read come last. */
export function drawRow(job, row, words) {
  const { cells } = job.rows[row];
  if (job.isPhotos) return h("figure", drawPhoto(job, row), h("figcaption", cells[0]));
  const drawRead = ({ at, kind }) => longText(cells[at], MOST_CHARACTERS, (it) => (kind === "text" && words ? marked(it, words) : it));
  const list = (style, pairs) => pairs.length > 0 && h(style, pairs.map(([title, cell]) => h("div", h("dt", title), h("dd", cell))));
  const read = job.reads.toSorted((a, b) => a.at - b.at).map((it) => [job.columns[it.at].title, drawRead(it)]);
  const others = job.pairsOf(row, false).map(([title, cell]) => [title, longText(cell)]);
  return [job.isOneText ? h("p.text", { dir: "auto" }, read[0][1]) : list("dl", read), list("dl.context", others)];
}

/** [title, cell] pairs on one line. `draw` gives a cell's nodes. */
export const drawPairs = (pairs, draw = longText) =>
  h("span.cells", pairs.map(([title, cell]) => h("span", h("span.hint", `${title}: `), h("bdi", draw(cell)), " ")));

/** An example's cells as [name, cell], if they are known. One that the server has not kept may be in an open job. */
function pairsOf({ id, input }) {
  const own = !Object.keys(input).length && rowOfExample(id);
  if (own) return own.job.pairsOf(own.row);
  const read = model.columns.filter(({ name }) => Object.hasOwn(input, name)).map(({ name }) => [name, input[name]]);
  return (read.length ? read : Object.entries(input)).map(([name, it]) => [name, String(it)]).filter(([, it]) => it);
}

export const exampleText = (example) => pairsOf(example).map(([, cell]) => cell).join(", ");

/** A table's numbers, dates and categories can be read from the record even if no cell was kept. */
const lacking = new Map();
const fetchCells = coalesced(async () => {
  const wanted = [...lacking];
  lacking.clear();
  const found = await call("studio/cells", { ids: wanted.map(([, id]) => id) }).catch(() => ({}));
  for (const [node, id] of wanted) {
    const pairs = pairsOf({ id, input: Object.hasOwn(found, id) ? found[id] : {} });
    fill(node, pairs.length ? drawPairs(pairs) : h("span.hint", "Its cells were not kept."));
  }
});

/** An example of the model's record. */
export function drawExample(example) {
  const { id } = example;
  if (!model.info.shows_inputs) return h("span.hint", `Example ${id}. This server does not show it.`);
  if (model.takes === "photos") {
    const own = rowOfExample(id);
    const src = own && photoOf(own.job, own.row);
    return src ? h("img.photo", { src, alt: own.job.titleOf(own.row) }) : protectedImage(withQuery("examples/thumbnail", { id }), `Example ${id}`);
  }
  const [pairs, node] = [pairsOf(example), h("span.example", { dir: "auto" })];
  const description = /^description:(.*)/s.exec(id)?.[1];
  if (description) {
    fill(node, description, h("span.hint", " (its description)"));
  } else if (pairs.length) {
    fill(node, model.takes === "texts" ? longText(pairs[0][1]) : drawPairs(pairs));
  } else if (model.takes === "table") {
    lacking.set(node, id);
    fetchCells();
  } else {
    fill(node, h("span.hint", `Example ${id}. Its text was not kept.`));
  }
  return node;
}
