// The page's controls. One task runs at a time: starting another aborts it, so an old answer never replaces a new one.
import { openStream, request } from "./api.js";
import { setLanguages } from "./labels.js";
import { record } from "./microphone.js";
import { showMessage, showResult } from "./result.js";
import { clearTimeline, decode, showTimeline } from "./timeline.js";

const element = (id) => document.getElementById(id);
let task = new AbortController();
let recording; // an AbortController, from the click on Speak until the microphone is told to stop
let lastFile, usedSettings;
const settings = () => JSON.stringify([element("languages").value, element("token").value]);

async function start(action) {
  task.abort();
  const { signal } = (task = new AbortController());
  usedSettings = settings();
  clearTimeline();
  try {
    await action(signal);
  } catch (error) {
    if (!signal.aborted) showMessage("Error", error.message);
  }
}

async function loadLanguages(signal) {
  setLanguages(await request("v1/languages", signal));
}

async function analyse(file, signal) {
  lastFile = file;
  showMessage("Working…", file.name);
  await loadLanguages(signal);
  const result = await request("v1/identify", signal, file);
  signal.throwIfAborted();
  showResult(result);
  const [buffer, segments] = await Promise.all([decode(file), request("v1/segment", signal, file)]);
  signal.throwIfAborted();
  showTimeline(buffer, segments);
}

function setRecording(controller) {
  recording = controller;
  element("microphone").textContent = controller ? "Stop" : "Speak";
  element("microphone").classList.toggle("on", Boolean(controller));
}

async function speak(signal) {
  const own = new AbortController();
  setRecording(own);
  own.signal.addEventListener("abort", () => recording === own && setRecording(undefined));
  signal.addEventListener("abort", () => own.abort());
  showMessage("Listening…", "Speak for a few seconds.");
  let failure, file;
  const onEnd = (error) => {
    failure = error;
    own.abort();
  };
  try {
    await loadLanguages(signal);
    if (!own.signal.aborted) file = await record(own.signal, (rate) => openStream(rate, own.signal, showResult, onEnd));
  } finally {
    own.abort();
  }
  if (failure) throw failure;
  signal.throwIfAborted();
  if (file) await analyse(file, signal);
  else showMessage("", "Nothing was recorded. Press Speak, and then Stop when you have spoken.");
}

const startFile = (file) => start((signal) => analyse(file, signal));

// A field reports its change only when it is left, by which time a task may have used the new value.
function applySettings() {
  if (settings() === usedSettings) return;
  if (recording) start(speak);
  else if (lastFile) startFile(lastFile);
  else start((signal) => loadLanguages(signal).then(() => showMessage("")));
}

element("microphone").onclick = ({ detail: clicks }) => {
  if (clicks > 1) return; // a double click means one click
  if (recording) recording.abort();
  else start(speak);
};
element("file").onchange = ({ target }) => {
  const [file] = target.files;
  target.value = ""; // or choosing the same file again would be no change
  if (file) startFile(file);
};
element("languages").onchange = element("token").onchange = applySettings;
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  element("drop").classList.toggle("over", event.type === "dragover");
  const [file] = event.type === "drop" ? event.dataTransfer.files : [];
  if (file) startFile(file);
};
applySettings();
