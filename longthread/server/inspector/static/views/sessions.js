// A user's sessions as a timeline, and a search through them.

import { el } from "../dom.js";
import { count, matches } from "../format.js";
import { go, link } from "../links.js";
import { empty, field, form, heading, loaded } from "../parts.js";
import { findings, search } from "./findings.js";
import { sessionView } from "./session.js";
import { newestFirst } from "./session_menu.js";
import { userSummary } from "./summaries.js";
import { digestReader, timeline } from "./timeline.js";

export async function sessionsView(view) {
  const { params, api } = view;
  if (params.session) return sessionView(view);
  const placeholder = "Words from a message, a memory or a title";
  const input = el("input", { id: "query", name: "q", type: "search", maxlength: 1000, value: params.q, placeholder });
  const { project } = params;
  const submit = ({ q }) => go("sessions", { q: q.trim() });
  return [
    heading("Sessions", "What was asked and what came of it, newest first."),
    form(".row.bottom", submit, field("Search", input, ".grow"), el("button.primary", { id: "search" }, "Search")),
    loaded(() => (params.q ? found(api, params.q, project) : all(api, project))),
  ];
}

async function all(api, project) {
  const [sessions, { summaries }] = await Promise.all([newestFirst(api, project), api.get(["summaries"])]);
  if (!sessions.length && project) return empty("No sessions in this project", "A session is moved from its own page.");
  if (!sessions.length) {
    const importing = el("a.button", { href: link("import") }, "Import a chat export");
    return empty("No sessions yet", "A session comes into being with its first message.", importing);
  }
  const overview = !project && summaries.map(userSummary);
  return [overview, timeline(sessions, digestReader(api, project))];
}

async function found(api, query, project) {
  const [sessions, answer] = await Promise.all([newestFirst(api, project), search(api, query, { project })]);
  const named = sessions.filter(({ id, title }) => matches(query, id, title));
  return [
    named.length > 0 && [el("h2", {}, `${count(named.length, "session")} by name`), timeline(named)],
    named.length > 0 && el("h2", {}, "In what was said"),
    findings(answer, project ? "the history that this project sees" : "this user's history or memories"),
  ];
}
