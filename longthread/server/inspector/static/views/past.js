// Memories that no longer hold and subjects that the user asked to have forgotten, each with a way back.

import { grant, parseExactly } from "../api.js";
import { dialog, toast } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { count, day, matches, shorten } from "../format.js";
import { placeOf, refresh } from "../links.js";
import { badge, button, empty, folded, labels, longList } from "../parts.js";
import { sessionName } from "../titles.js";
import { bringBack, valueText } from "./memory_changes.js";
import { nameOf, sourceLink, valueOf } from "./memory_parts.js";
import { fateOf } from "./wording.js";

const MOST_LISTED = 200;
const CAUSES = { retired: "Retired by a later statement", replaced: "Replaced by" };

const wayBack = (act) => !grant.read_only && button("Bring back", act, ".quiet");

export async function pastPanel(api, { agent, project, q }) {
  const { ended } = await api.get(["past"], { agent_id: agent, project, containing: q }, parseExactly);
  if (!ended.length) return empty(q ? "None matches" : "None so far", "A memory comes here once it is replaced, retired or has expired.");
  const some = ended.length === MOST_LISTED && el("p.muted", {}, `The latest ${ended.length} are listed. Filter to find the others.`);
  return [el("h2", {}, count(ended.length, "memory", "memories")), some, longList(ended, (each) => endedRow(api, each))];
}

function endedRow(api, { memory, by }) {
  const standing = memory.status;
  const held = el("span", {}, `held from ${day(memory.valid_from)} to ${day(memory.valid_to ?? memory.expires_at)}`);
  const owner = memory.agent_id && badge(`private to ${memory.agent_id}`, "warn");
  const about = el("div.meta", {}, badge(fateOf(standing).label, "warn"), owner, labels(memory), held, sourceLink(memory.source));
  const cause = by && el("div.cause", {}, el("div.meta", {}, el("span", {}, CAUSES[standing]), sourceLink(by.source)), valueOf(by));
  const back = wayBack(async () => (await bringBack(api, memory)) && refresh());
  return el("li.memory", {}, el("div.spread.top", {}, el("div.grow", {}, nameOf(memory), valueOf(memory)), back), about, cause);
}

export async function forgottenPanel(api, { q = "" }) {
  const { hidden } = await api.get(["hidden"]);
  const texts = ({ request, passages, memories }) => [
    request?.text,
    ...passages.map(({ text }) => text),
    ...memories.flatMap(({ key, value }) => [key, valueText(value)]),
  ];
  const found = hidden.filter((each) => matches(q, ...texts(each))).reverse();
  const about = "When the user asks in a chat to have something forgotten, it is hidden from the model but not erased.";
  if (!found.length) return empty(q ? "None matches" : "None so far", about);
  return [el("p.muted", {}, about), longList(found, (each) => requestRow(api, each))];
}

function requestRow(api, { id, asked_at, request, passages: all, memories }) {
  const isRequest = (each) => each.session_id === request?.session_id && each.message_id === request.message_id;
  const passages = all.filter((each) => !isRequest(each) || !request.text.includes(each.text));
  const place = (words) => el("a", { href: placeOf(words) }, "said in ", sessionName(words.session_id));
  const asked = request ? folded(request.text) : el("p.muted", {}, "The message that asked for this has been deleted.");
  const unquoted = memories.filter(({ value }) => !passages.some(({ text }) => text.includes(valueText(value))));
  const things = [
    ...passages.map((each) => () => el("li", {}, folded(each.text), el("div.meta", {}, place(each)))),
    ...unquoted.map((each) => () => el("li", {}, nameOf(each), valueOf(each))),
  ];
  const hides = `hides ${count(passages.length, "passage")} and ${count(memories.length, "memory", "memories")}`;
  const about = el("div.meta", {}, el("span", {}, day(asked_at)), request && place(request), el("span", {}, hides));
  async function undo() {
    const body = [
      request && stored("blockquote.text", shorten(request.text, 200)),
      el("p.muted", {}, "The user's request is undone. What it hid can reach the model again."),
    ];
    const act = () => api.write("DELETE", ["hidden", id]);
    if (!(await dialog({ title: "Bring this back?", body, verb: "Bring back", act }))) return;
    toast("It is back.");
    refresh();
  }
  const top = el("div.spread.top", {}, el("div.grow", {}, asked), wayBack(undo));
  return el("li.memory", {}, top, about, things.length > 0 && longList(things, (draw) => draw(), "ol.timeline", 5));
}
