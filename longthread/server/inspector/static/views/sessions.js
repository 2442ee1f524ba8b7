// Lists a user's sessions, and searches them.

import { el, stored } from "../dom.js";
import { count, day, matches } from "../format.js";
import { go, link } from "../links.js";
import { badge, empty, field, form, heading, loaded, longList, notices } from "../parts.js";
import { hits, noHits, search } from "./hits.js";
import { sessionView } from "./session.js";
import { userSummary } from "./summaries.js";

const PAGE = 5000;

export function sessionsView(view) {
  const { params, api } = view;
  if (params.session) return sessionView(view);
  const placeholder = "Words from a message, a title or a session id";
  const input = el("input", { id: "query", name: "q", type: "search", value: params.q, placeholder });
  const submit = ({ q }) => go("sessions", { q: q.trim() });
  return [
    heading("Sessions", "Every message, as it was stored."),
    form(".row.bottom", submit, field("Search", input, ".grow"), el("button.primary", { id: "search" }, "Search")),
    loaded(() => (params.q ? found(api, params.q) : everything(api))),
  ];
}

async function allSessions(api) {
  let sessions = [];
  let cursor;
  do {
    const page = await api.get(["sessions"], { limit: PAGE, cursor });
    sessions = sessions.concat(page.sessions);
    cursor = page.next_cursor;
  } while (cursor);
  const active = (session) => Date.parse(session.last_message_at ?? session.created_at);
  return sessions.sort((a, b) => active(b) - active(a));
}

async function everything(api) {
  const [sessions, { summaries }] = await Promise.all([allSessions(api), api.get(["summaries"])]);
  if (!sessions.length) {
    const importing = el("a.button", { href: link("import") }, "Import a chat export");
    return empty("No sessions yet", "A session comes into being with its first message.", importing);
  }
  return [summaries.map(userSummary), el("h2", {}, count(sessions.length, "session")), longList(sessions, sessionRow)];
}

async function found(api, query) {
  const [sessions, answer] = await Promise.all([allSessions(api), search(api, query)]);
  const named = sessions.filter(({ id, title }) => matches(query, id, title));
  return [
    notices(answer.notices),
    named.length > 0 && [el("h2", {}, `${count(named.length, "session")} by name`), longList(named, sessionRow)],
    answer.results.length ? [el("h2", {}, "Best passages"), hits(answer.results)] : !named.length && noHits(),
  ];
}

function sessionRow({ id, title, messages, closed_at, last_message_at, created_at }) {
  const name = el("div.row", {}, stored("strong", title ?? id), closed_at && badge("closed"));
  const size = el("div.meta", {}, el("span", {}, count(messages, "message")), el("span.day", {}, day(last_message_at ?? created_at)));
  return el("li.linked", {}, el("a.spread", { href: link("sessions", { session: id }) }, name, size));
}
