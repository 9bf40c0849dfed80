// Plays the clip on offer, and sends the answer that a key or a button gives.
import { create } from "./labels.js";

const element = (id) => document.getElementById(id);
const player = element("player");
const OTHERS = [
  { label: "other", name: "Other", key: "o" },
  { label: "no_speech", name: "No speech", key: "n" },
  { label: "skip", name: "Skip", key: "s" },
];
const UNDO_KEY = "u", TYPING_KEY = "/";
const SPARE_KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";
const FEW_MEASURED = 30; // with fewer clips, an accuracy may be out by 15 points or more
const keys = new Map(OTHERS.map(({ label, key }) => [label, key]));
let state, busy = false;

// Gives the server's response to a GET, or to a POST of `body`. Every error's message says what to do.
async function request(path, body) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}`, "Content-Type": "application/json" };
  const response = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) }).catch(() => {
    throw new Error("Ulimi does not answer. Your earlier answers are saved: run the same command to go on.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("Open the whole address that Ulimi printed. It is new for each run.");
  const { message = `Ulimi answered ${response.status}. Try again` } = await response.json().catch(() => ({}));
  throw new Error(`${message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1))}.`);
}

function say(text, isError = false) {
  Object.assign(element("message"), { textContent: text, className: isError ? "error" : "" });
}

// A language keeps its key while the page is open: its initial if that is free, or else a later letter of its name.
function assignKeys(languages) {
  const isFree = (key) => SPARE_KEYS.includes(key) && ![UNDO_KEY, ...keys.values()].includes(key);
  for (const lettersOf of [(name) => name[0], (name) => name + SPARE_KEYS]) {
    for (const { label, name } of languages) {
      if (!keys.get(label)) keys.set(label, [...lettersOf(name.toLowerCase())].find(isFree));
    }
  }
}

function buttonOf(choice) {
  const key = keys.get(choice.label), count = Object.hasOwn(state.counts, choice.label) ? state.counts[choice.label] : "";
  const parts = [key ? create("kbd", {}, key.toUpperCase()) : "", create("span", {}, choice.name), create("small", {}, count)];
  return create("button", { type: "button", onclick: () => answer(choice.label) }, ...parts);
}

function barOf(title, accuracy) {
  const bar = create("i"), figure = `${Math.round(100 * accuracy)}%`;
  bar.style.width = figure;
  return create("div", { className: "bar" }, create("span", {}, title), bar, create("span", {}, figure));
}

function showAccuracy({ before, after, measured }) {
  const known = before !== null && after !== null;
  element("accuracy").replaceChildren(...(known ? [barOf("Without your labels", before), barOf("With your labels", after)] : []));
  const caution = measured < FEW_MEASURED ? " That is too few to rely on yet." : "";
  element("measured").textContent = known
    ? `Clips measured: ${measured}. They were chosen at random, and each is judged without its own label.${caution}`
    : "This shows once some of the clips that are chosen at random have a language.";
}

const choices = () => [...state.languages, ...OTHERS];

function show() {
  document.querySelector("main").hidden = false;
  element("question").hidden = state.clip === null;
  assignKeys(state.languages);
  element("languages").replaceChildren(...state.languages.map(buttonOf));
  element("others").replaceChildren(...OTHERS.map(buttonOf));
  if (!element("suggestions").children.length) {
    element("suggestions").append(...state.suggestions.map((value) => create("option", { value })));
  }
  element("source").textContent = state.file;
  const latest = choices().find(({ label }) => label === state.latest);
  element("latest").textContent = latest ? `Undo: ${latest.name}` : "Undo";
  element("undo").disabled = !state.can_undo;
  element("saved").textContent = `Clips answered: ${state.answered} of ${state.clips}. Each answer is saved in ${state.table}.`;
  showAccuracy(state);
}

async function playClip() {
  player.pause();
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  if (state.clip === null) return say("Every clip has an answer.");
  try {
    player.src = URL.createObjectURL(await (await request(`clips/${state.clip}`)).blob());
  } catch (error) {
    return say(`This clip cannot be played, so skip it. ${error.message}`, true);
  }
  say("");
  // A browser plays nothing until its page has had a key or a click.
  player.play().catch(({ name }) => name === "NotAllowedError" && say("Press Space to listen."));
}

// Keys do nothing until the next clip has loaded, so a second press cannot answer for a clip that was not heard.
async function act(path, body) {
  if (busy) return;
  busy = element("question").ariaBusy = true;
  try {
    state = await (await request(path, body)).json();
    element("typed").value = "";
    document.activeElement.blur(); // or Space would press the same button again
    show();
    await playClip();
  } catch (error) {
    say(error.message, true);
  } finally {
    busy = element("question").ariaBusy = false;
  }
}

const answer = (label) => act("answer", { clip: state.clip, label });

element("undo").onclick = () => act("undo", {});
element("typing").onsubmit = (event) => {
  event.preventDefault();
  answer(element("typed").value);
};
element("finish").onclick = async () => {
  try {
    await request("finish", {});
  } catch (error) {
    return say(error.message, true);
  }
  player.pause();
  document.querySelector("main").hidden = true;
  say(`Finished. Your answers are in ${state.table}: run the same command to go on.`);
};
document.onkeydown = (event) => {
  if (document.querySelector("main").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === element("typed")) return event.key === "Escape" ? event.target.blur() : undefined;
  // On a keyboard for another script, a key counts as the Latin letter in its place.
  const key = (/^[ -~]$/.test(event.key) ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const choice = choices().find(({ label }) => keys.get(label) === key);
  if (key === " " && event.target === document.body) player.paused ? player.play().catch(() => {}) : player.pause();
  else if (key === UNDO_KEY) element("undo").click();
  else if (key === TYPING_KEY) element("typed").focus();
  else if (choice && state.clip !== null) answer(choice.label);
  else return;
  event.preventDefault();
};
window.onhashchange = () => location.reload(); // the address of a new run, on the same port
act("state");
