// Memories that no longer hold, and what the user asked to have forgotten. Each can be brought back or deleted.

import { everything, grant, parseExactly } from "../api.js";
import { dialog, toast } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { day, matches, shorten } from "../format.js";
import { badge, button, empty, folded, longList } from "../parts.js";
import { bringBack, deleteMemory } from "./memory_changes.js";
import { hasWords, identityOf, nameOf, scopeOf, sourceLink, valueOf, valueText } from "./memory_parts.js";
import { deleteMessage } from "./message_changes.js";

const CAUSES = { retired: "Retired by a later statement", replaced: "Replaced by", corrected: "Corrected to" };

/** Each action is a label and a function that resolves to whether the list should be read again. */
function rowOf(attributes, changed, [words, about], actions, below) {
  const make = ([label, change]) =>
    button(label, async () => (await change()) && changed(row), label.startsWith("Delete") ? ".quiet.risky" : ".quiet");
  const buttons = !grant.read_only && el("div.row.close", {}, actions.filter(Boolean).map(make));
  const row = el("li.memory", attributes, el("div.grow", {}, words), el("div.meta", {}, about), buttons, below);
  return row;
}

/** The last to end comes first, each with what ended it. A value that was stored twice, as by a pin, counts once. */
function endedAmong(all) {
  const values = all.toSorted((a, b) => Date.parse(a.valid_from) - Date.parse(b.valid_from));
  const began = Map.groupBy(values, (each) => JSON.stringify([each.key, each.valid_from]));
  const cause = (memory) =>
    began
      .get(JSON.stringify([memory.retired_by ?? memory.key, memory.valid_to]))
      ?.findLast((each) => memory.retired_by || identityOf(each) === identityOf(memory));
  const end = (each) => Date.parse(each.valid_to ?? each.expires_at);
  return [...new Map(values.map((each) => [identityOf(each) + valueText(each.value), each])).values()]
    .filter(({ status }) => ["replaced", "retired", "expired"].includes(status))
    .sort((a, b) => end(b) - end(a))
    .map((memory) => ({ memory, by: cause(memory) }));
}

export async function pastPanel(api, { agent, project, q, key }, changed) {
  const { memories } = await api.get(["past"], { agent_id: agent, project }, parseExactly);
  const ended = endedAmong(memories).filter(({ memory }) => hasWords(memory, q));
  const about = "A memory comes here once it is corrected, replaced or retired, or has expired.";
  if (!ended.length) return empty(q ? "None matches" : "None so far", about);
  const row = ({ memory, by }) => {
    const { status, valid_from, valid_to, expires_at } = memory;
    const standing = status === "replaced" && valid_to === valid_from ? "corrected" : status;
    const held = standing === "corrected" ? day(valid_from) : `${day(valid_from)} to ${day(valid_to ?? expires_at)}`;
    const facts = [badge(standing, "warn"), scopeOf(memory), el("span", {}, held), sourceLink(memory.source)];
    const cause = by && el("div.cause", {}, el("div.meta", {}, el("span", {}, CAUSES[standing]), status === "retired" && sourceLink(by.source)), valueOf(by));
    const actions = [["Bring back", () => bringBack(api, memory)], status !== "replaced" && ["Delete", () => deleteMemory(api, memory)]];
    const attributes = { "data-memory": identityOf(memory), "data-focus": memory.key === key && "center" };
    return rowOf(attributes, changed, [[nameOf(memory), valueOf(memory)], facts], actions, cause);
  };
  return [el("p.muted", {}, about), longList(ended, row)];
}

/** The requests that were made in sight of a project or that hide something there, each with only those things. */
async function requestsIn(api, project) {
  const { hidden } = await api.get(["hidden"], {}, parseExactly);
  if (!project) return hidden;
  const isSeen = (each) => [null, project].includes(each.project);
  const seen = new Set((await everything(api, "sessions")).filter(isSeen).map(({ id }) => id));
  const isSaidHere = (words) => seen.has(words?.session_id);
  return hidden
    .map((each) => ({ ...each, passages: each.passages.filter(isSaidHere), memories: each.memories.filter(isSeen) }))
    .filter(({ request, passages, memories }) => isSaidHere(request) || passages.length || memories.length);
}

export async function hiddenPanel(api, { project, q }, changed) {
  const hidden = await requestsIn(api, project);
  const texts = ({ request, passages, memories }) => [
    request?.text ?? "",
    ...passages.map(({ text }) => text),
    ...memories.flatMap(({ key, value }) => [key, valueText(value)]),
  ];
  const found = hidden.filter((each) => matches(q, ...texts(each))).reverse();
  const about = "When the user asks in a chat to have something forgotten, it is hidden from the model but not erased.";
  if (!found.length) return empty(q ? "None matches" : "None so far", about);
  return [el("p.muted", {}, about), longList(found, (each) => requestRow(api, each, changed))];
}

function requestRow(api, { id, asked_at, request, passages: all, memories: values }, changed) {
  const isRequest = (each) => each.session_id === request?.session_id && each.message_id === request.message_id;
  const passages = all.filter((each) => !isRequest(each) || !request.text.includes(each.text));
  const memories = [...new Map(values.map((each) => [identityOf(each), each])).values()];
  const inner = () => changed(row);
  const memoryRow = (each) => {
    const facts = [badge("hidden memory", "warn"), scopeOf(each), sourceLink(each.source)];
    return rowOf({}, inner, [[nameOf(each), valueOf(each)], facts], [["Delete", () => deleteMemory(api, each)]]);
  };
  const passageRow = (each) => {
    const remove = () => deleteMessage(api, each.session_id, each.message_id, each.text);
    return rowOf({}, inner, [folded(each.text), [badge("hidden words", "warn"), sourceLink(each)]], [["Delete the message", remove]]);
  };
  async function undo() {
    const body = [
      request && stored("blockquote.text", shorten(request.text, 200)),
      el("p.muted", {}, "The user's request is undone. What it hid can reach the model again."),
    ];
    const act = () => api.write("DELETE", ["hidden", id]).then(() => toast("It is back."));
    return dialog({ title: "Bring this back?", body, verb: "Bring back", act });
  }
  const things = [...memories.map((each) => () => memoryRow(each)), ...passages.map((each) => () => passageRow(each))];
  const asked = request ? folded(request.text) : el("p.muted", {}, "The message that asked for this has been deleted.");
  const facts = [badge("request"), el("span", {}, day(asked_at)), sourceLink(request), !things.length && el("span", {}, "hides nothing now")];
  const below = things.length > 0 && longList(things, (draw) => draw(), "ol.timeline", 5);
  const row = rowOf({ "data-memory": id }, changed, [asked, facts], [["Bring back", undo]], below);
  return row;
}
