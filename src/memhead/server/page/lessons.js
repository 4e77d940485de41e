// Teaching a job's rows. They are marked at once, and saved in the background.

import { call, sendSome, upload, withQuery } from "./api.js";
import { announce, perform, takeBack } from "./changes.js";
import { followMoved, followUndone } from "./following.js";
import { newId } from "./job.js";
import { canCorrect, recordToSend } from "./keeping.js";
import { model } from "./model.js";
import { labelText } from "./verdict.js";
import { count, isSameSet, quoted } from "./words.js";

const PHOTOS_AT_ONCE = 64;

const isSame = (a, b) => Boolean(a) && isSameSet(a, b);

function nameOf(job, labelled) {
  const [[row, labels]] = labelled;
  const what = labelled.size === 1 ? quoted(job.titleOf(row), 40) : count(labelled.size, job.noun);
  const isOne = [...labelled.values()].every((it) => isSame(it, labels));
  return `Taught ${what}${isOne ? ` as ${quoted(labelText(labels))}` : ""}`;
}

async function learn(job, rows, labels) {
  const options = { alone: true, correct: canCorrect(), record: recordToSend(), multi_label: model.takesSeveral };
  if (!job.isPhotos) {
    const given = model.takesSeveral ? labels : labels.map(([label]) => label);
    return call("learn", { ...job.bodyOf(rows), labels: given, ...options });
  }
  const data = await upload("images", rows.map((row) => job.rows[row].file));
  const separator = model.info.label_separator ?? ";";
  for (const own of labels) data.append("labels", own.join(separator) || separator);
  return call(withQuery("learn/images", options), data);
}

/** A model with no record cannot replace a row, but it can undo a lesson that was its last. */
async function undoEarlier(job, row) {
  const change = job.marks.get(row).findLast((mark) => mark.change)?.change;
  if (!change) return;
  const isAlone = job.rowsMarked((mark) => mark.change === change).length === 1;
  const isGone = isAlone && (await takeBack(change).then(() => true, () => false));
  if (!isGone) announce("Taught again. This model keeps no record of its examples, so the earlier lesson still counts.");
}

function lessonOf(job, labelled, afterUndo) {
  let [lesson, left] = [null, []];
  const isMine = (mark) => mark.lesson === lesson;
  return {
    name: nameOf(job, labelled),
    afterUndo,
    begin() {
      [lesson, left] = [newId(), [...labelled.keys()]];
      for (const label of [...labelled.values()].flat()) {
        if (label !== model.info.none_label) model.coming.add(label);
      }
      job.editMarks(left, (marks, row) => [...marks, { labels: labelled.get(row), lesson }]);
    },
    async apply() {
      // A row may prove unreadable, and would then spoil the lesson of the others.
      if (left.length > 1 && left.some((row) => row >= job.inbox.size)) await job.inbox.fill();
      if (left.length > 1) left = left.filter((row) => !job.problemOf(row));
      if (!left.length && !this.changes.length) throw new Error(`None of these ${job.noun}s can be read.`);
      if (!canCorrect() && left.length === 1) await undoEarlier(job, left[0]);
      while (left.length) {
        const next = job.isPhotos ? left.slice(0, PHOTOS_AT_ONCE) : left;
        const sent = await sendSome(next, (row) => job.sizeOf(row), async (rows) => {
          const { change, ids } = await learn(job, rows, rows.map((row) => labelled.get(row)));
          this.changes.push(change);
          model.version++;
          const idOf = new Map(rows.map((row, at) => [row, ids[at]]));
          job.editMarks(rows, (marks, row) => marks.map((it) => (isMine(it) ? { ...it, change, id: idOf.get(row) } : it)));
        });
        left = left.slice(sent);
      }
    },
    end: () => job.unmark((mark) => isMine(mark) && !mark.change),
  };
}

/** `pairs` are [row, labels]. Rows that have those labels already are left as they are. */
export async function teach(job, pairs, afterUndo) {
  const news = pairs.filter(([row, labels]) => !isSame(job.labelsOf(row), labels));
  if (news.length) await perform(lessonOf(job, new Map(news), afterUndo));
}

/** After a reload: teach what was not saved in time, and take in what has changed since. */
export async function catchUp(job) {
  const unsaved = [...job.marks.keys()].filter((row) => job.markOf(row) && !job.markOf(row).change);
  const pairs = unsaved.map((row) => [row, job.labelsOf(row)]);
  if (model.canTeach && job.fitsModel && pairs.length) {
    job.unmark((mark) => !mark.change);
    await teach(job, pairs);
  }
  await followUndone();
  await followMoved();
}
