// One session: its messages, its summaries, and a search within it.

import { grant } from "../api.js";
import { confirmDeletion, toast } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { count, moment } from "../format.js";
import { go, link, note } from "../links.js";
import { button, field, form, heading, labels, load, loaded, tabs } from "../parts.js";
import { findings, search } from "./findings.js";
import { moveSession } from "./projects.js";
import { sessionSummaries } from "./summaries.js";
import { transcript } from "./transcript.js";

export async function sessionView({ params, api }) {
  const id = params.session;
  const [session, messages] = await Promise.all([api.get(["sessions", id]), transcript(api, params)]);
  const about = [
    session.title && [stored("span", id), " · "],
    count(session.messages, "message"),
    session.last_message_at && `, the last on ${moment(session.last_message_at)}`,
    session.closed_at && " · closed",
  ];
  const panels = {
    messages: { label: "Messages", draw: () => messages },
    summaries: { label: "Summaries", draw: () => loaded(() => sessionSummaries(api, id)) },
    search: { label: "Search", draw: () => searchPanel(api, id, params.q) },
  };
  return [
    el("a.back", { href: link("sessions") }, "← All sessions"),
    heading(
      session.title ?? id,
      about,
      el("a.button", { href: link("context", { session: id }) }, "Build a context here"),
      el("a.button", { href: link("tasks", { session: id }) }, "Task state"),
      !grant.read_only && button("Move", () => moveSession(api, session)),
      !grant.read_only && button("Delete", () => remove(api, session), ".risky"),
    ),
    (session.project || Object.keys(session.metadata).length > 0) && el("div.meta", {}, labels(session)),
    tabs(panels, params.tab, (tab) => note({ tab })),
  ];
}

function searchPanel(api, session, query) {
  const results = el("div.stack");
  const run = (q) => load(results, async () => findings(await search(api, q, { session_id: session }), "this session"));
  const submit = ({ q }) => {
    note({ q });
    run(q);
  };
  if (query) run(query);
  const input = el("input", { name: "q", type: "search", required: true, value: query });
  return [
    form(".row.bottom", submit, field("Search this session", input, ".grow"), el("button", {}, "Search")),
    results,
  ];
}

async function remove(api, { id, title, messages }) {
  const consequence = `Its ${count(messages, "message")}, summaries, task state and the memories distilled from it go too.`;
  if (await confirmDeletion("session", title ?? id, consequence, () => api.write("DELETE", ["sessions", id]))) {
    toast("The session is deleted.");
    go("sessions");
  }
}
