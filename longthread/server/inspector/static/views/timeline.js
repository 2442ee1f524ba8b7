// Sessions by month, newest first, each with its digest.

import { report } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { count } from "../format.js";
import { link } from "../links.js";
import { badge, labels, longList } from "../parts.js";
import { lastActive } from "./session_menu.js";

const PAGE = 25;
const MONTH = new Intl.DateTimeFormat("en-GB", { month: "long", year: "numeric" });
const DAY = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric" });

/** Returns a function that resolves to a session's digest. Pages of the timeline are read only as far as is needed. */
export function digestReader(api, project) {
  const found = new Map();
  let [cursor, oldest, reading] = [undefined, Infinity, Promise.resolve()];
  async function read(session) {
    while (!found.has(session.id) && cursor !== null && oldest >= Date.parse(lastActive(session))) {
      const page = await api.get(["timeline"], { project, newest_first: true, limit: PAGE, cursor });
      for (const { id, summary } of page.sessions) found.set(id, summary);
      [cursor, oldest] = [page.next_cursor, Date.parse(page.sessions.at(-1)?.last_message_at)];
    }
    return found.get(session.id);
  }
  return (session) => (reading = reading.then(() => read(session)).catch(report));
}

/** A line is an exchange, "- user: … → assistant: …", or else a label such as "Left open:" with its items.
 * An untitled session is called by its first words, which are then not repeated. */
function digestLine(line, title) {
  if (!line.startsWith("- ")) {
    const [, label, rest] = line.match(/^([^:]*:)?(.*)$/s);
    return stored("p.reply", line, el("b", {}, label), rest);
  }
  const [asked, ...reply] = line.slice(2).replace(/^user: /, "").split(" → ");
  const answer = reply.join(" → ").replace(/^assistant: /, "");
  const opening = title?.match(/^(.*)…$|^.*[.!?。！？]$/s);
  const said = opening?.[1] ?? opening?.[0];
  const rest = said && asked.startsWith(said) ? (opening[1] ? "…" : "") + asked.slice(said.length) : asked;
  return stored("p", line, rest, answer && el("span.reply", {}, ` → ${answer}`));
}

/** Without `digestOf`, only the sessions' names are listed. */
export function timeline(sessions, digestOf) {
  let above;
  const row = (session) => {
    const { id, title, project, messages, closed_at } = session;
    const when = new Date(lastActive(session));
    const month = above !== (above = MONTH.format(when)) && el("h2.month", {}, above);
    const digest = el("div.digest", { "aria-busy": Boolean(digestOf) && "true" });
    const lines = (text = "") => text.split("\n").filter(Boolean).map((line) => digestLine(line, title));
    digestOf?.(session).then((text) => fill(digest, lines(text)).removeAttribute("aria-busy"));
    const about = el("div.meta", {}, closed_at && badge("closed"), labels({ project }), el("span", {}, count(messages, "message")));
    const content = [el("div.spread", {}, stored("strong", title || id), about), digest];
    const day = el("time", { datetime: lastActive(session) }, DAY.format(when));
    return el("li.session", {}, month, day, el("a.card", { href: link("sessions", { session: id }) }, content));
  };
  return longList(sessions, row, "ol.sessions", PAGE);
}
