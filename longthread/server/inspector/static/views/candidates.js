// The passages that were recalled and the candidates that were not, with their scores.

import { el, fill } from "../dom.js";
import { count, matches, number, score } from "../format.js";
import { badge, empty, longList, option, passage } from "../parts.js";
import { finderName, outcomeOf } from "./wording.js";

const PREVIEW_CHARS = 200;

const messageKey = ({ user_id, session_id, message_id }) => JSON.stringify([user_id, session_id, message_id]);

/** Returns a function that finds the candidates which overlap a span, best first. Each gains its `rank`. */
export function candidateFinder({ candidates }) {
  const byMessage = Map.groupBy(ranked(candidates), messageKey);
  return (span) =>
    (byMessage.get(messageKey(span)) ?? []).filter(({ start, end }) => start < span.end && span.start < end);
}

const ranked = (candidates) => candidates.map((each, at) => ({ ...each, rank: at + 1 }));

export function scores({ rank, tokens, signals, found_by }) {
  const signal = ([name, value]) =>
    el("span", { title: `The raw ${name} score` }, `${finderName(name)} `, el("b", {}, score(value)));
  return el(
    "div.meta.signals",
    {},
    el("span", { title: "Its turn when the room was filled: by worth per token" }, "rank ", el("b", {}, number(rank))),
    Object.entries(signals).map(signal),
    el("span", {}, count(tokens, "token")),
    el("span", {}, `found by ${found_by.map(finderName).join(", ")}`),
  );
}

export function verdict({ label, tone, reason }) {
  return el("p.verdict", {}, badge(label, tone), reason);
}

/** Returns a function that draws a score, with a bar for its place between the lowest and the highest. */
function gauge(candidates) {
  const low = candidates.reduce((least, each) => Math.min(least, each.score), Infinity);
  const high = candidates.reduce((most, each) => Math.max(most, each.score), -Infinity);
  return (value) => {
    const bar = el("span.gauge", { "--share": high > low ? (value - low) / (high - low) : 1 });
    return el("span.score", { title: "Score. Higher is better, within this context." }, bar, score(value));
  };
}

/** A list under a text filter and a menu. `arrange` applies the menu's choice. */
function filtered(items, label, choices, arrange, draw) {
  const list = el("div");
  const update = () => {
    const found = items.filter((each) => matches(filter.value, each.text, each.speaker, each.session_id));
    const shown = arrange(found, menu.value);
    const none = () => empty("Nothing here matches", "“Missing something?” searches the whole history.");
    fill(list, shown.length ? longList(shown, draw) : none());
  };
  const placeholder = "Filter by text, speaker or session";
  const filter = el("input.grow", { type: "search", placeholder, "aria-label": placeholder, oninput: update });
  const menu = el("select", { "aria-label": label, onchange: update }, choices);
  update();
  return [el("div.row", {}, filter, menu), list];
}

export function recalledPanel({ passages, trace }) {
  if (!passages.length) return empty("Nothing was recalled", whyNothing(trace));
  const [find, drawScore] = [candidateFinder(trace), gauge(trace.candidates)];
  const draw = (each) => {
    const parts = find(each).filter(({ outcome }) => outcome === "kept");
    const tokens = parts.reduce((sum, part) => sum + part.tokens, 0);
    return passage(each, drawScore(each.score), parts.length > 0 && scores({ ...parts[0], tokens }));
  };
  const orders = [option("best", "Best first"), option("time", "As in the prompt")];
  const arrange = (found, order) => (order === "best" ? found.toSorted((a, b) => b.score - a.score) : found);
  return filtered(passages, "Order", orders, arrange, draw);
}

export function whyNothing({ route, candidates }) {
  if (route.plan === "acknowledge") return `History was given no room, because ${route.reason}.`;
  if (!candidates.length) return "No search found anything in this user's history.";
  return "Every candidate is in the recent turns already, is not worth its tokens, or found no room. “Dropped” gives the reason for each.";
}

export function droppedPanel({ trace }) {
  const dropped = ranked(trace.candidates).filter(({ outcome }) => outcome !== "kept");
  if (!dropped.length) {
    return empty(
      "Nothing was dropped",
      trace.candidates.length ? "Every candidate is in the context." : whyNothing(trace),
    );
  }
  const drawScore = gauge(trace.candidates);
  const draw = (each) => {
    const text = [...each.text].length < PREVIEW_CHARS ? each.text : `${each.text}…`;
    return passage({ ...each, text }, drawScore(each.score), verdict(outcomeOf(each.outcome)), scores(each));
  };
  const reasons = [...Map.groupBy(dropped, ({ outcome }) => outcome)].map(([outcome, those]) =>
    option(outcome, `${outcomeOf(outcome).label} (${number(those.length)})`),
  );
  const arrange = (found, outcome) => found.filter((each) => !outcome || each.outcome === outcome);
  return filtered(
    dropped.toSorted((a, b) => b.score - a.score),
    "Reason",
    [option("", "Any reason"), reasons],
    arrange,
    draw,
  );
}
