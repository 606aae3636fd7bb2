// Keeps a view up to date.
import { Refusal } from "./client.js";
import { put } from "./dom.js";
import { prose } from "./parts.js";

export const SOON = 500;
export const LATER = 3000;

/** Says, above the view, why it is out of date. @param {unknown} [error] None to take that back. */
export function showTrouble(error) {
  const line = /** @type {HTMLElement} */ (document.getElementById("trouble"));
  line.hidden = !error;
  put(line, error instanceof Error && prose(error.message));
}

/** @param {number} milliseconds */
async function rest(milliseconds) {
  await new Promise((done) => setTimeout(done, milliseconds));
  if (document.hidden)
    await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
}

/** @param {AbortSignal} signal @param {() => Promise<number | null>} update @param {number | null} pause */
async function goOn(signal, update, pause) {
  while (pause !== null) {
    await rest(pause);
    if (signal.aborted) return;
    try {
      pause = await update();
      showTrouble();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) throw error;
      showTrouble(error);
      pause = LATER;
    }
  }
}

/**
 * Calls `update` now, and again after the milliseconds that it returns, until that is null or the signal aborts.
 * Only the first call's failure is the caller's. After a later one the view stays, and it tries again.
 * @param {AbortSignal} signal @param {() => Promise<number | null>} update
 */
export async function keepUpdated(signal, update) {
  void goOn(signal, update, await update());
}
