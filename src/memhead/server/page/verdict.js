// An answer in plain words: what the model says, why, and what to do next.

import { model } from "./model.js";
import { count, exactPercent, isSameSet, named, percent } from "./words.js";

/** About so many examples show how much a label's examples differ. */
export const ENOUGH_EXAMPLES = 10;
const SURE = 0.7;

export function labelText(labels) {
  const isNone = !labels.length || labels[0] === model.info.none_label;
  return isNone ? "None of these" : labels.join(", ");
}

/** The labels that the model would give. There are none for an unknown row. */
export function guessOf(answer) {
  if (!answer || answer.unknown) return undefined;
  return answer.labels?.map((it) => it.label) ?? [answer.label];
}

/** A share among labels says nothing of a row that is like none of them, or if there is one label. */
export const showsShares = (answer) =>
  Boolean(answer) && (model.info.multi_label || (!answer.unknown && model.counts.size > 1));

/** Advice is only for those who can teach. */
const advice = (text) => (model.canTeach ? ` ${text}` : "");

function whyUnknown(answer) {
  if (model.info.multi_label) return `No label is likely enough.${advice("Tick any that fit, or choose “None of these”.")}`;
  const examples = model.counts.get(answer.label) ?? 0;
  if (examples < ENOUGH_EXAMPLES) {
    return `It is closest to ${named(answer.label)}, but the model has only ${count(examples, "example")} of that, too few to `
      + `tell how much they vary.${advice(`Give this one its label, and go on to about ${ENOUGH_EXAMPLES} of each kind.`)}`;
  }
  const or = model.info.none_rows ? ", or like the examples that have no label" : "";
  return `It is unlike anything that the model was taught${or}. The closest label is ${named(answer.label)}.${advice("Choose that if it fits, or name a new one.")}`;
}

function whyKnown(answer) {
  const [rival] = answer.runners_up;
  if (answer.review) {
    const { precision, limit } = model.info.target ?? {};
    const needed = limit ? ` To be right ${exactPercent(precision)} of the time, it must be ${percent(limit)} sure.` : "";
    return `The model is only ${percent(answer.confidence)} sure.${needed} So a person should check this one.`;
  }
  if (model.counts.size === 1) return `That is the only label so far.${advice("Teach an example of another kind, and the model can choose.")}`;
  if (answer.labels) return `The model is ${percent(answer.confidence)} sure that just these labels fit, and no others.`;
  if (answer.confidence >= SURE || !rival) return `The model is ${percent(answer.confidence)} sure.`;
  return `The model is torn between this and ${named(rival.label)}.${advice("Your label will help it tell them apart.")}`;
}

function whyTaught(labels, answer) {
  const guess = answer?.version === model.version && guessOf(answer);
  if (guess && !isSameSet(guess, labels)) {
    return `By its other examples, the model still leans to ${named(labelText(guess))}.`;
  }
  if (!model.canTeach) return "";
  if (model.labels.length < 2) return "Now add an example of another kind, so that the model has something to tell apart.";
  return "If that was a mistake, choose another label. It replaces this one.";
}

/** Returns a `tone`, a `tag` for it, a `headline`, and `why`. */
export function verdictOf(job, row) {
  const [labels, answer] = [job.labelsOf(row), job.inbox.answerOf(row)];
  const verdict = (tone, tag, headline, why) => ({ tone, tag, headline, why });
  if (job.pendingOf(row)) return verdict("quiet", "Saving", labelText(job.pendingOf(row)), "The server does not have this label yet.");
  if (labels) return verdict("good", "Taught", labelText(labels), whyTaught(labels, answer));
  const problem = job.problemOf(row);
  if (problem) return verdict("bad", "Unreadable", "No answer", `This cannot be read: ${problem}.`);
  if (!model.counts.size) {
    const why = model.canTeach ? "Name what this is. The model learns from its first example on." : "";
    return verdict("quiet", "New", model.labels.length ? "Choose a label" : "No labels yet", why);
  }
  if (!answer || !model.rows.has(job.rows[row].id)) return verdict("quiet", "Wait", "Reading…", "");
  if (answer.unknown) return verdict("warn", "Unknown", "Not recognised", whyUnknown(answer));
  const [tone, tag] = answer.review ? ["warn", "Needs review"] : ["guess", "Answer"];
  return verdict(tone, tag, labelText(guessOf(answer)), whyKnown(answer));
}
