// Try and teach: type a text, fill in a row or drop photos, and see the answer.

import { call } from "./api.js";
import { cameraButton } from "./camera.js";
import { button, createNotice, drawKeys, field, fill, form, h } from "./dom.js";
import { createDownload } from "./download.js";
import { chooser } from "./drops.js";
import { idOfTyped } from "./ids.js";
import { Job, jobs, PHOTOS } from "./job.js";
import { mayStartFromNames, startFromNames } from "./label-names.js";
import { model } from "./model.js";
import { createReadingNote } from "./reading-note.js";
import { createRowList } from "./row-list.js";
import { createSheet } from "./sheet.js";
import { coalesced, jobChanged, modelChanged, stepUndone, whileShown } from "./signals.js";
import { loneExampleOf } from "./steps.js";

const STEPS = [
  ["Give an example", "Type a text, or drop some photos."],
  ["Name its label", "The model learns at once. There is no training to wait for."],
  ["Try another", "Correct it when it is wrong, and it gets better."],
];

export function createTryView(onItems) {
  const notice = createNotice();
  const fields = h(".fields");
  const typing = form(".typing", notice.guard(submit), fields, h("button.primary", "Try it"));
  const [photos, folder, table] = ["photos", "folder", "table"].map((kind) => chooser(kind, onItems));
  const [camera, fromNames] = [cameraButton(onItems), button("Start from a list of labels", startFromNames)];
  const dropHint = h("p");
  const dropZone = h(".drop-zone", dropHint, h(".row", photos, folder, camera, table, fromNames));
  const otherKind = h("p", "This model takes vectors, or photos beside other columns, which only a program can send. Its labels and history can still be seen here.");
  const steps = h("ol.steps", STEPS.map(([title, text]) => h("li", h("strong", title), h("span", text))));
  const sheet = createSheet(afterLesson);
  const list = createRowList({ onOpen: openAndGo, leastToFilter: 13 });
  const reading = createReadingNote();
  const [trayTitle, preparing] = [h("h3"), createDownload()];
  const trayButtons = [button("Download", notice.guard(() => preparing.start(jobs.tried)), ".link"), button("Clear", () => setJob(null), ".link")];
  const tray = h(".tray.card", h(".row", trayTitle, trayButtons), preparing.node, list.node);
  const keys = drawKeys([["Enter", "with nothing typed: go to the labels"], ["1–9", "choose one"], ["Ctrl+Z", "outside the text box: undo"]]);
  const work = h(".work", sheet.node, keys, tray);
  const composer = h(".card.composer", typing, dropZone, otherKind, notice.node, reading.node);
  const node = h("section.try", h("h2.unseen", "Try and teach"), composer, steps, work);
  let [current, drawnFields, isByKeyboard] = [null, "", false];

  const typedColumns = () => (model.takes ? model.columns : [{ name: "input", kind: "text" }]);
  const focus = () => !typing.hidden && fields.querySelector("textarea, input").focus();

  function setJob(job) {
    jobs.tried?.inbox.close();
    [jobs.tried, current] = [job, null];
    sheet.show(null, null);
    list.show(job, "Newest first");
    reading.show(job);
    draw();
  }

  function open(row) {
    current = row;
    sheet.show(jobs.tried, row);
    list.highlight(row);
    draw();
  }

  function openAndGo(row) {
    open(row);
    sheet.node.scrollIntoView({ block: "nearest" });
    sheet.focus();
  }

  /** On a phone, the focus would bring up the keyboard over the answer. */
  function afterLesson() {
    if (isByKeyboard && !jobs.tried.isPhotos) focus();
  }

  async function submit() {
    const cells = [...fields.querySelectorAll("textarea, input")].map((it) => it.value);
    if (!cells.join("").trim()) return current === null ? notice.show("Type something first.") : sheet.focus();
    const columns = typedColumns();
    if (!jobs.tried || jobs.tried.isPhotos || (columns.length > 1 && String(jobs.tried.reads.map((it) => it.name)) !== String(columns.map((it) => it.name)))) {
      const titled = columns.map(({ name }) => ({ title: name === "input" ? "text" : name }));
      setJob(new Job({ name: "tried", columns: titled, reads: columns.map((it, at) => ({ ...it, at })) }));
    }
    const job = jobs.tried;
    open(job.add([{ id: idOfTyped(cells), cells }])[0]);
    if (job.isOneText) typing.reset(); // A row's fields stay, so that one of them can be varied.
    if (!model.labels.length) sheet.focus();
    sheet.node.querySelector(".verdict").scrollIntoView({ block: "nearest" });
    await job.inbox.fill();
  }

  function addPhotos({ photos: rows, leftOut }) {
    if (!jobs.tried?.isPhotos) setJob(new Job({ name: "photos", ...PHOTOS }));
    const added = jobs.tried.add(rows, leftOut);
    if (added.length) open(added[0]);
    list.select(added.length > 1 ? added : []);
    jobs.tried.inbox.fill();
  }

  function drawFields() {
    const columns = typedColumns();
    if (drawnFields === (drawnFields = JSON.stringify(columns))) return;
    const isOneText = model.takes !== "table";
    if (isOneText && fields.querySelector(".only")) return;
    fill(fields, isOneText
      ? field("Type a text, and press Enter", h("textarea.only", { rows: 2, dir: "auto" }))
      : columns.map(drawField));
  }

  function drawField({ name, kind }, at) {
    if (kind === "text") return field(name, h("textarea", { rows: 2 }));
    if (kind !== "category") return field(name, h("input", { autocomplete: "off", placeholder: kind === "date" ? "2025-03-31" : "" }));
    const id = `values-${at}`;
    return [field(name, h("input", { autocomplete: "off", list: id })), h("datalist", { id, "data-column": name })];
  }

  const offerValues = coalesced(notice.watch(async () => {
    const lists = fields.querySelectorAll("datalist");
    const values = new Map(Object.entries(lists.length ? await call("studio/categories") : {}));
    for (const list of lists) fill(list, (values.get(list.dataset.column) ?? []).map((it) => new Option("", it)));
  }));

  function draw() {
    const [job, { takes }] = [jobs.tried, model];
    const nRows = job?.usable.length ?? 0;
    const isPhotos = takes === "photos" || (!takes && job?.isPhotos && nRows > 0);
    typing.hidden = isPhotos || takes === "other";
    dropZone.hidden = takes === "other" || (!isPhotos && current !== null);
    otherKind.hidden = takes !== "other";
    photos.hidden = folder.hidden = camera.hidden = Boolean(takes) && !isPhotos;
    fromNames.hidden = !mayStartFromNames() || Boolean(isPhotos);
    table.hidden = Boolean(isPhotos);
    dropHint.textContent = isPhotos ? "Drop photos or folders anywhere on this page."
      : takes ? "Have many? Drop a CSV or Excel file." : "Or drop photos, folders of photos, or a table.";
    dropZone.classList.toggle("large", Boolean(isPhotos) && !nRows);
    steps.hidden = current !== null || model.info.rows > 0 || !model.canTeach;
    sheet.node.hidden = current === null;
    keys.hidden = current === null || !job.isOneText || !model.canTeach || !model.labels.length;
    tray.hidden = nRows < (isPhotos ? 1 : 2);
    trayTitle.textContent = isPhotos ? "Your photos" : "Tried so far";
    work.classList.toggle("photos", Boolean(isPhotos));
    if (!typing.hidden) drawFields();
  }

  fields.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) typing.requestSubmit();
  };
  sheet.node.addEventListener("keydown", () => (isByKeyboard = true), { capture: true });
  sheet.node.addEventListener("pointerdown", () => (isByKeyboard = false));
  modelChanged.on(() => (jobs.tried && !jobs.tried.fitsModel ? setJob(null) : draw()));
  jobChanged.on((job) => {
    if (job !== jobs.tried) return;
    // A photo that proves unreadable is named among those set aside, and gives way to the next.
    if (job.isPhotos && current !== null && job.problemOf(current)) {
      const next = job.usable.find((row) => row > current) ?? job.usable.at(-1);
      if (next === undefined) current = null;
      else open(next);
    }
    draw();
  });
  whileShown(node, offerValues);
  stepUndone.on((step) => {
    const row = jobs.tried?.rowOf(loneExampleOf(step));
    if (row !== undefined) open(row);
  });
  addEventListener("pagehide", ({ persisted }) => persisted || jobs.tried?.inbox.close());
  draw();
  return { node, focus, notice, addPhotos };
}
