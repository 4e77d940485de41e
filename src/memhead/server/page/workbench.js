// An open file: its rows one at a time, or all in a list, with the progress through them.

import { button, createNotice, drawKeys, emptyState, fill, h, isShown, key, setText } from "./dom.js";
import { createDownload } from "./download.js";
import { isTyping, onKey } from "./gestures.js";
import { model } from "./model.js";
import { outbox } from "./outbox.js";
import { Queue } from "./queue.js";
import { createReadingNote } from "./reading-note.js";
import { createRowList } from "./row-list.js";
import { createSheet } from "./sheet.js";
import { coalesced, jobChanged, modelChanged, outboxChanged, rowsRead, screenChanged, stepUndone, undoAsked, whileShown } from "./signals.js";
import { loneExampleOf } from "./steps.js";
import { count, number } from "./words.js";

const KEYS = [["1–9", "choose a label"], ["Enter", "accept the answer"], ["A–Z", "find or add a label"], ["Ctrl+Z", "undo"]];

/** `camera` is the button that adds a photo. */
export function createWorkbench(onClose, camera) {
  const notice = createNotice();
  const [title, tally, place, caution] = [h("h3.large"), h("span"), h("span.hint"), h("p.caution")];
  const bar = h("progress", { "aria-label": "Labelled so far" });
  const reading = createReadingNote();
  const sheet = createSheet(() => move("advance"));
  const list = createRowList({ onOpen: openRow });
  const previous = button([key("←"), "Previous"], () => move("previous"), ".repeats");
  const skipText = h("span");
  const skip = button([skipText, key("→")], () => move("skip"), ".repeats");
  const ending = h(".card");
  const keys = drawKeys(KEYS);
  const single = h(".stack.single", h(".row.steer.shortcuts", previous, place, skip), sheet.node, ending, keys);
  const all = h(".card", { hidden: true }, list.node);
  const modes = [button("One at a time", () => setMode(single)), button("All rows", () => setMode(all))];
  const preparing = createDownload();
  const download = notice.guard(() => preparing.start(job));
  const heading = h(".row.heading", title, h(".switch.shortcuts", { role: "group", "aria-label": "View" }, modes), camera, button("Download", download), button("Close", onClose));
  const node = h(".stack.workbench", h(".card.stack.tight", heading, h(".progress", h("p.tally", bar, tally), reading.node), preparing.node, caution, notice.node), single, all);
  let [job, queue, drawnEnding] = [null, null, ""];

  const reorder = coalesced(notice.watch(async () => {
    const own = queue;
    if (job?.isOpening) return;
    try {
      await own?.reorder();
    } finally {
      // The first row waits for the order. Later ones never do.
      const canStart = own && own === queue && !job.isOpening && (job.inbox.size || job.inbox.failure);
      if (canStart && (queue.current === undefined ? job.usable.some((row) => queue.isOpen(row)) : job.problemOf(queue.current))) {
        queue.advance();
        if (document.activeElement.matches("body, main")) focus();
      }
    }
  }));

  function focus() {
    if (isShown(sheet.node)) sheet.focus();
    else if (isShown(ending)) ending.querySelector("button")?.focus();
  }

  function move(step) {
    queue[step]();
    focus();
    if (step !== "advance" && queue.isRunningLow) reorder(); // A lesson does so once it is saved.
  }

  function setMode(shown) {
    [single, all].forEach((it, at) => {
      it.hidden = it !== shown;
      modes[at].setAttribute("aria-pressed", it === shown);
    });
    screenChanged.emit();
    if (shown === all) list.arrange();
    else focus();
  }

  function openRow(row) {
    queue.jump(row);
    setMode(single);
    node.scrollIntoView();
  }

  function drawEnding(nUsable, nDone) {
    const { nSkipped } = queue;
    const nSaving = job.decided.length - nDone;
    const state = !nUsable ? "none" : nDone + nSaving + nSkipped < nUsable ? "reading" : nSaving ? "saving" : `done ${nSkipped}`;
    if (drawnEnding === (drawnEnding = state)) return;
    const again = nSkipped > 0 && button("Go through the skipped", () => move("unskip"));
    if (state === "none") fill(ending, emptyState("Nothing to label", "Every row is blank or unreadable. Close the file, and choose other columns or another file."));
    else if (state === "reading") fill(ending, emptyState("Reading…", "The first rows come in a moment."));
    else if (state === "saving") fill(ending, emptyState("Saving…", "The server does not have all your labels yet."));
    else fill(ending, emptyState("All done", nSkipped ? `Only what you skipped is left: ${count(nSkipped, job.noun)}.` : `Every ${job.noun} has its label.`, h(".row", button("Download the labels", download, ".primary"), again)));
  }

  function draw() {
    if (!job) return;
    const [{ usable }, row] = [job, queue.current];
    const nDone = job.labelled.length;
    const skipped = queue.nSkipped ? ` · ${number(queue.nSkipped)} skipped` : "";
    setText(title, job.name);
    setText(tally, `${number(nDone)} of ${number(usable.length)} labelled${skipped}`);
    [tally.parentNode.hidden, camera.hidden] = [!model.canTeach, !job.isPhotos];
    Object.assign(bar, { max: usable.length || 1, value: nDone });
    setText(caution, job.store?.isBroken ? "This browser has no room to keep the file, so after a reload you must open it again. The labels that were saved are safe with the model." : job.note);
    setText(place, row === undefined ? "" : `${job.isPhotos ? "Photo" : "Row"} ${number(row + 1)}`);
    setText(skipText, row !== undefined && (job.decisionOf(row) || !model.canTeach) ? "Next" : "Skip");
    previous.setAttribute("aria-disabled", queue.at === 0);
    skip.setAttribute("aria-disabled", row === undefined);
    sheet.show(row === undefined ? null : job, row);
    sheet.node.hidden = row === undefined;
    keys.hidden = row === undefined || !model.canTeach;
    ending.hidden = row !== undefined;
    if (!ending.hidden) drawEnding(usable.length, nDone);
  }

  jobChanged.on((changed) => changed === job && draw());
  modelChanged.on(draw);
  outboxChanged.on(() => {
    draw();
    // A lesson that was refused leaves its row to be labelled again.
    if (job && queue.current === undefined && isShown(single) && !outbox.changes.length) reorder();
  });
  // An undone row comes back at once where it is known, and never under a label that is being typed.
  const wentBack = new Set();
  undoAsked.on((id, stepKey) => {
    const row = job?.rowOf(id);
    if (row === undefined) return;
    wentBack.add(stepKey);
    queue.jump(row);
  });
  stepUndone.on((step, stepKey) => {
    const row = job?.rowOf(loneExampleOf(step));
    if (!wentBack.delete(stepKey) && row !== undefined && !sheet.isTypedIn()) queue.jump(row);
  });
  // Ordering answers every row. While the server has rows to read or lessons to save, those go first.
  rowsRead.on((read) => read === job && isShown(single) && (queue.isRunningLow || job.inbox.size === job.rows.length) && reorder());
  whileShown(single, () => (queue.isRunningLow || outbox.changes.length <= 1) && reorder());
  onKey((event) => {
    const step = { ArrowLeft: "previous", ArrowRight: "skip" }[event.key];
    const isPlain = !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey);
    if (!step || !isPlain || !isShown(single) || (isTyping(event) && event.target.value)) return;
    event.preventDefault();
    move(step);
  });

  return {
    node,
    focus,
    notice,
    show(newJob) {
      if (newJob === job) return;
      [job, queue, drawnEnding] = [newJob, newJob && new Queue(newJob), ""];
      list.show(job, "Least sure first");
      reading.show(job);
      notice.clear();
      if (!job) return sheet.show(null, null);
      draw();
      setMode(single);
    },
  };
}
