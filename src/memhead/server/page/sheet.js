// One row, the model's answer to it, the reasons, and the buttons that teach it.

import { createNotice, fill, h, isShown, painted, setText } from "./dom.js";
import { isTyping, onKey } from "./gestures.js";
import { drawExample, drawRow, exampleText } from "./inputs.js";
import { mayTeach } from "./keeping.js";
import { teach } from "./lessons.js";
import { model } from "./model.js";
import { createPicker, MOST_CHOICES } from "./picker.js";
import { coalesced, jobChanged, modelChanged, outboxChanged, rowsRead, whileShown } from "./signals.js";
import { labelText, verdictOf } from "./verdict.js";
import { named } from "./words.js";

const EXAMPLES = 3;

function drawWords({ label, labels, explanation: { words } }) {
  const side = (title, name) => words[name].length > 0 && h("p", `${title}: `, words[name].map((it, at) => [at > 0 && ", ", h(`mark.${name}`, h("bdi", it))]), ".");
  return h(".words", side(`Words for ${named(labels?.length ? labelText(labels.map((it) => it.label)) : label)}`, "for"), side("Words against it", "against"));
}

function drawEvidence({ examples, rival, columns }) {
  const isPhotos = model.takes === "photos";
  const list = (own) => h(isPhotos ? "ul.thumbnails" : "ul.quotes", own.map((it) => h("li", drawExample(it))));
  if (!examples.length) return [];
  if (!model.info.shows_inputs) return h("p.hint", "This server does not show the examples behind an answer.");
  const isKept = isPhotos ? model.info.record.keeps === "inputs" || examples.some(exampleText) : model.takes === "table" || examples.some((it) => exampleText(it) || it.id.startsWith("description:"));
  return [
    columns.length > 0 && h("p", `The fields that mattered most: ${columns.join(", ")}.`),
    isKept ? [h("h3", `Closest examples of ${named(examples[0].label)}`), list(examples)] : h("p.hint", "The examples behind this answer were not kept, so they cannot be shown."),
    isKept && rival && [h("h3", `Closest of ${named(rival.label)}`), list([rival])],
  ];
}

/** `onTaught` is called as soon as a label is chosen. */
export function createSheet(onTaught) {
  const notice = createNotice();
  const subject = h(".subject", { tabIndex: 0, role: "group", "aria-label": "What is to be labelled" });
  const [tag, headline, why, evidence] = [h("span.tag"), h("strong.headline"), h("p.why"), h(".evidence")];
  const several = h("input", { type: "checkbox" });
  const severalField = h("label.check", several, "One example can have several labels");
  const focus = () => document.activeElement === subject || subject.focus({ preventScroll: true });
  const picker = createPicker(notice.guard(pick), focus);
  const verdict = h("p.verdict", { role: "status" }, tag, headline);
  const answer = h(".answer", verdict, picker.node, severalField, notice.node);
  const node = h(".sheet.card", h(".parts", subject, answer, h(".reasons", why, evidence)));
  let [job, row, drawn, isScrolled] = [null, null, {}, false];

  async function pick(labels) {
    const [own, at] = [job, row];
    if (!(await mayTeach(own))) return;
    focus();
    teach(own, [[at, labels]]);
    if (own === job && at === row) onTaught();
  }

  function draw() {
    if (!job) return;
    const [found, said] = [job.inbox.answerOf(row), verdictOf(job, row)];
    const now = { row: job.rows[row], photo: job.thumbnails.get(row), evidence: JSON.stringify(found?.explanation) };
    // Until the new explanation comes, the last one of this row stays, so that nothing flickers.
    const isAwaited = found && !now.evidence && now.row === drawn.row;
    now.words = isAwaited ? drawn.words : JSON.stringify(found?.explanation?.words);
    if (["row", "photo", "words"].some((it) => now[it] !== drawn[it])) fill(subject, drawRow(job, row, now.words && JSON.parse(now.words)));
    if (now.row !== drawn.row && isScrolled) subject.scrollTop = 0; // That forces a layout.
    if (isAwaited) now.evidence = drawn.evidence;
    else if (now.evidence !== drawn.evidence) fill(evidence, now.evidence && [drawWords(found), drawEvidence(found.explanation)]);
    drawn = now;
    tag.dataset.tone = said.tone;
    setText(tag, said.tag);
    setText(headline, said.headline);
    setText(why, said.why);
    picker.node.hidden = Boolean(job.problemOf(row));
    picker.update(found, job.decisionOf(row));
    severalField.hidden = !model.mayTakeSeveral;
    several.checked = model.wantsSeveral;
  }

  const ask = coalesced(notice.watch(async () => {
    await painted();
    const known = job?.inbox.answerOf(row);
    const explain = model.hasExamples ? EXAMPLES : 0;
    if (known?.version === model.version && known.explanation) return;
    await job?.inbox.predict([row], { top: MOST_CHOICES, explain });
  }));

  subject.onscroll = () => (isScrolled = subject.scrollTop > 0);
  several.onchange = () => {
    model.wantsSeveral = several.checked;
    draw();
  };
  modelChanged.on(draw);
  outboxChanged.on(draw);
  jobChanged.on((changed) => changed === job && draw());
  rowsRead.on((read) => read === job && ask());
  whileShown(node, ask);
  onKey((event) => {
    const isHere = node.contains(event.target) || event.target.matches("body, main, .shortcuts *");
    if (!isShown(picker.node) || !isHere || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (/^\d$/.test(event.key)) picker.pressDigit(Number(event.key));
    else if (event.key === "Enter" && !event.target.matches("button, input, a")) picker.accept();
    else if (event.key === "/") picker.search.focus();
    else if (/^\S$/u.test(event.key)) return picker.search.focus(); // The letter then lands there.
    else return;
    event.preventDefault();
  });

  return {
    node,
    /** With no labels to choose from, the only thing to do is to name one. */
    focus: () => (model.labels.length || !model.canTeach ? focus() : picker.search.focus()),
    isTypedIn: () => Boolean(picker.search.value),
    show(newJob, newRow) {
      if (newJob === job && newRow === row) return;
      [job, row] = [newJob, newRow];
      node.hidden = !job;
      picker.reset(job?.rows[row].id);
      draw();
      ask();
    },
  };
}
