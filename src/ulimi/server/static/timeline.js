// The waveform, a lane of languages for each side of the recording, and playing from a click.
import { STATUS_LABELS, colourOf, create, nameOf, percent, sideOf } from "./labels.js";

const [section, canvas, lanes, playback] = ["timeline", "waveform", "segments", "playback"].map((id) => document.getElementById(id));
const HOW_TO_PLAY = "Click the waveform or a language to play it; click again to stop.";
const CANNOT_PLAY = "This browser cannot play the file's format, so there is no sound or waveform here. " +
  "The languages are not affected. To play it, convert it to 16-bit WAV or MP3.";
let shown, playing;

export function clearTimeline() {
  playing?.source.stop();
  section.hidden = true;
}

// Gives null for a format that the browser cannot decode, as many telephone formats are.
export async function decode(file) {
  try {
    return await new OfflineAudioContext(1, 1, 16000).decodeAudioData(await file.arrayBuffer());
  } catch {
    return null;
  }
}

export function showTimelineFailure(reason) {
  lanes.replaceChildren();
  playback.textContent = `There is no timeline. ${reason}`;
  canvas.hidden = true;
  section.hidden = false;
}

export function showTimeline(buffer, segments) {
  const seconds = Math.max(buffer?.duration ?? 0, ...segments.map((each) => each.end));
  shown = { buffer, segments, seconds, peaks: buffer ? peaksOf(buffer) : [] };
  const sides = [...new Set(segments.map(sideOf))].sort();
  lanes.replaceChildren(...sides.flatMap((side) => [
    side && create("h3", {}, side),
    create("div", { className: "lane" }, ...segments.filter((each) => sideOf(each) === side).map(buttonOf)),
  ]));
  playback.textContent = buffer ? HOW_TO_PLAY : CANNOT_PLAY;
  canvas.hidden = !buffer;
  section.hidden = !buffer && !segments.length;
  draw();
}

function buttonOf({ start, end, status, language, probability }) {
  const label = language ? nameOf(language) : STATUS_LABELS[status];
  const title = `${label}, ${start.toFixed(1)} to ${end.toFixed(1)} s${language ? `, ${percent(probability)}` : ""}`;
  const button = create("button", { title, onclick: () => play(start, end) }, label);
  Object.assign(button.style, {
    left: `${100 * start / shown.seconds}%`,
    width: `${100 * (end - start) / shown.seconds}%`,
    background: colourOf(language),
  });
  return button;
}

// Gives the largest amplitude in each column of the canvas, from 0 to 1.
function peaksOf(buffer) {
  const peaks = new Float32Array(canvas.width);
  for (let channel = 0; channel < buffer.numberOfChannels; channel++) {
    buffer.getChannelData(channel).forEach((sample, n) => {
      const x = Math.floor(n * peaks.length / buffer.length);
      peaks[x] = Math.max(peaks[x], Math.abs(sample));
    });
  }
  const top = Math.max(1e-6, ...peaks);
  return peaks.map((peak) => peak / top);
}

// The waveform is grey where nobody speaks, and where the sides speak different languages at once.
function colourAt(time) {
  const spoken = new Set(shown.segments.filter(({ start, end }) => start <= time && time < end).map((each) => each.language));
  return colourOf(spoken.size === 1 ? [...spoken][0] : null);
}

function draw() {
  const pen = canvas.getContext("2d"), { width, height } = canvas;
  pen.clearRect(0, 0, width, height);
  shown.peaks.forEach((peak, x) => {
    pen.fillStyle = colourAt(x * shown.seconds / width);
    pen.fillRect(x, (1 - peak) * height / 2, 1, Math.max(peak * height, 1));
  });
  if (!playing) return;
  pen.fillStyle = "#1c2330";
  pen.fillRect((playing.start + playing.source.context.currentTime) * width / shown.seconds, 0, 3, height);
  requestAnimationFrame(draw);
}

function play(start, end) {
  const before = playing;
  before?.source.stop();
  if (!shown.buffer || (before && before.end === end)) return;
  const context = new AudioContext(), source = new AudioBufferSourceNode(context, { buffer: shown.buffer });
  source.onended = () => {
    context.close();
    if (playing?.source === source) playing = undefined;
    section.classList.toggle("playing", Boolean(playing));
  };
  source.connect(context.destination);
  source.start(0, start, end - start);
  playing = { source, start, end };
  section.classList.add("playing");
  draw();
}

canvas.onclick = (event) => play(event.offsetX / canvas.clientWidth * shown.seconds, shown.seconds);
