// Numbers, dates and short texts.

const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

export const number = (value) => value.toLocaleString("en");
export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;
export const moment = (iso) => MOMENT.format(new Date(iso));
export const day = (iso) => DAY.format(new Date(iso));
export const days = (from, to) => DAY.formatRange(...[new Date(from), new Date(to)].sort((a, b) => a - b));
export const score = (value) => value.toFixed(2).replace("-", "−");

export function bytes(size) {
  const step = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** step).toFixed(step ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][step]}`;
}

export function shorten(text, most) {
  const characters = [...text.slice(0, 2 * most + 1)];
  return characters.length > most ? `${characters.slice(0, most).join("")}…` : text;
}

/** Whether any of the texts holds what was typed into a filter. */
export function matches(typed, ...texts) {
  const wanted = typed.trim().toLowerCase();
  return texts.some((text) => text?.toLowerCase().includes(wanted));
}

/** “a”, “b” and “c” */
export function inQuotes(words, joiner) {
  const quoted = words.map((word) => `“${word}”`);
  return quoted.length > 1 ? `${quoted.slice(0, -1).join(", ")} ${joiner} ${quoted.at(-1)}` : quoted.join("");
}

/** JSON with the characters beyond ASCII written as themselves. */
export function unescaped(text) {
  const spelt = (whole, code) => (code ? String.fromCharCode(parseInt(code, 16)) : whole);
  return text.replace(/\\\\|\\u(?!00[0-7])([0-9a-fA-F]{4})/g, spelt);
}

/** A time as a date field shows it, in the browser's zone. */
export function localTime(iso) {
  const at = new Date(iso);
  return iso && !isNaN(at) ? new Date(at - at.getTimezoneOffset() * 60_000).toISOString().slice(0, 16) : "";
}

/** A date field's value with the browser's offset at that time, which decides when "yesterday" was. */
export function withOffset(local) {
  const minutes = -new Date(local).getTimezoneOffset();
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  return local && `${local}${minutes < 0 ? "-" : "+"}${two(Math.abs(minutes) / 60)}:${two(Math.abs(minutes) % 60)}`;
}
