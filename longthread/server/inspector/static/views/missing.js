// Finds words in the whole history and the memories, and says what became of them in this context.

import { el } from "../dom.js";
import { here, link, note } from "../links.js";
import { field, form, load } from "../parts.js";
import { findings } from "./findings.js";

const ROOMIER = 4;
const MAX_BUDGET = 2_000_000;

/** The links by which to get what was left out: each builds the context again, or leads to where it can be changed. */
function nextSteps({ fate, passage, memory, user_id }, { budget }) {
  const again = (label, changes) => el("a", { href: link("context", { ...here().params, ...changes }) }, label);
  const { project, agent_id, key, session_id } = memory ?? passage;
  const user = user_id ?? passage?.user_id;
  const thorough = here().params.effort !== "thorough" && again("Try the thorough effort", { effort: "thorough" });
  const place = memory ? link("memories", { user, project, key, agent: agent_id }) : link("sessions", { user, session: session_id });
  const steps = {
    out_of_budget: again("Try a larger budget", { budget: Math.min(ROOMIER * Math.max(budget, 500), MAX_BUDGET) }),
    ranked_too_low: thorough,
    not_needed: thorough,
    not_reached: thorough,
    picked_up: thorough,
    not_chosen: el("a", { href: place }, "Open it to pin it"),
    filtered: again("Try without the filter", { metadata: null }),
    other_agent: again("Try as that agent", { agent: agent_id }),
    other_project: [again("Try in that project", { project }), el("a", { href: place }, `Open ${memory ? "it" : "its session"} to move it`)],
    hidden: el("a", { href: link("memories", { tab: "hidden" }) }, "See the request"),
  };
  return steps[fate];
}

export function missingPanel(request, context, api) {
  const { params } = here();
  const where = `this user's history or memories${params.also ? `, nor in what “${params.also}” shares here` : ""}`;
  const results = el("div.stack");
  const trace = (expected) =>
    load(results, async () =>
      findings(await api.ask(["tracing"], { request, expected }), where, (found) => nextSteps(found, context)),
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
