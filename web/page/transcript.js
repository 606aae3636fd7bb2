// The events that a person reads: what was said, called and answered.
import { h } from "./dom.js";
import { asText, decimal, duration } from "./format.js";
import { badge, details } from "./parts.js";
import { longText, pictures } from "./text.js";

/** @typedef {{ started: string, pattern: RegExp | null, flags: Flag[] }} Reading */

/** @type {Record<string, string>} */
const SPEAKERS = { system: "System", user: "User", agent: "Agent" };

/** @param {ToolCall} call @param {RegExp | null} pattern */
function toolCall({ name, arguments: given, raw_arguments: raw }, pattern) {
  const { command, ...others } = given ?? {};
  const isShell = name.toLowerCase() === "bash" && typeof command === "string";
  const rest = Object.entries((isShell ? others : given) ?? {}).map(([key, value]) => [
    key,
    longText(asText(value), "code", pattern),
  ]);
  return h(
    "div",
    { class: "call" },
    isShell ? longText(command, "code shell", pattern) : longText(name, "code name", pattern),
    raw !== undefined && longText(raw, "code", pattern),
    rest.length > 0 && details(Object.fromEntries(rest)),
  );
}

/** @param {EpisodeEvent} event @param {Reading} reading */
function message({ role, agent, supporting, time, data }, { started, pattern }) {
  const since = (Date.parse(time) - Date.parse(started)) / 1000;
  return [
    h(
      "header",
      {},
      h("b", {}, SPEAKERS[role] ?? role),
      agent && badge(supporting ? `${agent}, supporting` : agent),
      since >= 0 && h("time", { datetime: time, title: time }, duration(since)),
    ),
    data.reasoning && longText(data.reasoning, "reasoning", pattern),
    data.text && longText(data.text.trimEnd(), "", pattern),
    pictures(data.images),
    data.tool_calls?.map((call) => toolCall(call, pattern)),
  ];
}

/** @param {EpisodeEvent} event @param {Reading} reading */
function toolResult({ agent, data }, { pattern }) {
  const marks = [
    agent && badge(agent),
    data.timed_out && badge("timed out", "warn"),
    data.exit_status ? badge(`exit ${data.exit_status}`, "bad") : data.is_error && badge("error", "bad"),
    data.reward !== undefined && badge(`reward ${decimal(data.reward)}`),
  ].filter(Boolean);
  return [
    marks.length > 0 && h("div", { class: "line" }, marks),
    data.text
      ? longText(data.text.replace(/\n$/, ""), "code", pattern)
      : !data.images?.length && h("i", { class: "dim" }, "No output"),
    pictures(data.images),
  ];
}

/** @param {EpisodeEvent} event @param {Reading} reading @returns {Child} */
function content(event, reading) {
  const { kind, data } = event;
  if (kind === "message") return message(event, reading);
  if (kind === "tool_result") return toolResult(event, reading);
  if (kind === "note" || kind === "network") return longText(data.text ?? "", "", reading.pattern);
  return kind === "step" && data.error
    ? longText(`Step ${data.id} failed: ${data.error}`, "bad", reading.pattern)
    : null;
}

/** Null for an event that another card shows. @param {EpisodeEvent} event @param {Reading} reading */
export function eventBlock(event, reading) {
  const inside = content(event, reading);
  if (!inside) return null;
  const block = h("li", { class: `event ${event.kind} ${event.role}`, "data-event": event.id }, inside);
  for (const flag of reading.flags) {
    if (flag.event === event.id) markFlag(block, flag);
  }
  return block;
}

/** @param {Element} block @param {Flag} flag */
export function markFlag(block, { flag, detail }) {
  block.classList.add("flagged");
  block.append(h("p", { class: "flag-note" }, badge(flag, "flag"), " ", detail));
}
