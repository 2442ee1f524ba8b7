// Lists a user's sessions, and searches them.

import { report } from "../dialogs.js";
import { el, stored } from "../dom.js";
import { count, day, number } from "../format.js";
import { go, link } from "../links.js";
import { badge, button, empty, field, form, heading, labels, loaded } from "../parts.js";
import { sessionName } from "../titles.js";
import { findings, search } from "./findings.js";
import { projectMenu } from "./projects.js";
import { sessionView } from "./session.js";
import { userSummary } from "./summaries.js";

const LINE_LABEL = /^\d{4}-\d\d-\d\d [^:\n]{1,80}: /gm; // the date and speaker before each sentence that a summary quotes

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
    loaded(() => (params.q ? found(api, params.q, project) : everything(api, project))),
  ];
}

async function everything(api, project) {
  const [first, { summaries }] = await Promise.all([api.get(["previews"], { project }), api.get(["summaries"])]);
  if (!first.total && project) return empty("No sessions in this project", "A session is moved from its own page.");
  if (!first.total) {
    const importing = el("a.button", { href: link("import") }, "Import a chat export");
    return empty("No sessions yet", "A session comes into being with its first message.", importing);
  }
  const overview = !project && summaries.map(userSummary);
  return [overview, el("h2", {}, count(first.total, "session")), sessionList(api, first, { project })];
}

async function found(api, query, project) {
  const only = { containing: query, project };
  const [named, answer] = await Promise.all([api.get(["previews"], only), search(api, query, { project })]);
  return [
    named.total > 0 && [el("h2", {}, `${count(named.total, "session")} by name`), sessionList(api, named, only)],
    named.total > 0 && el("h2", {}, "In what was said"),
    findings(answer, project ? "the history that this project sees" : "this user's history or memories"),
  ];
}

function sessionList(api, first, only) {
  const list = el("ul.list");
  const seen = new Set(); // a session that becomes active meanwhile pushes others on to the next page
  let offset = 0;
  let reading = false;
  const more = button(
    "",
    async () => {
      if (reading) return;
      reading = true;
      await api
        .get(["previews"], { ...only, offset })
        .then(add)
        .then((row) => row?.firstChild.focus(), report);
      reading = false;
    },
    ".more",
  );
  function add({ sessions, total }) {
    const rows = sessions.filter(({ id }) => !seen.has(id) && seen.add(id)).map(sessionRow);
    list.append(...rows);
    offset += sessions.length;
    more.hidden = offset >= total;
    more.textContent = `Show more (${number(total - offset)} left)`;
    return rows[0];
  }
  add(first);
  return el("div", {}, list, more);
}

function sessionRow({ id, title, project, messages, closed_at, last_message_at, created_at, summary, opening }) {
  const name = el("div.row", {}, title ? stored("strong", title) : el("strong", {}, sessionName(id)), closed_at && badge("closed"), labels({ project }));
  const when = el("span.day", {}, day(last_message_at ?? created_at));
  const size = el("div.meta", {}, el("span", {}, count(messages, "message")), when);
  const gist = summary?.replace(LINE_LABEL, "") ?? opening;
  const content = [el("div.spread", {}, name, size), gist ? stored("p.gist", gist) : null];
  return el("li.linked", {}, el("a", { href: link("sessions", { session: id }) }, content));
}
