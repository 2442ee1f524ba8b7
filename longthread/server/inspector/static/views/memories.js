// What is believed about a user: the profile, the standing instructions, and what was learnt lately.

import { everything, grant, parseExactly } from "../api.js";
import { report } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { matches, number } from "../format.js";
import { go, here, link, note } from "../links.js";
import { button, empty, field, focusOn, heading, load, longList, option, tabs } from "../parts.js";
import { drawProjects } from "../projects.js";
import { dropTitles } from "../titles.js";
import { eraseSubject } from "./erasing.js";
import { newMemory } from "./memory_changes.js";
import { hasWords, valueText } from "./memory_parts.js";
import { memoryRow } from "./memory_row.js";
import { hiddenPanel, pastPanel } from "./past.js";

const FIRST_ROWS = 20;
const LISTED_BELOW = ["preferences", "instructions"];
const SECTIONS = {
  instructions: ["Standing instructions", "They come with every input, unless they say when they apply."],
  pinned: ["Pinned", "They are in every context."],
  lately: ["Learnt lately", "Each comes when it bears on the input."],
};

export async function memoriesView({ params, api }) {
  const { agent, project } = params;
  const boxes = { current: el("div.stack.wide"), past: el("div.stack"), hidden: el("div.stack") };
  const tab = () => (Object.hasOwn(boxes, here().params.tab) ? here().params.tab : "current");
  let beliefs;
  const draws = {
    current: async (asked) => currentPanel((beliefs ??= await readBeliefs(api, asked)), asked, boxes.current, changed),
    past: (asked) => pastPanel(api, asked, changed),
    hidden: (asked) => hiddenPanel(api, asked, changed),
  };
  const update = (name = tab()) => load(boxes[name], () => draws[name]({ ...params, api, q: filter.value.trim() }));

  /** All is read again, since one change can alter the profile too. The reader keeps their place. */
  async function changed(row) {
    const box = boxes[tab()];
    const near = [row, row?.nextSibling, row?.previousSibling].map((each) => each?.dataset.memory);
    beliefs = null;
    dropTitles();
    await Promise.all([update(), api.get(["projects"]).then(({ projects }) => drawProjects(projects, project), report)]);
    const rows = [...box.querySelectorAll("[data-memory]")];
    const next = near.map((identity) => rows.find((each) => each.dataset.memory === identity)).find(Boolean);
    focusOn(next ?? box, { preventScroll: true });
  }
  const oninput = () => {
    note({ q: filter.value });
    update();
  };
  const filter = el("input", { type: "search", maxlength: 1000, value: params.q, placeholder: "Any words", oninput });
  const [{ agents }] = await Promise.all([api.get(["agents"]), update()]);
  const onchange = (event) => go("memories", { ...here().params, agent: event.target.value });
  const seers = [option("", "Any agent"), agents.map((each) => option(each, each, agent))];
  const panels = {
    current: { label: "Current", draw: () => boxes.current },
    past: { label: "No longer current", draw: () => boxes.past },
    hidden: { label: "Hidden", draw: () => boxes.hidden },
  };
  const choose = (chosen) => {
    note({ tab: chosen });
    update();
  };
  const add = async () => (await newMemory(api, { agent_id: agent, project })) && go("memories", { agent });
  const erase = async () => (await eraseSubject(api, filter.value.trim())) && go("memories", { agent, tab: tab() });
  const actions = [button("Erase a subject", erase, ".risky", { id: "erase" }), button("New memory", add, ".primary", { id: "new" })];
  return [
    heading("Memories", "What is believed about this user. Put right whatever is wrong.", !grant.read_only && actions),
    el(
      "div.row.bottom",
      {},
      field("Filter", filter, ".grow"),
      agents.length > 0 && field("As seen by", el("select", { id: "agent", onchange }, seers), ".medium"),
    ),
    tabs(panels, tab(), choose),
  ];
}

async function readBeliefs(api, { agent, project }) {
  const scope = { agent_id: agent, project };
  const [memories, { profile, method }] = await Promise.all([
    everything(api, "memories", scope),
    api.get(["profile"], scope, parseExactly),
  ]);
  memories.reverse().sort((a, b) => Date.parse(b.valid_from) - Date.parse(a.valid_from));
  const fields = Object.entries(profile)
    .filter(([, value]) => value !== null && value.length !== 0)
    .map(([name, value]) => ({ name, value, memory: sourceOf(name, value, memories, project) }))
    // Without an LLM these two lists only repeat memories, and the model gets them as such.
    .filter(({ name, memory }) => method === "llm" || memory || !LISTED_BELOW.includes(name));
  return { memories, fields };
}

/** The memory that was written under the field's name, or else the latest statement that has its value. */
function sourceOf(name, value, memories, project) {
  const seen = memories.filter((each) => [null, project].includes(each.project));
  const isWritten = (each) => each.key === name && valueText([each.value].flat()) === valueText([value].flat());
  const states = (each) => each.source && typeof value === "string" && matches(value, valueText(each.value));
  return seen.find(isWritten) ?? seen.find(states);
}

function currentPanel({ memories, fields }, { api, q, key, project }, box, changed) {
  if (!memories.length && !fields.length) {
    const about = "Lasting facts and instructions are learnt from what the user says, and your agent can write more.";
    return empty("No memories yet", `${about} All else that was said is still recalled from the sessions.`);
  }
  const overriding = new Set(memories.filter((each) => project && each.project).map((each) => each.key));
  const row = (memory, lead) => {
    const made = memoryRow(memory, { api, changed, lead, overridden: !memory.project && overriding.has(memory.key) });
    if (memory.key === key) made.dataset.focus = "center";
    return made;
  };
  const stated = Map.groupBy(fields, (each) => each.memory ?? each.name);
  const profile = [...stated.values()].filter((those) =>
    those.some(({ name, value, memory }) => matches(q, name, valueText(value)) || (memory && hasWords(memory, q))),
  );
  const fieldRow = (those) => {
    const pair = ({ name, value }) => el("div", {}, stored("dt", name.replaceAll("_", " ")), stored("dd", valueText(value)));
    const lead = el("dl.fields", {}, those.map(pair));
    return those[0].memory ? row(those[0].memory, lead) : el("li.memory", {}, lead);
  };
  const rest = memories.filter((each) => !stated.has(each) && hasWords(each, q));
  const groups = Object.groupBy(rest, (each) => (each.kind === "instruction" ? "instructions" : each.pinned ? "pinned" : "lately"));

  function section(name, [title, about], items, draw, none) {
    const drawn = box.querySelectorAll(`[data-section=${name}] .memory`).length;
    const first = Math.max(FIRST_ROWS, drawn, items.findIndex((each) => each.key === key) + 1);
    const size = name !== "profile" && items.length > 0 && el("span.count", {}, number(items.length));
    const top = el("div.spread.titled", {}, el("h2", {}, title, size), items.length > 0 && el("p.meta", {}, about));
    const content = items.length ? longList(items, draw, "ul.list", first) : !q && none && el("p.none", {}, none);
    return content && el("section.stack.tight", { "data-section": name }, top, content);
  }
  const listed = (name, none) => section(name, SECTIONS[name], groups[name] ?? [], (each) => row(each), none);
  const sections = [
    section("profile", ["Profile", "It comes with any input that may concern the user."], profile, fieldRow, "Nothing is known yet."),
    listed("instructions", "None is known yet."),
    listed("pinned"),
    listed("lately"),
  ].filter(Boolean);
  const search = el("a.button", { href: link("sessions", { q }) }, "Search all that was said");
  return sections.length ? sections : empty("No memory matches", "The model can still recall it from a session.", search);
}
