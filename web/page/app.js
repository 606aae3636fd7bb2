// Shows the view that the address names, once there is a token.
import { currentAddress } from "./address.js";
import { showAudit, showAudits } from "./audits.js";
import { ask, post, Refusal, token } from "./client.js";
import { showComparison } from "./compare.js";
import { button, h, put } from "./dom.js";
import { showEpisode } from "./episode.js";
import { showEpisodes } from "./episodes.js";
import { showPair } from "./pair.js";
import { empty, field, heading, notice, prose } from "./parts.js";
import { showTrouble } from "./polling.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { showWorld, showWorlds } from "./worlds.js";

/** @typedef {(visit: Visit) => Promise<void>} View */
/** Each has the view without an id, and the one with. @type {Map<string, { tab: string, all: View, one?: View }>} */
const VIEWS = new Map([
  ["runs", { tab: "runs", all: showRuns, one: showRun }],
  ["episodes", { tab: "episodes", all: showEpisodes, one: showEpisode }],
  ["pair", { tab: "episodes", all: showPair }],
  ["compare", { tab: "compare", all: showComparison }],
  ["audits", { tab: "audits", all: showAudits, one: showAudit }],
  ["worlds", { tab: "worlds", all: showWorlds, one: showWorld }],
]);
// The last view stays while the next loads, unless that takes longer than this.
const PATIENCE = 200;
const TOKEN_SHAPE = /^[!-~]+$/;

const signOut = /** @type {HTMLElement} */ (document.getElementById("sign-out"));
let leaving = new AbortController();
/** @type {About | undefined} */
let about;

/** @param {HTMLElement} main @param {string} [problem] */
function askForToken(main, problem) {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
    autofocus: true,
  });
  const form = h(
    "form",
    { class: "sign-in" },
    field("Token", input),
    h("button", { class: "primary" }, "Sign in"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    void show();
  });
  heading("Sign in");
  const advice =
    "Open the link that `rollcage view` printed, or paste the token. It is the server's `$ROLLCAGE_TOKEN`, " +
    "or else the file `token` in its home folder, which is `~/.local/state/rollcage` by default.";
  put(
    main,
    empty("The explorer needs the server's token", advice, problem && notice(prose(problem), "bad"), form),
  );
}

/** Takes a token or a ticket out of the address, so that it is not bookmarked or passed on. @param {AbortSignal} signal */
async function takeToken(signal) {
  if (!/^#(token|ticket)=/.test(location.hash)) return;
  const given = new URLSearchParams(location.hash.slice(1));
  const ticket = given.get("ticket");
  history.replaceState(null, "", "#/runs");
  const value = ticket
    ? (await post(["token"], JSON.stringify({ ticket }), signal)).token
    : given.get("token");
  if (TOKEN_SHAPE.test(value ?? "")) token.set(value);
}

/** @param {string} [tab] */
function markTab(tab) {
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${tab}` ? "page" : null;
  }
}

/** @param {HTMLElement} main @param {AbortSignal} signal */
async function fill(main, signal) {
  await takeToken(signal);
  if (!token.get()) return askForToken(main);
  about ??= /** @type {About} */ (await ask(["about"], {}, signal));

  const { view: name, id, params } = currentAddress();
  const views = VIEWS.get(name);
  const view = id ? views?.one : views?.all;
  markTab(views?.tab);
  if (!view) throw new Refusal(404, "The explorer has no such page.");
  await view({ main, id, params, signal, about });
}

/** @param {HTMLElement} main @param {unknown} error */
function explain(main, error) {
  const refusal = error instanceof URIError ? new Refusal(404, "That address is cut short.") : error;
  if (!(refusal instanceof Refusal)) {
    put(main, empty("The explorer could not draw this page", "`rollcage show` prints the same records."));
    reportError(error);
  } else if (refusal.status === 401) {
    token.forget();
    askForToken(main, "That is not this server's token.");
  } else if (!token.get()) {
    askForToken(main, refusal.message);
  } else {
    const title = refusal.status === 404 ? "Not found" : "This page did not load";
    const back = h("a", { class: "button", href: "#/runs" }, "See all runs");
    heading(title);
    put(
      main,
      empty(title, refusal.message, h("div", { class: "tools" }, button({}, show, "Try again"), back)),
    );
  }
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const main = h("main", {}, h("p", { class: "empty dim", role: "status" }, "Loading…"));
  const swap = () => {
    if (signal.aborted || main.isConnected) return;
    document.querySelector("main")?.replaceWith(main);
    scrollTo(0, 0);
  };
  showTrouble();
  setTimeout(swap, PATIENCE);
  try {
    await fill(main, signal);
  } catch (error) {
    if (!signal.aborted) explain(main, error);
  }
  swap();
  signOut.hidden = !token.get();
  main.dispatchEvent(new Event("shown"));
}

signOut.addEventListener("click", () => {
  token.forget();
  about = undefined;
  void show();
});
addEventListener("hashchange", show);
void show();
