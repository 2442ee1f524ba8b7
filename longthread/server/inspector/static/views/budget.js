// What a context came to, how its budget was spent, and how the input was read.

import { el, stored } from "../dom.js";
import { count, moment, number } from "../format.js";
import { link } from "../links.js";
import { badge, facts } from "../parts.js";
import { planName, sectionName } from "./wording.js";

const colour = (name) => ({ "--colour": `var(--section-${name}, var(--faint))` });

function whyNothing({ context: { trace }, passages, memories, fates }) {
  if (memories.some(({ marks }) => marks.length) || (memories.length && !passages.length)) {
    const why = fates.includes("out_of_budget") ? "The budget left no room for passages." : "No passage had to be quoted.";
    return [`Recalled ${count(memories.length, "memory", "memories")}`, why];
  }
  if (trace.route.plan === "acknowledge") return ["Nothing was needed", "The input is only thanks or a greeting."];
  if (fates.includes("out_of_budget")) return ["Nothing could be recalled", "The budget left no room. Raise it."];
  if (passages.length) return ["Nothing had to be recalled", "The best match is in the recent turns."];
  if (fates.includes("in_window")) return ["Nothing more was needed", "The model has the session's recent turns."];
  if (fates.length) return ["Nothing was needed from the history", "No earlier message bears on this input."];
  return ["Nothing was recalled", "No search found anything for this input."];
}

/** What came, and what that saved. */
export function outcome(explanation) {
  const { context, memories, history_tokens: whole } = explanation;
  const { passages, tokens, budget, project } = context;
  const remembered = memories.length ? count(memories.length, "memory", "memories") : "";
  const [title, why] = passages.length
    ? [`Recalled ${count(passages.length, "passage")}${remembered && ` and ${remembered}`}`]
    : whyNothing(explanation);
  const starved = !passages.length && explanation.fates.includes("out_of_budget");
  const share = Math.min(99, Math.round((100 * (whole - tokens)) / whole));
  const saving =
    whole > tokens
      ? `, which saves ${number(whole - tokens)} (${share}%) on sending the whole history`
      : `, which leaves ${number(budget - tokens)} of the budget unused`;
  const about = `${why ?? ""} The context takes ${count(tokens, "token")}${starved ? "" : saving}.`;
  const top = el("div.row", {}, el("h2", {}, title), project && badge(`in ${project}`));
  return el("div.outcome", { role: "status" }, top, el("p.muted", {}, about));
}

export function budgetCard({ sections, tokens, budget, trace }) {
  const used = Object.entries(sections).filter(([, size]) => size);
  const described = ([name, size]) => `${sectionName(name)}: ${number(size)}`;
  const bar = el(
    "div.bar",
    { role: "img", "aria-label": `Tokens by section. ${used.map(described).join(", ")}` },
    used.map(([name, size]) => el("span", { ...colour(name), "--size": size, title: described([name, size]) })),
    tokens < budget && el("span.unused", { "--size": budget - tokens, title: `Unused: ${number(budget - tokens)}` }),
  );
  const entry = ([name, size]) =>
    el("li", {}, el("span.swatch", colour(name)), sectionName(name), el("span.figure", {}, number(size)));
  const spent = Object.entries(trace.milliseconds);
  const stages = spent.map(([stage, taken]) => `${stage} ${taken.toFixed(1)} ms`).join("\n");
  const taken = Math.round(spent.reduce((sum, [, each]) => sum + each, 0));
  const total = el("h2.total", {}, el("strong", {}, number(tokens)), ` of ${number(budget)} tokens`);
  return el(
    "section.card.stack",
    {},
    el("div.spread", {}, total, el("span.meta", { title: stages }, `${number(taken)} ms`)),
    bar,
    el("ul.legend", {}, used.map(entry)),
  );
}

export function readingCard({ route, rewrite }) {
  const offered = Object.entries(route.shares)
    .filter(([, size]) => size)
    .sort(([, a], [, b]) => b - a);
  const asked = rewrite.queries.join(" ");
  const asWritten = (name) => {
    const at = asked.toLowerCase().indexOf(name);
    const found = asked.slice(at, at + name.length);
    return at >= 0 && found.toLowerCase() === name ? found : name;
  };
  const entity = (name) => el("a.badge", { href: link("graph", { entity: name }) }, stored("span", asWritten(name)));
  const share = ([name, size]) =>
    el("span.share", {}, el("span.swatch", colour(name)), `${sectionName(name)} ${number(size)}`);
  const chips = (items, draw) => items.length && el("div.chips", {}, items.map(draw));
  return el(
    "section.card.reading",
    { "aria-label": "How the input was read" },
    facts([
      ["Plan", [el("strong", {}, planName(route.plan)), `, because ${route.reason}`]],
      ["Room offered", chips(offered, share)],
      ["Searched for", rewrite.queries.map((query) => stored("p.query", query))],
      ["Follows up", rewrite.subject && stored("span", rewrite.subject)],
      ["Dates", rewrite.periods.map(({ start, end }) => el("p", {}, `${moment(start)} to ${moment(end)}`))],
      ["Speakers", chips(rewrite.speakers, (name) => badge(name))],
      ["Names", chips(rewrite.entities, entity)],
    ]),
  );
}
