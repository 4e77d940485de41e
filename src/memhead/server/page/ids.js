// The ids by which the model knows rows. They follow from the content, so that the same row has the
// same id in any tab and on any day.

const SEED_ROWS = 10;
const SAMPLE_BYTES = 32_768;

const hex = (word) => (word >>> 0).toString(16).padStart(8, "0");

export const randomKey = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), hex).join("");

function mixed(word) {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}

/** 64 bits, with MurmurHash3's mixing. The browser's own digests exist only on HTTPS and localhost. */
function hashOfBytes(bytes) {
  let [high, low] = [1, bytes.length];
  for (let at = 0; at < bytes.length; at++) {
    const next = high ^ mixed(low + bytes[at] + 0x9e3779b9);
    high = low;
    low = next;
  }
  high ^= mixed(low);
  return hex(high) + hex(low ^ mixed(high));
}

export const hashOf = (value) => hashOfBytes(new TextEncoder().encode(JSON.stringify(value)));

/** The record takes an id of this form as it is, and need not hash it again. */
const idOf = (value) => `r${hashOf(value)}`;

export const idOfTyped = (cells) => idOf(cells.map((it) => it.trim().toLowerCase().replace(/\s+/g, " ")));

/**
 * A row is known by its inputs and those of all rows above it. So rows that read the same are told
 * apart, within a file and between files, and a file that has grown at its end keeps its ids.
 */
export function idsOfRows(inputs) {
  let id = idOf(inputs.slice(0, SEED_ROWS));
  return inputs.map((cells) => (id = idOf([id, cells])));
}

/** By its name, its size and three samples, since reading a large folder whole would take minutes. */
export async function idOfPhoto(file) {
  const starts = [0, (file.size - SAMPLE_BYTES) / 2, file.size - SAMPLE_BYTES].map((it) => Math.max(0, Math.floor(it)));
  const samples = new Blob(starts.map((start) => file.slice(start, start + SAMPLE_BYTES)));
  const bytes = await samples.arrayBuffer().catch(() => []); // It is set aside once it is sent.
  return idOf([file.name, file.size, hashOfBytes(new Uint8Array(bytes))]);
}
