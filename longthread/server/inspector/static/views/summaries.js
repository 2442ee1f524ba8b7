// Summaries, each with links to what it was made from.

import { el } from "../dom.js";
import { days } from "../format.js";
import { link, placeOf } from "../links.js";
import { badge, empty, folded, longList } from "../parts.js";
import { sessionName } from "../titles.js";

const METHODS = { digest: "digest", llm: "written by the LLM", custom: "custom summariser" };

function about(title, { started_at, ended_at, method }, ...more) {
  return el(
    "div.meta",
    {},
    title && el("strong", {}, title),
    el("span", {}, days(started_at, ended_at)),
    badge(METHODS[method] ?? method),
    more,
  );
}

export function userSummary(summary) {
  const source = (session) => el("a.badge", { href: link("sessions", { session }) }, sessionName(session));
  const sources = el("div.chips", {}, el("span.meta", {}, "Made from"), summary.sources.map(source));
  const content = el("div.stack.tight", {}, about(null, summary), folded(summary.text), sources);
  return el("details.card", {}, el("summary", {}, "Summary across sessions"), content);
}

export async function sessionSummaries(api, session_id) {
  const { summaries } = await api.get(["sessions", session_id, "summaries"]);
  if (!summaries.length) {
    return empty(
      "No summary yet",
      "A session is summarised in stretches as it grows, and to its end when it is closed or another begins.",
    );
  }
  const row = (summary) => {
    const title = summary.scope === "session" ? "Whole session" : `Stretch, level ${summary.level}`;
    const end = (label, message_id) => el("a", { href: placeOf({ session_id, message_id }) }, label);
    const ends = [end("first message", summary.sources[0]), end("last message", summary.sources.at(-1))];
    return el("li", {}, about(title, summary, ends), folded(summary.text));
  };
  return longList(summaries, row);
}
