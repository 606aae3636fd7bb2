// The step graph on a time axis: a bar for each step, and a line from each step to those that waited for it.
import { h, svg } from "./dom.js";
import { duration, percent } from "./format.js";
import { card } from "./parts.js";

const ROW = 26;
const BAR = 10;

/** @typedef {{ id: string, type: string, needs: string[], from: number, to: number, seconds: number, state: string }} Span */

/** Seconds from the episode's start. @param {EpisodeEvent[]} events @param {string} started @param {Flight} [flight] @returns {Span[]} */
function spansOf(events, started, flight) {
  const ended = events
    .filter(({ kind }) => kind === "step")
    .map(({ time, data }) => {
      const { id = "", type = "", needs = [], seconds = 0 } = data;
      const to = (Date.parse(time) - Date.parse(started)) / 1000;
      // A fork and a new grade hold the steps of the episode that they came from.
      const state = to < 0 ? "earlier" : data.error ? "failed" : data.skipped ? "skipped" : "";
      return { id, type, needs, seconds, state, from: Math.max(to - seconds, 0), to: Math.max(to, 0) };
    });
  const now = flight?.seconds ?? 0;
  const running = flight?.steps.map((step) => ({
    ...step,
    state: "running",
    from: Math.max(now - step.seconds, 0),
    to: now,
  }));
  return [...ended, ...(running ?? [])];
}

/** @param {Span[]} spans @param {number} length */
function drawing(spans, length) {
  const middle = (/** @type {number} */ row) => row * ROW + ROW / 2;
  const edges = spans.flatMap((span, row) =>
    span.needs.map((need) => {
      const above = spans.findLastIndex(({ id }, other) => id === need && other < row);
      if (above < 0) return null;
      const x = percent(Math.min(spans[above].to, span.from), length);
      return svg(
        "g",
        { class: "edge" },
        svg("line", { x1: x, x2: x, y1: middle(above), y2: middle(row) }),
        svg("line", { x1: x, x2: percent(span.from, length), y1: middle(row), y2: middle(row) }),
      );
    }),
  );
  const bars = spans.map(({ from, to, state }, row) =>
    svg("rect", {
      class: state,
      x: percent(from, length),
      width: percent(Math.max(to - from, length / 50), length),
      y: middle(row) - BAR / 2,
      height: BAR,
      rx: 2,
    }),
  );
  return svg("svg", { height: spans.length * ROW, "aria-hidden": "true" }, edges, bars);
}

/** @param {EpisodeEvent[]} events @param {string} started @param {Flight} [flight] */
export function stepCard(events, started, flight) {
  const spans = spansOf(events, started, flight);
  if (spans.length === 0) return null;
  const length = Math.max(...spans.map(({ to }) => to), 0.001);
  const names = spans.map(({ id, type, needs }) =>
    h("li", { title: `${id}, of type ${type}${needs.length > 0 ? `, after ${needs.join(", ")}` : ""}` }, id),
  );
  const times = spans.map(({ state, seconds }) =>
    h(
      "li",
      { class: state === "failed" ? "bad" : "dim" },
      state === "skipped" || state === "earlier" ? state : duration(seconds),
    ),
  );
  return card(
    "Steps",
    null,
    h(
      "div",
      { class: "steps" },
      h("ol", {}, names),
      drawing(spans, length),
      h("ol", { class: "number" }, times),
    ),
  );
}
