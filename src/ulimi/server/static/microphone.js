// Records from the microphone as 16-bit mono samples.
const MAX_SECONDS = 600;
const CHUNKS_A_SECOND = 10;
const ADVICE = {
  NotAllowedError: "The browser may not use the microphone. Allow it in the address bar, and press Speak again.",
  NotFoundError: "No microphone was found. Connect one, or choose a recording.",
  NotReadableError: "The microphone is in use by another program. Close that, and press Speak again.",
};

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers give the microphone only to localhost and HTTPS pages. Open it so, or choose a recording.");
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: { noiseSuppression: false, echoCancellation: false } });
  } catch (error) {
    throw new Error(ADVICE[error.name] ?? `The microphone did not open (${error.message}). Choose a recording instead.`);
  }
}

function wavFile(chunks, rate) {
  const size = chunks.reduce((total, chunk) => total + chunk.byteLength, 0);
  const format = new Uint32Array([16, 0x10001, rate, 2 * rate, 0x100002]); // 16-bit mono PCM
  const parts = ["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", format, "data", Uint32Array.of(size), ...chunks];
  return new File(parts, "microphone.wav");
}

// Records until `signal` aborts, which may be before the microphone has opened, and then always releases it.
// Calls `onOpen(rate)` once, then adds each chunk to `chunks` and calls `onChunk`. Returns a WAV file, or null with no audio.
export async function record(signal, chunks, onOpen, onChunk) {
  const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
  const media = await openMicrophone();
  const context = new AudioContext();
  try {
    await context.audioWorklet.addModule("static/tap.js");
    if (signal.aborted) return null;
    onOpen(context.sampleRate);
    const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit" });
    const full = new Promise((resolve) => {
      tap.port.onmessage = ({ data }) => {
        chunks.push(Int16Array.from(data, (sample) => 32767 * Math.max(-1, Math.min(1, sample))));
        onChunk(chunks.at(-1));
        if (chunks.length >= CHUNKS_A_SECOND * MAX_SECONDS) resolve();
      };
    });
    context.createMediaStreamSource(media).connect(tap);
    await Promise.race([stopped, full]);
    return chunks.length ? wavFile(chunks, context.sampleRate) : null;
  } finally {
    media.getTracks().forEach((track) => track.stop());
    context.close();
  }
}
