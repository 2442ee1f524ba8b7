// Lists memories with their sources and earlier values.

import { everything, grant, parseExactly } from "../api.js";
import { report } from "../dialogs.js";
import { el, fill } from "../dom.js";
import { count, day, matches, moment } from "../format.js";
import { go, here, note } from "../links.js";
import { badge, button, empty, field, focusOn, heading, labels, load, longList, option, tabs } from "../parts.js";
import { editMemory, forgetMemory, ownerOf, setPinned, valueText } from "./memory_changes.js";
import { nameOf, sourceLink, valueOf } from "./memory_parts.js";
import { forgottenPanel, pastPanel } from "./past.js";
import { projectMenu } from "./projects.js";

const ORIGINS = { written: "written", quoted: "in the user's words", llm: "distilled by the LLM" };

async function allMemories(api, { agent, project }) {
  const memories = await everything(api, "memories", { agent_id: agent, project });
  return memories.sort((a, b) => b.pinned - a.pinned || Date.parse(b.valid_from) - Date.parse(a.valid_from));
}

export async function memoriesView({ params, api }) {
  const reads = [allMemories(api, params), api.get(["agents"]), api.get(["projects"])];
  let [memories, { agents }, { projects }] = await Promise.all(reads);
  const [list, past, forgotten] = [el("div.stack"), el("div.stack"), el("div.stack")];
  const asked = () => ({ ...params, q: filter.value.trim() });
  const fills = {
    current: () => fill(list, listing()),
    past: () => load(past, () => pastPanel(api, asked())),
    forgotten: () => load(forgotten, () => forgottenPanel(api, asked())),
  };
  const update = () => (Object.hasOwn(fills, here().params.tab) ? fills[here().params.tab] : fills.current)();
  const oninput = () => {
    note({ q: filter.value });
    update();
  };
  const placeholder = "Key, value or kind";
  const filter = el("input", { type: "search", maxlength: 1000, value: params.q, placeholder, oninput });

  const listed = () => memories.filter(({ key, value, kind }) => matches(filter.value, key, valueText(value), kind));

  function listing() {
    const found = listed();
    if (found.length) {
      return [el("h2", {}, count(found.length, "memory", "memories")), longList(found, (each) => memoryRow(each, api))];
    }
    if (memories.length) return empty("No memory matches", "The filter looks at keys, values and kinds.");
    return empty(
      "No memories yet",
      "Your agent writes them by key, and lasting facts are distilled from what the user says.",
    );
  }
  /** A row changes where it stands, so that the reader keeps their place. */
  function changed({ target: row, detail: { before, after } }) {
    memories = memories.flatMap((each) => (each === before ? (after ?? []) : each));
    const next = after ? memoryRow(after, api) : (row.nextSibling ?? row.previousSibling);
    row.replaceWith(...(after ? [next] : []));
    list.querySelector("h2").textContent = count(listed().length, "memory", "memories");
    if (!next) fill(list, listing());
    focusOn(next ?? list);
  }
  list.addEventListener("memory", changed);

  const { agent, project } = params;
  const add = async () => (await editMemory(api, { agent_id: agent, project })) && go("memories", { agent, project });
  const narrow = (changes) => go("memories", { ...here().params, ...changes });
  const onchange = (event) => narrow({ agent: event.target.value });
  const panels = {
    current: { label: "Current", draw: () => list },
    past: { label: "No longer current", draw: () => past },
    forgotten: { label: "Forgotten", draw: () => forgotten },
  };
  const choose = (tab) => {
    note({ tab });
    update();
  };
  update();
  const views = [option("", "Shared only"), agents.map((each) => option(each, each, agent))];
  return [
    heading(
      "Memories",
      "What is worth knowing next time.",
      !grant.read_only && button("New memory", add, ".primary", { id: "new" }),
    ),
    el(
      "div.row.bottom",
      {},
      field("Filter", filter, ".grow"),
      projectMenu(projects, project, (chosen) => narrow({ project: chosen })),
      agents.length > 0 && field("As seen by agent", el("select", { id: "agent", onchange }, views), ".medium"),
    ),
    tabs(panels, params.tab, choose),
  ];
}

function memoryRow(memory, api) {
  const { key, kind, origin, pinned, agent_id, expires_at } = memory;
  const tell = (after) =>
    row.dispatchEvent(new CustomEvent("memory", { bubbles: true, detail: { before: memory, after } }));
  const actions = [
    button(pinned ? "Unpin" : "Pin", () => setPinned(api, memory, !pinned).then(tell, report), ".quiet"),
    button("Edit", () => editMemory(api, memory).then((saved) => saved && tell(saved)), ".quiet"),
    button("Delete", () => forgetMemory(api, memory).then((gone) => gone && tell(null)), ".quiet.risky"),
  ];
  const tags = [
    pinned && badge("pinned", "good"),
    badge(kind),
    agent_id && badge(`private to ${agent_id}`, "warn"),
    labels(memory),
  ];
  const earlier = el("div", { hidden: true });
  const toggle = button(
    "History",
    () => {
      earlier.hidden = !earlier.hidden;
      toggle.setAttribute("aria-expanded", !earlier.hidden);
      if (!earlier.hidden) load(earlier, () => timeline(api, memory));
    },
    ".plain",
    { "aria-expanded": "false" },
  );
  const about = el(
    "div.meta",
    {},
    tags,
    el("span", {}, `${ORIGINS[origin] ?? origin}, ${day(memory.valid_from)}`),
    expires_at && el("span", {}, `expires ${moment(expires_at)}`),
    sourceLink(memory.source),
    toggle,
  );
  const said = el("div.grow", {}, nameOf(memory), valueOf(memory));
  const top = el("div.spread.top", {}, said, !grant.read_only && el("div.row.close", {}, actions));
  const row = el("li.memory", { "data-key": key }, top, about, earlier);
  return row;
}

async function timeline(api, memory) {
  const { memories } = await api.get(["memories", memory.key, "history"], ownerOf(memory), parseExactly);
  const row = (each) => {
    const held = `${moment(each.valid_from)} to ${each.valid_to ? moment(each.valid_to) : "now"}`;
    const about = el(
      "div.meta",
      {},
      el("span", {}, held),
      el("span", {}, ORIGINS[each.origin]),
      sourceLink(each.source),
    );
    return el("li", {}, about, valueOf(each));
  };
  return longList(memories.reverse(), row, "ol.timeline");
}
