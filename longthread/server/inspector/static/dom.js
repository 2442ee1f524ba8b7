// Builds elements. A string child becomes a text node, so stored text is never read as markup.

const SVG = "http://www.w3.org/2000/svg";
const HAN = /\p{Script=Han}/u;
const KANA = /[\p{Script=Hiragana}\p{Script=Katakana}]/u;

const absent = (value) => value === null || value === undefined || value === false;

function build(element, classes, attributes, children) {
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (absent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** el("a.quiet", {href}, "text"). `onclick` adds a listener and `--name` sets a CSS variable. */
export function el(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, children);
}

export function svg(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, attributes, children);
}

/** Replaces an element's children. Lists are flattened; null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => !absent(child)));
  return element;
}

/** Chinese and Japanese draw the same characters differently, and a browser that is not told will guess. */
export function languageOf(text) {
  return KANA.test(text) ? "ja" : HAN.test(text) ? "zh" : null;
}

/** An element for stored text. Its writing direction cannot leak into what stands beside it. */
export function stored(selector, text, ...children) {
  return el(selector, { lang: languageOf(text), dir: "auto" }, children.length ? children : text);
}
