// Label a file: opening one, finding it again after a reload, and closing it.

import { call, upload, withoutCode, withQuery } from "./api.js";
import { cameraButton } from "./camera.js";
import { drawColumnsStep } from "./columns-step.js";
import { recognise } from "./copies.js";
import { checkOf, joined, withoutAdded } from "./csv.js";
import { openDialog } from "./dialogs.js";
import { createNotice, emptyState, fill, h, working } from "./dom.js";
import { chooser, whyNotSent } from "./drops.js";
import { idsOfRows } from "./ids.js";
import { Job, jobs, PHOTOS } from "./job.js";
import { mayTeach } from "./keeping.js";
import { agreed, teach } from "./lessons.js";
import { model, refreshModel } from "./model.js";
import { jobChanged, modelChanged, rowsRead } from "./signals.js";
import { Store } from "./store.js";
import { count, plain, quoted } from "./words.js";
import { createWorkbench } from "./workbench.js";

/** The server guesses `hasHeader`, unless it is given. */
async function readTable(file, hasHeader) {
  const why = whyNotSent(file);
  if (why) throw new Error(`${file.name} cannot be read: ${why}.`);
  const found = await call(withQuery("studio/table", { has_header: hasHeader }), await upload("table", [file])).catch((error) => {
    throw new Error(`${file.name} cannot be read. ${error.message}`);
  });
  const rows = found.rows.map((cells, row) => ({ cells, problem: found.problems[row] && withoutCode(found.problems[row]) }));
  const notes = found.notes.map(withoutCode);
  if (found.cut) notes.push(`The file is too long to take whole. Only its first ${count(rows.length, "row")} are here, and in the download.`);
  const table = withoutAdded({ name: file.name, columns: found.columns, rows, note: notes.join(" ") });
  return { ...table, hasHeader: table.isDownload ? undefined : found.has_header };
}

/** A row keeps the id that it came with: from a download, or from the column that the model has for ids. */
function withIds({ columns, rows }, reads) {
  const places = reads.map((it) => it.at).sort((a, b) => a - b);
  const made = idsOfRows(rows.map(({ cells }) => places.map((at) => cells[at])));
  const stated = model.info.id_column ? columns.findIndex((it) => plain(it.name) === plain(model.info.id_column)) : -1;
  const taken = new Set();
  return rows.map(({ id, cells, problem }, row) => {
    const own = [id, cells[stated]?.trim(), made[row], `${made[row]}-${row}`].find((it) => it && !taken.has(it));
    taken.add(own);
    return { id: own, cells, problem, isMade: own.startsWith(made[row]) && own !== id };
  });
}

/**
 * Of a download's labels, one that was changed in the file counts, and any other only where the model
 * has none. The user is asked about a row whose label has changed in the model too.
 */
async function importLabels(job, table, labelled, areSaved) {
  const sound = labelled.filter(([row]) => !job.problemOf(row));
  const isKeyed = ([row]) => areSaved && table.rows[row].id === job.rows[row].id;
  const isAsSaved = (row) => table.rows[row].check === checkOf(joined(job.decisionOf(row)));
  const isDue = ([row]) => !job.decisionOf(row) || (table.rows[row].isChanged && isAsSaved(row));
  const isDoubtful = (pair) => !isKeyed(pair) || (table.rows[pair[0]].isChanged && !isDue(pair));
  const wanted = [...sound.filter(isKeyed).filter(isDue), ...(await agreed(job, sound.filter(isDoubtful)))];
  if (wanted.length) await teach(job, wanted.sort(([a], [b]) => a - b), { isImport: true });
}

export function createFileView(onItems) {
  const notice = createNotice();
  const store = new Store(`${location.pathname} ${model.info.file}`);
  const [table, photos, folder, camera] = [chooser("table", onItems, ".primary"), chooser("photos", onItems), chooser("folder", onItems), cameraButton(onItems)];
  const start = h(".card", h(".drop-zone.large", emptyState(
    "Work through a file",
    `Drop a CSV, Excel, JSON or text file, or a folder of photos. ${model.canTeach ? "The model shows you first what it is least sure of, learns from each label, and labels the rest for you." : "The model labels every row, and you can download its answers."}`,
    h(".row", table, photos, folder, camera),
    h("p.hint", "This browser keeps the file and your place in it, so you can stop at any time."),
  )));
  const step = h("div");
  const bench = createWorkbench(close, cameraButton(onItems));
  const node = h("section.stack", h("h2.unseen", "Label a file"), notice.node, start, step, bench.node);

  function draw() {
    const job = jobs.file;
    if (job && !job.fitsModel && !step.firstChild) showMisfit(job);
    start.hidden = Boolean(job || step.firstChild);
    step.hidden = !step.firstChild;
    bench.node.hidden = !job || !step.hidden;
    table.hidden = model.takes === "photos";
    photos.hidden = folder.hidden = camera.hidden = Boolean(model.takes) && model.takes !== "photos";
  }

  function showStep(...children) {
    fill(step, children);
    draw();
  }

  /** The model was empty when the file was opened, and has been taught other inputs since. */
  function showMisfit(job) {
    const canChoose = !job.isPhotos && ["texts", "table"].includes(model.takes);
    const note = "The model now reads other columns than you chose. Choose them again.";
    if (canChoose) fill(step, drawColumnsStep({ ...job, note }, { onStart: (...given) => begin(job, ...given), onCancel: close }));
    else bench.notice.show("The model now reads another kind of input, so it cannot label this. Close the file.");
  }

  /** Its first row waits for the labels that the model has of it, and then for `prepare`. */
  async function setJob(job, prepare) {
    if (jobs.file) jobs.file.store = null; // A request that is still on its way must not write there.
    jobs.file = job;
    if (job) job.isOpening = true;
    showStep();
    bench.show(job);
    if (!job) return;
    job.inbox.fill();
    while (!(await refreshModel())) await new Promise((resolve) => setTimeout(resolve, 1000));
    await prepare?.();
    job.isOpening = false;
    rowsRead.emit(job);
  }

  /** Resolves to whether the open file may go. */
  async function mayClose() {
    const job = jobs.file;
    const nDone = job?.decided.length;
    return !nDone || !model.canTeach || openDialog({
      title: `Close ${quoted(job.name)}?`,
      body: h("p", `The model keeps its ${count(nDone, "label")}, and shows them again if you open the same file. Only the file and your place in it leave this browser.`),
      confirm: "Close the file",
    });
  }

  async function close() {
    if (!(await mayClose())) return;
    jobs.file?.inbox.close();
    setJob(null);
    focus();
    await store.write([], { replaces: true });
  }

  function replaceBy(job, prepare) {
    jobs.file?.inbox.close();
    job.keep();
    setJob(job, prepare);
  }

  async function begin(table, reads, labelled, areSaved) {
    const { name, columns, note } = table;
    const job = Object.assign(new Job({ name, columns, reads, note }, store), { rows: withIds(table, reads) });
    const loose = [...job.rows.keys()].filter((row) => job.rows[row].isMade);
    if (!(await recognise(job, loose, labelled))) return;
    const isSameWork = jobs.file && job.rows.some((it) => jobs.file.rowOf(it.id) !== undefined);
    if (!isSameWork && !(await mayClose())) return;
    if (labelled.length && !(await mayTeach(job))) return;
    replaceBy(job, () => importLabels(job, table, labelled, areSaved));
    scrollTo(0, 0);
  }

  async function openTable(file, hasHeader) {
    if (model.takes === "other") throw new Error("This model does not read tables.");
    showStep(h(".card", working(`Reading ${file.name}…`)));
    try {
      const found = await readTable(file, hasHeader);
      const onHeader = notice.guard((has) => openTable(file, has));
      showStep(drawColumnsStep(found, { onStart: (...given) => begin(found, ...given), onCancel: () => showStep(), onHeader }));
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
    setJob(Job.restored(await store.read(), store));
  }

  function focus() {
    if (jobs.file) bench.focus();
    else start.querySelector("span:not([hidden]) > button").focus();
  }

  store.onchange = (entries) => {
    if (!entries) return restore();
    jobs.file?.take(entries.filter(([kind]) => kind !== "place"));
    if (!entries.some(([kind]) => kind === "rows")) return;
    jobs.file?.inbox.fill();
    refreshModel();
  };
  store.onbreak = () => jobs.file && jobChanged.emit(jobs.file);
  modelChanged.on(draw);
  draw();
  const ready = restore();
  return { node, focus, notice, ready, openTable, addPhotos };
}
