// Answers in Node, with one line of JSON for each text or row:
//
//   node predict.js router.onnx "Where is my card?"
//   node predict.js orders.onnx < new-orders.jsonl

import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";

import { Classifier } from "./classifier.js";

const [file, ...texts] = process.argv.slice(2);
if (!file) {
  console.error("Usage: node predict.js MODEL.onnx [TEXT...]. With no TEXT, it reads JSON Lines.");
  process.exit(2);
}

async function jsonLines(stream) {
  const lines = (await text(stream)).split("\n").filter((line) => line.trim());
  return lines.map((line) => JSON.parse(line));
}

const notes = JSON.parse(await readFile(`${file}.json`, "utf8"));
const classifier = await Classifier.load(await readFile(file), notes);
const rows = texts.length ? texts : await jsonLines(process.stdin);
for (const answer of await classifier.predict(rows)) console.log(JSON.stringify(answer));
