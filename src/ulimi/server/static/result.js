// The answer: a headline, a line of detail, and bars of probability for each side of the recording.
import { STATUS_LABELS, colourOf, create, nameOf, percent, sideOf } from "./labels.js";

const MAX_BARS = 5;
const LEAST_SHOWN = 0.01; // a smaller probability is noise
const [verdict, stage, detail, bars] = ["verdict", "stage", "detail", "bars"].map((id) => document.getElementById(id));
const ADVICE = {
  uncertain: "No language is likely enough to name. More speech, or a shorter list of languages, will help.",
  unknown: "The speech seems to be in none of the candidates.",
  no_speech: "Check that the recording, or the microphone, has a voice on it.",
};

export function showMessage(headline, text = "") {
  verdict.textContent = headline;
  detail.textContent = text;
  stage.hidden = true;
  bars.replaceChildren();
}

const sidesOf = (result) => result.channels ?? [result];

function sideHeadline(side) {
  if (side.mixed) {
    const { unknown, uncertain, ...named } = side.mixed;
    const parts = [...Object.keys(named).map(nameOf), unknown && "another language", uncertain && "unclear speech"];
    return new Intl.ListFormat("en-GB").format(parts.filter(Boolean)).replace(/^another/, "Another");
  }
  return side.status === "ok" ? side.name : STATUS_LABELS[side.status];
}

export function headlineOf(result) {
  const sides = sidesOf(result);
  return sides.map((side) => (sides.length > 1 ? `${sideOf(side)}: ` : "") + sideHeadline(side)).join(". ");
}

// Gives the server's own figures as [language, figure], largest first.
function rowsOf(side) {
  const rows = side.mixed ? Object.entries(side.mixed) : [...Object.entries(side.probabilities), ["unknown", side.unknown_probability]];
  return rows.filter(([, figure]) => figure >= LEAST_SHOWN).sort((a, b) => b[1] - a[1]).slice(0, side.mixed ? undefined : MAX_BARS);
}

function barOf([language, share]) {
  const bar = create("i");
  Object.assign(bar.style, { width: `${100 * share}%`, background: colourOf(language) });
  return create("div", { className: "bar" }, create("span", {}, nameOf(language)), bar, create("span", {}, percent(share)));
}

function sideBlock(result, labelled) {
  const title = [labelled && sideOf(result), result.mixed ? "Share of the speech" : "Probability"].filter(Boolean);
  const rows = rowsOf(result);
  return rows.length ? create("section", { className: "side" }, create("h3", {}, title.join(" · ")), ...rows.map(barOf)) : "";
}

// Shows a file's result or a live verdict. One that has `final` is marked as provisional or final.
export function showResult(result) {
  const sides = sidesOf(result);
  const several = sides.length > 1;
  const seconds = sides.reduce((total, side) => total + side.speech_seconds, 0);
  const provisional = result.final === false;
  const speech = seconds > 0 && `${seconds.toFixed(1)} s of speech${provisional ? " so far" : ""}.`;
  const shortlist = !several && !result.mixed && result.shortlist?.length && `It is one of: ${result.shortlist.map(nameOf).join(", ")}.`;
  const remarks = result.message?.split("; ").filter((each) => !each.startsWith("more than one language")); // the bars say so
  const note = remarks?.length && `Note: ${remarks.join("; ")}.`;
  const advice = !several && !result.mixed && !provisional && ADVICE[result.status];
  const lines = [result.path && `${result.path}:`, speech, shortlist, advice, note];
  showMessage(headlineOf(result), lines.filter(Boolean).join(" "));
  bars.replaceChildren(...sides.map((side) => sideBlock(side, several)));
  stage.hidden = result.final === undefined;
  stage.textContent = provisional ? "Provisional" : result.changed ? "Final: the language changed" : "Final";
  stage.className = provisional ? "" : "final";
}
