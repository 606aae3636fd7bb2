// Charts. Every position is a percentage, so they need no redrawing when the window changes.
import { h, svg } from "./dom.js";
import { count, counted, decimal, percent } from "./format.js";

/** @param {{ value: number, tone: string, label: string }[]} parts @param {number} whole */
export function progress(parts, whole) {
  const label = parts
    .filter(({ value }) => value > 0)
    .map(({ value, label }) => `${count(value)} ${label}`)
    .join(", ");
  return h(
    "div",
    { class: "progress", role: "img", "aria-label": label || "Not begun", title: label },
    parts.map(({ value, tone }) => h("i", { class: tone, style: { width: percent(value, whole) } })),
  );
}

/** @param {{ label: string, value: number, text: string, tone?: string, href?: string }[]} rows */
export function bars(rows) {
  const most = Math.max(...rows.map(({ value }) => value));
  return h(
    "div",
    { class: "bars" },
    rows.map(({ label, value, text, tone, href }) =>
      h(
        "a",
        { href: value > 0 && href, class: value > 0 ? null : "dim" },
        h("span", {}, label),
        h(
          "span",
          { class: "track" },
          value > 0 && h("i", { class: tone, style: { width: percent(value, most) } }),
        ),
        h("span", { class: "number" }, text),
      ),
    ),
  );
}

/** @param {Bin[]} bins @param {(bin: Bin) => string} addressOf */
export function histogram(bins, addressOf) {
  const most = Math.max(...bins.map((bin) => bin.count));
  const columns = bins.map((bin) => {
    const range =
      bin.lowest === bin.highest ? decimal(bin.lowest) : `${decimal(bin.lowest)} to ${decimal(bin.highest)}`;
    const label = `${counted(bin.count, "episode")} with reward ${range}`;
    const number = bin.count.toLocaleString("en", { notation: "compact" });
    return bin.count === 0
      ? h("a", {})
      : h(
          "a",
          { href: addressOf(bin), title: label, "aria-label": label },
          h("i", { style: { height: percent(bin.count, most) } }, h("span", {}, number)),
        );
  });
  const ticks = [bins[0].from, bins[bins.length / 2].from, bins[bins.length - 1].to];
  return [h("div", { class: "histogram" }, columns), axis(ticks.map(decimal))];
}

/** Labels spread from one end to the other. @param {Child[]} labels */
export const axis = (labels) =>
  h(
    "div",
    { class: "axis" },
    labels.map((label) => h("span", {}, label)),
  );

/** @param {VersionMean[]} means @param {(mean: VersionMean) => string} addressOf */
export function versionChart(means, addressOf) {
  const first = means[0].first;
  const last = means[means.length - 1].first;
  const low = Math.min(0, ...means.map(({ mean }) => Math.floor(mean)));
  const high = Math.max(1, ...means.map(({ mean }) => Math.ceil(mean)));
  const places = means.map((mean) => ({
    x: last > first ? percent(mean.first - first, last - first) : "50%",
    y: percent(high - mean.mean, high - low),
  }));
  const grid = ["0%", "50%", "100%"].map((y) =>
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: y, y2: y }),
  );
  const lines = places
    .slice(1)
    .map(({ x, y }, i) => svg("line", { x1: places[i].x, y1: places[i].y, x2: x, y2: y }));
  const dots = means.map((mean, i) => {
    const name =
      mean.first === mean.last ? `Version ${mean.first}` : `Versions ${mean.first} to ${mean.last}`;
    const title = svg(
      "title",
      {},
      `${name}: mean ${decimal(mean.mean)} over ${counted(mean.count, "episode")}`,
    );
    return svg(
      "a",
      { href: addressOf(mean) },
      title,
      svg("circle", { cx: places[i].x, cy: places[i].y, r: means.length > 60 ? 2 : 4 }),
    );
  });
  return h(
    "div",
    { class: "plot" },
    axis([high, (high + low) / 2, low].map(decimal)),
    svg("svg", {}, grid, lines, dots),
    h("span", {}),
    axis(last > first ? [`version ${first}`, `version ${last}`] : ["", `version ${first}`, ""]),
  );
}

/** A bar to the right of the middle for a gain, and to the left for a loss. @param {number} value @param {number} most */
export function swing(value, most) {
  const side = value > 0 ? "left" : "right";
  const bar = h("i", {
    class: value > 0 ? "good" : "bad",
    style: { [side]: "50%", width: percent(Math.abs(value), 2 * most) },
  });
  return h("span", { class: "swing" }, bar);
}
