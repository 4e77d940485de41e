// Files and folders that are dropped, pasted or chosen, sorted into photos, a table and the rest.

import { MOST_FILE_BYTES } from "./api.js";
import { button, h } from "./dom.js";
import { idOfPhoto } from "./ids.js";
import { model } from "./model.js";
import { byName, megabytes } from "./words.js";

/** For the formats that a system may give no type. */
const PHOTO_ENDINGS = /\.(avifs?|bmp|gif|hei[cf]s?|hif|j2k|jfif|jp2|jpe?g?|p[bgnp]m|png|psd|qoi|tga|tiff?|webp)$/i;

const isPhoto = ({ file }) => file.type.startsWith("image/") || PHOTO_ENDINGS.test(file.name);
const promised = (method) => new Promise((resolve, reject) => method(resolve, reject));
const ofFiles = (files) => [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

async function filesIn(entry) {
  const path = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ file: await promised(entry.file.bind(entry)), path }];
    const [reader, found] = [entry.createReader(), []];
    // A folder is given a hundred entries at a time.
    for (let some; (some = await promised(reader.readEntries.bind(reader))).length;) {
      found.push(await Promise.all(some.map(filesIn)));
    }
    return found.flat(2);
  } catch {
    return [{ file: new File([], entry.name), path, why: "it cannot be opened" }];
  }
}

export function whyNotSent(file) {
  if (!file.size) return "it is empty";
  return file.size > MOST_FILE_BYTES ? `it has ${megabytes(file.size)}, and the limit is 32 MB` : null;
}

function whyLeftOut(item) {
  if (item.why) return item.why;
  if (item.file.name.startsWith(".")) return "it is a hidden file";
  // A file with no ending may be a photo, and the server can tell.
  return isPhoto(item) || !item.file.name.includes(".") ? whyNotSent(item.file) : "it is not a photo";
}

/** Returns a `table`, or else `photos` as rows of a job and what is `leftOut`. */
export async function sorted(items) {
  if (!items.length) throw new Error("There are no files in that. Drop photos, a folder of them, or a table.");
  if (!items.some(isPhoto) && model.takes !== "photos") {
    if (items.length > 1) throw new Error("There are no photos among these files. A table must come alone.");
    return { table: items[0].file };
  }
  if (model.takes && model.takes !== "photos") {
    throw new Error(`This model reads ${model.takes === "texts" ? "texts" : "rows of a table"}, so it cannot take photos. Start the server with a new model for those.`);
  }
  const found = { photos: [], leftOut: [] };
  for (const item of items.toSorted((a, b) => byName(a.path, b.path))) {
    const why = whyLeftOut(item);
    if (why) found.leftOut.push([item.path, why]);
    else found.photos.push({ id: await idOfPhoto(item.file), cells: [item.path], file: item.file });
  }
  return found;
}

/** `onItems` gets a promise of the files at once, so that it can keep batches in their order. */
export function watchDrops(onItems) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const mark = (isOver) => document.body.classList.toggle("dropping", isOver);
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    mark(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || mark(false));
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    mark(false);
    const found = [...event.dataTransfer.items].filter((it) => it.kind === "file").map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesIn(entry) : ofFiles([item.getAsFile()]);
    });
    onItems(Promise.all(found).then((lists) => lists.flat()));
  });
  document.addEventListener("paste", ({ clipboardData: data }) => {
    // Cells that are copied from a spreadsheet come with a picture of themselves.
    if (data.files.length && !data.types.includes("text/plain")) onItems(Promise.resolve(ofFiles(data.files)));
  });
}

/** A button that opens the system's dialog, for a "table", "photos" or a "folder". */
export function chooser(kind, onItems, style = "") {
  const input = h("input", { type: "file", hidden: true, multiple: kind !== "table", webkitdirectory: kind === "folder", "data-kind": kind });
  input.onchange = () => {
    const items = ofFiles(input.files);
    input.value = "";
    if (items.length) onItems(Promise.resolve(items));
  };
  const text = { table: "Choose a table", photos: "Choose photos", folder: "Choose a folder" }[kind];
  return h("span", button(text, () => input.click(), style), input);
}
