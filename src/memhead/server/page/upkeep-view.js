// Upkeep: one of its jobs at a time, since most of them set the server to work.

import { createAudit } from "./audit.js";
import { button, h } from "./dom.js";
import { createHistory } from "./history.js";
import { createReport } from "./report.js";
import { screenChanged } from "./signals.js";
import { createTarget } from "./target.js";
import { createTopics } from "./topics.js";

export function createUpkeepView() {
  const parts = [["Wrong labels", createAudit()], ["New topics", createTopics()], ["Accuracy", h(".stack", createTarget(), createReport())], ["History", createHistory()]];
  const buttons = parts.map(([name], at) => button(name, () => {
    choose(at);
    screenChanged.emit();
  }));

  function choose(chosen) {
    parts.forEach(([, part], at) => {
      part.hidden = at !== chosen;
      buttons[at].setAttribute("aria-pressed", at === chosen);
    });
  }

  choose(0);
  const choice = h(".row", h(".switch", { role: "group", "aria-label": "Kind of upkeep" }, buttons));
  return { node: h("section.stack", h("h2.unseen", "Upkeep"), choice, parts.map(([, part]) => part)) };
}
