// What the server has last said of its model and of the rows on the page. Nothing else writes here.

import { call, sendSome, withQuery } from "./api.js";
import { h, setText } from "./dom.js";
import { randomKey } from "./ids.js";
import { outbox } from "./outbox.js";
import { remembered } from "./remembered.js";
import { coalesced, modelChanged } from "./signals.js";
import { byName, plain } from "./words.js";

const POLL_MS = 3000;

const tab = remembered("sessionStorage", "tab");
if (!tab.get()) tab.set(randomKey());

/** Whether rows may lack this column of the model. */
export const mayBeAbsent = ({ kind }) => ["date", "code"].includes(kind);

export const model = {
  info: null,
  /** By this the server tells whose changes Undo is to take back. It lasts through a reload. */
  tab: tab.get(),
  /** Counts the versions seen, so that an answer can tell whether it is stale. */
  version: 0,
  /** The examples of each label, in the order of their keys. */
  counts: new Map(),
  /** By id, the labels of the rows that are watched, or null where the model lacks the row. */
  rows: new Map(),

  /** A value that this browser keeps for this model, and not for a later one of the same name. */
  remembered(name) {
    return remembered("localStorage", `${name} ${this.info.id}`);
  },
  /** Whether the first lesson is to allow several labels a row. */
  get wantsSeveral() {
    return Boolean(this.remembered("several").get());
  },
  set wantsSeveral(value) {
    this.remembered("several").set(value);
  },
  get columns() {
    const order = this.info.fields ?? [];
    const columns = Object.entries(this.info.columns).map(([name, kind]) => ({ name, kind }));
    return columns.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  },
  /** "photos", "texts", "table", "other" for what only programs can send, or null while it is open. */
  get takes() {
    const kinds = Object.values(this.info.columns);
    if (!kinds.length) return null;
    if (kinds.length === 1 && kinds[0] === "image") return "photos";
    if (kinds.length === 1 && kinds[0] === "text") return "texts";
    return kinds.every((it) => ["text", "number", "date", "category", "code"].includes(it)) ? "table" : "other";
  },
  get canTeach() {
    return !this.info.read_only;
  },
  /** For a dialog that takes examples away. */
  get tuningNote() {
    if (!this.info.adapted) return "";
    return " The encoder was adapted, though, and its tuned weights may keep traces of them. To remove those, adapt it again and delete this model.";
  },
  get takesSeveral() {
    return this.info.multi_label || (!this.info.rows && this.wantsSeveral);
  },
  /** Only a first lesson can allow several labels a row. */
  get mayTakeSeveral() {
    const { rows, multi_label: isSeveral, head } = this.info;
    return this.canTeach && !rows && !outbox.labels.size && !isSeveral && head !== "memory";
  },
  get hasExamples() {
    return this.info.record.rows > 0;
  },
  /** Labels of lessons that are still on their way. */
  get coming() {
    return outbox.names.filter((it) => it !== this.info.none_label);
  },
  get labels() {
    return [...new Set([...this.counts.keys(), ...this.coming])];
  },
  /** The label that a typed name means: itself, unless one differs from it only in case. */
  named(typed) {
    const known = [...this.labels, this.info.none_label ?? []].flat();
    return known.includes(typed) ? typed : known.find((it) => plain(it) === plain(typed)) ?? typed;
  },
  /** The labels in a cell. */
  split(cell) {
    const separator = this.info.label_separator ?? ";";
    return (this.takesSeveral ? cell.split(separator) : [cell]).map((it) => it.trim()).filter(Boolean);
  },
  /** The labels that a user has typed. */
  typed(text) {
    return [...new Set(this.split(text).map((it) => this.named(it)))];
  },
};

/** For any field in which a label is typed: `list: "known-labels"`. */
const suggestions = h("datalist", { id: "known-labels" });
const trouble = document.querySelector("#trouble");
const watched = [];

/** `idsOf` gives the rows whose labels `model.rows` is to have, from the next refresh on. */
export const watchRows = (idsOf) => watched.push(idsOf);

async function labelsOf(ids) {
  const found = [];
  while (found.length < ids.length) {
    await sendSome(ids.slice(found.length), (id) => 3 * id.length, async (some) => {
      for (const labels of await call("studio/labels", { ids: some })) found.push(labels);
    });
  }
  return ids.map((id, at) => [id, found[at]]);
}

/** A label keeps its place, and so its key, through a reload and a rename. A new one goes last. */
function inOrder({ labels, old_names: oldNames }) {
  const order = model.remembered("labels");
  const today = (name) => (!Object.hasOwn(labels, name) && Object.hasOwn(oldNames, name) ? oldNames[name] : name);
  const names = [...(order.get() ?? []).map(today), ...model.coming, ...Object.keys(labels).sort(byName)];
  const counts = new Map(names.filter((it) => Object.hasOwn(labels, it)).map((it) => [it, labels[it]]));
  order.set([...counts.keys()]);
  return counts;
}

function take(info) {
  model.info = info;
  model.counts = inOrder(info);
  model.rows = new Map();
  model.version++;
  suggestions.replaceChildren(...[...model.counts.keys()].sort(byName).map((label) => new Option("", label)));
}

/**
 * Never fails: what keeps the model from answering is told at the top of the page. Resolves to false
 * if that may pass, in which case the page is not up to date.
 */
export const refreshModel = coalesced(async () => {
  const wasInTrouble = Boolean(trouble.textContent);
  let [info, found, failure] = [null, [], null];
  try {
    info = await call(withQuery("studio/model", { tab: model.tab, known: model.info?.version }));
    const ids = [...new Set(watched.flatMap((idsOf) => idsOf()))];
    found = await labelsOf(info.labels ? ids : ids.filter((id) => !model.rows.has(id)));
  } catch (error) {
    failure = error;
  }
  setText(trouble, failure?.message ?? "");
  if (!info || failure?.isPassing) return !failure.isPassing;
  if (info.labels) take(info);
  const isServedOtherwise = Object.keys(info).some((name) => info[name] !== model.info[name]);
  Object.assign(model.info, info);
  for (const [id, labels] of found) model.rows.set(id, labels);
  if (info.labels || found.length || wasInTrouble || isServedOtherwise) modelChanged.emit();
  return true;
});

export function watchModel() {
  document.body.append(suggestions);
  const poll = () => document.hidden || refreshModel();
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", poll);
  addEventListener("focus", poll);
  // Another tab of this browser says so as soon as it has changed something.
  otherTabs.onmessage = poll;
  return refreshModel();
}

const otherTabs = new BroadcastChannel(`memhead ${location.pathname} changes`);

export const tellOtherTabs = () => otherTabs.postMessage(null);
