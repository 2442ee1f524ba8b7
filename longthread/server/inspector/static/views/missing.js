// Finds a passage in the whole history, and says what became of it in this context.

import { el } from "../dom.js";
import { note } from "../links.js";
import { empty, field, form, load, longList, notices, passage } from "../parts.js";
import { candidateFinder, scores, verdict, whyNothing } from "./candidates.js";
import { outcomeOf } from "./wording.js";

const RESULTS = 10;
const NOT_FOUND = {
  label: "Not found",
  tone: "bad",
  reason: "No search for this input reached it. A pinned memory is in every context, whatever the input.",
};

export function missingPanel(context, params, api) {
  const results = el("div.stack");
  const find = candidateFinder(context.trace);
  const explained = (hit) => {
    const [best] = find(hit);
    return passage(
      hit,
      null,
      verdict(best ? outcomeOf(best.outcome) : withoutCandidate(hit, context)),
      best && scores(best),
    );
  };
  const search = (query) =>
    load(results, async () => {
      const found = await api.ask(["search"], { query, limit: RESULTS, now: params.now });
      const none = () => empty("The history has nothing like it", "It may not have been stored, or not for this user.");
      return [notices(found.notices), found.results.length ? longList(found.results, explained) : none()];
    });
  const submit = ({ expected }) => {
    note({ expected });
    search(expected);
  };
  if (params.expected) search(params.expected);
  const placeholder = "A few words of what was said";
  const input = el("input", { name: "expected", type: "search", required: true, value: params.expected, placeholder });
  const label = "What should it have remembered?";
  return [form(".row.bottom", submit, field(label, input, ".grow"), el("button", {}, "Trace it")), results];
}

/** Only candidates have an outcome, but the recent turns and the summaries quote messages that never were one. */
function withoutCandidate(hit, { messages, trace, project }) {
  if (project && hit.project && hit.project !== project) {
    return { label: "In another project", tone: "warn", reason: "A context sees its own project, and what has none." };
  }
  const earlier = messages.slice(0, -1);
  if (earlier.some(({ content }) => typeof content === "string" && content.includes(hit.text))) {
    return {
      label: "In the prompt",
      tone: "good",
      reason: "It was not recalled, but another section has the same words.",
    };
  }
  return trace.route.plan === "acknowledge"
    ? { label: "Left out", tone: "warn", reason: whyNothing(trace) }
    : NOT_FOUND;
}
