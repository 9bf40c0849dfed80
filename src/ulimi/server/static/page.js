// The page's controls. One task runs at a time: starting another aborts it, so an old answer never replaces a new one.
import { openStream, request } from "./api.js";
import { create, setLanguages } from "./labels.js";
import { record } from "./microphone.js";
import { headlineOf, showMessage, showResult } from "./result.js";
import { clearTimeline, decode, showTimeline, showTimelineFailure } from "./timeline.js";

const element = (id) => document.getElementById(id);
const settings = () => JSON.stringify([element("languages").value, element("token").value]);
let task = new AbortController();
let usedSettings;
// From the click on Speak until the microphone is told to stop: { stop, reconnect }.
let recording;
// The files that were last given, each as { file, spoken, button, result }, and the one whose answer is shown.
let entries = [], selected;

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

function setEntries(files, spoken = false) {
  entries = files.map((file) => {
    const entry = { file, spoken };
    entry.button = create("button", { type: "button", onclick: () => select(entry) }, file.name);
    return entry;
  });
  [selected] = entries;
  element("files").replaceChildren(...entries.map((entry) => entry.button));
  element("files").hidden = entries.length < 2;
}

// Gives the entry's result, asking the server once for each choice of settings, and writes it on the entry's button.
async function identify(entry, signal) {
  try {
    entry.result ??= await request("v1/identify", signal, entry.file);
  } finally {
    if (!signal.aborted) entry.button.textContent = `${entry.file.name}: ${entry.result ? headlineOf(entry.result) : "Error"}`;
  }
  signal.throwIfAborted();
  return entry.result;
}

async function addTimeline(file, signal) {
  try {
    const [buffer, segments] = await Promise.all([decode(file), request("v1/segment", signal, file)]);
    if (!signal.aborted) showTimeline(buffer, segments);
  } catch (error) {
    if (!signal.aborted) showTimelineFailure(error.message);
  }
}

// Shows the selected file's answer and timeline, and then fills in the other files' buttons.
async function analyse(signal) {
  const { file, spoken } = selected;
  for (const entry of entries) entry.button.ariaPressed = entry === selected;
  showMessage("Working…", file.name);
  await loadLanguages(signal);
  try {
    const result = await identify(selected, signal);
    showResult(spoken ? { ...result, final: true } : result);
    await addTimeline(file, signal);
  } catch (error) {
    signal.throwIfAborted();
    showMessage("Error", error.message);
  }
  for (const entry of entries.filter((each) => each !== selected)) {
    await identify(entry, signal).catch(() => signal.throwIfAborted()); // selecting the file shows its error
  }
}

function select(entry) {
  selected = entry;
  start(analyse);
}

function startFiles(files) {
  if (!files.length) return;
  setEntries(files);
  start(analyse);
}

function setRecording(controls) {
  recording = controls;
  element("microphone").textContent = controls ? "Stop" : "Speak";
  element("microphone").classList.toggle("on", Boolean(controls));
  element("listening").hidden = !controls;
}

// The recording outlives its stream: new settings open another, which is sent all that has been said.
async function speak(signal) {
  const microphone = new AbortController(), chunks = [];
  let stream = new AbortController(), rate, send;
  async function connect() {
    stream.abort();
    const { signal: streaming } = (stream = new AbortController());
    [usedSettings, send] = [settings(), undefined];
    showMessage("Listening…", "Speak for a few seconds.");
    const showError = ({ message }) => streaming.aborted || showMessage("No live answer", `${message} The recording goes on.`);
    try {
      await loadLanguages(streaming);
      if (streaming.aborted) return;
      const sendToStream = await openStream(rate, streaming, showResult, showError);
      if (streaming.aborted) return;
      send = sendToStream;
      chunks.forEach((chunk) => send(chunk));
    } catch (error) {
      showError(error);
    }
  }
  const controls = { stop: () => microphone.abort(), reconnect: () => rate && connect() };
  microphone.signal.addEventListener("abort", () => {
    stream.abort();
    if (recording === controls) setRecording(undefined);
  });
  signal.addEventListener("abort", controls.stop);
  setRecording(controls);
  setEntries([]);
  showMessage("Listening…", "Speak for a few seconds.");
  const onOpen = (sampleRate) => {
    rate = sampleRate;
    connect();
  };
  const file = await record(microphone.signal, chunks, onOpen, (chunk) => send?.(chunk)).finally(controls.stop);
  signal.throwIfAborted();
  if (!file) return showMessage("", "Nothing was recorded. Press Speak, and then Stop when you have spoken.");
  setEntries([file], true);
  await analyse(signal);
}

// A field reports its change only when it is left, by which time a task may have used the new value.
function applySettings() {
  if (settings() === usedSettings) return;
  for (const entry of entries) entry.result = undefined;
  if (recording) recording.reconnect();
  else if (selected) start(analyse);
  else start((signal) => loadLanguages(signal).then(() => showMessage("")));
}

element("microphone").onclick = ({ detail: clicks }) => {
  if (clicks > 1) return; // a double click means one click
  if (recording) recording.stop();
  else start(speak);
};
element("file").onchange = ({ target }) => {
  const files = [...target.files];
  target.value = ""; // or choosing the same file again would be no change
  startFiles(files);
};
element("languages").onchange = element("token").onchange = applySettings;
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  element("drop").classList.toggle("over", event.type === "dragover");
  if (event.type === "drop") startFiles([...event.dataTransfer.files]);
};
applySettings();
