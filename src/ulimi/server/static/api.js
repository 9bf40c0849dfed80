// Talks to the server, with the page's languages and token. Every error's message says what to do.
const field = (id) => document.getElementById(id);
const UNREACHABLE = "The server did not answer. Check that it is running, and try again.";

function query(more = {}) {
  const languages = field("languages").value.trim();
  return new URLSearchParams({ ...more, ...(languages && { languages }) });
}

const tokenBytes = () => [...new TextEncoder().encode(field("token").value)];

function sentence(message) {
  return message[0].toUpperCase() + message.slice(1) + (/[.?]$/.test(message) ? "" : ".");
}

// Gives the JSON answer to a GET, or to a POST of `file`.
export async function request(path, signal, file) {
  const token = String.fromCharCode(...tokenBytes()); // a header holds bytes
  const options = { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} };
  if (file) {
    Object.assign(options, { method: "POST", body: new FormData() });
    options.body.append("file", file);
  }
  const response = await fetch(`${path}?${query()}`, options).catch(() => {
    // A browser reports no status when the server refuses an upload before it has all been sent.
    throw new Error(file ? `The upload did not get through. It may be too large, or have moved. ${UNREACHABLE}` : UNREACHABLE);
  });
  if (response.status === 401) {
    field("token-field").hidden = false;
    throw new Error(token ? "That token is wrong. Enter this server's token." : "Enter this server's token.");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const message = answer?.message ?? `the server, or a proxy before it, answered ${response.status}. Try again`;
  throw new Error(file && message.startsWith(file.name) ? message : sentence(message));
}

// Opens a live stream, which lasts until `signal` aborts. Resolves to a function that sends samples.
// `onEnd` is called with an Error that says why, if the server ends the stream first.
export function openStream(rate, signal, onVerdict, onEnd) {
  const address = new URL(`v1/stream?${query({ rate, follow: true })}`, location.href.replace(/^http/, "ws"));
  const token = tokenBytes().map((byte) => byte.toString(16).padStart(2, "0")).join("");
  const socket = new WebSocket(address, ["ulimi", `token.${token}`]);
  let error = new Error("The server did not take the call. It may be busy or restarting: try again shortly.");
  // A browser counts a socket that is closed while it connects as a failure, and delays the next one.
  const closeIfAborted = () => signal.aborted && socket.readyState === WebSocket.OPEN && socket.close();
  signal.addEventListener("abort", closeIfAborted);
  socket.onmessage = ({ data }) => {
    const verdict = JSON.parse(data);
    if (verdict.status === "error") error = new Error(sentence(verdict.message));
    else if (!signal.aborted) onVerdict(verdict);
  };
  socket.onclose = () => signal.aborted || onEnd(error);
  return new Promise((resolve) => {
    socket.onopen = () => {
      error = new Error("The server ended the call.");
      closeIfAborted();
      resolve((samples) => socket.readyState === WebSocket.OPEN && socket.send(samples));
    };
  });
}
