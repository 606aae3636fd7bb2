// Text from an agent or a task. A long one shows its head, its tail and what a search found, and the rest on request.
import { button, h } from "./dom.js";
import { count } from "./format.js";

const HEAD = { letters: 1200, lines: 16 };
const TAIL = { letters: 300, lines: 4 };
const AROUND_MATCH = 160;
const MOST_MATCHES = 5;
const SHORTEST_GAP = 400;
// A browser takes seconds to lay out a megabyte in one piece.
const PIECE = 20_000;
const LETTER = "[\\p{L}\\p{N}]";
const JSON_KEY = /(?<=[{,])("[\w-]{1,64}":)/;

/** What the server's search would find, as a pattern. @param {string | null} search */
export function searchPattern(search) {
  const terms = [...(search ?? "").matchAll(/"([^"]*)"?|[^\s"]+/g)].flatMap(([whole, quoted]) => {
    const term = quoted ?? whole;
    const words = term.match(new RegExp(`${LETTER}+`, "gu"));
    return words
      ? [
          words.join("[^\\p{L}\\p{N}]{1,40}") +
            (new RegExp(`${LETTER}\\*$`, "u").test(term) ? `${LETTER}*` : `(?!${LETTER})`),
        ]
      : [];
  });
  const start = `(?:(?<!${LETTER})|(?<=\\\\[nrt]|\\[[0-9;]{0,20}m))`;
  return terms.length > 0 ? new RegExp(`${start}(?:${terms.join("|")})`, "giu") : null;
}

/** JSON on one line is hard to read, so its keys are dimmed, and lines may break there. @param {string} text */
function keyed(text) {
  return text
    .split(JSON_KEY)
    .map((part, index) => (index % 2 ? [h("wbr", {}), h("span", { class: "dim" }, part)] : part));
}

/** @param {string} text @param {RegExp | null} pattern @param {(text: string) => Child} [plain] @returns {Child} */
function marked(text, pattern, plain = String) {
  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    parts.push(plain(text.slice(done, match.index)), h("mark", {}, match[0]));
    done = match.index + match[0].length;
  }
  return [parts, plain(text.slice(done))];
}

/** No cut falls within a surrogate pair or a CRLF. @param {string} text @param {number} at */
const boundary = (text, at) =>
  /^(?:[\ud800-\udbff][\udc00-\udfff]|\r\n)$/.test(text.slice(at - 1, at + 1)) ? at + 1 : at;

/** The stretches to show at first, in order. @param {string} text @param {RegExp | null} pattern */
function stretches(text, pattern) {
  const head = text.slice(0, HEAD.letters).split("\n", HEAD.lines).join("\n").length;
  const tail = text.slice(-TAIL.letters).split("\n").slice(-TAIL.lines).join("\n").length;
  const wanted = [];
  for (const match of pattern ? text.matchAll(pattern) : []) {
    if (match.index + match[0].length <= head) continue;
    if (
      wanted.push([match.index - AROUND_MATCH, match.index + match[0].length + AROUND_MATCH]) === MOST_MATCHES
    )
      break;
  }
  wanted.push([text.length - tail, text.length]);

  const shown = [{ from: 0, to: boundary(text, head) }];
  for (const [from, to] of wanted.sort((one, other) => one[0] - other[0])) {
    const last = shown[shown.length - 1];
    if (from - last.to < SHORTEST_GAP) last.to = Math.max(last.to, boundary(text, to));
    else shown.push({ from: boundary(text, from), to: boundary(text, to) });
  }
  return shown;
}

/** @param {string} text @param {RegExp | null} pattern */
function pieces(text, pattern) {
  if (text.length <= PIECE) return h("span", {}, marked(text, pattern));
  const whole = h("span", {});
  for (let from = 0; from < text.length; ) {
    const lineEnd = text.slice(from, from + PIECE).lastIndexOf("\n") + 1;
    const to = boundary(text, from + (lineEnd > PIECE / 2 ? lineEnd : PIECE));
    whole.append(h("span", { class: "piece" }, marked(text.slice(from, to), pattern)));
    from = to;
  }
  return whole;
}

/** @param {string} text @param {string} [kind] A class, such as "code". @param {RegExp | null} [pattern] */
export function longText(text, kind = "", pattern = null) {
  const shown = stretches(text, pattern);
  return h(
    "div",
    { class: `text ${kind}` },
    shown.map(({ from, to }, index) => {
      const hidden = text.slice(to, shown[index + 1]?.from ?? to);
      const label = `Show ${count(hidden.length)} more characters`;
      return [
        marked(text.slice(from, to), pattern, /^[[{]/.test(text) ? keyed : String),
        hidden && button({ class: "gap" }, (self) => self.replaceWith(pieces(hidden, pattern)), label),
      ];
    }),
  );
}

/** Only kinds that can hold no script are drawn. @param {Picture[] | undefined} images */
export function pictures(images) {
  return images?.map(({ mime_type: type, base64 }) =>
    /^image\/(png|jpeg|gif|webp)$/.test(type) && /^[A-Za-z0-9+/\s]+=*\s*$/.test(base64)
      ? button(
          { class: "picture", title: "Change the size" },
          (self) => self.classList.toggle("whole"),
          h("img", { src: `data:${type};base64,${base64}`, alt: "An image that the agent was shown" }),
        )
      : h("p", { class: "dim" }, "An image that cannot be drawn here, of type ", type.slice(0, 80)),
  );
}
