// The open jobs follow what happens to their lessons elsewhere: in Upkeep, another tab or a command.

import { call } from "./api.js";
import { jobs, withdraw } from "./job.js";
import { model } from "./model.js";
import { isSameSet } from "./words.js";

const openJobs = () => Object.values(jobs).filter(Boolean);

export async function followUndone() {
  const { changes } = await call("history");
  withdraw(new Set(changes.filter((it) => it.undone).map((it) => it.change)));
}

/** A row gets the labels that its example was moved to. One that the model lacks keeps its own. */
export async function followMoved() {
  const ids = openJobs().flatMap((job) => job.labelled.map((row) => job.markOf(row).id)).filter(Boolean);
  if (!ids.length) return;
  const now = new Map(Object.entries((await call("examples/labels", { ids })).labels));
  const isMoved = ({ id, labels }) => now.has(id) && !isSameSet(labels.map((it) => model.today(it)), now.get(id));
  for (const job of openJobs()) {
    job.editMarks(job.rowsMarked(isMoved), (marks) => marks.map((it) => (isMoved(it) ? { ...it, labels: now.get(it.id) } : it)));
  }
}

/** An erased example takes along those that it had replaced. */
export function followErased(ids) {
  for (const job of openJobs()) job.editMarks(job.rowsMarked((mark) => ids.includes(mark.id)), () => []);
}
