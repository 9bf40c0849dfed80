// Runs on the audio thread, and passes on the microphone's samples a tenth of a second at a time.
registerProcessor("tap", class extends AudioWorkletProcessor {
  held = [];

  process([[samples]]) {
    if (samples) this.held.push(...samples);
    if (this.held.length >= sampleRate / 10) this.port.postMessage(Float32Array.from(this.held.splice(0)));
    return true;
  }
});
