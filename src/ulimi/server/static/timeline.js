// The waveform, the languages over it, and playing from a click.
const COLOURS = ["#1f6f8b", "#c2662f", "#3d8b52", "#8a4fa3", "#b03a5b", "#7a7420"];
const [section, canvas, strip] = ["timeline", "waveform", "segments"].map((id) => document.getElementById(id));
let shown, playing;
const colours = new Map();

export function colourOf(language) {
  if (language && !colours.has(language)) colours.set(language, COLOURS[colours.size % COLOURS.length]);
  return colours.get(language) ?? "#7b8494";
}

export function clearTimeline() {
  playing?.source.stop();
  colours.clear();
  section.hidden = true;
}

// `buffer` is null for a format that the browser cannot decode; the languages are still shown.
export function showTimeline(buffer, segments, nameOf) {
  const seconds = buffer?.duration ?? Math.max(1, ...segments.map((each) => each.end));
  const sides = [...new Set(segments.map((each) => each.channel))].sort();
  shown = { buffer, segments, seconds, peaks: buffer ? peaksOf(buffer) : [] };
  strip.style.height = `${1.8 * sides.length}rem`;
  strip.replaceChildren(...segments.map(({ start, end, language, probability, channel }) => {
    const button = document.createElement("button");
    button.textContent = nameOf(language);
    button.title = `${nameOf(language)}, ${start.toFixed(1)} to ${end.toFixed(1)} s, ${Math.round(100 * probability)}%`;
    Object.assign(button.style, {
      left: `${100 * start / seconds}%`,
      width: `${100 * (end - start) / seconds}%`,
      top: `${1.8 * sides.indexOf(channel)}rem`,
      background: colourOf(language),
    });
    button.onclick = () => play(start, end);
    return button;
  }));
  section.hidden = false;
  draw();
}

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

function draw() {
  const pen = canvas.getContext("2d"), { width, height } = canvas;
  pen.clearRect(0, 0, width, height);
  shown.peaks.forEach((peak, x) => {
    const time = x * shown.seconds / width;
    pen.fillStyle = colourOf(shown.segments.find(({ start, end }) => start <= time && time < end)?.language);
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
