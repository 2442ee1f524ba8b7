// A window on a session's messages. It holds a bounded number of them, however far the reader goes.

import { grant } from "../api.js";
import { report } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { number, unescaped } from "../format.js";
import { go, link, placeOf } from "../links.js";
import { badge, button, empty, focusOn, labels, notices, time } from "../parts.js";
import { deleteMessage, editMessage } from "./message_changes.js";

const MOST_SHOWN = 200;
const PART_CHARS = 8000; // as much of one message as the server sends
const LEAD_CHARS = 1000; // shown before a passage that lies deep in a long message

export async function transcript(api, params) {
  const { session, message } = params;
  const read = (place) => api.get(["sessions", session, "transcript"], place);
  const span = { start: Number(params.start) || 0, end: Number(params.end) || 0 };
  const atEdge = params.at === "end" ? {} : { after: 0 };
  let page, lost;
  try {
    page = await read(message ? { around: message, offset: Math.max(0, span.start - LEAD_CHARS) } : atEdge);
  } catch (error) {
    if (error.status !== 404 || !message) throw error;
    [page, lost] = [await read(atEdge), ["The linked message is not in this session. It may have been deleted."]];
  }
  if (!page.lines.length) return empty("No messages", "This session has none, or they have been deleted.");
  const draw = (line) => messageRow(line, line.id === message ? span : null, { api, session, read });
  const rows = page.lines.map(draw);
  const target = rows[page.lines.findIndex(({ id }) => id === message)];
  if (target) target.dataset.focus = "center";
  else if (params.at === "end") rows.at(-1).dataset.focus = "center";
  return [notices(lost ?? []), pager(session, page, rows, draw, read)];
}

function pager(session, page, rows, draw, read) {
  const list = el("ol.transcript", {}, rows);
  const hidden = { earlier: page.earlier, later: page.later };
  const edges = { earlier: el("div.row.centre"), later: el("div.row.centre") };
  let reading = false;

  async function extend(side) {
    const back = side === "earlier";
    const seq = (back ? list.firstChild : list.lastChild).dataset.seq;
    const next = await read(back ? { before: seq } : { after: seq });
    const added = next.lines.map(draw);
    list[back ? "prepend" : "append"](...added);
    hidden[side] = next[side];
    while (list.childElementCount > MOST_SHOWN) {
      (back ? list.lastChild : list.firstChild).remove();
      hidden[back ? "later" : "earlier"] += 1;
    }
    drawEdges();
    const nearest = added.at(back ? -1 : 0) ?? list;
    focusOn(nearest, { preventScroll: true });
    nearest.scrollIntoView({ block: "center" });
  }
  function more(side) {
    if (reading) return;
    reading = true;
    extend(side)
      .catch(report)
      .finally(() => (reading = false));
  }
  function drawEdges() {
    for (const [side, label, at] of [
      ["earlier", "Go to the start", null],
      ["later", "Go to the end", "end"],
    ]) {
      const jump = button(label, () => go("sessions", { session, at }), ".quiet");
      edges[side].hidden = !hidden[side];
      fill(
        edges[side],
        button(`Show ${side} (${number(hidden[side])})`, () => more(side)),
        jump,
      );
    }
  }
  drawEdges();
  return [edges.earlier, list, edges.later];
}

function messageRow(line, span, { api, session, read }) {
  const { id, role } = line;
  const remove = async () => {
    const neighbour = (row.previousSibling ?? row.nextSibling)?.dataset.id;
    if (await deleteMessage(api, session, id, line.text)) go("sessions", { session, message: neighbour });
  };
  const edit = async () => (await editMessage(api, session, id)) && go("sessions", { session, message: id });
  const about = el(
    "div.meta",
    {},
    stored("strong", line.speaker),
    line.speaker !== role && badge(role),
    line.machine_written && badge("automated"),
    time(line.created_at),
    line.time_inferred && badge("time inferred"),
    labels(line),
  );
  const own = el("a.quiet", { href: placeOf({ session_id: session, message_id: id }), title: `Its id is ${id}` }, "Link");
  const changes = [
    button("Edit", () => edit().catch(report), ".quiet"),
    button("Delete", remove, ".quiet.risky"),
  ];
  const actions = el("div.row.close", {}, own, !grant.read_only && changes);
  const attributes = {
    "data-role": role,
    "data-seq": line.seq,
    "data-id": id,
    "aria-current": Boolean(span) && "true",
  };
  const call = line.answers && el("p.answers", {}, "Result of ", stored("span.code", line.answers));
  const row = el("li.message", attributes, el("div.spread", {}, about, actions), call, body(line, span, read));
  return row;
}

/** The server counts characters as Python does, where a JavaScript index would count an emoji twice. */
function body(line, span, read, box = el("div")) {
  const characters = [...line.text];
  const cut = (from, to) => characters.slice(Math.max(0, from - line.offset), Math.max(0, to - line.offset)).join("");
  const marks = [
    ...line.hidden.map(([start, end]) => ({ start, end, tag: "span.unseen", title: "Hidden from the model" })),
    ...line.secrets.map(([start, end]) => ({ start, end, tag: "span.secret", title: "Masked outside this conversation" })),
    ...(span ? [{ ...span, tag: "mark" }] : []),
  ];
  const part = (selector, from, to, spelt) => {
    const inside = marks.flatMap(({ start, end }) => [start, end]).filter((at) => from < at && at < to);
    const edges = [...new Set([from, ...inside, to])].sort((a, b) => a - b);
    const piece = (end, at) =>
      marks
        .filter((mark) => mark.start <= edges[at] && end <= mark.end)
        .reduce((inner, { tag, title }) => el(tag, { title }, inner), spelt(cut(edges[at], end)));
    const whole = spelt(cut(from, to));
    return whole.trim() !== "" && stored(selector, whole, edges.slice(1).map(piece));
  };
  const isResult = line.role === "tool" || line.role === "function";
  const calls = line.calls_from ?? line.length;
  const parts = [
    part("p.text", 0, calls, isResult ? unescaped : String),
    part("p.text.code.call", calls, line.length, unescaped),
  ];
  const end = line.offset + characters.length;
  const turn = async (offset) => {
    const [next] = (await read({ around: line.id, offset, limit: 1 })).lines;
    focusOn(body(next, span, read, box));
  };
  const step = (label, offset) => button(label, () => turn(offset).catch(report), ".plain");
  const paging = el(
    "div.meta",
    {},
    el("span", {}, `Characters ${number(line.offset + 1)} to ${number(end)} of ${number(line.length)}`),
    line.offset > 0 && step("Previous part", Math.max(0, line.offset - PART_CHARS)),
    end < line.length && step("Next part", end),
  );
  const text = line.length ? parts : el("p.muted", {}, "No text.");
  const legend = [
    line.hidden.length > 0 && el("a.badge.warn", { href: link("memories", { tab: "hidden" }) }, "Struck-out words are hidden from the model"),
    line.secrets.length > 0 && badge("The boxed secret is masked outside this conversation", "bad"),
  ];
  return fill(box, text, legend.some(Boolean) && el("div.meta.marks", {}, legend), characters.length < line.length && paging);
}
