// Putting the page together: its screens, and where dropped files go.

import { announce, resumeChanges } from "./changes.js";
import { closeDialogs } from "./dialogs.js";
import { fill, h, setText } from "./dom.js";
import { sorted, watchDrops } from "./drops.js";
import { createFileView } from "./file-view.js";
import { ignoreRepeats } from "./gestures.js";
import { createKeepingNote } from "./keeping.js";
import { createLabelsView } from "./labels-view.js";
import { model, watchModel } from "./model.js";
import { modelChanged, screenChanged } from "./signals.js";
import { showStatusBar } from "./status-bar.js";
import { createTryView } from "./try-view.js";
import { createUpkeepView } from "./upkeep-view.js";
import { count } from "./words.js";

const $ = (selector) => document.querySelector(selector);
const TITLES = { try: "Try and teach", file: "Label a file", labels: "Labels", upkeep: "Upkeep" };

ignoreRepeats();
await new Promise((resolve) => {
  modelChanged.on(resolve);
  watchModel();
});

const views = { try: createTryView(receive), file: createFileView(receive), labels: createLabelsView(), upkeep: createUpkeepView() };
const links = Object.entries(TITLES).map(([name, title]) => h("a", { href: `#${name}` }, title));
let [current, received, served] = [null, Promise.resolve(), model.info.id];

function showScreen() {
  const asked = location.hash.slice(1);
  const name = Object.hasOwn(views, asked) ? asked : "try";
  if (name === current) return;
  current = name;
  for (const [own, view] of Object.entries(views)) view.node.hidden = own !== name;
  for (const link of links) link.setAttribute("aria-current", link.hash === `#${name}` ? "page" : "false");
  screenChanged.emit();
  scrollTo(0, 0);
  views[name].focus?.();
}

function go(name) {
  location.hash = name;
  showScreen();
}

/** Batches are taken in the order in which they came, even if a folder is slow to list. */
function receive(items) {
  received = received.then(async () => {
    if (!views[current].addPhotos) go("try");
    try {
      views[current].notice.clear();
      if (!(await items)) return;
      const found = await sorted(await items);
      if (!found.table) return await views[current].addPhotos(found);
      go("file");
      views.file.notice.clear();
      await views.file.openTable(found.table);
    } catch (error) {
      (views[current].notice ?? views.file.notice).show(error.message);
    }
  });
}

function drawSummary() {
  const name = model.info.file.split(/[\\/]/).at(-1);
  document.title = `${name} · memhead`;
  setText($("#summary"), `${count(model.counts.size, "label")} · ${count(model.info.rows, "example")}`);
}

await Promise.all([views.file.ready, resumeChanges()]);
fill($("nav"), links);
$("nav").hidden = false;
fill($("main"), Object.values(views).map((view) => view.node));
fill($("footer"), createKeepingNote());
showStatusBar($("#bar"));
watchDrops(receive);
modelChanged.on(drawSummary);
drawSummary();
modelChanged.on(() => {
  if (served === (served = model.info.id)) return;
  closeDialogs();
  announce("The server has another model now, and the page shows that one.");
});
const fitBars = () => document.body.classList.toggle("cramped", $(".top").offsetHeight > innerHeight / 4);
new ResizeObserver(fitBars).observe($(".top"));
addEventListener("hashchange", showScreen);
showScreen();
