// Writes, pins and deletes memories.

import { ApiError, parseExactly } from "../api.js";
import { confirmDeletion, dialog, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { shorten } from "../format.js";
import { field } from "../parts.js";
import { projectInput } from "./projects.js";

export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** A write replaces the whole memory, so what is not being changed is sent again, the time left to live included. */
function save(api, { key, value, kind, pinned, agent_id, project, metadata, expires_at }) {
  const ttl_seconds = expires_at ? Math.max(1, (Date.parse(expires_at) - Date.now()) / 1000) : null;
  const body = { value, kind, pinned, agent_id, project: project ?? "", metadata, ttl_seconds };
  return api.write("PUT", ["memories", key], { body, parse: parseExactly });
}

/** The query that tells a memory from those of other agents and projects with the same key. */
export const ownerOf = ({ agent_id, project }) => ({ agent_id, project: project ?? "" });
const current = (api, memory) => api.get(["memories", memory.key], ownerOf(memory), parseExactly);

/** It is read again first, or pinning would put back a value that an agent has changed since the list was drawn. */
export async function setPinned(api, memory, pinned) {
  const saved = await save(api, { ...(await current(api, memory)), pinned });
  toast(pinned ? "Pinned. It is now in every context." : "Unpinned. It is now brought in by relevance.");
  return saved;
}

/** Returns a check that fails once for each change made elsewhere, and shows that change in `box`. */
function changeCheck(api, memory, box) {
  const essence = (each) => each && JSON.stringify([each.value, each.kind, each.pinned, each.valid_from, each.metadata]);
  let seen = essence(memory);
  return async () => {
    const now = await ownValue(api, memory);
    if (essence(now) === seen) return;
    seen = essence(now);
    const value = now && stored("blockquote.text", valueText(now.value));
    fill(box, now && [el("p.muted", {}, now.pinned ? "It is now pinned, and reads:" : "It now reads:"), value]);
    const what = now ? "was changed" : "was deleted, retired or has expired";
    throw new ApiError(409, `This memory ${what} since you opened it. Press Save again to put your value in its place.`);
  };
}

/** Without the fallback to the shared value, or to that of no project. */
async function ownValue(api, memory) {
  const found = await current(api, memory).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  return found?.agent_id === (memory.agent_id ?? null) && found.project === (memory.project || null) ? found : null;
}

async function requireFree(api, memory) {
  if (await ownValue(api, memory)) {
    throw new ApiError(409, "This key has a value already. Edit that memory, or choose another key.");
  }
}

function parsed(text) {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new ApiError(422, `The value is not JSON (${error.message}). Mend it, or untick “The value is JSON”.`);
  }
}

const tick = (name, label, checked) => el("label.tick", {}, el("input", { type: "checkbox", name, checked }), label);

/** A memory without a key is a new one. Resolves to what was saved, if anything was. */
export async function editMemory(api, memory) {
  const { key, value = "", kind = "note", pinned = false } = memory;
  const text = el("textarea", { rows: 5, autofocus: Boolean(key) }, valueText(value));
  const news = el("div.stack.tight");
  const requireUnchanged = changeCheck(api, memory, news);
  const body = [
    el(
      "div.row",
      {},
      field(
        "Key",
        el("input", { name: "key", value: key, required: true, readonly: Boolean(key), autocomplete: "off" }),
        ".grow",
      ),
      field("Kind", el("input", { name: "kind", value: kind, required: true }), ".short"),
    ),
    !key && field("Project", projectInput(api, { value: memory.project, placeholder: "None: it holds in all" })),
    field("Value", text),
    tick("json", "The value is JSON", typeof value !== "string"),
    tick("pinned", "Pinned: in every context", pinned),
    news,
  ];
  const untouched = text.value;
  let saved;
  const act = async (typed) => {
    const written = text.value === untouched ? valueText(value) : text.value; // a text area rewrites line endings
    const changed = { ...memory, key: key ?? typed.key.trim(), kind: typed.kind.trim(), pinned: Boolean(typed.pinned) };
    changed.value = typed.json ? parsed(written) : written;
    changed.project = typed.project?.trim() ?? memory.project;
    await (key ? requireUnchanged() : requireFree(api, changed));
    saved = await save(api, changed);
    toast("Saved.");
  };
  await dialog({ title: key ? "Edit memory" : "New memory", body, verb: "Save", act });
  return saved;
}

/** Makes an earlier value the current one again, in place of whatever its key holds now. */
export async function bringBack(api, memory) {
  const quote = ({ value }) => stored("blockquote.text", shorten(valueText(value), 200));
  const about = "It holds again from now on. A value that its key has now is replaced, and kept in its history.";
  const act = async () => {
    const pinned = (await ownValue(api, memory))?.pinned ?? false;
    await save(api, { ...memory, pinned, expires_at: null });
    toast("It is back.");
  };
  return dialog({ title: "Bring this back?", body: [quote(memory), el("p.muted", {}, about)], verb: "Bring back", act });
}

export async function forgetMemory(api, memory) {
  const { key, value } = memory;
  const consequence = "Its earlier values go too. A message that it came from stays, and can still be recalled.";
  const act = () => api.write("DELETE", ["memories", key], { query: ownerOf(memory) });
  const gone = await confirmDeletion("memory", shorten(valueText(value), 200), consequence, act);
  if (gone) toast("The memory is deleted.");
  return gone;
}
