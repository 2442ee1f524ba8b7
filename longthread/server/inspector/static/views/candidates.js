// What a context holds of history and memories, and the candidates that it left out.

import { el, fill } from "../dom.js";
import { count, matches, number, score } from "../format.js";
import { badge, empty, longList, option } from "../parts.js";
import { excerptOf, plain, quotation } from "../quotes.js";
import { verdict } from "./findings.js";
import { fateOf, finderName } from "./wording.js";

const PREVIEW_CHARS = 200;
const FIRST_PASSAGES = 6;
const LEADING_MEMORIES = 3;
const LEADING_TURNS = 2;

const messageKey = ({ user_id, session_id, message_id }) => JSON.stringify([user_id, session_id, message_id]);

/** Returns a function that finds the candidates which overlap a span, best first. Each gains its `rank`. */
function candidateFinder({ candidates }) {
  const byMessage = Map.groupBy(ranked(candidates), messageKey);
  return (span) =>
    (byMessage.get(messageKey(span)) ?? []).filter(({ start, end }) => start < span.end && span.start < end);
}

const ranked = (candidates) => candidates.map((each, at) => ({ ...each, rank: at + 1 }));

function scores({ rank, score: total, tokens, signals, found_by }) {
  const signal = ([name, value]) => el("span", {}, `${finderName(name)} `, el("b", {}, score(value)));
  const finders = found_by.map(finderName);
  const figures = el(
    "div.meta",
    {},
    el("span", { title: "Higher is better, within this context" }, "score ", el("b", {}, score(total))),
    el("span", { title: "Its turn when the room was filled: by worth per token" }, "rank ", el("b", {}, number(rank))),
    Object.entries(signals).map(signal),
  );
  return el("details.signals", {}, el("summary", {}, `Found by ${finders.join(", ")} · ${count(tokens, "token")}`), figures);
}

/** Adds the context's `memories`, and its `passages` best first. A recent turn leads if it matches as well as they do. */
export function arranged(explanation) {
  const { context, excerpts } = explanation;
  const entries = context.entries.map((entry, at) => ({ entry, excerpt: excerpts[at] }));
  const ofKind = (...kinds) => entries.filter(({ entry }) => kinds.includes(entry.kind));
  const recalled = ofKind("passage")
    .map(({ excerpt }, at) => ({ passage: context.passages[at], excerpt, fate: "kept" }))
    .sort((a, b) => b.passage.score - a.passage.score);
  // A bare reply can outscore the turn that it answers, but it would puzzle the reader at the top.
  const telling = recalled.slice(0, FIRST_PASSAGES / 2).findIndex(({ excerpt }) => excerpt.marks.length > 1);
  if (telling > 0 && !recalled[0].excerpt.marks.length) recalled.unshift(...recalled.splice(telling, 1));
  const matching = context.trace.candidates
    .filter(({ outcome, signals }) => outcome === "in_window" && signals.keyword)
    .sort((a, b) => b.signals.keyword - a.signals.keyword);
  const recent = [...Map.groupBy(matching, messageKey).values()].slice(0, LEADING_TURNS).flatMap(([passage]) =>
    ofKind("message")
      .filter(({ entry, excerpt }) => entry.message_id === passage.message_id && isAsGood(excerpt, recalled))
      .map(({ excerpt }) => ({ passage, excerpt, fate: "in_window" })),
  );
  const memories = ofKind("memory", "profile").map(({ excerpt }) => excerpt);
  return { ...explanation, passages: [...recent, ...recalled], memories };
}

const isAsGood = ({ marks, lacks }, [best]) => marks.length > 0 && (!best || lacks.length <= best.excerpt.lacks.length);

/** The memories that have the input's words lead, since they may be the answer. */
export function recalledPanel({ passages, memories, context: { trace } }) {
  const find = candidateFinder(trace);
  const draw = (found) => {
    if (found.fate !== "kept") return quotation(found, badge(fateOf(found.fate).label, "good"));
    const parts = find(found.passage).filter(({ outcome }) => outcome === "kept");
    const tokens = parts.reduce((sum, part) => sum + part.tokens, 0);
    return quotation(found, null, parts.length > 0 && scores({ ...parts[0], tokens }));
  };
  const best = memories.toSorted((a, b) => a.lacks.length - b.lacks.length);
  const leading = passages.length ? best.filter((each) => isAsGood(each, passages)).slice(0, LEADING_MEMORIES) : best;
  const others = best.filter((each) => !leading.includes(each));
  return [
    memoryList("From memories", leading),
    passages.length > 0 && longList(passages, draw, "ul.list", FIRST_PASSAGES),
    memoryList(leading.length ? "Other memories in this context" : "Memories in this context", others),
  ];
}

function memoryList(title, entries) {
  const list = longList(entries, (each) => el("li", {}, excerptOf(each)), "ul.entries", FIRST_PASSAGES);
  return entries.length > 0 && el("section.card.remembered", {}, el("h2", {}, title), list);
}

export function droppedPanel({ context: { trace }, fates }) {
  const judged = ranked(trace.candidates).map((each, at) => ({ ...each, fate: fates[at] }));
  const dropped = judged.filter(({ fate }) => fate !== "kept").sort((a, b) => b.score - a.score);
  if (!dropped.length) {
    return empty("Nothing was dropped", judged.length ? "Every candidate is in the context." : "There was no candidate.");
  }
  const draw = (each) => {
    const excerpt = plain([...each.text].length < PREVIEW_CHARS ? each.text : `${each.text}…`);
    return quotation({ passage: each, excerpt }, null, verdict(each.fate), scores(each));
  };
  const list = el("div");
  const update = () => {
    const isWanted = ({ fate, text, speaker }) => [fate, ""].includes(menu.value) && matches(filter.value, text, speaker);
    const shown = dropped.filter(isWanted);
    const none = () => empty("Nothing here matches", "“Missing something?” searches the whole history.");
    fill(list, shown.length ? longList(shown, draw) : none());
  };
  const reasons = [...Map.groupBy(dropped, ({ fate }) => fate)].map(([fate, those]) =>
    option(fate, `${fateOf(fate).label} (${number(those.length)})`),
  );
  const placeholder = "Filter by text or speaker";
  const filter = el("input.grow", { type: "search", placeholder, "aria-label": placeholder, oninput: update });
  const menu = el("select", { "aria-label": "Reason", onchange: update }, option("", "Any reason"), reasons);
  update();
  return [el("div.row", {}, filter, menu), list];
}
