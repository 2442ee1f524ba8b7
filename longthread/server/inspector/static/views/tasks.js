// Task state: where each task stands, and what changed from version to version.

import { grant } from "../api.js";
import { dialog, toast } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { day, number, shorten } from "../format.js";
import { go, link, note, placeOf } from "../links.js";
import { badge, button, empty, facts, heading, load, longList, time } from "../parts.js";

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

export async function tasksView({ params, api }) {
  if (params.session) return stateView(params, api);
  const { tasks } = await api.get(["tasks"]);
  return [
    heading("Tasks", "Where each task stands, most recently changed first."),
    tasks.length ? longList(tasks, taskRow) : empty("No task state yet", HOW),
  ];
}

function taskRow({ session_id, title, agent_id, version, goal, updated_at }) {
  const about = el(
    "div.meta",
    {},
    stored("span", title ?? session_id),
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
    "Of session ",
    el("a", { href: link("sessions", { session }) }, stored("span", session)),
    agent ? [", private to ", stored("span", agent)] : null,
  ];
  const box = el("div.stack");
  const show = (chosen) =>
    load(box, async () => {
      const [state, { changes }] = await Promise.all([
        api.get([...path, "versions", chosen], { agent_id: agent }),
        api.get([...path, "compare"], { old: chosen - 1, new: chosen, agent_id: agent }),
      ]);
      const act = () =>
        api.write("POST", [...path, "restore"], { body: { to: chosen, version: latest.version, agent_id: agent } });
      const restorable = chosen < latest.version && !grant.read_only;
      return snapshot(state, changes, restorable && button("Restore this version", () => restore(act, session, agent)));
    });
  const first = Math.min(Math.max(1, Math.trunc(version) || latest.version), latest.version);
  if (latest.version) show(first);
  return [
    el("a.back", { href: link("tasks") }, "← All tasks"),
    heading("Task state", about),
    latest.version ? [stepper(first, latest.version, show), box] : empty("This session has no task state", HOW),
    latest.pending_tool_calls.length > 0 && pendingCalls(latest.pending_tool_calls, session),
  ];
}

async function restore(act, session, agent) {
  const body = el("p.muted", {}, "Its content becomes the latest, as a new version. No version is lost.");
  if (!(await dialog({ title: "Restore this version?", body, verb: "Restore", act }))) return;
  toast("Restored.");
  go("tasks", { session, agent });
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
  const rows = Object.entries(FIELDS).map(([name, label]) => [label, items(state[name], changes[name])]);
  const key = [el("ins", {}, "added"), el("del", {}, "removed")];
  const about = el("div.meta", {}, el("strong", {}, `Version ${number(state.version)}`), time(state.updated_at), key);
  return el("section.card.stack.snapshot", {}, el("div.spread", {}, about, action), facts(rows));
}

function items(value, change) {
  const listOf = (given) => (given ? [given].flat() : []);
  const same = (one) => (other) => JSON.stringify(one) === JSON.stringify(other);
  const [now, before] = [listOf(value), listOf(change ? change.before : value)];
  const item = (tag, each) =>
    el("p.item", {}, stored(tag, each.text ?? each), each.source ? badge(`from ${each.source}`) : null);
  return [
    ...before.filter((each) => !now.some(same(each))).map((each) => item("del", each)),
    ...now.map((each) => item(before.some(same(each)) ? "span" : "ins", each)),
  ];
}

function pendingCalls(calls, session_id) {
  const row = ({ name, arguments: given, message_id }) =>
    el(
      "li.linked",
      {},
      el("a", { href: placeOf({ session_id, message_id }) }, stored("span.code", `${name}(${shorten(given, 200)})`)),
    );
  return [el("h2", {}, "Tool calls without a result"), longList(calls, row)];
}
