// A current memory, with its source, its earlier values and what can be done to it.

import { grant, parseExactly } from "../api.js";
import { el } from "../dom.js";
import { day, moment } from "../format.js";
import { badge, button, load, longList } from "../parts.js";
import { confirmMemory, correctMemory, deleteMemory, moveMemory, setPinned } from "./memory_changes.js";
import { identityOf, nameOf, scopeOf, sourceLink, standingOf, valueOf } from "./memory_parts.js";

/** `lead` is the part of the profile that it states. `changed` is called with the row after each change. */
export function memoryRow(memory, { api, changed, lead, overridden }) {
  const { kind, origin, pinned, expires_at, source } = memory;
  const action = (label, change, style = "") =>
    button(label, async () => (await change(api, memory)) && changed(row), `.quiet${style}`);
  const actions = [
    origin !== "written" && action("Confirm", confirmMemory),
    action("Correct", correctMemory),
    action("Move", moveMemory),
    action(pinned ? "Unpin" : "Pin", setPinned),
    action("Delete", deleteMemory, ".risky"),
  ];
  const earlier = el("div", { hidden: true });
  const turn = () => {
    earlier.hidden = !earlier.hidden;
    toggle.setAttribute("aria-expanded", !earlier.hidden);
    if (!earlier.hidden) load(earlier, () => history(api, memory));
  };
  const toggle = button("History", turn, ".plain", { "aria-expanded": "false" });
  const about = el(
    "div.meta",
    {},
    standingOf(memory),
    pinned && badge("pinned", "good"),
    overridden && badge("this project has its own value", "warn"),
    scopeOf(memory),
    kind !== "instruction" && el("span", {}, kind),
    el("span", {}, day(memory.valid_from)),
    expires_at && el("span", {}, `expires ${moment(expires_at)}`),
    sourceLink(source),
    toggle,
  );
  const words = el("div.grow", {}, lead, !(lead && !source) && [nameOf(memory), valueOf(memory)]);
  const buttons = !grant.read_only && el("div.row.close", {}, actions);
  const row = el("li.memory", { "data-memory": identityOf(memory) }, words, about, buttons, earlier);
  return row;
}

async function history(api, { key, agent_id, project }) {
  const { memories } = await api.get(["memories", key, "history"], { agent_id, project: project ?? "" }, parseExactly);
  const row = (each) => {
    const held = each.valid_to ? `${moment(each.valid_from)} to ${moment(each.valid_to)}` : `since ${moment(each.valid_from)}`;
    const when = el("span", {}, each.valid_to === each.valid_from ? moment(each.valid_from) : held);
    const about = el("div.meta", {}, standingOf(each), each.pinned && badge("pinned"), when, sourceLink(each.source));
    return el("li", {}, about, valueOf(each));
  };
  return longList(memories.reverse(), row, "ol.timeline");
}
