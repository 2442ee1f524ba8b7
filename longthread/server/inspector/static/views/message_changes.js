// Edits and deletes messages. Each function resolves to whether it did.

import { confirmDeletion, dialog, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { ApiError } from "../errors.js";
import { shorten } from "../format.js";
import { field } from "../parts.js";

const textOf = (content) => (typeof content === "string" ? content : JSON.stringify(content, null, 2));

export function deleteMessage(api, session, id, quoted) {
  const consequence = "The whole message goes, with the memories and summaries made from it.";
  const act = () => api.write("DELETE", ["sessions", session, "messages", id]).then(() => toast("The message is deleted."));
  return confirmDeletion("message", shorten(quoted, 200), consequence, act);
}

function parts(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new ApiError(422, `The parts are not JSON (${error.message}).`);
  }
}

/** The message is read whole, since its row may show only a part. Content in parts is edited as JSON. */
export async function editMessage(api, session, id) {
  const path = ["sessions", session, "messages", id];
  const read = async () => (await api.get(path)).content ?? "";
  let seen = await read();
  const isText = typeof seen === "string";
  const text = el("textarea", { rows: 10, autofocus: true }, textOf(seen));
  const untouched = text.value;
  const news = el("div.stack.tight");
  async function act() {
    if (text.value === untouched) return; // A text area rewrites line endings.
    try {
      await api.write("PATCH", path, { body: { content: isText ? text.value : parts(text.value), if_content: seen } });
    } catch (error) {
      if (error.field !== "if_content") throw error;
      fill(news, el("p.muted", {}, "It now reads:"), stored("blockquote.text", textOf((seen = await read()))));
      throw new ApiError(409, "This message was changed since you opened it. Press Save again to erase that text too.");
    }
  }
  const about = "The old text is erased, with the memories and summaries made from it. This cannot be undone.";
  const body = [field(isText ? "Text" : "Content parts, as JSON", text), el("p.muted", {}, about), news];
  return dialog({ title: "Edit message", body, verb: "Save", act });
}
