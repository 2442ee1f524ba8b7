// The entity graph: the commonest names, and the neighbourhood of one.

import { el, languageOf, stored, svg } from "../dom.js";
import { orNull } from "../errors.js";
import { count, number, shorten } from "../format.js";
import { link, note } from "../links.js";
import { empty, field, heading, load, loaded, longList } from "../parts.js";
import { quotation } from "../quotes.js";
import { findings, search } from "./findings.js";

const TYPING_MILLISECONDS = 200;
const [WIDTH, HEIGHT] = [760, 400];
const MARGIN = 40;
const LABEL_CHARS = 22;

/** Paths differ at their ends. */
const brief = (name) => shorten(name.length > LABEL_CHARS ? name.replace(/^.+\/(?=.)/, "…/") : name, LABEL_CHARS);

export async function graphView({ params, api, signal }) {
  const top = heading(
    "Graph",
    "The people, places and things that the history names. Names are linked by the passages they share.",
  );
  const named = async (containing) => (await api.get(["entities"], { containing, project: params.project })).entities;
  const entities = await named(params.q);
  const chosen = params.entity ?? entities[0]?.name;
  if (!chosen && !params.q)
    return [top, empty("No names yet", "They are picked out of messages while these are indexed.")];

  const list = el("div.names", {}, nameList(entities, chosen, params.q));
  let timer;
  const oninput = ({ target: { value } }) => {
    note({ q: value });
    clearTimeout(timer);
    timer = setTimeout(
      () => signal.aborted || load(list, async () => nameList(await named(value), chosen, value)),
      TYPING_MILLISECONDS,
    );
  };
  const finder = el(
    "div.stack.tight",
    {},
    field("Find a name", el("input", { type: "search", maxlength: 256, value: params.q, oninput })),
    list,
  );
  return [top, el("div.graph", {}, finder, chosen && loaded(() => neighbourhood(api, chosen, params.project)))];
}

function nameList(entities, chosen, q) {
  const row = ({ name, label, mentions }) => {
    const attributes = {
      id: `name-${name}`,
      title: label,
      href: link("graph", { entity: name, q }),
      "aria-current": name === chosen && "true",
    };
    return el("li.linked", {}, el("a.spread", attributes, stored("span", brief(label)), el("span.meta", {}, number(mentions))));
  };
  return entities.length ? el("ul.list", {}, entities.map(row)) : el("p.muted", {}, "No name has those letters.");
}

/** A link may bring a word that the graph does not hold. It is searched for instead. */
async function neighbourhood(api, name, project) {
  const entity = await api.get(["entities", name], { project }).catch(orNull);
  if (!entity) {
    const about = stored("p.muted", `“${name}” is not among the graph's names, so the history was searched for it.`);
    return [about, findings(await search(api, name, { project }), "this user's history or memories")];
  }
  const { mentions, neighbours, latest } = entity;
  const chip = ({ name, label }) => el("a.badge", { href: link("graph", { entity: name }) }, stored("span", label));
  const about = el("span.meta", {}, `in ${count(mentions, "passage")}`);
  const beside = el("div.chips.beside", {}, el("span.meta", {}, "Mentioned with"), neighbours.map(chip));
  const picture = neighbours.length
    ? [star(entity), beside]
    : el("p.muted", {}, "No other name is mentioned together with it.");
  return [
    el("section.card.stack.tight", {}, el("div.spread", {}, stored("h2", entity.label), about), picture),
    el("h2", {}, "Latest mentions"),
    longList(latest, (each) => quotation(each)),
  ];
}

/** The entity in the middle and its neighbours around it. The more passages they share, the heavier the line. */
function star({ label: name, neighbours }) {
  const [middleX, middleY] = [WIDTH / 2, HEIGHT / 2];
  const placed = neighbours.map((each, at) => {
    const angle = (2 * Math.PI * at) / neighbours.length;
    const [across, down] = [Math.cos(angle), Math.sin(angle)];
    const weight = Math.sqrt(each.mentions / Math.max(neighbours[0].mentions, 4));
    return { ...each, across, down, weight, x: middleX + 185 * across, y: middleY + 160 * down };
  });
  const edge = ({ x, y, weight }) =>
    svg("line", { x1: middleX, y1: middleY, x2: x, y2: y, "stroke-width": 0.5 + 3 * weight });
  const text = (words, attributes, after) =>
    svg("text", { lang: languageOf(words), ...attributes }, brief(words), after);
  const node = ({ name: entity, label: other, mentions, x, y, across, down, weight }) => {
    const anchor = Math.abs(across) < 0.15 ? "middle" : across > 0 ? "start" : "end";
    const label = { x: x + 17 * across, y: y + (anchor === "middle" ? 24 : 12) * down, "text-anchor": anchor };
    const described = `${other}: ${count(mentions, "shared passage")}`;
    return svg(
      "a",
      { href: link("graph", { entity }), "aria-label": described },
      svg("title", {}, described),
      svg("circle", { cx: x, cy: y, r: 4 + 6 * weight }),
      text(other, label, svg("tspan", { dx: 5 }, number(mentions))),
    );
  };
  const width = Math.min(230, 36 + [...brief(name)].length * (languageOf(name) ? 15 : 8.5));
  const centre = svg(
    "g.centre",
    {},
    svg("rect", { x: middleX - width / 2, y: middleY - 17, width, height: 34, rx: 17 }),
    text(name, { x: middleX, y: middleY, "text-anchor": "middle" }),
  );
  const heights = [middleY, ...placed.map(({ y }) => y)];
  const [top, bottom] = [Math.min(...heights) - MARGIN, Math.max(...heights) + MARGIN];
  const attributes = {
    viewBox: `0 ${top} ${WIDTH} ${bottom - top}`,
    role: "group",
    "aria-label": "Names mentioned together with it",
  };
  return el("div.star", {}, svg("svg", attributes, placed.map(edge), centre, placed.map(node)));
}
