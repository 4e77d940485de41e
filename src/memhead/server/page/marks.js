// The words that decided an answer, marked in the text.

import { h } from "./dom.js";

const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u;
const LETTER = `(?:(?!${UNSPACED.source})[\\p{L}\\p{N}\\p{M}])`;
const JOINER = "['’_-]";
const TITLES = { for: "Speaks for the answer", against: "Speaks against the answer" };

/** As the server finds words: where there are spaces, not within a longer one. */
function patternOf(word) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const isSpaced = /^[\p{L}\p{N}]/u.test(word) && !UNSPACED.test(word);
  return isSpaced ? `(?<!${LETTER}${JOINER}?)${literal}(?!${JOINER}?${LETTER})` : literal;
}

/** Returns the text as nodes. `words` has those `for` the answer and those `against` it. */
export function marked(text, words) {
  const all = Object.entries(words).flatMap(([side, own]) => own.map((word) => [side, word]));
  if (!all.length) return text;
  const nodes = [];
  let end = 0;
  for (const found of text.matchAll(new RegExp(all.map(([, word]) => `(${patternOf(word)})`).join("|"), "giu"))) {
    const [side] = all[found.slice(1).findIndex(Boolean)];
    nodes.push(text.slice(end, found.index), h(`mark.${side}`, { title: TITLES[side] }, found[0]));
    end = found.index + found[0].length;
  }
  return [nodes, text.slice(end)];
}
