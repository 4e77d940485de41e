// New topics: groups of unlabelled rows that are alike and that no label claims, to name in one step.

import { button, createNotice, emptyState, fill, form, h, isShown, longText, setText, working } from "./dom.js";
import { drawPhoto } from "./inputs.js";
import { jobs } from "./job.js";
import { mayTeach } from "./keeping.js";
import { teach } from "./lessons.js";
import { model } from "./model.js";
import { modelChanged, outboxChanged, screenChanged } from "./signals.js";
import { labelText } from "./verdict.js";
import { count, named } from "./words.js";

const MOST_TOPICS = 10;
const FIRST_ROWS = 5;

function drawTopic(job, { rows, words, nearest }) {
  const notice = createNotice();
  const chosen = new Set(rows);
  const name = h("input", { list: "known-labels", required: true, autocomplete: "off", "aria-label": "Name of this topic", placeholder: "Name this topic" });
  const submit = h("button.primary");
  const outcome = h("span.tag", { "data-tone": "good", hidden: true, tabIndex: -1 });
  const naming = form(".row.joined", notice.guard(async () => {
    const labels = model.typed(name.value);
    const open = [...chosen].filter((row) => !job.decisionOf(row));
    if (!labels.length || !open.length) throw new Error(open.length ? "Type a name first." : "Tick some that have no label yet.");
    if (!(await mayTeach(job))) return;
    teach(job, open.map((row) => [row, labels]));
    outcome.focus();
  }), name, submit);

  function update() {
    const own = [...chosen];
    const isNamed = own.length > 0 && own.every((row) => job.decisionOf(row));
    const isSaving = own.some((row) => job.pendingOf(row));
    const labels = isNamed && new Set(own.map((row) => named(labelText(job.decisionOf(row)))));
    [outcome.hidden, naming.hidden, outcome.dataset.tone] = [!isNamed, isNamed, isSaving ? "quiet" : "good"];
    setText(outcome, !isNamed ? "" : isSaving ? "Saving…" : `Taught as ${[...labels].join(", ")}`);
    setText(submit, `Teach ${count(chosen.size, job.noun)}`);
  }

  function drawLine(row) {
    const box = h("input", { type: "checkbox", checked: true, hidden: !model.canTeach });
    box.onchange = () => {
      chosen[box.checked ? "add" : "delete"](row);
      update();
    };
    return h("li", h("label.check", box, job.isPhotos && drawPhoto(job, row), h("span.example", { dir: "auto" }, longText(job.summaryOf(row)))));
  }

  const list = (own) => h(job.isPhotos ? "ul.examples.tiles" : "ul.examples", own.map(drawLine));
  const rest = h("details", h("summary", `The other ${count(rows.length - FIRST_ROWS, job.noun)}`));
  rest.addEventListener("toggle", () => rest.append(list(rows.slice(FIRST_ROWS))), { once: true });
  update();
  return h("li.stack.tight", { update },
    h("p", h("strong", words.join(", ") || "A group"), h("span.hint", ` · ${count(rows.length, job.noun)}, closest to ${named(nearest)}`)),
    list(rows.slice(0, FIRST_ROWS)),
    rows.length > FIRST_ROWS && rest,
    model.canTeach && h(".decision", naming, outcome),
    notice.node);
}

export function createTopics() {
  const notice = createNotice();
  const [results, find] = [h(".stack"), button("Look again", notice.guard(load))];
  const node = h(".card.stack", h(".row", h("h3.large", "New topics"), find), h("p.hint", "Groups in your open file that are alike, and unlike every label so far."), notice.node, results);
  let searched = null;

  const openJob = () => jobs.file ?? jobs.tried;
  const state = () => `${openJob()?.id} ${model.version}`;

  async function load() {
    const job = openJob();
    searched = state();
    find.hidden = !job || !model.counts.size;
    if (!job) return fill(results, emptyState("No file is open", "Topics are found among unlabelled rows or photos.", h("a.button", { href: "#file" }, "Open a file")));
    if (!model.counts.size) return fill(results, emptyState("The model has no labels yet", "A new topic is one that none of them covers."));
    fill(results, working(`Looking through ${job.name}…`));
    try {
      await job.inbox.fill();
      if (job.inbox.failure) throw job.inbox.failure;
      const labelled = [...job.rows.keys()].filter((row) => job.decisionOf(row) || job.problemOf(row));
      const groups = (await job.inbox.ask("discover", { labelled }))?.groups ?? [];
      fill(results, groups.length ? h("ul.topics", groups.slice(0, MOST_TOPICS).map((it) => drawTopic(job, it))) : emptyState("None found", "A topic takes five or more rows that are alike, and unlike what the model knows."));
    } catch (error) {
      fill(results);
      throw error;
    }
  }

  for (const signal of [modelChanged, outboxChanged]) signal.on(() => results.querySelectorAll(".topics > li").forEach((it) => it.update()));
  screenChanged.on(() => isShown(node) && searched !== state() && notice.watch(load)());
  return node;
}
