// Answers in a browser, with a field for each column of the model that lies beside this file.

import { Classifier } from "./classifier.js";

const FILE = "model.onnx";
const [form, button, output] = ["form", "button", "output"].map((it) => document.querySelector(it));

async function fetched(name) {
  const response = await fetch(name);
  if (!response.ok) throw new Error(`${name} is missing. Write it with memhead export.`);
  return response;
}

function addField(column, kind) {
  const label = document.createElement("label");
  const input = document.createElement("input");
  if (kind === "date") input.placeholder = "2025-03-31 14:30";
  label.append(column, input);
  button.before(label);
  return [column, input];
}

function inWords({ label, confidence, unknown }) {
  return unknown ? "Unknown" : `${label} (${Math.round(100 * confidence)}%)`;
}

async function start() {
  const notes = await (await fetched(`${FILE}.json`)).json();
  const graph = new Uint8Array(await (await fetched(FILE)).arrayBuffer());
  const classifier = await Classifier.load(graph, notes);
  const fields = Object.entries(notes.columns).map(([column, kind]) => addField(column, kind));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const row = Object.fromEntries(fields.map(([column, input]) => [column, input.value]));
    classifier.predict([row]).then(([answer]) => (output.textContent = inWords(answer)), showError);
  });
  button.disabled = false;
  output.textContent = "";
}

function showError(error) {
  output.textContent = error.message;
}

start().catch(showError);
