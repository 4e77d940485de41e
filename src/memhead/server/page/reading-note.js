// How far the server has read a job, and what was set aside.

import { button, fill, h, setText } from "./dom.js";
import { jobChanged, modelChanged } from "./signals.js";
import { count, number } from "./words.js";

const MOST_LISTED = 200;

function asideOf(job) {
  const aside = { nBlank: 0, named: [...job.leftOut] };
  for (const row of job.rows.keys()) {
    let why = job.problemOf(row);
    if (!why) continue;
    const name = job.isPhotos ? job.titleOf(row) : `Row ${number(row + 1)}`;
    if (/\.hei[cf]$/i.test(name) && why.includes("unknown")) why += ". For HEIC, the server needs pillow-heif";
    if (why === "blank") aside.nBlank++;
    else aside.named.push([name, why]);
  }
  return aside;
}

export function createReadingNote() {
  const [text, bar] = [h("span"), h("progress", { "aria-label": "Read so far" })];
  const progress = h("p.reading", { hidden: true }, text, bar);
  const failure = h("span");
  const failed = h("p.notice", { role: "alert", hidden: true }, failure, " ", button("Try again", () => job.inbox.fill(), ".link"));
  const [summary, list] = [h("summary"), h("ul")];
  const aside = h("details.aside", { hidden: true }, summary, list);
  const node = h(".reading-note", progress, failed, aside);
  let [job, drawn] = [null, ""];

  function draw() {
    node.hidden = !job;
    if (!job) return;
    const { size, failure: error } = job.inbox;
    // The line stays once all are read, so that nothing below it moves.
    progress.hidden = !job.store && !job.isPhotos;
    bar.hidden = size >= job.rows.length;
    setText(text, bar.hidden ? `Read ${count(job.usable.length, job.noun)}` : `Read ${number(size)} of ${number(job.rows.length)}`);
    Object.assign(bar, { max: job.rows.length || 1, value: size });
    failed.hidden = !error;
    setText(failure, error?.message ?? "");
    if (drawn === (drawn = `${job.id} ${job.rows.length - job.usable.length} ${job.leftOut.length}`)) return;
    const { nBlank, named } = asideOf(job);
    const unread = job.isPhotos ? count(named.length, "file") : count(named.length, "unreadable row");
    const parts = [nBlank && count(nBlank, "blank row"), named.length && unread].filter(Boolean);
    aside.hidden = !parts.length;
    setText(summary, `Set aside: ${parts.join(" and ")}`);
    aside.open = !job.store;
    fill(list,
      nBlank > 0 && h("li", "Blank rows stay in the download, with no label."),
      named.slice(0, MOST_LISTED).map(([name, why]) => h("li", h("strong", name), `: ${why}.`)),
      named.length > MOST_LISTED && h("li", `And ${number(named.length - MOST_LISTED)} more.`));
  }

  jobChanged.on((changed) => changed === job && draw());
  modelChanged.on(() => job?.inbox.failure?.isPassing && job.inbox.fill()); // The server is back.
  return {
    node,
    show(newJob) {
      job = newJob;
      draw();
    },
  };
}
