// The Download button's work: wait for the model's answers, with progress, and hand over the file.

import { allSettled, changes } from "./changes.js";
import { asCsv } from "./csv.js";
import { button, h, setText } from "./dom.js";
import { model, refreshModel } from "./model.js";
import { outbox } from "./outbox.js";
import { jobChanged, outboxChanged } from "./signals.js";
import { count, number } from "./words.js";

function save(job) {
  const href = URL.createObjectURL(asCsv(job));
  h("a", { href, download: `${job.name.replace(/\.\w+$/, "")}-labelled.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const unanswered = (job) => (model.counts.size ? job.usable.filter((row) => !job.decisionOf(row) && job.inbox.answerOf(row)?.version !== model.version) : []);

export function createDownload() {
  const [text, bar] = [h("span"), h("progress", { "aria-label": "Ready to download" })];
  const node = h("p.reading.preparing", { role: "status", hidden: true }, text, bar, button("Download now, with the guesses so far", () => stop(), ".link"));
  let [job, stop] = [null, () => {}];

  function draw() {
    node.hidden = !job;
    if (!job) return;
    const [size, all] = [job.inbox.size, job.rows.length];
    setText(text, `Preparing the download: ${size < all ? `read ${number(size)} of ${number(all)}` : outbox.changes.length ? "saving your labels" : "labelling the rest"}`);
    Object.assign(bar, { max: all || 1, value: size });
    if (changes.isBlocked) stop();
  }

  /** The model may change on the way, as it does when it is aligned, so this may take a few rounds. */
  async function prepare(own) {
    await allSettled();
    for (let round = 0; round < 5 && own === job; round++) {
      if (!(await refreshModel())) throw new Error("The server cannot be reached.");
      if (!unanswered(own).length || !own.fitsModel) return;
      await own.inbox.fill();
      if (own.inbox.failure) throw own.inbox.failure;
      await own.inbox.predictAll();
    }
  }

  jobChanged.on(draw);
  outboxChanged.on(draw);

  return {
    node,
    /** Whatever goes wrong, a file with only the user's labels is better than none. */
    async start(wanted) {
      if (job) return;
      job = wanted;
      const stopped = new Promise((resolve) => (stop = resolve));
      draw();
      const failure = await Promise.race([prepare(wanted), stopped]).catch((error) => error);
      job = null;
      draw();
      save(wanted);
      const [nLacking, nPending] = [unanswered(wanted).length, wanted.usable.filter((row) => wanted.pendingOf(row)).length];
      const notes = [
        nLacking && `The file has your labels, but lacks the model’s for ${count(nLacking, wanted.noun)}.`,
        nPending && `The model does not have ${count(nPending, "label")} of the file yet.`,
        failure?.message,
      ].filter(Boolean);
      if (notes.length) throw new Error(notes.join(" "));
    },
  };
}
