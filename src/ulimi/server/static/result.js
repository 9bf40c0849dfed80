// The answer: a headline, a line of detail, and bars of probability for each side of the recording.
import { STATUS_LABELS, colourOf, create, nameOf, percent, sideOf } from "./labels.js";

const MAX_BARS = 5;
const [verdict, stage, detail, bars] = ["verdict", "stage", "detail", "bars"].map((id) => document.getElementById(id));
const ADVICE = {
  uncertain: "No language is likely enough to name. More speech, or a shorter list of languages, will help.",
  unknown: "The speech seems to be in another language.",
  no_speech: "Check that the recording, or the microphone, has a voice on it.",
};

export function showMessage(headline, text = "") {
  verdict.textContent = headline;
  detail.textContent = text;
  stage.hidden = true;
  bars.replaceChildren();
}

function headlineOf(result) {
  if (result.mixed) return Object.keys(result.mixed).map(nameOf).join(" and ");
  return result.status === "ok" ? result.name : STATUS_LABELS[result.status];
}

// [label, language, share]. The server's `probabilities` suppose that the speech is in a candidate, so they are
// scaled here, and the rest has a bar of its own.
function rowsOf(result) {
  if (result.mixed) return Object.entries(result.mixed).map(([language, share]) => [nameOf(language), language, share]);
  const unknown = result.unknown_probability ?? 0;
  const scale = result.language ? result.probability / result.probabilities[result.language] : 1 - unknown;
  const rows = Object.entries(result.probabilities).map(([language, p]) => [nameOf(language), language, p * scale]);
  const likeliestFirst = (a, b) => b[2] - a[2];
  const shown = rows.sort(likeliestFirst).slice(0, MAX_BARS);
  if (unknown > 0) shown.push(["Another language", null, unknown]);
  return shown.sort(likeliestFirst);
}

function barOf([label, language, share]) {
  const bar = create("i");
  Object.assign(bar.style, { width: `${100 * share}%`, background: colourOf(language) });
  return create("div", { className: "bar" }, create("span", {}, label), bar, create("span", {}, percent(share)));
}

function sideBlock(result, labelled) {
  const title = [labelled && sideOf(result), result.mixed ? "Share of the speech" : "Probability"].filter(Boolean);
  const rows = rowsOf(result);
  return rows.length ? create("section", { className: "side" }, create("h3", {}, title.join(" · ")), ...rows.map(barOf)) : "";
}

// A file's result, or a live verdict.
export function showResult(result) {
  const sides = result.channels ?? [result];
  const several = sides.length > 1;
  const headlines = sides.map((side) => (several ? `${sideOf(side)}: ` : "") + headlineOf(side));
  const seconds = sides.reduce((total, side) => total + side.speech_seconds, 0);
  const provisional = result.final === false;
  const speech = seconds > 0 && `${seconds.toFixed(1)} s of speech${provisional ? " so far" : ""}.`;
  const note = result.mixed ? "The timeline shows when each is spoken." : result.message && `Note: ${result.message}.`;
  const advice = !several && !result.mixed && !provisional && ADVICE[result.status];
  const lines = [result.path && `${result.path}:`, speech, advice, note];
  showMessage(headlines.join(". "), lines.filter(Boolean).join(" "));
  bars.replaceChildren(...sides.map((side) => sideBlock(side, several)));
  stage.hidden = result.final === undefined;
  stage.textContent = provisional ? "Provisional" : result.changed ? "Final: the language changed" : "Final";
  stage.className = provisional ? "" : "final";
}
