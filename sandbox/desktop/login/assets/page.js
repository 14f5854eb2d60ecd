import { Input } from "./input.js";
import { captureKeyboard } from "./keyboard.js";
import RFB from "./novnc/core/rfb.js";
import { panTo } from "./zoom.js";

const OVER = 4000;
const REPLACED = 4001;
const RETRY_MS = 1000;
const LOOK_MS = 10_000;
const ANSWER_MS = 60_000;
const KEYSYMS = { Tab: 0xff09, Backspace: 0xff08, Enter: 0xff0d };
const ENDINGS = {
  done: ["Thank you", "Your agent has its browser back, and goes on from here. You can close this page."],
  declined: [
    "You have declined",
    "Nothing that you did was kept, and your agent has been told. You can close this page.",
  ],
  lost: ["The browser has closed", "Your login was not kept. Your agent has been told."],
  over: [
    "This link no longer works",
    "It has been used, withdrawn or has expired. Ask your agent for a new one.",
  ],
};

const one = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

const token = location.hash.slice(1);
const key = keyFor(token);
let deadline = Number.POSITIVE_INFINITY;
let view = "notice";
let leaving = false;
let ended = false;
let connected = false;
let screen;
let input;

/** It is kept, so that a reload or a second tap on the link finds this person still in control. */
function keyFor(name) {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  const fresh = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  try {
    localStorage.setItem(`login ${name}`, localStorage.getItem(`login ${name}`) ?? fresh);
    return localStorage.getItem(`login ${name}`);
  } catch {
    return fresh;
  }
}

function write(selector, text) {
  for (const element of all(selector)) element.textContent = text;
}

function show(name) {
  view = name;
  for (const main of all("main")) main.hidden = main.id !== name;
}

function tell([title, text]) {
  write("#notice-title", title);
  write("#notice-text", text);
  show("notice");
  one("text").value = "";
  screen?.disconnect();
}

function finish(outcome) {
  ended = true;
  tell(ENDINGS[outcome] ?? ENDINGS.over);
  try {
    localStorage.removeItem(`login ${token}`);
  } catch {
    // Then it was never stored.
  }
}

/** Resolves with the answer, or shows why there is none. */
async function ask(verb, details, timeoutMs = ANSWER_MS) {
  write(".problem", "");
  try {
    const response = await fetch(verb, {
      method: "POST",
      body: JSON.stringify({ token, key, ...details }),
      signal: AbortSignal.timeout(timeoutMs),
    });
    const answer = await response.json();
    if (response.ok) return answer;
    if (response.status !== 410) write(".problem", answer.error);
    else if (!ended) finish("over");
  } catch {
    write(".problem", "Your agent cannot be reached. Check your connection.");
  }
}

/** Asks until the server answers. Only the server can say that a link is dead. */
async function look() {
  const answer = await ask("look", {}, LOOK_MS);
  if (ended) return;
  if (answer) return enter(answer);
  write("#notice-text", "Your agent cannot be reached. Trying again…");
  setTimeout(look, RETRY_MS);
}

function enter({ agent, reason, remainingMs, standing }) {
  write(".agent", agent);
  write(".reason", reason);
  deadline = Date.now() + remainingMs;
  show(standing === "in-control" ? "control" : "invitation");
  tick();
  if (view === "control" && !screen) connect();
}

function tick() {
  if (view === "notice" || leaving) return;
  const seconds = Math.ceil((deadline - Date.now()) / 1000);
  if (seconds <= 0) finish("over");
  else write(".clock", `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")} left`);
}

function connect() {
  write("#status", "Connecting…");
  const socket = new WebSocket(new URL("screen", location).href.replace(/^http/, "ws"), `${token}.${key}`);
  socket.addEventListener("close", ({ code }) => {
    screen = undefined;
    connected = false;
    if (leaving || view !== "control") return;
    if (code === REPLACED) tell(["Open in another tab", "Go on there, or reload this page to go on here."]);
    else if (code === OVER) finish("over");
    else reconnect();
  });
  input = new Input(socket, {
    beforePress: typeBox,
    insert: (details) => ask("type", details),
    giveBack(text) {
      if (ended) return;
      one("text").value = text + one("text").value;
      write(".problem", "That was not typed, and is in the box below. Try again.");
    },
  });
  screen = new RFB(one("screen"), socket);
  screen.background = "transparent";
  screen.addEventListener("connect", () => {
    connected = true;
    write("#status", "You have control. The agent cannot see this.");
    fit();
  });
  fit();
}

function reconnect() {
  write("#status", "Connecting again…");
  setTimeout(look, RETRY_MS);
}

/** Until the screen is there, the text stays in the box. */
function typeBox() {
  if (!connected || !one("text").value) return;
  write(".problem", "");
  input.type(one("text").value);
  one("text").value = "";
}

const isOn = (id) => one(id).getAttribute("aria-pressed") === "true";

/** Zoomed in, a drag moves the view and a tap clicks. */
function fit() {
  const zoomed = isOn("zoom");
  if (screen) Object.assign(screen, { scaleViewport: !zoomed, clipViewport: zoomed, dragViewport: zoomed });
  void showFocus();
}

/** Brings the focused field into a zoomed view. */
async function showFocus() {
  if (!connected || !isOn("zoom")) return;
  const answer = await input.inTurn((mark) => ask("focus", mark));
  // noVNC takes a new size with the next frame.
  await new Promise(requestAnimationFrame);
  if (connected) panTo(screen, { field: answer?.field, lastClick: input.lastClick });
}

function toggles(id, onChange) {
  one(id).addEventListener("click", () => {
    one(id).setAttribute("aria-pressed", `${!isOn(id)}`);
    onChange();
  });
}

/** The buttons are off meanwhile. Done must not overtake the Enter before it. */
async function busyWith(verb) {
  for (const button of all("button")) button.disabled = true;
  const answer = await (verb === "done" ? input.inTurn((mark) => ask(verb, mark)) : ask(verb));
  for (const button of all("button")) button.disabled = false;
  return answer;
}

async function leave(verb) {
  leaving = true;
  const answer = await busyWith(verb);
  leaving = false;
  if (answer) finish(answer.outcome);
  else if (view === "control" && !screen) reconnect();
}

one("take").addEventListener("click", async () => {
  const answer = await busyWith("take");
  if (answer) enter(answer);
});
one("done").addEventListener("click", () => leave("done"));
for (const button of all(".decline")) button.addEventListener("click", () => leave("decline"));
for (const button of all("[data-key]"))
  button.addEventListener("click", () => {
    const { key } = button.dataset;
    screen?.sendKey(KEYSYMS[key], key);
    if (key === "Tab") void showFocus();
  });
one("keyboard").addEventListener("submit", (event) => {
  event.preventDefault();
  typeBox();
});
captureKeyboard({
  screen: one("screen"),
  field: one("keys"),
  type(text) {
    one("text").value += text;
    typeBox();
  },
});
toggles("reveal", () => one("text").setAttribute("type", isOn("reveal") ? "text" : "password"));
toggles("zoom", fit);
// A phone's keyboard takes half of the view.
addEventListener("resize", showFocus);
// A new link to the same address differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());
setInterval(tick, 1000);

await look();
