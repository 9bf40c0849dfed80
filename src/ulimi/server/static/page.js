// Sends a file or the microphone to the server, and shows its answers. Labels are only ever set as text.
import { clearTimeline, colourOf, showTimeline } from "./timeline.js";

const BARS = 5, MOST_RECORDED_SECONDS = 600;
const element = (id) => document.getElementById(id);
const names = new Map();
const nameOf = (language) => names.get(language) ?? language ?? "Unknown";
let stopListening, latest = 0;

function say(verdict, detail = "") {
  element("verdict").textContent = verdict;
  element("detail").textContent = detail;
}

function query(more = {}) {
  const languages = element("languages").value.trim();
  return new URLSearchParams({ ...more, ...(languages && { languages }) });
}

async function ask(path, body) {
  const token = element("token").value;
  const response = await fetch(path, { method: body ? "POST" : "GET", body, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.status === 401) {
    element("token-field").hidden = false;
    throw new Error("Enter this server's token.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

async function loadNames() {
  for (const { language, name } of await ask("v1/languages")) names.set(language, name);
}

function headline(result) {
  return { ok: result.name, unknown: "None of the languages", no_speech: "No speech", error: "Error" }[result.status];
}

function show(result) {
  const sides = result.channels?.map((side) => `Channel ${side.channel}: ${headline(side)}`).join(". ");
  const mixed = result.mixed && Object.keys(result.mixed).map(nameOf).join(" and ");
  const speech = `${result.speech_seconds?.toFixed(1)} s of speech${result.final === false ? " so far" : ""}`;
  say(sides ?? mixed ?? headline(result), result.mixed ? speech : result.message ?? speech);
  const best = Object.entries(result.probabilities ?? {}).sort((a, b) => b[1] - a[1]).slice(0, BARS);
  const bars = element("bars");
  while (bars.children.length > best.length) bars.lastChild.remove();
  best.forEach(([language, probability], n) => {
    const row = bars.children[n] ?? bars.appendChild(Object.assign(document.createElement("div"), { className: "bar" }));
    if (!row.children.length) row.append(...["span", "i", "span"].map((tag) => document.createElement(tag)));
    const [name, bar, figure] = row.children;
    name.textContent = nameOf(language);
    figure.textContent = `${Math.round(100 * probability)}%`;
    Object.assign(bar.style, { width: `${100 * probability}%`, background: colourOf(language) });
  });
}

async function analyse(file) {
  const turn = ++latest, form = new FormData();
  form.append("file", file);
  clearTimeline();
  say("Listening…", file.name);
  const result = await ask(`v1/identify?${query()}`, form);
  if (turn === latest) show(result);
  const decoded = new OfflineAudioContext(1, 1, 16000).decodeAudioData(await file.arrayBuffer()).catch(() => null);
  const timeline = [await decoded, await ask(`v1/segment?${query()}`, form)];
  if (turn === latest) showTimeline(...timeline, nameOf);
}

function wavFile(chunks, rate) {
  const size = chunks.reduce((total, chunk) => total + chunk.byteLength, 0);
  const format = new Uint32Array([16, 0x10001, rate, 2 * rate, 0x100002]); // 16-bit mono PCM
  const parts = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", format, "data", Uint32Array.of(size), ...chunks];
  return new File(parts, "microphone.wav");
}

async function listen() {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to localhost and HTTPS pages.");
  const media = await navigator.mediaDevices.getUserMedia({ audio: { noiseSuppression: false, echoCancellation: false } });
  const context = new AudioContext(), rate = context.sampleRate, chunks = [];
  await context.audioWorklet.addModule("static/microphone.js");
  const address = new URL(`v1/stream?${query({ rate, follow: true })}`, location.href.replace(/^http/, "ws"));
  const token = [...new TextEncoder().encode(element("token").value)].map((byte) => byte.toString(16).padStart(2, "0"));
  const socket = new WebSocket(address, ["ulimi", `token.${token.join("")}`]);
  const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit" });
  let failed = false;
  tap.port.onmessage = ({ data }) => {
    chunks.push(Int16Array.from(data, (sample) => 32767 * Math.max(-1, Math.min(1, sample))));
    if (socket.readyState === WebSocket.OPEN) socket.send(chunks.at(-1));
    if (chunks.length > 10 * MOST_RECORDED_SECONDS) socket.close();
  };
  socket.onopen = () => context.createMediaStreamSource(media).connect(tap);
  socket.onmessage = ({ data }) => {
    const verdict = JSON.parse(data);
    failed = verdict.status === "error";
    show(verdict);
  };
  socket.onclose = () => {
    media.getTracks().forEach((track) => track.stop());
    context.close();
    setListening(undefined);
    if (!failed && chunks.length) attempt(() => analyse(wavFile(chunks, rate)));
    else if (!failed) say("Error", "The server did not take the call. Try again.");
  };
  latest++;
  clearTimeline();
  element("bars").replaceChildren();
  say("Listening…", "Speak for a few seconds.");
  setListening(() => socket.close());
}

function setListening(stop) {
  stopListening = stop;
  element("microphone").textContent = stop ? "Stop" : "Speak";
  element("microphone").classList.toggle("on", Boolean(stop));
}

async function attempt(action) {
  try {
    if (!names.size) await loadNames();
    await action?.();
  } catch (error) {
    show({ status: "error", message: error.message });
  }
}

element("microphone").onclick = () => (stopListening ? stopListening() : attempt(listen));
element("file").onchange = ({ target: { files: [file] } }) => file && attempt(() => analyse(file));
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  element("drop").classList.toggle("over", event.type === "dragover");
  const [file] = event.type === "drop" ? event.dataTransfer.files : [];
  if (file) attempt(() => analyse(file));
};
attempt();
