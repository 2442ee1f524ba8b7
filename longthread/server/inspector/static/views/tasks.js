// Task state: where each task stands, and what changed from version to version.

import { grant } from "../api.js";
import { dialog, report, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { ApiError } from "../errors.js";
import { day, number, shorten, unescaped } from "../format.js";
import { go, here, link, note, placeOf, refresh } from "../links.js";
import { badge, button, empty, facts, field, heading, labels, load, longList, notices, option, time } from "../parts.js";
import { sessionName } from "../titles.js";
import { newestFirst, sessionOptions } from "./session_menu.js";

const FIELDS = {
  goal: "Goal",
  next_action: "Next action",
  plan: "Plan",
  completed: "Completed",
  errors: "Errors",
  important_files: "Important files",
  facts: "Facts",
  hypotheses: "Hypotheses",
  constraints: "Constraints",
};
const HOW = ["An agent sets it with ", el("code", {}, "PATCH …/sessions/{id}/state"), ", and every version is kept."];

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export async function tasksView({ params, api }) {
  if (params.session) return stateView(params, api);
  const { tasks } = await api.get(["tasks"], { project: params.project });
  return [
    heading("Tasks", "Where each task stands, most recently changed first."),
    tasks.length ? longList(tasks, taskRow) : empty("No task state yet", HOW),
  ];
}

function taskRow({ session_id, project, agent_id, version, goal, updated_at }) {
  const about = el(
    "div.meta",
    {},
    sessionName(session_id),
    labels({ project }),
    agent_id && badge(`private to ${agent_id}`, "warn"),
    el("span", {}, `version ${number(version)}`),
    el("span", {}, day(updated_at)),
  );
  const href = link("tasks", { session: session_id, agent: agent_id });
  return el("li.linked", {}, el("a.spread", { href }, stored("strong", shorten(goal || "No goal", 160)), about));
}

async function stateView({ session, agent, version }, api) {
  const path = ["sessions", session, "state"];
  const latest = await api.get(path, { agent_id: agent });
  const about = [
    "Of ",
    el("a", { href: link("sessions", { session }) }, sessionName(session)),
    agent ? [", private to ", stored("span", agent)] : null,
  ];
  const closed = latest.version > 0 && (await api.get(["sessions", session])).closed_at;
  const box = el("div.stack");
  const show = (chosen) =>
    load(box, async () => {
      const [state, { changes }] = await Promise.all([
        api.get([...path, "versions", chosen], { agent_id: agent }),
        api.get([...path, "compare"], { old: chosen - 1, new: chosen, agent_id: agent }),
      ]);
      const differs = Object.keys(FIELDS).some((name) => !same(state[name], latest[name]));
      const action = closed
        ? button("Continue in another session", () => carryOver(api, session, state).catch(report))
        : differs && button("Restore this version", () => restore(api, session, state, latest).catch(report));
      return snapshot(state, changes, !grant.read_only && action);
    });
  const first = Math.min(Math.max(1, Math.trunc(version) || latest.version), latest.version);
  if (latest.version) show(first);
  return [
    el("a.back", { href: link("tasks") }, "← All tasks"),
    heading("Task state", about),
    notices(closed ? ["This session is closed, so its state can no longer change."] : []),
    latest.version ? [stepper(first, latest.version, show), box] : empty("This session has no task state", HOW),
    latest.pending_tool_calls.length > 0 && pendingCalls(latest.pending_tool_calls, session),
  ];
}

/** An agent may have gone on since the page was drawn. Then the reader sees what it did, and can still restore. */
async function restore(api, session, { version: to, agent_id }, seen) {
  const path = ["sessions", session, "state"];
  const news = el("div.stack.tight");
  async function hasMoved() {
    const [now, { closed_at }] = await Promise.all([api.get(path, { agent_id }), api.get(["sessions", session])]);
    if (closed_at) {
      toast("The session has been closed meanwhile.");
      refresh();
    } else if (now.version !== seen.version) {
      const rows = Object.keys(FIELDS).filter((name) => !same(seen[name], now[name]));
      const changes = facts(rows.map((name) => [FIELDS[name], items(now[name], seen[name])]));
      fill(news, notices([`The state has changed since this page was drawn. It is at version ${now.version}:`]), changes);
      seen = now;
    }
    return Boolean(closed_at);
  }
  if (await hasMoved()) return;
  const act = async () => {
    try {
      await api.write("POST", [...path, "restore"], { body: { to, version: seen.version, agent_id } });
    } catch (error) {
      if (error.status !== 409 || (await hasMoved())) throw error;
      throw new ApiError(409, "Nothing was restored. Press Restore again to put this version over that change.");
    }
  };
  const body = [news, el("p.muted", {}, "Its content becomes the latest, as a new version. No version is lost.")];
  if (!(await dialog({ title: `Restore version ${to}?`, body, verb: "Restore", act }))) return;
  toast("Restored.");
  go("tasks", { session, agent: agent_id });
}

/** The version is read again before it is copied, in case it has been erased since the page was drawn. */
async function carryOver(api, from, { version, agent_id }) {
  const open = (await newestFirst(api, here().params.project)).filter(({ closed_at }) => !closed_at);
  const typed = el("input", { required: true, pattern: ".*\\S.*", autocomplete: "off" });
  const naming = field("Id of the new session, as your agent will give it", typed);
  const update = () => (naming.hidden = typed.disabled = menu.value !== "");
  const menu = el("select", { onchange: update }, sessionOptions(open), option("", "A new session…"));
  update();
  const target = () => menu.value || typed.value.trim();
  async function act() {
    const state = await api.get(["sessions", from, "state", "versions", version], { agent_id });
    const source = await api.get(["sessions", from]);
    if (menu.value) await api.get(["sessions", menu.value]);
    else if (open.some(({ title }) => title === target())) throw new ApiError(422, "That is a session's title. Choose it from the menu.");
    else if (!open.some(({ id }) => id === target())) await api.write("POST", ["sessions"], { body: { id: target(), project: source.project } });
    const fields = Object.fromEntries([...Object.keys(FIELDS), "agent_id"].map((name) => [name, state[name]]));
    await api.write("PATCH", ["sessions", target(), "state"], { body: fields });
  }
  const body = [field("Session", menu), naming, el("p.muted", {}, "This version becomes that session's latest state.")];
  if (await dialog({ title: "Continue in another session", body, verb: "Copy the state", act })) {
    go("tasks", { session: target(), agent: agent_id });
  }
}

function stepper(first, last, show) {
  const label = el("output");
  const slider = el("input.grow", { type: "range", min: 1, max: last, value: first, "aria-label": "Version" });
  const step = (by) => {
    slider.stepUp(by);
    choose();
  };
  const [older, newer] = [button("← Older", () => step(-1)), button("Newer →", () => step(1))];
  function describe() {
    label.textContent = `Version ${number(slider.valueAsNumber)} of ${number(last)}`;
    older.setAttribute("aria-disabled", slider.valueAsNumber === 1);
    newer.setAttribute("aria-disabled", slider.valueAsNumber === last);
  }
  function choose() {
    describe();
    note({ version: slider.value });
    show(slider.valueAsNumber);
  }
  slider.addEventListener("input", describe);
  slider.addEventListener("change", choose);
  describe();
  return el("div.row.stepper", {}, older, newer, slider, label);
}

function snapshot(state, changes, action) {
  const rows = Object.entries(FIELDS).map(([name, label]) => [
    label,
    items(state[name], changes[name] ? changes[name].before : state[name]),
  ]);
  const key = [el("ins", {}, "added"), el("del", {}, "removed"), el("span.moved", {}, "moved")];
  const about = el("div.meta", {}, el("strong", {}, `Version ${number(state.version)}`), time(state.updated_at), key);
  return el("section.card.stack.snapshot", {}, el("div.spread", {}, about, action), facts(rows));
}

/** The longest run of items that two lists have in the same order. The others that they share have moved. */
function inPlace(now, before) {
  const places = now.map((each) => before.findIndex((other) => same(each, other)));
  const runs = [];
  const longest = (those) => those.reduce((best, run) => (run.length > best.length ? run : best), []);
  places.forEach((place, at) => {
    if (place >= 0) runs.push([...longest(runs.filter((run) => places[run.at(-1)] <= place)), at]);
  });
  return { places, stayed: new Set(longest(runs.reverse())) };
}

function items(value, earlier) {
  const [now, before] = [value, earlier].map((given) => (given ? [given].flat() : []));
  const { places, stayed } = inPlace(now, before);
  const item = (tag, each, ...more) =>
    el("p.item", {}, stored(tag, each.text ?? each), each.source ? badge(`from ${each.source}`) : null, more);
  const kept = (each, at) =>
    stayed.has(at) ? item("span", each) : item("span.moved", each, badge(`moved from place ${places[at] + 1}`, "warn"));
  return [
    ...before.filter((each) => !now.some((other) => same(each, other))).map((each) => item("del", each)),
    ...now.map((each, at) => (places[at] < 0 ? item("ins", each) : kept(each, at))),
  ];
}

function pendingCalls(calls, session_id) {
  const row = ({ name, arguments: given, message_id }) => {
    const call = stored("span.code", `${name}(${shorten(unescaped(given), 200)})`);
    return el("li.linked", {}, el("a", { href: placeOf({ session_id, message_id }) }, call));
  };
  return [el("h2", {}, "Tool calls without a result"), longList(calls, row)];
}
