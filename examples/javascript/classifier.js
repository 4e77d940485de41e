// Runs a model of texts or of table rows that `memhead export` wrote, in Node or in a browser.
//
// Texts are taken as they are. memhead itself first turns HTML into the text that it shows, and
// leaves out a mail's quoted replies. If your texts have either, do that before you call this.

import { Tokenizer } from "@huggingface/tokenizers";
import { InferenceSession, Tensor } from "onnxruntime-web";

// All texts of one run go through the encoder together, so this bounds the memory.
const ROWS_AT_ONCE = 16;
const TEXT_KINDS = ["text", "input_ids", "attention_mask"];
const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)\s*(?:Z|[+-][\d:]+)?)?$/;

export class Classifier {
  #session;
  #notes;
  #tokenizer;

  /**
   * @param {Uint8Array} graph The bytes of MODEL.onnx.
   * @param {object} notes The parsed content of MODEL.onnx.json.
   */
  static async load(graph, notes) {
    if (!notes.inputs || notes.inputs.X) {
      throw new Error("This example runs models of texts and tables, not of photos or vectors.");
    }
    return new Classifier(await InferenceSession.create(graph), notes);
  }

  constructor(session, notes) {
    this.#session = session;
    this.#notes = notes;
    this.#tokenizer = notes.tokenizer && makeTokenizer(notes.tokenizer);
  }

  /**
   * Answer for each row, in order.
   *
   * @param {(string|object)[]} rows Objects with a cell for each column, or plain strings if the
   *   model has one column. A missing cell is null or "". A date is a Date, or written as in ISO.
   * @returns {Promise<object[]>} Each row's `label`, `confidence`, `unknown` and `probabilities`.
   *   With several labels a row there is `labels` too, and with a precision target `review`.
   */
  async predict(rows) {
    const named = rows.map((row) => this.#byColumn(row));
    for (const column of Object.keys(this.#notes.columns)) {
      if (named.length && !named.some((row) => row.has(column))) {
        throw new Error(`The rows lack the column "${column}". Give null for a missing cell.`);
      }
    }
    const answers = [];
    for (let start = 0; start < named.length; start += ROWS_AT_ONCE) {
      const feed = this.#feed(named.slice(start, start + ROWS_AT_ONCE));
      answers.push(...this.#answers(await this.#session.run(feed)));
    }
    return answers;
  }

  #byColumn(row) {
    const columns = Object.keys(this.#notes.columns);
    if (typeof row !== "string") {
      return new Map(Object.entries(row).map(([name, cell]) => [columnName(name), cell]));
    }
    if (columns.length > 1) {
      throw new Error(`Give each row as an object, with the columns ${columns.join(", ")}.`);
    }
    return new Map([[columns[0], row]]);
  }

  #feed(rows) {
    const feed = {};
    const texts = new Map();
    for (const [name, { kind, column }] of Object.entries(this.#notes.inputs)) {
      const cells = rows.map((row) => row.get(column) ?? "");
      if (kind === "number" || kind === "date") {
        feed[name] = new Tensor("float64", cells.map(kind === "date" ? asSeconds : asNumber));
      } else if (TEXT_KINDS.includes(kind)) {
        if (!texts.has(column)) texts.set(column, this.#textInputs(cells, column));
        feed[name] = texts.get(column)[kind];
      } else {
        feed[name] = new Tensor("string", cells.map(String));
      }
    }
    return feed;
  }

  /** A row of tokens for each text, however long. The graph splits it into windows. */
  #textInputs(cells, column) {
    const { columns, max_characters, prefix, tokenizer } = this.#notes;
    const texts = cells
      .map((cell) => String(cell).trim().normalize("NFC"))
      .map((text) => (columns[column] === "category" ? folded(text) : text))
      .map((text) => Array.from(text).slice(0, max_characters).join(""));
    const ids = texts.map((text) => this.#tokenizer.encode(prefix + text).ids);
    const width = Math.max(...ids.map((row) => row.length));
    const padded = (rows, padding) => {
      const values = new BigInt64Array(rows.length * width).fill(BigInt(padding));
      rows.forEach((row, place) => values.set(row.map(BigInt), place * width));
      return new Tensor("int64", values, [rows.length, width]);
    };
    return {
      text: new Tensor("string", texts),
      input_ids: padded(ids, tokenizer.padding.pad_id),
      attention_mask: padded(ids.map((row) => row.map(() => 1)), 0),
    };
  }

  #answers({ label, chosen, confidence, unknown, probabilities, review }) {
    const { labels: names, label_separator } = this.#notes;
    return Array.from(confidence.data, (share, row) => {
      const of = (output, place) => output.data[row * names.length + place];
      const labels = chosen && names.filter((_, place) => of(chosen, place));
      return {
        ...(labels ? { label: labels.join(label_separator), labels } : { label: label.data[row] }),
        confidence: share,
        unknown: Boolean(unknown.data[row]),
        ...(review && { review: Boolean(review.data[row]) }),
        probabilities: Object.fromEntries(names.map((it, place) => [it, of(probabilities, place)])),
      };
    });
  }
}

function makeTokenizer(config) {
  // The library's own Whitespace step takes only ASCII for letters, and so would split "café".
  const pattern = { Regex: "\\w+|[^\\w\\s]+" };
  const words = { type: "Split", pattern, behavior: "Removed", invert: true };
  const isWhitespace = config.pre_tokenizer?.type === "Whitespace";
  return new Tokenizer(isWhitespace ? { ...config, pre_tokenizer: words } : config, {});
}

/** Lower case with single spaces. The detour through upper case turns ß into ss, as memhead does. */
function folded(text) {
  return text.trim().toUpperCase().toLowerCase().replaceAll("ς", "σ").split(/\s+/).join(" ");
}

function columnName(name) {
  return folded(name).replaceAll(" ", "_");
}

// In the graph, NaN is a missing cell, and Infinity a bad one, which makes its row unknown.

function asNumber(cell) {
  if (typeof cell === "number") return cell;
  if (String(cell).trim() === "") return NaN;
  return Number.isNaN(Number(cell)) ? Infinity : Number(cell);
}

/** Seconds since 1970 on the clock that the cell shows, whatever its zone. A Date shows UTC. */
function asSeconds(cell) {
  if (cell instanceof Date) return cell.getTime() / 1000;
  if (String(cell).trim() === "") return NaN;
  const [, day, time = "00:00"] = ISO_DATE.exec(String(cell).trim()) ?? [];
  const milliseconds = day ? Date.parse(`${day}T${time}Z`) : NaN;
  return Number.isNaN(milliseconds) ? Infinity : milliseconds / 1000;
}
