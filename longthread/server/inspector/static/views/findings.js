// What a search found. Things that have all its words come first, and what is merely nearest is set apart.

import { el, fill, stored } from "../dom.js";
import { count, day, inQuotes } from "../format.js";
import { here, link } from "../links.js";
import { badge, button, focusOn, labels, longList, notices } from "../parts.js";
import { excerptOf, quotation } from "../quotes.js";
import { fateOf } from "./wording.js";

const RESULTS = 50;
const TABS = { replaced: "past", retired: "past", expired: "past", hidden: "hidden" };

export const search = (api, query, only) => api.ask(["findings"], { query, ...only, limit: RESULTS });

export function verdict(fate, ofMemory = false, steps = null) {
  const { label, tone, reason } = fateOf(fate, ofMemory);
  return el("p.verdict", {}, badge(label, tone), reason, steps && el("span.steps", {}, steps));
}

/** The fate of a near miss is given only on request, or it would pass for that of the thing sought. */
function fateWhenAsked(...told) {
  const asking = button("What became of this one?", () => focusOn(fill(box, verdict(...told))), ".plain");
  const box = el("div", {}, asking);
  return box;
}

function findingRow(found, nextSteps) {
  const { memory, excerpt, fate, user_id: user } = found;
  const lacking = excerpt.lacks.length > 0 && stored("p.meta", `Does not say ${inQuotes(excerpt.lacks, "or")}.`);
  const below = [lacking, fate && (lacking ? fateWhenAsked : verdict)(fate, Boolean(memory), nextSteps?.(found))];
  if (!memory) return quotation(found, null, below);
  const { key, agent_id, project, status } = memory;
  const isElsewhere = project && here().params.project;
  const href = link("memories", { user, key, agent: agent_id, tab: TABS[status], ...(isElsewhere && { project }) });
  const about = el(
    "div.meta",
    {},
    el("a.place", { href }, "Memory"),
    el("span", {}, day(memory.valid_from)),
    user !== here().params.user && badge(`shared by ${user}`, "warn"),
    !fate && status !== "current" && badge(fateOf(status).label, "warn"),
    labels(memory),
  );
  return el("li.passage", {}, about, excerptOf(excerpt), below);
}

function absence({ words, absent, notices: doubts }, where) {
  if (!words.length) return ["These words are too common to search for", "Add a name, a thing or a number."];
  const nowhere = `${inQuotes(absent, "and")} ${absent.length === 1 ? "is" : "are"} nowhere in ${where}`;
  const advice = "It may have been put in other words, stored for another user, or deleted.";
  if (doubts.length) return ["Nothing was found with all of these words", "The search was not complete."];
  return absent.length ? [nowhere, advice] : ["Nothing was found with all of these words", `Each occurs in ${where}.`];
}

/** `where` says what was searched. `nextSteps` gives the links that go with a finding's fate. */
export function findings(found, where, nextSteps) {
  const row = (each) => findingRow(each, nextSteps);
  const all = [...found.memories, ...found.passages];
  const hasAll = ({ excerpt }) => found.words.length > 0 && !excerpt.lacks.length;
  const matches = all.filter(hasAll);
  const nearest = all.filter((each) => !hasAll(each)).sort((a, b) => a.excerpt.lacks.length - b.excerpt.lacks.length);
  const ontoggle = ({ target }) => target.childElementCount === 1 && target.append(longList(nearest, row));
  const label = `${count(nearest.length, "other result")}, near in wording or meaning`;
  const [title, advice] = absence(found, where);
  return [
    notices(found.notices),
    matches.length ? longList(matches, row) : el("div.card.absent", {}, stored("h2", title), el("p.muted", {}, advice)),
    nearest.length > 0 && el("details.nearest", { ontoggle }, el("summary", {}, label)),
  ];
}
