// The words and colours for languages, statuses and the sides of a recording.
const COLOURS = ["#1f6f8b", "#c2662f", "#3d8b52", "#8a4fa3", "#b03a5b", "#7a7420"];
const NO_LANGUAGE_COLOUR = "#7b8494";
const colours = new Map();
const names = new Map();

export const STATUS_LABELS = { __proto__: null, uncertain: "Not sure", unknown: "Another language", no_speech: "No speech" };

export function setLanguages(languages) {
  colours.clear();
  for (const { language, name } of languages) names.set(language, name);
}

export const nameOf = (language) => names.get(language) ?? STATUS_LABELS[language] ?? language;

export function colourOf(language) {
  if (names.has(language) && !colours.has(language)) colours.set(language, COLOURS[colours.size % COLOURS.length]);
  return colours.get(language) ?? NO_LANGUAGE_COLOUR;
}

// Names the track and channel of a result or a segment. It is empty where the recording has one side.
export function sideOf({ track, channel }) {
  const parts = [track != null && `Track ${track}`, channel != null && `Channel ${channel}`];
  return parts.filter(Boolean).join(", ");
}

// A probability is never written as 0% or 100%, which would promise more than a model knows.
export function percent(probability) {
  if (probability < 0.005) return "<1%";
  return probability >= 0.995 ? ">99%" : `${Math.round(100 * probability)}%`;
}

// Text is only ever set as text, since labels come from whoever trained the model.
export function create(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
