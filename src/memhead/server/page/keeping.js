// Whether the server keeps the texts and photos that are taught. The user is asked once.

import { announce } from "./changes.js";
import { openDialog } from "./dialogs.js";
import { button, fill, h } from "./dom.js";
import { model } from "./model.js";
import { modelChanged } from "./signals.js";

const choice = () => model.remembered("record");
const canRecord = () => model.info.head !== "memory";
const note = h("p");

/** The `record` of a lesson. With none, the model's own setting holds. */
export const recordToSend = () => (canRecord() ? choice().get() : undefined);

const recordInForce = () => recordToSend() ?? model.info.record.keeps;

/** What the model's own files show of these things. An empty model will most likely keep letters. */
function readable(things) {
  const hasLetters = things !== "photos" && canRecord() && (model.info.letters.length > 0 || !model.takes);
  const letters = hasLetters && "groups of letters, which show much of a text to anyone who has its files";
  return [things === "rows" && "their numbers and categories", letters].filter(Boolean).join(", and ");
}

async function ask(things) {
  const answer = await openDialog({
    title: `Keep your ${things} on the server?`,
    body: [
      h("p", `If the ${things} that you teach are kept, the page can show the examples behind an answer, and you can look through them to mend mistakes.`),
      h("p", "They go into this folder on the server, until you erase them:"),
      h("p", h("code", `${model.info.file}.log`)),
      h("p.hint", `Whoever can use this page can see them. The model learns equally well without. ${
        readable(things) ? `But it keeps ${readable(things)} even then.` : "It then stores only a list of numbers for each, which may still give away what it was about."}`),
    ],
    confirm: "Keep them",
    other: "Don’t keep them",
  });
  if (answer) choice().set(answer === true ? "inputs" : "vectors");
  drawNote();
  return Boolean(answer);
}

/** Resolves to false if the user backs out. A model that was set to keep all or nothing stays so. */
export async function mayTeach(job) {
  const isSettled = !canRecord() || choice().get() || ["inputs", "none"].includes(model.info.record.keeps);
  const mayGoOn = Boolean(isSettled) || (await ask(job.isPhotos ? "photos" : job.isOneText ? "texts" : "rows"));
  if (!mayGoOn) announce("Cancelled. Nothing was taught.");
  return mayGoOn;
}

function drawNote() {
  const things = { photos: "photos", table: "rows" }[model.takes] ?? "texts";
  note.hidden = !model.canTeach || !canRecord() || !model.takes;
  const fate = recordInForce() === "inputs"
    ? ["are kept on the server, in ", h("code", `${model.info.file}.log`), ". "]
    : `are not kept on the server${readable(things) && `, but the model keeps ${readable(things)}`}. `;
  fill(note, `The ${things} that you teach `, fate, change);
  change.onclick = () => ask(things);
}

const change = button("Change", null, ".link");

export function createKeepingNote() {
  modelChanged.on(drawNote);
  drawNote();
  return note;
}
