// How the budget was spent, and how the input was read.

import { el, stored } from "../dom.js";
import { moment, number } from "../format.js";
import { link } from "../links.js";
import { badge, facts } from "../parts.js";
import { planName, sectionName } from "./wording.js";

const colour = (name) => ({ "--colour": `var(--section-${name}, var(--faint))` });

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
    el(
      size ? "li" : "li.none",
      {},
      el("span.swatch", colour(name)),
      sectionName(name),
      el("span.figure", {}, number(size)),
    );
  const spent = Object.entries(trace.milliseconds);
  const stages = spent.map(([stage, taken]) => `${stage} ${taken.toFixed(1)} ms`).join("\n");
  const taken = Math.round(spent.reduce((sum, [, each]) => sum + each, 0));
  const total = el("h2.total", {}, el("strong", {}, number(tokens)), ` of ${number(budget)} tokens`);
  return el(
    "section.card.stack",
    {},
    el("div.spread", {}, total, el("span.meta", { title: stages }, `${number(taken)} ms`)),
    bar,
    el("ul.legend", {}, Object.entries(sections).map(entry)),
  );
}

export function readingCard({ route, rewrite }) {
  const offered = Object.entries(route.shares)
    .filter(([, size]) => size)
    .sort(([, a], [, b]) => b - a);
  const entity = (name) => el("a.badge", { href: link("graph", { entity: name }) }, stored("span", name));
  const share = ([name, size]) =>
    el("span.share", {}, el("span.swatch", colour(name)), `${sectionName(name)} ${number(size)}`);
  const chips = (items, draw) => items.length && el("div.chips", {}, items.map(draw));
  return el(
    "section.card",
    { "aria-label": "Route and rewrites" },
    facts([
      ["Route", [el("strong", {}, planName(route.plan)), `, because ${route.reason}`]],
      ["Offered", chips(offered, share)],
      ["Searched for", rewrite.queries.map((query) => stored("p.query", query))],
      ["Follows up", rewrite.subject && stored("span", rewrite.subject)],
      ["Dates", rewrite.periods.map(({ start, end }) => el("p", {}, `${moment(start)} to ${moment(end)}`))],
      ["Speakers", chips(rewrite.speakers, (name) => badge(name))],
      ["Names", chips(rewrite.entities, entity)],
    ]),
  );
}
