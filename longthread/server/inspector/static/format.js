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
