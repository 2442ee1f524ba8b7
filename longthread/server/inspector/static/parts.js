// The pieces that several views are made of.

import { el, fill, stored } from "./dom.js";
import { moment, number, shorten } from "./format.js";

const BATCH = 50;
const FOLD_CHARS = 700;

export const button = (label, onclick, style = "", more = {}) =>
  el(`button${style}`, { type: "button", onclick, ...more }, label);
export const badge = (text, tone) => stored(`span.badge${tone ? `.${tone}` : ""}`, text);
export const time = (iso) => el("time", { datetime: iso, title: iso }, moment(iso));
export const field = (label, control, style = "") => el(`label.field${style}`, {}, el("span", {}, label), control);
export const notices = (texts) => texts.map((text) => stored("p.notice", text));
export const option = (value, label, chosen) => el("option", { value, selected: value === chosen }, label);

/** Badges for a record's project and metadata. */
export const labels = ({ project, metadata }) => [
  project ? badge(`in ${project}`) : null,
  Object.entries(metadata ?? {}).map(([key, value]) => badge(`${key}: ${shorten(JSON.stringify(value), 80)}`)),
];

export function heading(title, about, ...actions) {
  const words = el("div", {}, stored("h1", title), about && el("p.muted", {}, about));
  return el("div.heading", {}, words, el("div.row", {}, actions));
}

export function empty(title, advice, ...actions) {
  return el("div.empty", {}, el("h2", {}, title), el("p", {}, advice), el("div.row", {}, actions));
}

export function failure(error, retry) {
  const passing = !error.status || error.status === 429 || error.status >= 500;
  return el(
    "div.failure",
    { role: "alert" },
    stored("p", error.message),
    passing && retry && button("Try again", retry),
  );
}

/** A form that is handled here. `submit` gets its values by name. */
export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.currentTarget)));
  };
  return el(`form${selector}`, { onsubmit }, children);
}

const latestLoads = new WeakMap();

/** Fills `box` with what `make` resolves to, or with its error. Of overlapping loads, the last one started wins. */
export async function load(box, make) {
  const mine = {};
  latestLoads.set(box, mine);
  box.setAttribute("aria-busy", "true");
  if (!box.firstChild) fill(box, el("p.loading", {}, "Loading…"));
  let content;
  try {
    content = await make();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (error.status === undefined) reportError(error);
    content = failure(error, () => load(box, make));
  }
  if (latestLoads.get(box) !== mine) return;
  box.removeAttribute("aria-busy");
  fill(box, content);
}

export function loaded(make, selector = "div.stack") {
  const box = el(selector);
  load(box, make);
  return box;
}

/** A list that draws a batch at a time, so that thousands of items cost nothing until they are asked for. */
export function longList(items, draw, selector = "ul.list", first = BATCH) {
  const list = el(selector);
  const more = button("", () => focusOn(add()), ".more");
  let drawn = 0;
  function add() {
    const rows = items.slice(drawn, drawn + (drawn ? BATCH : first)).map((item) => draw(item));
    list.append(...rows);
    drawn += rows.length;
    const left = items.length - drawn;
    more.hidden = !left;
    more.textContent = `Show more (${number(left)} left)`;
    return rows[0];
  }
  add();
  return el("div", {}, list, more);
}

export function focusOn(element, options) {
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/** Stored text of any length, of which only the start is drawn at first. */
export function folded(text, selector = "p.text") {
  const short = shorten(text, FOLD_CHARS);
  const body = stored(selector, short);
  if (short === text) return body;
  let open = false;
  const toggle = button(
    "Show all",
    () => {
      open = !open;
      body.textContent = open ? text : short;
      toggle.textContent = open ? "Show less" : "Show all";
    },
    ".plain",
  );
  return el("div", {}, body, toggle);
}

/** `panels` maps a name to {label, draw}. Each is drawn when it is first chosen. */
export function tabs(panels, chosen, onChoose) {
  const names = Object.keys(panels);
  const drawn = {};
  const panel = el("div.stack", { role: "tabpanel" });
  const buttons = names.map((name) =>
    button(panels[name].label, () => pick(name), "", { role: "tab", id: `tab-${name}` }),
  );
  function show(name) {
    buttons.forEach((each, at) => {
      each.setAttribute("aria-selected", names[at] === name);
      each.tabIndex = names[at] === name ? 0 : -1;
    });
    panel.setAttribute("aria-labelledby", `tab-${name}`);
    fill(panel, (drawn[name] ??= panels[name].draw()));
  }
  function pick(name) {
    show(name);
    onChoose(name);
  }
  function onkeydown(event) {
    const at = buttons.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    buttons.at(to % names.length).focus();
    pick(names.at(to % names.length));
  }
  show(names.includes(chosen) ? chosen : names[0]);
  return el("div.stack", {}, el("div.tabs", { role: "tablist", onkeydown }, buttons), panel);
}

/** A list of [name, value] pairs. One without a value is left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value && value.length !== 0);
  return el(
    "dl.facts",
    {},
    given.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}
