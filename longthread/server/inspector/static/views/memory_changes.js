// Changes memories. Each change names the value that the page showed, and the server refuses it if that is out of date.
// Each function resolves to whether the list should be read again.

import { parseExactly } from "../api.js";
import { confirmDeletion, dialog, report, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { ApiError, orNull } from "../errors.js";
import { shorten } from "../format.js";
import { field, option } from "../parts.js";
import { projectField } from "../projects.js";
import { valueText } from "./memory_parts.js";

const KINDS = ["fact", "preference", "instruction", "note"];

const amend = (api, seen, action, changes) => api.write("POST", ["amendments"], { body: { seen, action, ...changes } });
const brief = ({ value }) => shorten(valueText(value), 200);
const quoted = (memory) => stored("blockquote.text", brief(memory));
const isStale = ({ status }) => status === 404 || status === 409;

async function atOnce(change, done) {
  await change.then(() => toast(done), report);
  return true;
}

/** After a refusal the list is out of date, even if the dialog is then cancelled. */
async function asking(open, change, done) {
  let refused = false;
  const act = (typed) =>
    change(typed).catch((error) => {
      refused ||= isStale(error);
      throw error;
    });
  if (!(await open(act))) return refused;
  toast(done);
  return true;
}

export const confirmMemory = (api, memory) =>
  atOnce(amend(api, memory, "confirm"), "Confirmed. It now holds until someone changes it.");

export const setPinned = (api, memory) =>
  atOnce(
    amend(api, memory, "correct", { pinned: !memory.pinned }),
    memory.pinned ? "Unpinned." : "Pinned. It is now in every context.",
  );

export function moveMemory(api, memory) {
  const { fields, read } = projectField(memory.project);
  const body = [quoted(memory), fields, memory.source && el("p.muted", {}, "The session in which it was said stays where it is.")];
  const open = (act) => dialog({ title: "Move this memory", body, verb: "Move", act });
  return asking(open, () => amend(api, memory, "move", { project: read() }), "The memory is moved.");
}

export function deleteMemory(api, memory) {
  const source = memory.status === "hidden" ? "stays hidden" : "stays, and can still be recalled";
  const consequence = `Its earlier values go too.${memory.source ? ` The message that it came from ${source}.` : ""}`;
  const open = (act) => confirmDeletion("memory", brief(memory), consequence, act);
  return asking(open, () => amend(api, memory, "delete"), "The memory is deleted.");
}

export function bringBack(api, memory) {
  const about = "It holds again from now on. A value that has taken its place is kept in its history.";
  const body = [quoted(memory), el("p.muted", {}, about)];
  const open = (act) => dialog({ title: "Bring this back?", body, verb: "Bring back", act });
  return asking(open, () => amend(api, memory, "restore"), "It is back.");
}

/** The key's value in exactly this place, without the fallback to the shared value or to that of no project. */
async function ownValue(api, { key, agent_id = null, project }) {
  const found = await api.get(["memories", key], { agent_id, project: project ?? "" }, parseExactly).catch(orNull);
  return found?.agent_id === agent_id && found.project === (project || null) ? found : null;
}

function parsed(text) {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new ApiError(422, `The value is not JSON (${error.message}). Mend it, or untick “The value is JSON”.`);
  }
}

const tick = (name, label, checked) => el("label.tick", {}, el("input", { type: "checkbox", name, checked }), label);

/** `read` gives the value, the kind and the pin as they are filled in. */
function valueFields({ key, value = "", kind = "note", pinned = false, source }) {
  const text = el("textarea", { rows: 4, required: true, autofocus: Boolean(key) }, valueText(value));
  const untouched = text.value;
  const kinds = [...new Set([...KINDS, kind])].map((each) => option(each, each, kind));
  const fields = [
    field(source ? "Words" : "Value", text),
    field("Kind", el("select", { name: "kind" }, kinds)),
    tick("pinned", "Pinned: in every context", pinned),
    !source && tick("json", "The value is JSON", typeof value !== "string"),
  ];
  const read = (typed) => {
    const written = text.value === untouched ? valueText(value) : text.value; // A text area rewrites line endings.
    return { value: typed.json ? parsed(written) : written, kind: typed.kind, pinned: Boolean(typed.pinned) };
  };
  return { fields, read };
}

export function correctMemory(api, memory) {
  const { fields, read } = valueFields(memory);
  const news = el("div.stack.tight");
  let seen = memory;
  async function save(typed) {
    try {
      await amend(api, seen, "correct", read(typed));
    } catch (error) {
      const now = error.status === 409 && (await ownValue(api, memory));
      if (!now) throw error;
      fill(news, el("p.muted", {}, now.pinned ? "It is now pinned, and reads:" : "It now reads:"), quoted((seen = now)));
      throw new ApiError(409, "This memory was changed since you opened it. Press Save again to put yours in its place.");
    }
  }
  const title = memory.source ? "Correct this memory" : ["Correct ", stored("span", `“${memory.key}”`)];
  return asking((act) => dialog({ title, body: [fields, news], verb: "Save", act }), save, "Saved.");
}

export function newMemory(api, { agent_id, project }) {
  const [value, place] = [valueFields({}), projectField(project)];
  const placeholder = "A short name, such as diet or location";
  const key = el("input", { required: true, pattern: ".*\\S.*", autocomplete: "off", placeholder });
  async function save(typed) {
    const owner = { agent_id, project: place.read() };
    if (await ownValue(api, { key: key.value.trim(), ...owner })) {
      throw new ApiError(422, "This key has a value already. Correct that memory, or choose another key.");
    }
    await api.write("PUT", ["memories", key.value.trim()], { body: { ...value.read(typed), ...owner } });
  }
  const body = [field("Key", key), place.fields, value.fields];
  return asking((act) => dialog({ title: "New memory", body, verb: "Save", act }), save, "Saved.");
}
