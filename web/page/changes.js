// What an agent changed: a sandbox's files, and a world's rows.
import { button, h, nodes } from "./dom.js";
import { asText, count, counted, size } from "./format.js";
import { badge, card, details } from "./parts.js";
import { longText } from "./text.js";

const AT_FIRST = 12;
const AT_A_TIME = 500;
/** @type {Record<string, string>} */
const TONES = {
  added: "good",
  insert: "good",
  modified: "warn",
  update: "warn",
  removed: "bad",
  delete: "bad",
};

/** The first few, and more on request. @template Item @param {Item[]} items @param {(item: Item) => Child} draw */
export function someOf(items, draw) {
  const list = h("ul", { class: "rows" });
  const more = button({ class: "gap" }, () => add(AT_A_TIME));
  /** @param {number} many */
  function add(many) {
    const shown = list.childElementCount;
    list.append(...nodes(items.slice(shown, shown + many).map((item) => h("li", {}, draw(item)))));
    more.textContent = `Show ${count(Math.min(items.length - list.childElementCount, AT_A_TIME))} more`;
    more.hidden = list.childElementCount === items.length;
  }
  add(AT_FIRST);
  return [list, more];
}

/** @param {FileChanges} files */
function fileList({ changed, more, partial }) {
  return [
    changed.length === 0 && h("p", { class: "dim" }, "The agent changed no file."),
    someOf(changed, ({ path, change, size: bytes }) =>
      h(
        "div",
        { class: "line" },
        h("code", { class: "grow" }, path),
        bytes !== undefined && h("span", { class: "dim" }, size(bytes)),
        badge(change, TONES[change]),
      ),
    ),
    more > 0 && h("p", { class: "dim" }, `And ${count(more)} that were not recorded.`),
    partial && h("p", { class: "dim" }, "There may be others, which the record could not see."),
  ];
}

/** Of several steps, each that changed a file has its own list. @param {EpisodeEvent[]} events */
export function fileCard(events) {
  const all = events.flatMap(({ kind, data: { id, files } }) =>
    kind === "step" && files ? [{ id, files }] : [],
  );
  const busy = all.filter(({ files }) => files.changed.length > 0 || files.partial);
  const lists = busy.map(({ id, files }) => [all.length > 1 && h("b", {}, `In step ${id}`), fileList(files)]);
  return all.length > 0 && card("Changed files", null, busy.length > 0 ? lists : fileList(all[0].files));
}

/** @param {RowChange} change */
function columns({ op, key, old = {}, new: fresh = {} }) {
  const cell = (/** @type {unknown} */ value) => longText(asText(value ?? null), "code");
  if (op !== "update") {
    const values = Object.entries(op === "insert" ? fresh : old).filter(
      ([name, value]) => value !== null && !Object.hasOwn(key, name),
    );
    return h(
      "div",
      { class: "columns" },
      values.map(([name, value]) => details({ [name]: cell(value) })),
    );
  }
  const changed = Object.keys(fresh).filter(
    (name) => JSON.stringify(old[name]) !== JSON.stringify(fresh[name]),
  );
  return details(
    Object.fromEntries(
      changed.map((name) => [name, [h("del", {}, cell(old[name])), " → ", h("ins", {}, cell(fresh[name]))]]),
    ),
  );
}

/** @param {RowChange[]} changes @param {number} [more] How many were left out. */
export function rowCard(changes, more = 0) {
  /** @param {RowChange} change */
  const draw = (change) => [
    h(
      "div",
      { class: "line" },
      badge(change.op, TONES[change.op]),
      h("b", {}, `${change.app}.${change.table}`),
      h("code", { class: "grow" }, Object.values(change.key).map(asText).join(", ")),
      change.roles.join() !== "default" && h("span", { class: "dim" }, `by ${change.roles.join(", ")}`),
    ),
    columns(change),
  ];
  return card(
    "Changed world rows",
    changes.length > 0 && counted(changes.length + more, "row"),
    changes.length === 0 && h("p", { class: "dim" }, "No row differs from the start."),
    someOf(changes, draw),
    more > 0 && h("p", { class: "dim" }, `And ${count(more)} more.`),
  );
}
