// Erases a subject for good, after showing all that would go.

import { dialog, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { ApiError } from "../errors.js";
import { count, day, shorten } from "../format.js";
import { field, longList, notices } from "../parts.js";
import { sessionName } from "../titles.js";
import { identityOf, nameOf, valueText } from "./memory_parts.js";

const sizeOf = ({ messages, memories, notices }) => messages.length + memories.length + notices.length;

/** Resolves to whether anything was erased. */
export async function eraseSubject(api, suggested) {
  const forget = (options) => api.write("POST", ["forget"], { body: { about: input.value.trim(), ...options } });
  const placeholder = "Such as “my address” or “Marek”";
  const input = el("input", { required: true, maxlength: 500, autocomplete: "off", value: suggested, placeholder });
  const about = "Every message and memory that names it is erased, in all projects. You see the list first.";
  let listed;
  async function find() {
    listed = await forget({ dry_run: true });
    if (!sizeOf(listed)) throw new ApiError(404, "Nothing stored names this. Try the words that were used for it.");
  }
  const asking = [field("Subject", input), el("p.muted", {}, about)];
  if (!(await dialog({ title: "Erase a subject", body: asking, verb: "List what would go", act: find }))) return false;

  const list = el("div.stack.tight", {}, listing(listed));
  async function erase() {
    try {
      await forget({ at_most: sizeOf(listed) });
    } catch (error) {
      if (error.status !== 409) throw error;
      fill(list, listing((listed = await forget({ dry_run: true }))));
      throw new ApiError(409, "More names this subject now, so nothing was erased. The list is up to date again.");
    }
    toast("The subject is erased.");
  }
  const title = ["Erase ", stored("span", `“${input.value.trim()}”`), " for good?"];
  const body = [list, el("p.muted", {}, "Each message goes whole, with all else that it says. This cannot be undone.")];
  return dialog({ title, body, verb: "Erase for good", danger: true, act: erase });
}

function listing({ messages, memories: values, notices: others }) {
  const memories = [...new Map(values.map((each) => [identityOf(each), each])).values()];
  const message = ({ session_id, speaker, created_at, text }) => {
    const about = el("div.meta", {}, stored("span", `Message of ${speaker}`), el("span", {}, day(created_at)), el("span.source", {}, "in “", sessionName(session_id), "”"));
    return el("li", {}, about, stored("p.text", text));
  };
  const memory = (each) =>
    el("li", {}, el("div.meta", {}, "Memory", nameOf(each)), stored("p.text", shorten(valueText(each.value), 300)));
  const rows = [...memories.map((each) => () => memory(each)), ...messages.map((each) => () => message(each))];
  const sizes = `${count(messages.length, "message")} and ${count(memories.length, "memory", "memories")} would go.`;
  const scrolling = el("div.doomed", { tabindex: 0, role: "group", "aria-label": "What would go" });
  return [el("p", {}, sizes), fill(scrolling, rows.length > 0 && longList(rows, (draw) => draw()), notices(others))];
}
