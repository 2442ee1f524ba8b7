// One session: its messages, its summaries, and a search within it.

import { grant } from "../api.js";
import { confirmDeletion, dialog, toast } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { orNull } from "../errors.js";
import { count, moment } from "../format.js";
import { go, here, link, note } from "../links.js";
import { button, empty, field, form, heading, labels, load, loaded, tabs } from "../parts.js";
import { projectField } from "../projects.js";
import { findings, search } from "./findings.js";
import { sessionSummaries } from "./summaries.js";
import { transcript } from "./transcript.js";

export async function sessionView({ params, api }) {
  const id = params.session;
  const session = await api.get(["sessions", id]).catch(orNull);
  if (!session) {
    const all = el("a.button", { href: link("sessions") }, "All sessions");
    return empty(`This user has no session “${id}”`, "It may have been deleted.", all);
  }
  const messages = await transcript(api, params);
  const title = session.title || id;
  const about = [
    title !== id && [stored("span", id), " · "],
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
      title,
      about,
      el("a.button", { href: link("context", { session: id }) }, "Build a context"),
      el("a.button", { href: link("tasks", { session: id }) }, "Task state"),
      !grant.read_only && button("Move", () => move(api, session)),
      !grant.read_only && button("Delete", () => remove(api, { ...session, title }), ".risky"),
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

/** If one project is being shown, the page follows the session to its new one. */
async function move(api, { id, project }) {
  const { fields, read } = projectField(project);
  const body = [fields, el("p.muted", {}, "The memories learnt from it go along, except for facts about the user.")];
  const act = () => api.write("POST", ["sessions", id, "move"], { body: { project: read() } });
  if (!(await dialog({ title: "Move this session", body, verb: "Move", act }))) return;
  toast("The session is moved.");
  go("sessions", { ...here().params, project: here().params.project && read() });
}

async function remove(api, { id, title, messages }) {
  const consequence = `Its ${count(messages, "message")}, summaries, task state and the memories learnt from it go too.`;
  if (await confirmDeletion("session", title, consequence, () => api.write("DELETE", ["sessions", id]))) {
    toast("The session is deleted.");
    go("sessions");
  }
}
