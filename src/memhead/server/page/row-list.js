// All of a job's rows, to filter, sort and label in bulk. They move only when the user asks.

import { createBulkBar } from "./bulk-bar.js";
import { button, createNotice, emptyState, field, fill, h, isShown, select, setText } from "./dom.js";
import { drawPairs, drawPhoto, photoOf } from "./inputs.js";
import { model } from "./model.js";
import { coalesced, jobChanged, outboxChanged, rowsRead, whileShown } from "./signals.js";
import { guessOf, labelText, showsShares } from "./verdict.js";
import { byName, count, number, percent } from "./words.js";

const ROWS_A_PAGE = 60;
const MOST_CHARACTERS = 400;

const sureness = ({ taught, answer }) => (taught ? 2 : answer ? answer.confidence - answer.unknown : -2);

const FILTERS = {
  "All": () => true,
  "Not labelled yet": (it) => !it.taught,
  "Labelled by you": (it) => it.taught,
  "Guesses over 90% sure": (it) => !it.taught && it.labels && it.answer.confidence > 0.9,
  "Unknown or to review": (it) => !it.taught && (it.answer?.unknown || it.answer?.review),
};
const SORTS = {
  "As they came": (a, b) => a.row - b.row,
  "Newest first": (a, b) => b.batch - a.batch || a.row - b.row,
  "Least sure first": (a, b) => sureness(a) - sureness(b),
  "Surest first": (a, b) => Boolean(a.taught) - Boolean(b.taught) || sureness(b) - sureness(a),
  "By label": (a, b) => !a.labels - !b.labels || byName(String(a.labels), String(b.labels)),
};

function factsOf(job, row) {
  const [taught, answer] = [job.decisionOf(row), job.inbox.answerOf(row)];
  return { row, batch: job.rows[row].batch ?? row, taught, isPending: Boolean(job.pendingOf(row)), answer, labels: taught ?? guessOf(answer) };
}

function statusOf({ taught, isPending, answer, labels }) {
  if (isPending) return ["quiet", labelText(taught), "saving"];
  if (taught) return ["good", labelText(taught), model.canTeach ? "you" : "taught"];
  if (!answer) return ["quiet", "No label", ""];
  if (!labels) return ["warn", "Unknown", ""];
  const share = showsShares(answer) ? percent(answer.confidence) : "";
  return answer.review ? ["warn", labelText(labels), `${share} · review`] : ["guess", labelText(labels), share];
}

/** All of a row's columns. A very long cell is read in full by opening the row. */
function drawCells(job, row) {
  if (job.isPhotos) return h("span.name", { dir: "auto", title: job.titleOf(row) }, job.titleOf(row).split("/").at(-1));
  const start = (cell) => (cell.length > MOST_CHARACTERS ? `${cell.slice(0, MOST_CHARACTERS)}…` : cell);
  const read = job.reads.length === 1 ? h("span.name", { dir: "auto" }, start(job.titleOf(row))) : drawPairs(job.pairsOf(row), start);
  const others = job.pairsOf(row, false);
  return h("span.line", read, others.length > 0 && h("span.hint", drawPairs(others, start)));
}

/** `onOpen` takes a row's number. The filters appear from `leastToFilter` rows on. */
export function createRowList({ onOpen, leastToFilter = 0 }) {
  const notice = createNotice();
  const named = (options) => select(Object.keys(options).map((name) => [name, name]));
  const [search, filter, label, sort] = [h("input", { type: "search" }), named(FILTERS), select([]), named(SORTS)];
  const selected = new Set();
  const bulk = createBulkBar(selected, update);
  const [list, pages] = [h("ul.rows"), h(".row.pages")];
  const tools = h(".tools", field("Search", search), field("Show", filter), field("Label", label), field("Order", sort), button("Sort again", () => arrange()));
  const node = h(".row-list", tools, bulk.node, notice.node, list, pages);
  let [job, order, page, lines, current, nUsable] = [null, [], 0, new Map(), null, 0];

  function createLine(row) {
    const title = job.summaryOf(row).slice(0, MOST_CHARACTERS);
    const box = h("input", { type: "checkbox", "aria-label": `Select ${title}` });
    const [photo, tag, share] = [h("span.frame"), h("span.tag"), h("span.share")];
    const open = button([job.isPhotos && photo, drawCells(job, row), h("span.status", tag, share)], () => onOpen(row), ".open");
    const line = h("li", h("label.tick", box), open);
    box.onchange = () => {
      selected[box.checked ? "add" : "delete"](row);
      update();
    };
    line.update = () => {
      const [tone, text, note] = statusOf(factsOf(job, row));
      if (job.isPhotos && (!photo.firstChild || photo.firstChild.src !== photoOf(job, row))) fill(photo, drawPhoto(job, row));
      box.checked = selected.has(row);
      box.parentNode.hidden = !model.canTeach;
      tag.dataset.tone = tone;
      open.setAttribute("aria-current", row === current);
      setText(tag, text);
      setText(share, note);
    };
    return line;
  }

  function update() {
    for (const line of lines.values()) line.update();
    bulk.update(job, order);
  }

  function drawPage() {
    const first = page * ROWS_A_PAGE;
    const rows = order.slice(first, first + ROWS_A_PAGE);
    if (String(rows) !== String([...lines.keys()]) || !rows.length) {
      lines = new Map(rows.map((row) => [row, lines.get(row) ?? createLine(row)]));
      fill(list, [...lines.values()], !rows.length && nUsable > 0 && h("li.nothing", emptyState("Nothing matches", "Change the search or the filters.")));
    }
    pages.hidden = order.length <= ROWS_A_PAGE;
    setText(range, `${number(first + 1)} to ${number(first + rows.length)} of ${count(order.length, job.noun)}`);
    update();
  }

  function turn(step) {
    if (page + step < 0 || (page + step) * ROWS_A_PAGE >= order.length) return;
    page += step;
    drawPage();
    node.scrollIntoView();
  }
  const range = h("span.hint");
  pages.append(button("Previous page", () => turn(-1)), range, button("Next page", () => turn(1)));

  /** Filter and sort by the answers that are at hand. */
  function layOut() {
    const [words, usable] = [search.value.trim().toLowerCase(), job.usable];
    const isWanted = (it) => FILTERS[filter.value](it)
      && (!label.value || it.labels?.includes(label.value))
      && (!words || job.rows[it.row].cells.some((cell) => cell.toLowerCase().includes(words)));
    order = usable.map((row) => factsOf(job, row)).filter(isWanted).sort(SORTS[sort.value]).map((it) => it.row);
    const listed = new Set(order);
    for (const row of selected) if (!listed.has(row)) selected.delete(row); // Nothing unseen is taught.
    nUsable = usable.length;
    tools.hidden = nUsable < leastToFilter;
    page = Math.min(page, Math.max(0, Math.ceil(order.length / ROWS_A_PAGE) - 1));
    drawPage();
  }

  const predict = coalesced(notice.watch(() => job?.inbox.predictAll()));

  async function arrange() {
    page = 0;
    layOut();
    await predict();
    if (job) layOut();
  }

  function drawLabelFilter() {
    const [chosen, names] = [label.value, model.labels.toSorted(byName)];
    if (String(["", ...names]) === String([...label.options].map((it) => it.value))) return;
    fill(label, new Option("Any", ""), names.map((name) => new Option(name, name, false, name === chosen)));
  }

  function catchUp() {
    if (!job || !isShown(node)) return;
    if (job.usable.length === nUsable) update();
    else layOut();
  }

  search.oninput = filter.onchange = label.onchange = sort.onchange = arrange;
  jobChanged.on((changed) => changed === job && catchUp());
  outboxChanged.on(catchUp);
  rowsRead.on((read) => read === job && isShown(node) && predict());
  whileShown(node, () => {
    drawLabelFilter();
    catchUp();
    predict();
  });

  return {
    node,
    arrange,
    show(newJob, firstSort) {
      if (newJob === job) return;
      [job, lines, current] = [newJob, new Map(), null];
      [search.value, filter.value, label.value, sort.value] = ["", "All", "", firstSort];
      selected.clear();
      drawLabelFilter();
      list.classList.toggle("tiles", Boolean(job?.isPhotos));
      if (job) layOut();
    },
    select(rows) {
      selected.clear();
      for (const row of rows) selected.add(row);
      page = 0;
      layOut();
    },
    highlight(row) {
      current = row;
      update();
    },
  };
}
