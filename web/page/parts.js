// The pieces that several views are made of.
import { button, h } from "./dom.js";
import { count, counted, decimal } from "./format.js";

export const PAGE = 50;

/** Our own sentence, with `code` in it. @param {string} text @returns {Child} */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** Also names the browser's tab. @param {string} title @param {Child} [under] @param {Child} [tools] */
export function heading(title, under, tools) {
  document.title = `${title.slice(0, 80)} · Rollcage`;
  return h(
    "div",
    { class: "heading" },
    h("div", {}, h("h1", {}, title), under ? h("p", { class: "facts" }, under) : null),
    tools ? h("div", { class: "tools" }, tools) : null,
  );
}

/** With dots between. @param {Child[]} items */
export const dotted = (...items) => items.filter(Boolean).map((item) => h("span", {}, item));

/** @param {string} title @param {Child} aside Beside the title. @param {Child[]} content */
export function card(title, aside, ...content) {
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h2", {}, title), aside ? h("span", { class: "dim" }, aside) : null),
    content,
  );
}

/** @param {string} label @param {Child} value @param {Child} [note] */
export function figure(label, value, note) {
  return h(
    "div",
    { class: "figure" },
    h("dt", {}, label),
    h("dd", {}, h("b", {}, value), h("small", {}, note)),
  );
}

/** @param {Child} text @param {string} [tone] good, bad, warn or live. */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {number | null | undefined} value */
export function reward(value) {
  const tone = value === null || value === undefined ? "" : value >= 1 ? "good" : value <= 0 ? "bad" : "warn";
  return h("span", { class: `reward ${tone}` }, decimal(value));
}

/** What is unusual about how an episode ended. @param {Ending} ending */
export function endingBadges({ status, stop, fault }) {
  return [
    status !== "scored" && badge(status, status === "error" ? "bad" : ""),
    stop && stop !== "done" && badge(stop, "warn"),
    fault && badge(`fault: ${fault}`, fault === "agent" ? "warn" : "bad"),
  ];
}

/** @param {Child} text @param {string} [tone] */
export const notice = (text, tone = "") => h("div", { class: `notice ${tone}` }, text);

/** @param {Indexed} answer */
export function pendingNotice({ pending }) {
  return (
    pending > 0 &&
    notice(`Indexing ${counted(pending, "stored episode")}. They join these figures as it goes.`)
  );
}

/** A command to copy into a shell. @param {string} text */
export function command(text) {
  const code = h("code", {}, text);
  /** @param {HTMLButtonElement} self */
  async function copy(self) {
    getSelection()?.selectAllChildren(code);
    // A page that is neither on loopback nor behind TLS has no clipboard.
    const isCopied = await navigator.clipboard?.writeText(code.textContent).then(
      () => true,
      () => false,
    );
    self.textContent = isCopied ? "Copied" : "Press Ctrl-C";
    setTimeout(() => self.replaceChildren("Copy"), 2000);
  }
  return h("div", { class: "command" }, code, button({ class: "quiet" }, copy, "Copy"));
}

/** @param {string} title @param {string} advice What to do next. @param {Child[]} more */
export function empty(title, advice, ...more) {
  return h(
    "div",
    { class: "empty" },
    h("h2", {}, title),
    h("p", {}, prose(advice.replace(/^[a-z]/, (letter) => letter.toUpperCase()))),
    more,
  );
}

/**
 * A column's `kind` has its classes: "number", "wide" for the one that takes the room, and "minor" for those that
 * a narrow screen leaves out.
 * @template Row
 * @param {{ name: string, kind?: string, cell: (row: Row) => Child }[]} columns @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = h(
    "tr",
    {},
    columns.map(({ name, kind }) => h("th", { class: kind, scope: "col" }, name)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(({ kind, cell }) => h("td", { class: kind }, cell(row))),
    ),
  );
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** The link that a click anywhere in its row follows, and badges beside it. @param {string} href @param {string} text @param {Child[]} badges */
export const linkLine = (href, text, ...badges) =>
  h("div", { class: "line" }, h("a", { class: "row-link", href, title: text.slice(0, 500) }, text), badges);

/** @param {URLSearchParams} params */
export const offsetIn = (params) => Math.max(Math.floor(Number(params.get("offset"))) || 0, 0);

/** @param {number} offset @param {number} total @param {(offset: number | null) => string} addressAt */
export function pager(offset, total, addressAt) {
  if (total <= PAGE && offset === 0) return null;
  const last = Math.max(Math.ceil(total / PAGE) - 1, 0) * PAGE;
  /** @param {string} text @param {number} to @param {boolean} leadsOn */
  const step = (text, to, leadsOn) =>
    h("a", { class: "button", href: leadsOn && addressAt(to || null) }, text);
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    h(
      "span",
      { class: "dim" },
      offset < total
        ? `${count(offset + 1)}–${count(Math.min(offset + PAGE, total))} of ${count(total)}`
        : "Past the end",
    ),
    step("Previous", Math.min(Math.max(offset - PAGE, 0), last), offset > 0),
    step("Next", offset + PAGE, offset + PAGE < total),
  );
}

/** Names and values, leaving out those that have none. @param {Record<string, Child>} entries */
export function details(entries) {
  const given = Object.entries(entries).filter(([, value]) => value || value === 0);
  return h(
    "dl",
    { class: "details" },
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Child} summary @param {Child[]} content */
export const folded = (summary, ...content) => h("details", {}, h("summary", {}, summary), content);

/** @param {string} label @param {HTMLElement} control @param {string} [kind] */
export const field = (label, control, kind = "") =>
  h("label", { class: `field ${kind}` }, h("span", {}, label), control);

/** A value that is not among the choices becomes one. @param {string} name @param {string[][]} choices Each a value and its words. @param {string | null} value */
export function select(name, choices, value) {
  const all = !value || choices.some(([choice]) => choice === value) ? choices : [...choices, [value]];
  return h(
    "select",
    { name },
    all.map(([choice, words]) => h("option", { value: choice, selected: choice === value }, words ?? choice)),
  );
}

/** Single keys, outside form controls. @param {AbortSignal} signal @param {Record<string, () => unknown>} actions */
export function onKeys(signal, actions) {
  /** @param {KeyboardEvent} event */
  function press(event) {
    const isTyping = event.target instanceof Element && event.target.matches("input, select, textarea");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key))
      return;
    event.preventDefault();
    actions[event.key]();
  }
  document.addEventListener("keydown", press, { signal });
}
