// Builds elements. Strings only ever become text nodes.

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  return content ? [content] : [];
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Content[]} content
 */
export function fill(node, ...content) {
  node.replaceChildren(...flatten(content));
  return node;
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string | number>} attributes
 */
function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {Content[]} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(withAttributes(document.createElement(tag), attributes), content);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Content[]} content
 */
export function svg(tag, attributes, ...content) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(withAttributes(node, attributes), content);
}

/**
 * @param {Content} content
 * @param {() => void} action
 * @param {Record<string, string | number>} attributes
 */
export function button(content, action, attributes = {}) {
  const node = h("button", { type: "button", ...attributes }, content);
  node.addEventListener("click", action);
  return node;
}

/** @param {string} color */
export function swatch(color) {
  return h("span", { class: "swatch", style: `background:${color}` });
}

/** @param {Content[]} content */
export function note(...content) {
  return h("p", { class: "soft" }, content);
}

/** @param {[Content, Content][]} entries */
export function definitions(entries) {
  return h(
    "dl",
    {},
    entries.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );
}

/**
 * One of the style sheet's colours, for a canvas.
 * @param {string} name
 */
export function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export const CANVAS_FONT = "11px Inter, system-ui, sans-serif";

/**
 * Sizes and clears a canvas. Its context then counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshCanvas(canvas, width, height) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.cssText = `width:${width}px;height:${height}px`;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}
