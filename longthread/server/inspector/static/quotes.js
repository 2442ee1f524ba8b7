// Quotations from history and memories, opened at the sentence that matches and with the query's words marked.

import { el, fill, stored } from "./dom.js";
import { here, placeOf } from "./links.js";
import { badge, button, labels, time } from "./parts.js";
import { sessionName } from "./titles.js";

const WHOLE_CHARS = 560;
const SHOWN_CHARS = 420;
const LEAD_CHARS = 100;

/** For a text that was not matched against anything. */
export const plain = (text) => ({ text, marks: [], focus: null, lacks: [] });

/** An answer tends to follow the words that match, so little is shown before them. */
function opening(characters, { marks, focus }) {
  if (characters.length <= WHOLE_CHARS) return [0, characters.length];
  let [start, end] = focus ?? [0, 0];
  if (end - start > WHOLE_CHARS) {
    const [first] = marks.find(([from]) => from >= start) ?? [start];
    start = end = Math.max(start, first - LEAD_CHARS);
  }
  end = Math.max(end, start + SHOWN_CHARS);
  const space = characters.slice(end, end + 20).indexOf(" ");
  end += Math.max(space, 0);
  return [start < LEAD_CHARS ? 0 : start, end > characters.length - LEAD_CHARS ? characters.length : end];
}

/** The server counts characters as Python does, where a JavaScript index would count an emoji twice. */
function pieces(characters, { marks, focus }, [start, end]) {
  const marked = (from, to) => {
    const made = [];
    for (const [a, b] of marks.filter(([a, b]) => a < to && b > from)) {
      made.push(characters.slice(from, Math.max(a, from)).join(""));
      made.push(el("mark", {}, characters.slice(Math.max(a, from), (from = Math.min(b, to))).join("")));
    }
    return [...made, characters.slice(from, to).join("")];
  };
  const [from, to] = (focus ?? [end, end]).map((at) => Math.min(Math.max(at, start), end));
  // A sentence that was chosen by its meaning alone is too unsure a match to point at.
  const standsOut = to - from < characters.length && marks.some(([a]) => a >= from && a < to);
  const sentence = standsOut ? el("span.focus", {}, marked(from, to)) : marked(from, to);
  return [start > 0 && "… ", marked(start, from), to > from && sentence, marked(to, end), end < characters.length && " …"];
}

export function excerptOf(excerpt) {
  if (!excerpt.text) return el("p.muted", {}, "Its words are out of sight here.");
  const characters = [...excerpt.text];
  const part = opening(characters, excerpt);
  const body = stored("p.text", excerpt.text, pieces(characters, excerpt, part));
  if (part[1] - part[0] === characters.length) return body;
  let open = false;
  const turn = () => {
    open = !open;
    fill(body, pieces(characters, excerpt, open ? [0, characters.length] : part));
    toggle.textContent = open ? "Show less" : "Show all";
  };
  const toggle = button("Show all", turn, ".plain");
  return el("div", {}, body, toggle);
}

/** Who said it, when, and in which conversation, with a link to its place. */
export function quotation({ passage, excerpt }, aside, ...below) {
  const { session_id, user_id, speaker, created_at } = passage;
  const place = el("a.place", { href: placeOf(passage) }, sessionName(session_id, user_id ?? undefined));
  const lent = Boolean(user_id) && user_id !== here().params.user;
  const marks = [lent && badge(`shared by ${user_id}`, "warn"), labels(passage)];
  const source = el("div.meta", {}, place, stored("span", speaker), time(created_at), marks);
  return el("li.passage", {}, el("div.spread", {}, source, aside), excerptOf(excerpt), below);
}
