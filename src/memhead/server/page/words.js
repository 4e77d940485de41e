// Numbers and names as the page writes them.

export const number = new Intl.NumberFormat("en").format;

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Only certainty is written as 100%. */
export const percent = (share) => `${Math.min(Math.round(100 * share), share < 1 ? 99 : 100)}%`;

/** For a share that the user has given. */
export const exactPercent = (share) => `${Number((100 * share).toFixed(4))}%`;

export const megabytes = (bytes) => `${number(Math.round(bytes / 1e6))} MB`;

export function quoted(text, most = 48) {
  const letters = [...text.slice(0, 4 * most).replace(/\s+/g, " ").trim()];
  return `“${letters.slice(0, most).join("")}${letters.length > most ? "…" : ""}”`;
}

/** A label is never cut short, since two may differ only at their ends. */
export const named = (label) => `“${label}”`;

/** What two spellings of a name have in common. */
export const plain = (name) => name.toLowerCase().replace(/[\s_]+/g, " ").trim();

export const isSameSet = (a, b) => a.every((it) => b.includes(it)) && b.every((it) => a.includes(it));

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
