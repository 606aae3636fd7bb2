// A world's clock, with the calls and triggers along it.
import { someOf } from "./changes.js";
import { axis } from "./charts.js";
import { h } from "./dom.js";
import { counted, duration, percent, worldTime } from "./format.js";
import { badge, card } from "./parts.js";
import { longText } from "./text.js";

const PLACES = 200;

/** @typedef {{ time: string, calls: string[], triggers: string[], failures: string[] }} Moment */

/** @param {EventData} world @returns {Moment[]} */
function momentsOf({ inputs, firings = [] }) {
  /** @type {Map<string, Moment>} */
  const moments = new Map();
  /** @param {string} time */
  function at(time) {
    const moment = moments.get(time) ?? { time, calls: [], triggers: [], failures: [] };
    moments.set(time, moment);
    return moment;
  }
  for (const { time, tool } of inputs?.inputs ?? []) {
    if (tool) at(time).calls.push(tool);
  }
  for (const { time, trigger, error } of firings) {
    at(time).triggers.push(trigger);
    if (error) at(time).failures.push(`${trigger} failed: ${error}`);
  }
  return [...moments.values()].sort((one, other) => Date.parse(one.time) - Date.parse(other.time));
}

/** @param {string[]} names */
function tallied(names) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, times]) => (times > 1 ? `${name} ×${times}` : name));
}

/** Moments that would overlap share a mark. @param {string} name @param {Moment[]} moments @param {(time: string) => number} share */
function lane(name, moments, share) {
  const places = new Map(moments.map(({ time }) => [Math.round(share(time) * PLACES), time]));
  const marks = [...places].map(([place, time]) =>
    h("i", { title: worldTime(time), style: { left: percent(place, PLACES) } }),
  );
  return [h("span", { class: "dim" }, name), h("div", { class: `lane ${name.toLowerCase()}` }, marks)];
}

/** @param {EventData} world The data of a `world` event. */
export function timelineCard(world) {
  const moments = momentsOf(world);
  const start = world.clock?.start ?? world.inputs?.time;
  if (!start) return null;
  const end = world.clock?.end ?? moments.at(-1)?.time ?? start;
  const length = Date.parse(end) - Date.parse(start);
  const share = (/** @type {string} */ time) =>
    Math.min(Math.max((Date.parse(time) - Date.parse(start)) / length, 0), 1);
  const lanes = h(
    "div",
    { class: "lanes" },
    lane(
      "Calls",
      moments.filter(({ calls }) => calls.length > 0),
      share,
    ),
    lane(
      "Triggers",
      moments.filter(({ triggers }) => triggers.length > 0),
      share,
    ),
    h("span", {}),
    axis([worldTime(start), worldTime(end)]),
  );
  /** @param {Moment} moment */
  const draw = ({ time, calls, triggers, failures }) =>
    h(
      "div",
      { class: "moment" },
      h("time", { datetime: time }, worldTime(time)),
      h(
        "div",
        {},
        tallied(triggers).map((name) => [badge(name, "flag"), " "]),
        h("code", { class: "dim" }, tallied(calls).join(", ")),
        tallied(failures).map((text) => longText(text, "bad")),
      ),
    );
  const fired = world.firings && `, ${counted(world.firings.length + (world.more_firings ?? 0), "firing")}`;
  const ran = length > 0 ? `the clock ran ${duration(length / 1000)}` : "the clock stood still";
  return card("Clock and triggers", ran + (fired ?? ""), length > 0 && lanes, someOf(moments, draw));
}
