// Users' text enters the page only through textContent, so it is never read as markup.

const TOP = 3;
const CARDS_AT_ONCE = 10;

const $ = (selector, root = document) => root.querySelector(selector);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const isImage = (file) => file.type.startsWith("image/") || /\.hei[cf]$/i.test(file.name);

let info = null;
// An item is {text}, {row} or {image}, with its prediction and, once shown, its card.
let shown = [];
let waiting = [];

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function say(message, isError = false) {
  $("#status").textContent = message;
  $("#status").classList.toggle("error", isError);
}

/** Wrap an event handler, so that a failure is shown. */
const handler = (action) => async (event) => {
  event?.preventDefault();
  try {
    await action(event);
  } catch (error) {
    say(error instanceof TypeError ? "The server does not answer." : error.message, true);
  }
};

async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  $("#sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong." : "");
  const answer = await response.json().catch(() => ({ detail: `Error ${response.status}.` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function form(name, values) {
  const data = new FormData();
  for (const value of values) data.append(name, value);
  return data;
}

const inputs = (item) => (item.row ? { rows: [item.row] } : { texts: [item.text] });

async function predict(item) {
  if (!Object.keys(info.labels).length) {
    item.prediction = null;
    return;
  }
  const answer = item.image
    ? await call(`predict/images?top=${TOP}`, form("images", [item.image]))
    : await call("predict", { ...inputs(item), top: TOP });
  item.prediction = answer.predictions[0];
}

async function teach(item, label) {
  if (item.card.ariaBusy === "true") return;
  item.card.ariaBusy = "true";
  try {
    if (item.image) {
      const data = form("images", [item.image]);
      data.append("labels", label);
      await call("learn/images", data);
    } else {
      await call("learn", { ...inputs(item), labels: [label], columns: item.columns });
    }
    item.taught = true;
    $("form", item.card).reset();
    item.card.focus(); // The button that was pressed is about to be replaced.
    await refresh();
    const isOutvoted = item.prediction.label !== label.trim();
    const more = isOutvoted ? " It was taught with another label before: teach it again to outvote that." : "";
    say(`Learned as “${label.trim()}”.${more}`);
  } finally {
    item.card.ariaBusy = "false";
  }
}

/** Show the model as it now is, and its answers to what is on the page. */
async function refresh() {
  const columns = JSON.stringify(info?.columns);
  info = await call("info");
  drawLabels();
  if (JSON.stringify(info.columns) !== columns) drawFields();
  await Promise.all(shown.map((item) => predict(item).then(() => drawAnswer(item))));
}

function drawLabels() {
  const labels = Object.entries(info.labels);
  const facts = [count(labels.length, "label"), count(info.rows, "example")];
  $("#summary").textContent = [...facts, ...(info.read_only ? ["read-only"] : [])].join(" · ");
  $("#no-labels").hidden = labels.length > 0;
  $("#undo").hidden = info.read_only;
  $("#known").replaceChildren(...labels.map(([name]) => new Option("", name)));
  $("#labels").replaceChildren(...labels.map(([name, rows]) => {
    const line = element("li");
    line.append(element("span", name, "name"), element("span", rows.toLocaleString("en"), "share"));
    return line;
  }));
}

function drawFields() {
  const columns = Object.entries(info.columns);
  const kinds = columns.map(([, kind]) => kind);
  const typed = columns.length ? columns.filter(([, kind]) => kind !== "image") : [["input", "text"]];
  $("#fields").replaceChildren(...typed.map(([name, kind]) => {
    const label = element("label", typed.length === 1 && kind === "text" ? "Type a text, and press Enter" : name);
    label.append(Object.assign(element(kind === "text" ? "textarea" : "input"), { name }));
    return label;
  }));
  const files = !columns.length ? "photos or a table" : kinds.includes("image") ? "photos" : "a table";
  $("#choose").textContent = `Choose ${files}`;
  $("#classify").hidden = !typed.length;
  $("#ask").hidden = kinds.includes("vector") || kinds.includes("item");
  if ($("#ask").hidden) say("This model takes vectors, which cannot be typed. Use its HTTP routes.");
  $("#fields :is(textarea, input)")?.focus();
}

function drawItem(item) {
  if (item.image) {
    return Object.assign(element("img"), { src: URL.createObjectURL(item.image), alt: item.image.name });
  }
  const cells = Object.entries(item.row ?? { text: item.text });
  if (cells.length === 1) return element("p", cells[0][1]);
  const list = element("dl");
  for (const [name, cell] of cells) list.append(element("dt", name), element("dd", cell));
  return list;
}

function drawCard(item) {
  item.card = $("#card").content.firstElementChild.cloneNode(true);
  $(".item", item.card).append(drawItem(item));
  $("form", item.card).hidden = info.read_only;
  $("form", item.card).onsubmit = handler(() => teach(item, $("input", item.card).value));
  drawAnswer(item);
  return item.card;
}

function drawAnswer(item) {
  const best = item.prediction;
  const badge = $(".badge", item.card);
  badge.textContent = item.taught ? "taught" : !best || best.unknown ? "unknown" : "";
  badge.classList.toggle("taught", Boolean(item.taught));
  const guesses = best ? [best, ...best.runners_up] : [];
  $(".guesses", item.card).replaceChildren(...guesses.map(({ label, confidence }) => {
    const button = $("#guess").content.firstElementChild.cloneNode(true);
    const share = `${Math.round(100 * confidence)}%`;
    $(".name", button).textContent = label || "(no label)";
    $(".share", button).textContent = share;
    button.style.setProperty("--share", share);
    button.disabled = info.read_only;
    if (!info.read_only) button.title = `Teach this as ${label}`;
    button.onclick = handler(() => teach(item, label));
    return button;
  }));
}

function show(items) {
  for (const image of $("#cards").querySelectorAll("img")) URL.revokeObjectURL(image.src);
  shown = items.slice(0, CARDS_AT_ONCE);
  waiting = items.slice(CARDS_AT_ONCE);
  $("#cards").replaceChildren(...shown.map(drawCard));
  $("#more").hidden = !waiting.length;
  $("#more").textContent = `Next (${waiting.length.toLocaleString("en")} left)`;
}

const hint = () =>
  info.read_only ? "" : info.rows ? "Click the right label to teach it." : "Name a label to teach it.";

async function openFiles(files) {
  if (!files.length) return;
  say("Reading…");
  let items;
  let note = "";
  if (files.every(isImage)) {
    items = files.map((image) => ({ image }));
    for (const item of items) await predict(item);
    const sureness = ({ prediction: it }) => (it ? it.confidence - it.unknown : 0);
    items.sort((a, b) => sureness(a) - sureness(b));
  } else if (files.length === 1) {
    const answer = await call(`review?top=${TOP}`, form("table", files));
    items = answer.rows.map((item) => ({ ...item, columns: answer.columns }));
    note = answer.cut ? " The rest of the file was not read." : "";
  } else {
    throw new Error("Choose photos, or one table.");
  }
  show(items);
  const order = info.rows && items.length > 1 ? ", the least sure first" : "";
  say(`${count(items.length, items[0]?.image ? "photo" : "row")}${order}.${note} ${hint()}`);
}

$("#ask").onsubmit = handler(async () => {
  const row = Object.fromEntries(new FormData($("#ask")));
  if (!Object.values(row).join("").trim()) return;
  const item = "input" in row && Object.keys(row).length === 1 ? { text: row.input } : { row };
  await predict(item);
  show([item, ...shown, ...waiting].slice(0, waiting.length ? undefined : CARDS_AT_ONCE));
  $("#ask").reset();
  say(hint());
  item.card.focus();
});
$("#fields").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("#ask").requestSubmit();
  }
};
$("#choose").onclick = () => $("#files").click();
$("#files").onchange = handler(async ({ target }) => {
  const files = [...target.files];
  target.value = "";
  await openFiles(files);
});
$("#more").onclick = handler(async () => {
  show(waiting);
  await refresh();
  shown[0].card.focus();
});
$("#undo").onclick = handler(async () => {
  const change = await call("undo", {});
  for (const item of shown) item.taught = false;
  await refresh();
  say(`Took back: ${change.action}, ${count(Math.abs(change.rows_added), "example")}.`);
});
$("#sign-in").onsubmit = handler(async () => {
  sessionStorage.setItem("token", $("#token").value);
  say("");
  await refresh();
});
document.ondragover = handler(() => document.body.classList.add("dropping"));
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = handler((event) => {
  document.body.classList.remove("dropping");
  return openFiles([...event.dataTransfer.files]);
});

handler(refresh)();
