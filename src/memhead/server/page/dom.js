// Building elements. Strings become text nodes, so users' text is never read as markup.

const isProps = (value) => value?.constructor === Object;
const isAttribute = (key) => key.includes("-") || key === "role" || key === "list";
const present = (children) => children.flat(Infinity).filter((it) => it || it === 0);

/** `h("p.hint", {id: "a"}, "text", child)`. The props are optional, and false children are dropped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(isProps(rest[0]) ? rest.shift() : {})) {
    if (isAttribute(key)) node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...present(rest));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...present(children));

/** A live region is read out at each write, so equal text is not written again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const button = (text, onclick, style = "") =>
  h(`button${style}`, { type: "button", onclick }, text);

export const field = (text, control) => h("label.field", h("span", text), control);

export const select = (options, props = {}) =>
  h("select", props, options.map(([value, text]) => new Option(text, value)));

/** A long label wraps after an underscore, and not within a word. */
export const wrapping = (label) => label.split(/(?<=_)/).map((part, at) => [at > 0 && h("wbr"), part]);

/** A text's start, with a button for the rest if it is long. `draw` gives the nodes for either. */
export function longText(text, most = 240, draw = (it) => it) {
  if (text.length <= 1.25 * most) return draw(text);
  const [shown, start] = [h("span"), `${text.slice(0, most).toWellFormed()}…`];
  const show = (isAll) => {
    fill(shown, draw(isAll ? text : start));
    toggle.textContent = isAll ? "Show less" : "Show all";
    toggle.onclick = () => show(!isAll);
  };
  const toggle = button("", null, ".link");
  show(false);
  return [shown, " ", toggle];
}

export const key = (name) => h("kbd", { "aria-hidden": true }, name);

export const drawKeys = (pairs) => h("p.keys", pairs.map(([name, text]) => h("span", h("kbd", name), text)));

export function form(style, onsubmit, ...children) {
  const node = h(`form${style}`, children);
  node.onsubmit = (event) => {
    event.preventDefault();
    onsubmit(event);
  };
  return node;
}

export const isShown = (node) => node.isConnected && !node.closest("[hidden]");

/** What the user sees goes before the requests that it leads to. A hidden tab paints nothing. */
export const painted = () =>
  new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(resolve));
    setTimeout(resolve, 100);
  });

export const emptyState = (title, text, ...more) =>
  h(".empty", h("p.title", title), h("p", text), more);

export const working = (text) => h("p.working", { role: "status" }, text);

/** The place for a failure's message, beside the controls that can cause it. */
export function createNotice() {
  const node = h("p.notice", { role: "alert" });
  let isFromBackground = false;
  const clear = () => setText(node, "");

  function show(message) {
    isFromBackground = false;
    setText(node, message);
    node.scrollIntoView({ block: "nearest" });
  }

  /** Wrap what the user asks for. */
  const guard = (action) => async (...given) => {
    clear();
    try {
      await action(...given);
    } catch (error) {
      show(error.message);
    }
  };

  /** Wrap what the page does by itself. That never scrolls, and clears only its own message. */
  const watch = (action) => async (...given) => {
    try {
      await action(...given);
      if (isFromBackground) clear();
    } catch (error) {
      if (error.isPassing) return; // The banner at the top tells of those.
      isFromBackground = true;
      setText(node, error.message);
    }
  };
  return { node, show, clear, guard, watch };
}
