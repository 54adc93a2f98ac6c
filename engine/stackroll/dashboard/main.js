// Keeps the page in step with the address and with the server.

import { Problem, get } from "./app/api.js";
import { render } from "./app/dom.js";
import { onKey } from "./app/keys.js";
import { paced } from "./app/pacing.js";
import { currentRoute } from "./app/route.js";
import { listen } from "./app/stream.js";
import { applyTheme } from "./app/theme.js";
import { forgetToken, token } from "./app/token.js";
import * as board from "./pages/board.js";
import { shell } from "./pages/shell.js";
import { signIn } from "./pages/sign_in.js";
import * as stack from "./pages/stack.js";

// Some waits, such as that for a missing worker, begin with no event.
const POLL = 5000;
const IDLE_POLL = 30_000;

/** `shown` is the last answer that came, and stays on the screen while the server is away. */
let state = {};
let asked = 0;
let askedAt = 0;
let arriving = null;
let stream = null;

async function read() {
  const route = currentRoute();
  const page = route.stack ? stack : board;
  const turn = ++asked;
  askedAt = Date.now();
  let { caller } = state;
  let news;
  try {
    caller ??= await get("/views/caller");
    news = { caller, shown: { page, route, data: await page.load(route), at: Date.now() } };
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    if (turn === asked) news = setback(problem, caller, route); // Only the latest read may drop the token.
  }
  if (turn !== asked) return;
  state = news;
  draw();
  tune();
}

function setback(problem, caller, route) {
  if (problem.isOutage) return { ...state, loading: false, outage: problem };
  if (caller && problem.status !== 401) return { caller, refused: { route, problem } };
  const signedOut = token() ? "Your token is no longer accepted. Sign in again." : (state.signedOut ?? "");
  if (problem.status === 401) forgetToken();
  return { signedOut };
}

const refresh = paced(async () => {
  await arriving; // A refresh must not overtake the page that the user has asked for.
  if (!state.loading && state.signedOut === undefined) await read();
});

function navigate() {
  state.loading = true;
  draw();
  arriving = read().catch(reportError);
}

function signOut() {
  forgetToken();
  startAfresh();
}

function onRefused(signedOut) {
  state = { signedOut };
  draw();
}

function startAfresh() {
  state = {};
  tune();
  navigate();
}

function draw() {
  const { shown, signedOut } = state;
  document.title = [shown?.page.title(shown.data), "stackroll"].filter(Boolean).join(" · ");
  render(
    document.getElementById("page"),
    signedOut === undefined
      ? shell(state, signOut)
      : signIn(signedOut, { onSignedIn: startAfresh, onRefused }),
  );
}

/** A hidden tab gives up its stream, since a browser has only six connections for each server. */
function tune() {
  const wanted = state.shown && !document.hidden ? (state.shown.route.stack ?? "") : undefined;
  if (wanted === stream?.stack) return;
  stream?.stop();
  stream = wanted === undefined ? null : { stack: wanted, stop: listen(wanted, refresh) };
}

function tick() {
  const idle = document.hidden || state.shown?.page.isAtRest(state.shown.data);
  if (Date.now() - askedAt > (idle ? IDLE_POLL : POLL)) refresh();
  if (!document.hidden) draw(); // For the clocks.
}

applyTheme();
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", tune);
setInterval(tick, 1000);
navigate();
