// Choosing a row's labels. Once a row is shown, its buttons keep their places and their keys.

import { button, fill, h, key, setText, wrapping } from "./dom.js";
import { model } from "./model.js";
import { remembered } from "./remembered.js";
import { guessOf, showsShares } from "./verdict.js";
import { named, percent, plain } from "./words.js";

/** As many as there are digits to press. */
export const MOST_CHOICES = 9;
const SUGGESTIONS = 5;

/** The buttons of the row that this tab showed last, so that a reload changes no key. */
const lastChoices = remembered("sessionStorage", "choices");

/** The labels that have all the typed words. Of equally good matches, the `likely` come first. */
function matchesOf(typed, likely) {
  const wanted = plain(typed);
  const found = [...new Set([...likely, ...model.labels])].filter((label) => wanted.split(" ").every((word) => plain(label).includes(word)));
  return found.sort((a, b) => plain(b).startsWith(wanted) - plain(a).startsWith(wanted)).slice(0, MOST_CHOICES - 1);
}

function sharesOf(answer) {
  const guesses = answer ? [...(answer.labels ?? [answer]), ...answer.runners_up] : [];
  return new Map(guesses.map((it) => [it.label, it.confidence]));
}

/** `onPick` takes a list of labels. `onLeave` puts the focus back where the shortcuts work. */
export function createPicker(onPick, onLeave) {
  const search = h("input.search", { autocomplete: "off", "aria-label": "Find or add a label", enterKeyHint: "done" });
  const choices = h(".choices", { role: "group", "aria-label": "Labels" });
  const matches = h(".choices", { role: "group", "aria-label": "Matching labels" });
  const none = button([key("0"), "None of these"], () => pickNone(), ".none");
  const confirm = button(["Teach these", key("Enter")], () => accept(), ".primary");
  const node = h(".picker", search, h(".row.decide", confirm, none), matches, choices);
  const buttons = new Map();
  let [rowId, answer, taught, ticked] = [null, undefined, undefined, null];

  const tickedNow = () => ticked ?? taught ?? guessOf(answer) ?? [];
  const hasNone = () => model.takesSeveral || model.info.none_label !== null;

  function pick(label) {
    if (!model.canTeach) return;
    const wasTyped = Boolean(search.value);
    search.value = "";
    if (model.takesSeveral) {
      const isOff = !wasTyped && tickedNow().includes(label);
      ticked = isOff ? tickedNow().filter((it) => it !== label) : [...new Set([...tickedNow(), ...model.typed(label)])];
      if (wasTyped) onLeave();
    } else {
      onPick([label]);
    }
    draw();
  }

  function pickNone() {
    if (!hasNone() || !model.canTeach) return;
    ticked = null;
    onPick(model.takesSeveral ? [] : [model.info.none_label]);
  }

  /** Enter never teaches "none", which would be too easy to do by mistake. */
  function accept() {
    if (model.canTeach && tickedNow().length) onPick(tickedNow());
  }

  function drawMatches() {
    const typed = search.value.trim();
    // Enter takes the first, which is what was typed. A label that only contains it takes an arrow key.
    const own = model.named(typed);
    const first = [own, model.labels.includes(own) || own === model.info.none_label ? own : `Add the label ${named(typed)}`];
    const options = typed ? [first, ...matchesOf(typed, [...buttons.keys()]).filter((it) => it !== own).map((it) => [it, it])] : [];
    const signature = JSON.stringify(options);
    choices.hidden = Boolean(typed);
    if (matches.dataset.options === signature) return;
    matches.dataset.options = signature;
    fill(matches, options.map(([label, text], at) => button([h("span.name", wrapping(text)), !at && key("Enter")], () => pick(label), ".choice")));
  }

  function addButtons(shares) {
    const own = tickedNow().filter((label) => label !== model.info.none_label);
    const isFew = model.labels.length <= MOST_CHOICES;
    const wanted = SUGGESTIONS + Math.max(0, (answer?.labels?.length ?? 0) - 2);
    const likely = [...shares.keys()].filter((it) => model.counts.has(it)).slice(0, buttons.size < SUGGESTIONS ? wanted : 1);
    const recent = model.coming.slice(-1).filter((it) => !model.counts.has(it)); // The model cannot suggest it yet.
    const [lastId, last] = lastChoices.get() ?? [];
    const earlier = lastId === rowId ? last.filter((it) => model.counts.has(it)) : [];
    for (const label of isFew ? [...model.labels, ...own] : [...earlier, ...likely, ...own, ...recent]) {
      if (buttons.has(label)) continue;
      const digit = buttons.size < MOST_CHOICES && key(buttons.size + 1);
      buttons.set(label, button([digit, h("span.name", wrapping(label)), h("span.share")], () => pick(label), ".choice"));
      choices.append(buttons.get(label));
      if (!isFew) lastChoices.set([rowId, [...buttons.keys()]]);
    }
  }

  function clear() {
    buttons.clear();
    fill(choices);
  }

  function draw() {
    const [shares, known] = [sharesOf(answer), new Set([...model.labels, ...tickedNow()])];
    if ([...buttons.keys()].some((it) => !known.has(it))) clear();
    addButtons(shares);
    for (const [label, choice] of buttons) {
      const share = showsShares(answer) ? shares.get(label) : undefined;
      const isOn = (model.takesSeveral ? tickedNow() : taught ?? []).includes(label);
      choice.style.setProperty("--share", percent(share ?? 0));
      choice.classList.toggle("best", !taught && Boolean(guessOf(answer)?.includes(label)));
      choice.setAttribute("aria-pressed", isOn);
      choice.setAttribute("aria-disabled", !model.canTeach);
      setText(choice.lastChild, share === undefined ? "" : percent(share));
    }
    search.hidden = !model.canTeach;
    search.placeholder = model.labels.length ? "Find or add a label" : "Name its label, and press Enter";
    none.hidden = !model.canTeach || !hasNone();
    none.setAttribute("aria-pressed", Boolean(taught) && (!taught.length || taught[0] === model.info.none_label));
    confirm.hidden = !model.canTeach || !model.takesSeveral;
    confirm.setAttribute("aria-disabled", !tickedNow().length);
    node.classList.toggle("several", model.takesSeveral);
    drawMatches();
  }

  search.oninput = drawMatches;
  node.onkeydown = (event) => {
    const stops = [search, ...(search.value.trim() ? matches : choices).children];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) {
      stops[stops.indexOf(event.target) + step]?.focus();
    } else if (event.key === "Escape") {
      search.value = "";
      drawMatches();
      onLeave();
    } else if (event.key === "Enter" && event.target === search && !event.repeat) {
      if (matches.firstChild) matches.firstChild.click();
      else accept();
    } else {
      return;
    }
    event.preventDefault();
  };

  return {
    node,
    search,
    accept,
    /** For another row. */
    reset(id) {
      [rowId, ticked, search.value] = [id, null, ""];
      clear();
    },
    update(newAnswer, newTaught) {
      if (String(newTaught) !== String(taught)) ticked = null;
      [answer, taught] = [newAnswer, newTaught];
      draw();
    },
    pressDigit(digit) {
      if (digit === 0) pickNone();
      else if (digit <= buttons.size) pick([...buttons.keys()][digit - 1]);
    },
  };
}
