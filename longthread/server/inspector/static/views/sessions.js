// Lists a user's sessions, and searches them.

import { everything } from "../api.js";
import { el, stored } from "../dom.js";
import { count, day, matches } from "../format.js";
import { go, link } from "../links.js";
import { badge, empty, field, form, heading, labels, loaded, longList } from "../parts.js";
import { sessionName } from "../titles.js";
import { findings, search } from "./findings.js";
import { projectMenu } from "./projects.js";
import { sessionView } from "./session.js";
import { userSummary } from "./summaries.js";

export async function sessionsView(view) {
  const { params, api } = view;
  if (params.session) return sessionView(view);
  const placeholder = "Words from a message, a memory or a title";
  const input = el("input", { id: "query", name: "q", type: "search", maxlength: 1000, value: params.q, placeholder });
  const { project } = params;
  const submit = ({ q }) => go("sessions", { q: q.trim(), project });
  const { projects } = await api.get(["projects"]);
  const menu = projectMenu(projects, project, (chosen) => go("sessions", { q: params.q, project: chosen }));
  return [
    heading("Sessions", "Every message, as it was stored."),
    form(".row.bottom", submit, field("Search", input, ".grow"), menu, el("button.primary", { id: "search" }, "Search")),
    loaded(() => (params.q ? found(api, params.q, project) : all(api, project))),
  ];
}

async function newestFirst(api, project) {
  const active = (each) => Date.parse(each.last_message_at ?? each.created_at);
  return (await everything(api, "sessions", { project })).reverse().sort((a, b) => active(b) - active(a));
}

async function all(api, project) {
  const [sessions, { summaries }] = await Promise.all([newestFirst(api, project), api.get(["summaries"])]);
  if (!sessions.length && project) return empty("No sessions in this project", "A session is moved from its own page.");
  if (!sessions.length) {
    const importing = el("a.button", { href: link("import") }, "Import a chat export");
    return empty("No sessions yet", "A session comes into being with its first message.", importing);
  }
  const overview = !project && summaries.map(userSummary);
  return [overview, el("h2", {}, count(sessions.length, "session")), longList(sessions, sessionRow)];
}

async function found(api, query, project) {
  const [sessions, answer] = await Promise.all([newestFirst(api, project), search(api, query, { project })]);
  const named = sessions.filter(({ id, title }) => matches(query, id, title));
  return [
    named.length > 0 && [el("h2", {}, `${count(named.length, "session")} by name`), longList(named, sessionRow)],
    named.length > 0 && el("h2", {}, "In what was said"),
    findings(answer, project ? "the history that this project sees" : "this user's history or memories"),
  ];
}

function sessionRow({ id, title, project, messages, closed_at, last_message_at, created_at }) {
  const name = el("div.row", {}, title ? stored("strong", title) : el("strong", {}, sessionName(id)), closed_at && badge("closed"), labels({ project }));
  const when = el("span.day", {}, day(last_message_at ?? created_at));
  const size = el("div.meta", {}, el("span", {}, count(messages, "message")), when);
  return el("li.linked", {}, el("a", { href: link("sessions", { session: id }) }, el("div.spread", {}, name, size)));
}
