// Calls the server. The token is a header and never a cookie, which other ports of the same host would be sent.
import { queryText } from "./address.js";

const KEY = "rollcage-token";

export class Refusal extends Error {
  /** @param {number} status 0 if the server did not answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (/** @type {string} */ value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
};

/** @param {string} path @param {RequestInit} request */
async function call(path, request) {
  const headers = { Authorization: `Bearer ${token.get()}` };
  let response;
  let answer;
  try {
    response = await fetch(path, { ...request, headers });
    answer = await response.json();
  } catch {
    request.signal?.throwIfAborted();
    throw new Refusal(
      0,
      "The server does not answer. Start it again with `rollcage view` or `rollcage serve`.",
    );
  }
  request.signal?.throwIfAborted();
  if (!response.ok) throw new Refusal(response.status, answer.error?.message ?? response.statusText);
  return answer;
}

/** @param {string[]} parts */
const pathOf = (parts) => parts.map(encodeURIComponent).join("/");

/** @param {string[]} parts Of the path. @param {Query} query @param {AbortSignal} signal */
export const get = (parts, query, signal) => call(pathOf(parts) + queryText(query), { signal });

/** The same for the explorer's own routes. @type {typeof get} */
export const ask = (parts, query, signal) => get(["explorer", ...parts], query, signal);

/** @param {string[]} parts @param {string} body JSON. @param {AbortSignal} signal */
export const post = (parts, body, signal) =>
  call(pathOf(["explorer", ...parts]), { method: "POST", body, signal });
