// How a memory is shown, whether or not it still holds.

import { el, stored } from "../dom.js";
import { matches, unescaped } from "../format.js";
import { placeOf } from "../links.js";
import { badge, folded, labels } from "../parts.js";
import { projects } from "../projects.js";
import { sessionName } from "../titles.js";

export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export const hasWords = ({ key, value, kind, source }, typed) => matches(typed, source ? null : key, valueText(value), kind);

/** Tells a memory from those of other agents and projects with the same key. */
export const identityOf = ({ key, agent_id, project }) => JSON.stringify([key, agent_id, project]);

/** A learnt memory's key is a hash, which tells the reader nothing. */
export const nameOf = ({ key, source }) => !source && stored("strong.key", key);

export const sourceLink = (source) =>
  source && el("a.source", { href: placeOf(source) }, "said in “", sessionName(source.session_id), "”");

export const valueOf = ({ value }) =>
  typeof value === "string" && !/^\s*[{["]/.test(value)
    ? folded(value)
    : folded(unescaped(valueText(value)), typeof value === "string" ? "p.text" : "p.text.code");

/** On whose word it stands. */
export function standingOf({ origin, source }) {
  if (origin === "written") return source ? badge("confirmed", "good") : badge("written");
  return badge(origin === "llm" ? "learnt by the LLM" : "learnt");
}

/** Where it holds, and who sees it. */
export const scopeOf = (memory) => [
  memory.agent_id && badge(`private to ${memory.agent_id}`, "warn"),
  labels(memory),
  !memory.project && projects.length > 0 && el("span", {}, "all projects"),
];
