// A form for a tool's arguments, made from its JSON Schema.
import { h } from "./dom.js";
import { asText } from "./format.js";
import { select } from "./parts.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** @param {Schema} schema */
const typesOf = ({ type }) => [type ?? []].flat().filter((name) => name !== "null");

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} name @param {Schema} schema @returns {Control} */
function controlFor(name, schema) {
  const type = typesOf(schema).join();
  const choices = schema.enum ?? (type === "boolean" ? [true, false] : null);
  if (choices)
    return select(name, [[""], ...choices.map((choice) => [JSON.stringify(choice), asText(choice)])], null);
  const examples = { array: '["JSON", "list"]', object: '{"JSON": "object"}' };
  const placeholder =
    schema.default === undefined
      ? (type === "array" || type === "object") && examples[type]
      : asText(schema.default);
  if (type === "integer" || type === "number") return h("input", { name, placeholder, autocomplete: "off" });
  return h("textarea", { name, rows: 1, placeholder, spellcheck: "false" });
}

/** What was typed, as JSON text, so that a long number keeps its digits. Null if it cannot be. @param {Control} control @param {Schema} schema */
function jsonIn({ value, tagName }, schema) {
  const types = typesOf(schema);
  if (tagName === "SELECT") return value;
  if (types.join() !== "string" && isJson(value)) return value;
  return types.length === 0 || types.includes("string") ? JSON.stringify(value) : null;
}

/** @param {Tool} tool @param {(argumentText: string) => Promise<void>} call */
export function toolForm(tool, call) {
  const { properties = {}, required = [] } = tool.inputSchema;
  const fields = Object.entries(properties)
    .map(([name, schema]) => ({
      name,
      schema,
      isRequired: required.includes(name),
      control: controlFor(name, schema),
    }))
    .sort((one, other) => Number(other.isRequired) - Number(one.isRequired));
  const send = h("button", { class: "primary" }, "Call");
  const labels = fields.map(({ name, schema, isRequired, control }) =>
    h(
      "label",
      { class: "field" },
      h("span", {}, h("code", {}, name), ` ${typesOf(schema).join(" or ")}${isRequired ? ", required" : ""}`),
      control,
      schema.description && h("small", {}, schema.description),
    ),
  );
  const form = h("form", { class: "arguments" }, labels, h("div", { class: "tools" }, send));

  for (const { control, schema } of fields) {
    control.addEventListener("input", () => {
      const isWrong = control.value !== "" && jsonIn(control, schema) === null;
      control.setCustomValidity(isWrong ? `Write this ${typesOf(schema).join(" or ")} as JSON.` : "");
    });
  }
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const given = fields.filter(({ control }) => control.value !== "");
    send.disabled = true;
    try {
      await call(
        `{${given.map(({ name, schema, control }) => `${JSON.stringify(name)}:${jsonIn(control, schema)}`).join()}}`,
      );
    } finally {
      send.disabled = false;
    }
  });
  return form;
}
