// Numbers and times, as people read them.

const NONE = "–";

/** @param {number} value @param {Intl.NumberFormatOptions} options */
const digits = (value, options) => value.toLocaleString("en", options).replace("-", "−");

/** @param {number} value */
export const count = (value) => digits(value, {});

/** @param {number} value @param {string} noun */
export const counted = (value, noun) =>
  `${count(value)} ${noun}${value === 1 ? "" : /x$/.test(noun) ? "es" : "s"}`;

/** Rounding never makes a reward look full, or nil. @param {number | null | undefined} value */
export function decimal(value) {
  if (value === null || value === undefined) return NONE;
  if (Math.abs(value) >= 1e9) return value.toPrecision(3);
  const rounded = Number(value.toFixed(3));
  if (value === rounded || (rounded !== 0 && rounded !== 1)) return digits(rounded || 0, {});
  return Math.abs(value) < 1e-6 ? value.toPrecision(1) : digits(value, { maximumFractionDigits: 9 });
}

/** @param {number | null} value */
export const signed = (value) => (value !== null && value > 0 ? "+" : "") + decimal(value);

/** @param {number} value */
export const rough = (value) =>
  digits(value, value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return NONE;
  if (seconds > 0 && seconds < 0.0001) return "<0.1 ms";
  if (seconds < 1) return `${digits(seconds * 1000, { maximumFractionDigits: seconds < 0.01 ? 1 : 0 })} ms`;
  if (seconds < 60) return `${digits(seconds, { maximumFractionDigits: 1 })} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
  return `${Math.floor(seconds / 86400)} d ${Math.floor((seconds % 86400) / 3600)} h`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${rough(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In the reader's own zone. @param {string} time */
export function moment(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString(undefined, {
    year,
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hour12: false,
  });
}

/** A world's own time, which has nothing to do with the reader's zone. @param {string} time */
export const worldTime = (time) => time.replace("T", " ").replace("Z", " UTC");

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;

/** An agent or a target, without the folders of its path. @param {string} name */
export const brief = (name) => name.replace(/^((?:script|command):)?\/(?:[^/]+\/)*(?=[^/])/, "$1");

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);

/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
