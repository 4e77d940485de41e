// Label a file: opening one, finding it again after a reload, and closing it.

import { call, upload } from "./api.js";
import { drawColumnsStep } from "./columns-step.js";
import { openDialog } from "./dialogs.js";
import { createNotice, emptyState, fill, h, working } from "./dom.js";
import { chooser, whyNotSent } from "./drops.js";
import { Job, jobs, PHOTOS } from "./job.js";
import { mayTeach } from "./keeping.js";
import { catchUp, teach } from "./lessons.js";
import { model } from "./model.js";
import { modelChanged, rowsRead } from "./signals.js";
import { Store } from "./store.js";
import { count, quoted } from "./words.js";
import { createWorkbench } from "./workbench.js";

async function readTable(file) {
  const why = whyNotSent(file);
  if (why) throw new Error(`${file.name} cannot be read: ${why}.`);
  const found = await call("table", await upload("table", [file])).catch((error) => {
    throw new Error(`${file.name} cannot be read. ${error.message}`);
  });
  const rows = found.rows.map((cells, row) => ({ cells, problem: found.problems[row] }));
  const note = found.cut ? `The file is too long to take whole. Only its first ${count(rows.length, "row")} are here, and in the download.` : "";
  return { name: file.name, columns: found.columns, rows, note };
}

export function createFileView(onItems) {
  const notice = createNotice();
  const store = new Store(`${location.pathname} ${model.info.file}`);
  const [table, photos, folder] = [chooser("table", onItems, ".primary"), chooser("photos", onItems), chooser("folder", onItems)];
  const start = h(".card", h(".drop-zone.large", emptyState(
    "Work through a file",
    "Drop a CSV, Excel, JSON or text file, or a folder of photos. The model shows you first what it is least sure of, learns from each label, and labels the rest for you.",
    h(".row", table, photos, folder),
    h("p.hint", "Your progress is kept in this browser, so you can stop at any time."),
  )));
  const step = h("div");
  const bench = createWorkbench(close);
  const node = h("section.stack", h("h2.unseen", "Label a file"), notice.node, start, step, bench.node);

  function draw() {
    const job = jobs.file;
    if (job && !job.fitsModel && !step.firstChild) showMisfit(job);
    start.hidden = Boolean(job || step.firstChild);
    step.hidden = !step.firstChild;
    bench.node.hidden = !job || !step.hidden;
    table.hidden = model.takes === "photos";
    photos.hidden = folder.hidden = Boolean(model.takes) && model.takes !== "photos";
  }

  function showStep(...children) {
    fill(step, children);
    draw();
  }

  /** The model was empty when the file was opened, and has been taught other inputs since. */
  function showMisfit(job) {
    const canChoose = !job.isPhotos && ["texts", "table"].includes(model.takes);
    const note = "The model now reads other columns than you chose. Choose them again.";
    if (canChoose) fill(step, drawColumnsStep({ ...job, note }, (...given) => begin(job, ...given, job.marks), close));
    else bench.notice.show("The model now reads another kind of input, so it cannot label this. Download your labels, and close the file.");
  }

  function setJob(job) {
    if (jobs.file) jobs.file.store = null; // A lesson that is still on its way must not write there.
    jobs.file = job;
    showStep();
    bench.show(job);
    job?.inbox.fill();
  }

  /** Resolves to whether the open file may go. */
  async function mayClose() {
    const job = jobs.file;
    const nDone = job?.labelled.length;
    return !nDone || openDialog({
      title: `Close ${quoted(job.name)}?`,
      body: h("p", `The model keeps what it has learned. But this browser forgets the file and its ${count(nDone, "label")}, so download them first if you need them.`),
      confirm: "Close the file",
      isDangerous: true,
    });
  }

  async function close() {
    if (!(await mayClose())) return;
    jobs.file?.inbox.close();
    setJob(null);
    focus();
    await store.write([], { replaces: true });
  }

  function replaceBy(job) {
    jobs.file?.inbox.close();
    job.keep();
    setJob(job);
  }

  async function begin({ name, columns, rows, note }, reads, labelled, marks) {
    const job = Object.assign(new Job({ name, columns, reads, note }, store), { rows, marks: marks ?? new Map() });
    if (!marks && !(await mayClose())) return;
    if (labelled.length && !(await mayTeach(job))) return;
    job.isImporting = labelled.length > 0;
    replaceBy(job);
    scrollTo(0, 0);
    if (!job.isImporting) return;
    await bench.notice.guard(teach)(job, labelled.filter(([row]) => !job.problemOf(row)));
    job.isImporting = false;
    rowsRead.emit(job);
  }

  async function openTable(file) {
    if (model.takes === "other") throw new Error("This model does not read tables.");
    showStep(h(".card", working(`Reading ${file.name}…`)));
    try {
      const found = await readTable(file);
      showStep(drawColumnsStep(found, (...given) => begin(found, ...given), () => showStep()));
      step.querySelector("button.primary").focus({ preventScroll: true });
    } catch (error) {
      showStep();
      throw error;
    }
  }

  async function addPhotos({ photos, leftOut }) {
    if (!jobs.file?.isPhotos) {
      if (!(await mayClose())) return;
      const [first, ...rest] = photos[0]?.cells[0].split("/") ?? [];
      replaceBy(new Job({ name: rest.length ? first : "photos", ...PHOTOS }, store));
    }
    jobs.file.add(photos, leftOut);
    jobs.file.inbox.fill();
  }

  async function restore() {
    const job = Job.restored(await store.read(), store);
    setJob(job);
    return job;
  }

  function focus() {
    if (jobs.file) bench.focus();
    else start.querySelector("span:not([hidden]) > button").focus();
  }

  store.onchange = (entries) => {
    if (!entries) return restore();
    jobs.file?.take(entries.filter(([kind]) => kind !== "place"));
    if (entries.some(([kind]) => kind === "rows")) jobs.file?.inbox.fill();
  };
  modelChanged.on(draw);
  draw();
  const ready = restore().then((job) => {
    if (job) bench.notice.guard(catchUp)(job);
  });
  return { node, focus, notice, ready, openTable, addPhotos };
}
