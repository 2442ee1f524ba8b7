// Asks for an API key.

import { key } from "../api.js";
import { el } from "../dom.js";
import { refresh } from "../links.js";
import { failure, field, form } from "../parts.js";

export function keyView(refused) {
  const input = el("input", {
    name: "key",
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
    title: "A key has only ASCII letters, digits and signs.",
  });
  const submit = (values) => {
    key.set(values.key.trim());
    refresh();
  };
  return form(
    ".card.gate.stack",
    submit,
    el("h1", {}, "This server needs a key"),
    el("p.muted", {}, "It is kept in this tab until you close it, and sent only to this server."),
    refused && failure({ message: "The server refused that key. It may be mistyped or revoked." }),
    field("API key", input),
    el("button.primary", {}, "Open"),
  );
}
