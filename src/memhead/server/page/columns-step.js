// The first step with a table: which of its columns the model reads.

import { button, createNotice, field, fill, form, h, select } from "./dom.js";
import { cautionOf, givenLabels, joinedCells, SAVED } from "./given-labels.js";
import { mayBeAbsent, model } from "./model.js";
import { count, plain, quoted } from "./words.js";

const KINDS = [["text", "Text"], ["number", "Number, or yes/no"], ["date", "Date"], ["category", "Category"], ["code", "Code, such as a part number"], ["ignore", "Don’t use"]];

const titleOf = (column, at) => column.title.trim() || `Column ${at + 1}`;

function samplesOf(table, at) {
  const cells = table.rows.slice(0, 200).map((row) => row.cells[at]).filter((it) => it.trim());
  return [...new Set(cells)].slice(0, 3).map((it) => quoted(it, 36)).join(", ");
}

function drawTable(headings, lines) {
  const head = h("thead", h("tr", headings.map((it) => h("th", { scope: "col" }, it))));
  return h("table.columns", head, h("tbody", lines.map(([name, sample, control]) => h("tr", h("th", { scope: "row" }, name), h("td.hint", sample), h("td", control)))));
}

/** For an empty model, which takes its columns from this file. */
function kindChoices(table) {
  const columns = [...table.columns.entries()].filter(([, { name }]) => name !== "label");
  const hasText = columns.some(([, { kind }]) => kind === "text");
  const controls = columns.map(([at, column]) => {
    const control = select(KINDS, { "aria-label": `Use ${titleOf(column, at)} as` });
    // Beside a text, other columns are mostly bookkeeping. With a few labels they only mislead.
    const isUsed = !["image", "date", "code"].includes(column.kind) && (column.kind === "text" || !hasText);
    control.value = isUsed ? column.kind : "ignore";
    return control;
  });
  const lines = columns.map(([at, column], place) => [titleOf(column, at), samplesOf(table, at), controls[place]]);
  return {
    node: [h("p", "Which columns should the model read? The first lesson fixes them."), drawTable(["Column", "For example", "Use as"], lines)],
    reads(labelsAt) {
      const all = columns.map(([at, { name }], place) => ({ name, kind: controls[place].value, at }));
      const reads = all.filter(({ kind, at }) => kind !== "ignore" && at !== labelsAt);
      if (!reads.length) throw new Error("Choose at least one column for the model to read.");
      return reads;
    },
  };
}

/** For a model that has its columns, which this file may call otherwise. */
function sourceChoices(table) {
  const options = [["", "Choose a column"], ...table.columns.map((column, at) => [at, titleOf(column, at)])];
  const nameOf = ({ name }) => (model.takes === "texts" ? "The text" : name);
  const lines = model.columns.map((wanted) => {
    let at = table.columns.findIndex(({ name }) => plain(name) === plain(wanted.name));
    if (at < 0 && model.takes === "texts") at = table.columns.findIndex(({ kind }) => kind === "text");
    if (at < 0 && model.takes === "texts" && table.columns.length === 1) at = 0;
    const [control, sample] = [select(options, { "aria-label": `Column for ${nameOf(wanted)}` }), h("span")];
    control.value = at < 0 ? "" : at;
    (control.onchange = () => (sample.textContent = control.value && samplesOf(table, Number(control.value))))();
    return [nameOf(wanted), sample, control];
  });
  return {
    node: [h("p", "Which of the file’s columns should the model read?"), drawTable(["The model’s input", "For example", "Column in the file"], lines)],
    reads: () => model.columns.flatMap((wanted, place) => {
      const { value } = lines[place][2];
      if (!value && mayBeAbsent(wanted)) return [];
      if (!value) throw new Error(`Choose the column for “${nameOf(wanted)}”.`);
      return { ...wanted, at: Number(value) };
    }),
  };
}

/** The user is asked only if the file does not show whether 1,234 is over a thousand. */
function decimalChoice(table) {
  const [control, question] = [select([]), h("span")];
  const node = h("label.field", { hidden: true }, question, control);
  function withDecimal(read) {
    const { decimal, doubtful } = table.columns[read.at];
    if (read.kind !== "number" || !doubtful) return read;
    if (decimal || control.value) return { ...read, decimal: decimal ?? control.value };
    const [text, values] = Object.entries(doubtful).find(([, it]) => it["."] !== it[","]);
    const options = Object.entries(values).map(([mark, it]) => new Option(text.includes(mark) ? `${it}, with decimals` : `${it}, a whole number`, mark));
    fill(control, new Option("Choose", ""), options);
    [question.textContent, node.hidden] = [`What does ${quoted(text)} mean in this file?`, false];
    control.focus();
    throw new Error("Some numbers can be read in two ways. Say which is meant.");
  }
  return { node, withDecimal };
}

/**
 * `onStart` takes the job's `reads`, the labels that the file has, as [row, labels], and whether
 * those are a download's own. `onHeader` is told if the first row is not what the server took it for.
 */
export function drawColumnsStep(table, { onStart, onCancel, onHeader }) {
  const notice = createNotice();
  const choices = model.takes ? sourceChoices(table) : kindChoices(table);
  const hasSaved = table.rows.some((it) => it.given !== undefined);
  const saved = hasSaved ? [[SAVED, "Yes, those that you gave before or changed in the file"]] : [];
  const labels = select([...saved, ["", "No"], ...table.columns.map((column, at) => [at, `Yes, in ${titleOf(column, at)}`])]);
  const header = h("input", { type: "checkbox", checked: table.hasHeader, onchange: () => onHeader(header.checked) });
  const decimals = decimalChoice(table);
  const several = h("input", { type: "checkbox", checked: model.wantsSeveral });
  const severalField = h("label.check", { hidden: !model.mayTakeSeveral }, several, "A row can have several labels, as in “fees; cards”");
  const caution = h("p.caution", { role: "status", hidden: true });
  const labelsAt = () => (labels.value && model.canTeach ? Number(labels.value) : null);
  several.onchange = () => {
    const takesSeveral = model.mayTakeSeveral ? several.checked : model.takesSeveral;
    caution.textContent = labelsAt() === null ? "" : cautionOf(table, labelsAt(), takesSeveral);
    caution.hidden = !caution.textContent;
  };
  labels.onchange = () => {
    several.checked ||= labelsAt() !== null && joinedCells(table, labelsAt()).length > 0;
    several.checked ||= labelsAt() === SAVED && table.rows.some((it) => it.given === "" && !it.isChanged);
    several.onchange();
  };
  labels.onchange();
  const start = notice.guard(() => {
    const at = labelsAt();
    if (model.mayTakeSeveral) model.wantsSeveral = several.checked;
    return onStart(choices.reads(at).map(decimals.withDecimal), at === null ? [] : givenLabels(table, at), at === SAVED);
  });
  return form(".card.stack", start,
    h("h3.large", table.name, h("span.hint", ` ${count(table.rows.length, "row")}`)),
    table.note && h("p.caution", table.note),
    table.hasHeader !== undefined && h("label.check", header, "The first row names the columns"),
    choices.node,
    model.canTeach && (hasSaved || table.columns.length > 1) && field("Do some rows have labels already, which the model should learn?", labels),
    severalField,
    caution,
    decimals.node,
    notice.node,
    h(".row", h("button.primary", model.canTeach ? "Start labelling" : "See the answers"), button("Cancel", onCancel)));
}
