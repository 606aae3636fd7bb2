// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.
import { visible } from "./visible.js";

/** @typedef {Record<string, string | number | boolean | null | undefined | Record<string, string>>} Attributes */

/** @param {Child} children @returns {(Node | string)[]} */
export function nodes(children) {
  if (Array.isArray(children)) return children.flatMap(nodes);
  if (children === null || children === undefined || children === false) return [];
  return [children instanceof Node ? children : visible(String(children))];
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    // The content security policy refuses a style attribute, but not these.
    if (typeof value === "object") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Attributes} attributes @param {(self: HTMLButtonElement) => void} act @param {Child[]} children */
export function button(attributes, act, ...children) {
  const made = h("button", { type: "button", ...attributes }, children);
  made.addEventListener("click", () => act(made));
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function put(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

/** @param {Node} parent @param {Node[]} children */
function patchChildren(parent, children) {
  children.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.appendChild(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old.nodeName !== fresh.nodeName || old.nodeName === "BUTTON" || !(old instanceof Element)) {
      old.replaceWith(fresh);
    } else {
      patchAttributes(/** @type {HTMLElement} */ (old), /** @type {HTMLElement} */ (fresh));
      patchChildren(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/**
 * Like put(), but keeps the elements that are there, so that an update costs no focus, selection or click.
 * @param {Element} parent @param {Child[]} children
 */
export function patch(parent, ...children) {
  patchChildren(parent, [...h("div", {}, children).childNodes]);
}
