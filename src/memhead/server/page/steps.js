// A step of the server's history, in words.

import { exampleText } from "./inputs.js";
import { labelText } from "./verdict.js";
import { count, exactPercent, named, number, quoted } from "./words.js";

const VERBS = { rename: "Renamed", join: "Joined", forget: "Removed", erase: "Erased", relabel: "Moved", undo: "Undid", merge: "Merged in", calibrate: "Calibrated on", align: "Aligned the model" };

const said = (labels) => named(labelText(labels));

/** What all of these groups have on one side, if they agree and are all there are. */
function shared(groups, size, side) {
  const isWhole = groups.reduce((sum, it) => sum + it.count, 0) === size;
  return isWhole && new Set(groups.map((it) => said(it[side]))).size === 1 && said(groups[0][side]);
}

function subjectOf(groups, size) {
  const text = size === 1 && groups.length === 1 && exampleText(groups[0].examples[0]);
  return text ? quoted(text) : count(size, "example");
}

function lessonName({ groups, added, moved }) {
  const [news, moves] = [groups.filter((it) => !it.from), groups.filter((it) => it.from)];
  const [label, from, to] = [shared(news, added, "to"), shared(moves, moved, "from"), shared(moves, moved, "to")];
  const taught = `Taught ${subjectOf(news, added)}${label ? ` as ${label}` : ""}`;
  const rest = `${subjectOf(moves, moved)}${from ? ` from ${from}` : ""} to ${to || "other labels"}`;
  if (!moved) return added > 0 ? taught : "Taught a correction";
  return added ? `${taught}, and moved ${rest}` : `Moved ${rest}`;
}

/** The id of a step's example, if it has just one. */
export const loneExampleOf = ({ groups, added, moved }) => (added + moved === 1 ? groups[0]?.examples[0].id : undefined);

export const targetName = (precision) => (precision ? `Asked for answers that are right ${exactPercent(precision)} of the time` : "Removed the target for right answers");

export function nameOf(step) {
  const { kind, action, source, names: [old, next] } = step;
  if (step.precision !== null) return targetName(step.precision);
  if (kind === "describe") return `Started from ${count(step.added, "label name")}`;
  if (action.includes("learn") || kind === "lesson" || (step.moved && !old)) return lessonName(step);
  if (old && kind === "rename") return `Renamed ${named(old)} to ${named(next)}`;
  if (old && kind === "join") return `Joined ${named(old)} into ${named(next)}`;
  if (old) return `Removed ${named(old)}`;
  if (source === "(forgotten)") return kind === "forget" ? "Removed a label for good" : "Changed a label that is gone";
  return `${Object.hasOwn(VERBS, action) ? VERBS[action] : action} ${source}`.trim();
}

/** One line for each pair of labels that examples went between, unless the name says it all. */
export function detailsOf({ kind, groups, added, moved }) {
  if (kind === "describe" || (added + moved === 1 && kind !== "join" && kind !== "remove")) return [];
  const lines = groups.map(({ from, to, count: size, examples }) => {
    const texts = examples.map(exampleText).filter(Boolean).map((it) => quoted(it, 60));
    const way = !from ? `as ${said(to)}` : `from ${said(from)}${to ? ` to ${said(to)}` : ""}`;
    const more = size > texts.length ? ` and ${number(size - texts.length)} more` : "";
    return `${count(size, "example")} ${way}${texts.length ? `: ${texts.join(", ")}${more}` : ""}.`;
  });
  const rest = added + moved - groups.reduce((sum, it) => sum + it.count, 0);
  return groups.length && rest > 0 ? [...lines, `And ${count(rest, "example")} of other labels.`] : lines;
}
