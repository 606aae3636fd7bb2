// Characters that would hide or reorder text: controls, a lone carriage return, and marks of direction or of no width.
const HIDING =
  /(?![\t\n]|\r\n)[\p{Cc}\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;

/** Spells them out, as `rollcage show` does. @param {string} text */
export function visible(text) {
  return text.replace(HIDING, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}
