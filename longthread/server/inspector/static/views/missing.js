// Finds words in the whole history and the memories, and says what became of them in this context.

import { el } from "../dom.js";
import { note } from "../links.js";
import { field, form, load } from "../parts.js";
import { findings } from "./findings.js";

export function missingPanel(request, params, api) {
  const results = el("div.stack");
  const trace = (expected) =>
    load(results, async () =>
      findings(await api.ask(["tracing"], { request, expected }), "this user's history or memories"),
    );
  const submit = ({ expected }) => {
    note({ expected });
    trace(expected);
  };
  if (params.expected) trace(params.expected);
  const placeholder = "A few words of what was said";
  const attributes = { name: "expected", type: "search", required: true, maxlength: 1000, placeholder };
  const input = el("input", { ...attributes, value: params.expected });
  const label = "What should it have remembered?";
  return [form(".row.bottom", submit, field(label, input, ".grow"), el("button", {}, "Trace it")), results];
}
