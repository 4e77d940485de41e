// This tab's changes to the model, sent in order in the background.
//
// Each has a key, so it can be sent again until there is an answer, and names its model. What was
// done is told from that answer, and what Undo and Redo take is the server's history.

import { call, sendSome, upload } from "./api.js";
import { painted } from "./dom.js";
import { randomKey } from "./ids.js";
import { model, refreshModel, tellOtherTabs } from "./model.js";
import { outbox } from "./outbox.js";
import { outboxChanged, stepUndone, undoAsked } from "./signals.js";
import { loneExampleOf, nameOf } from "./steps.js";

const [FIRST_RETRY_MS, LONGEST_RETRY_MS] = [125, 2000];
const PHOTOS_AT_ONCE = 64;
const PREFIXES = { undo: "Undone: ", redo: "Redone: " };
const FAILURES = { undo: "Not undone", redo: "Not redone" };

export const changes = {
  /** Whether the server cannot save just now. The banner at the top says why. */
  isBlocked: false,
  /** Each has a `text`, and stays until its `ids` are taught after all or it is dismissed. */
  refusals: [],
  message: "",
};

let [lastAnswered, lastSettled, underWay] = [null, null, null];
let wake = () => {};

function note(values) {
  Object.assign(changes, values);
  outboxChanged.emit();
}

export const announce = (message) => note({ message });

export const dismissRefusals = () => note({ refusals: [] });

/** Try for as long as the server is away, unless the `signal` says to stop. */
async function persist(task, signal) {
  for (let pause = FIRST_RETRY_MS; ; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
    try {
      return await task();
    } catch (error) {
      if (!error.isPassing || signal?.aborted) throw error;
      note({ isBlocked: true });
      refreshModel();
      await new Promise((resolve) => setTimeout((wake = resolve), pause));
      signal?.throwIfAborted();
    }
  }
}

async function post(body, rows) {
  if (!rows?.[0].file) return call("studio/changes", { ...body, rows });
  const data = await upload("images", rows.map((it) => it.file));
  data.append("change", JSON.stringify({ ...body, rows: rows.map(({ file, ...rest }) => rest) }));
  return call("studio/changes/images", data);
}

const cancel = ({ key, model: name, tab }) => post({ key, model: name, tab, kind: "cancel" });

async function send({ body, rows }, signal) {
  if (!rows) return persist(() => post(body), signal);
  const [remarks, sizeOf] = [new Set(), (row) => row.file?.size ?? 3 * JSON.stringify(row).length];
  let answer;
  for (let part = 0; part < rows.length;) {
    const next = rows.slice(part, rows[0].file ? part + PHOTOS_AT_ONCE : undefined);
    const size = await persist(() => sendSome(next, sizeOf, async (some) => (answer = await post({ ...body, part }, some))));
    remarks.add(answer.remark);
    part = answer.reached > part ? answer.reached : part + size;
  }
  return { ...answer, remark: [...remarks].filter(Boolean).join(" ") };
}

/** A failure may come after the change was saved, so the server is asked what became of it. */
async function outcomeOf(change, signal) {
  try {
    return await send(change, signal);
  } catch (error) {
    const found = await persist(() => cancel(change.body)).catch(() => ({}));
    const isCut = error.status >= 500 || error.status === 413 || signal?.aborted;
    const isWhole = found.step && (change.rows ? found.reached >= change.rows.length : isCut);
    return isWhole ? found : { ...found, error };
  }
}

function messageOf({ name, body }, { step, remark, error }, signal) {
  if (!step && signal?.aborted) return `Cancelled: ${name}. Nothing was changed.`;
  if (!step) return error ? `${FAILURES[body.kind] ?? "Not saved"}: ${name}.` : remark || "The model had that already, so nothing was changed.";
  const prefix = signal?.aborted ? "Too late to cancel: " : error ? "Only in part: " : "";
  return `${prefix}${PREFIXES[body.kind] ?? ""}${nameOf(step)}. ${remark ?? ""}`.trim();
}

/** Until the page has the model as it now is, a change still counts as on its way. */
const caughtUp = () => persist(async () => {
  if (!(await refreshModel())) throw Object.assign(new Error(), { isPassing: true });
});

function settle(change, outcome, signal) {
  outbox.remove(change);
  tellOtherTabs();
  const [message, ids] = [messageOf(change, outcome, signal), (change.rows ?? []).map((it) => it.id)];
  const saved = new Set(outcome.error ? [] : ids);
  const refusals = changes.refusals.filter((it) => !it.ids.every((id) => saved.has(id)));
  if (outcome.error && !signal) refusals.push({ text: `${message} ${outcome.error.message}`, ids });
  note({ isBlocked: false, refusals, message: outcome.error && !signal ? "" : message });
  if (change.body.kind === "undo" && outcome.step) stepUndone.emit(outcome.step, change.body.step);
  return outcome;
}

function enqueue(change, signal) {
  outbox.add(change, { isKept: !signal });
  note({ message: "" });
  // The next change goes as soon as this one is answered, and several may share one refresh.
  const answered = Promise.all([lastAnswered, painted()]).then(() => {
    underWay = change;
    return signal?.aborted ? {} : outcomeOf(change, signal);
  });
  const settled = Promise.all([answered, answered.then(caughtUp), lastSettled]).then(([outcome]) => settle(change, outcome, signal));
  [lastAnswered, lastSettled] = [answered, settled.catch(reportError)];
  return settled;
}

const addressed = (body) => ({ key: randomKey(), model: model.info.id, tab: model.tab, ...body });

/** `name` says what it does, should it fail. Resolves to whether it was saved: the bar tells why not. */
export const perform = async (name, body, rows) => !(await enqueue({ name, body: addressed(body), rows })).error;

/** For a dialog or a form, which shows a failure itself. The `signal` cancels the change. */
export async function performOrFail(name, body, signal = new AbortController().signal) {
  const change = { name, body: addressed(body) };
  signal.addEventListener("abort", () => {
    if (underWay === change) cancel(change.body).catch(() => {}); // It may be waiting there.
    wake();
  });
  const { error } = await enqueue(change, signal);
  if (error && !signal.aborted) throw error;
}

/** Send what an earlier visit, or another tab, has left unanswered. */
export async function resumeChanges() {
  for (const change of await outbox.open(`${location.pathname} ${model.info.file}`)) enqueue(change);
}

/** Resolves once all changes so far have their answers. */
export const allSettled = () => lastSettled;

/** The steps that Undo and Redo would take, once the changes that are on their way have arrived. */
export function stacks() {
  const told = (kind) => model.info[kind].map((key) => ({ key, name: key === model.info[`next_${kind}`].key ? nameOf(model.info[`next_${kind}`]) : "an earlier change" }));
  const found = { undo: told("undo"), redo: told("redo") };
  for (const { name, body } of outbox.changes.filter(({ body }) => body.tab === model.tab && body.model === model.info.id)) {
    const key = body.step ?? body.key;
    for (const kind of ["undo", "redo"]) found[kind] = found[kind].filter((it) => it.key !== key);
    found[body.kind === "undo" ? "redo" : "undo"].push({ key, name });
    if (!body.step) found.redo = [];
  }
  return found;
}

/** The id of the one row that a step taught, as far as this tab knows it. */
function loneRowOf(key) {
  const rows = outbox.changes.find((it) => it.body.key === key)?.rows;
  if (rows) return rows.length === 1 ? rows[0].id : undefined;
  return model.info.next_undo?.key === key ? loneExampleOf(model.info.next_undo) : undefined;
}

/** `kind` is "undo" or "redo". The step is fixed now, so that a failure on the way cannot shift it. */
export function turn(kind) {
  const step = stacks()[kind].at(-1);
  if (step && kind === "undo") undoAsked.emit(loneRowOf(step.key), step.key);
  if (step) perform(step.name, { kind, step: step.key });
  else announce(`This tab has nothing to ${kind}. Upkeep has the whole history.`);
}
