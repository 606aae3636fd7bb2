// The episodes beside this one: its group, and the tree of its forks and new grades.
import { address, episodesAddress, exactly } from "./address.js";
import { h } from "./dom.js";
import { brief, count, counted, shortId } from "./format.js";
import { badge, card, reward } from "./parts.js";

const SHOWN_IN_GROUP = 16;

/** @param {EpisodeRow} row @param {Outcome} own @param {Query} filter @param {Child} words */
function member(row, own, filter, words) {
  const isOwn = row.episode === own.episode;
  const href = !isOwn && address("episodes", row.episode, filter);
  return h(
    "div",
    { class: "line", "aria-current": isOwn && "true" },
    row.status === "scored" ? reward(row.reward) : badge(row.status, row.status === "error" ? "bad" : ""),
    h(
      "span",
      { class: "grow" },
      h("a", { href }, words),
      " ",
      row.flags.length > 0 && badge("flagged", "flag"),
    ),
    isOwn
      ? h("span", { class: "dim" }, "this one")
      : h("a", { href: address("pair", "", { a: own.episode, b: row.episode }) }, "Side by side"),
  );
}

/** @param {Relatives} relatives @param {Outcome} own @param {Query} filter */
export function groupCard({ group, group_size: size }, own, filter) {
  if (size < 2) return null;
  const shown = group.slice(0, SHOWN_IN_GROUP).sort((one, other) => one.repeat - other.repeat);
  const hasAgents = shown.some(({ agent }) => agent !== own.agent);
  const whole = episodesAddress({ run: own.run, task: exactly(own.task), group: own.group, latest: true });
  const rows = shown.map((row) =>
    h("li", {}, member(row, own, filter, `Repeat ${row.repeat}${hasAgents ? `, ${brief(row.agent)}` : ""}`)),
  );
  return card("Group", h("a", { href: whole }, counted(size, "episode")), h("ul", { class: "rows" }, rows));
}

/** The member that has most to teach beside this one. @param {Relatives} relatives @param {Outcome} own */
export function mostDifferent({ group }, own) {
  const distance = (/** @type {EpisodeRow} */ row) =>
    row.reward === null ? -1 : Math.abs(row.reward - (own.reward ?? 0));
  return group
    .filter(({ episode }) => episode !== own.episode)
    .sort((one, other) => distance(other) - distance(one))[0];
}

/** @param {Ending} ending */
const originOf = ({ regraded, from }) => regraded ?? from?.split("@")[0];

/** @param {Ending} ending */
function howItBegan({ regraded, from }) {
  if (regraded) return "new grade";
  if (!from) return "start";
  return from.includes("@") ? `fork at turn ${from.split("@")[1]}` : "from its end";
}

/** @param {Relatives} relatives @param {Outcome} own @param {Query} filter */
export function familyCard({ family, family_size: size }, own, filter) {
  if (family.length < 2) return null;
  /** @param {EpisodeRow[]} rows @returns {Child} */
  const tree = (rows) =>
    rows.length > 0 &&
    h(
      "ul",
      { class: "tree" },
      rows.map((row) =>
        h(
          "li",
          {},
          member(row, own, filter, `${shortId(row.episode)}, ${howItBegan(row)}`),
          tree(family.filter((child) => originOf(child) === row.episode)),
        ),
      ),
    );
  const roots = family.filter((row) => !family.some(({ episode }) => episode === originOf(row)));
  return card(
    "Forks",
    size > family.length ? `the first ${count(family.length)}` : counted(size, "episode"),
    tree(roots),
  );
}
