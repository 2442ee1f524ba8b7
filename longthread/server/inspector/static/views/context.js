// Builds the context for an input, and shows what went into it and what did not.

import { ApiError } from "../api.js";
import { report, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { moment, number } from "../format.js";
import { go, link, note } from "../links.js";
import { button, empty, field, folded, form, heading, loaded, longList, notices, option, tabs } from "../parts.js";
import { budgetCard, readingCard } from "./budget.js";
import { droppedPanel, recalledPanel } from "./candidates.js";
import { missingPanel } from "./missing.js";
import { projectInput } from "./projects.js";

const DEFAULT_BUDGET = 32_000;
const MAX_BUDGET = 2_000_000;
const SUGGESTED_SESSIONS = 500;

export function contextView({ params, api }) {
  return [
    heading("Context", "What the model would be sent for an input, and why. Nothing is stored."),
    requestForm(params, api),
    loaded(() => (params.input ? result(params, api) : invitation(api))),
  ];
}

function requestForm(params, api) {
  const onkeydown = (event) => {
    // While Chinese is being typed, Enter picks a word. Safari tells that only by the key code.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const placeholder = "What would the user say next?";
  const input = el(
    "textarea",
    { id: "input", name: "input", rows: 1, required: true, placeholder, onkeydown },
    params.input,
  );
  const value = params.budget ?? DEFAULT_BUDGET;
  const budget = el("input", { id: "budget", name: "budget", type: "number", min: 1, max: MAX_BUDGET, value });
  const suggestions = el("datalist", { id: "sessions" });
  const suggest = async () => {
    const { sessions } = await api.get(["sessions"], { limit: SUGGESTED_SESSIONS });
    fill(
      suggestions,
      sessions.reverse().map(({ id, title }) => option(id, title)),
    );
  };
  const session = textInput("session", params, { list: "sessions", placeholder: "None" });
  session.addEventListener("focus", () => suggest().catch(() => {}), { once: true }); // an id can still be typed
  return form(
    ".card.request",
    (values) => go("context", values),
    el(
      "div.row.bottom",
      {},
      field("Input", input, ".grow"),
      field("Session", session, ".medium"),
      field("Budget", budget, ".short"),
      el("button.primary", { id: "build" }, "Build"),
    ),
    suggestions,
    moreOptions(params, api),
  );
}

function textInput(name, params, more) {
  return el("input", { id: name, name, value: params[name], autocomplete: "off", ...more });
}

function moreOptions(params, api) {
  const efforts = [option("", "Fast", params.effort), option("thorough", "Thorough", params.effort)];
  return el(
    "details",
    { open: ["system", "agent", "effort", "project", "metadata", "also"].some((name) => params[name]) },
    el("summary", {}, "More options", Date.parse(params.now) ? ` · asked on ${moment(params.now)}` : null),
    el(
      "div.row.bottom",
      {},
      field("System text", el("textarea", { id: "system", name: "system", rows: 1 }, params.system), ".grow"),
      field("Asked at", textInput("now", params, { placeholder: "Now, or 2025-12-14T16:30Z" }), ".wide"),
      field("Agent", textInput("agent", params, { placeholder: "None" }), ".short"),
      field("Effort", el("select", { id: "effort", name: "effort" }, efforts), ".short"),
    ),
    el(
      "div.row.bottom",
      {},
      field("Project", projectInput(api, { value: params.project, placeholder: "The session's" }), ".grow"),
      field("Metadata", textInput("metadata", params, { placeholder: '{"topic": "tax"}' }), ".wide"),
      field("Also from user", textInput("also", params, { placeholder: "None" }), ".medium"),
    ),
  );
}

async function invitation(api) {
  if ((await api.get(["status"])).messages) {
    return empty(
      "Why did my agent (not) remember this?",
      "Type what the user said and press Enter. Name the session to include its recent turns, summaries and task state.",
    );
  }
  const importing = el("a.button", { href: link("import") }, "Import a chat export");
  return empty("This user has no history yet", "There is nothing to recall until messages are stored.", importing);
}

function metadataFilter(text) {
  try {
    return text ? JSON.parse(text) : null;
  } catch {
    throw new ApiError(422, 'Metadata must be JSON, such as {"topic": "tax"}.');
  }
}

async function result(params, api) {
  const context = await api.ask(["context"], {
    input: params.input,
    budget: params.budget,
    session_id: params.session,
    system: params.system,
    now: params.now,
    agent_id: params.agent,
    effort: params.effort,
    project: params.project,
    also_from: params.also ? [params.also] : [],
    filters: { metadata: metadataFilter(params.metadata) },
    trace: true,
  });
  const dropped = context.trace.candidates.filter(({ outcome }) => outcome !== "kept");
  const counted = (label, items) => [label, el("span.count", {}, number(items.length))];
  const panels = {
    recalled: { label: counted("Recalled", context.passages), draw: () => recalledPanel(context) },
    dropped: { label: counted("Dropped", dropped), draw: () => droppedPanel(context) },
    missing: { label: "Missing something?", draw: () => missingPanel(context, params, api) },
    prompt: { label: counted("Prompt", context.messages), draw: () => promptPanel(context.messages) },
  };
  return [
    notices([...context.notices, ...(await sessionNotices(params.session, context, api))]),
    el("div.overview", {}, budgetCard(context), readingCard(context.trace)),
    tabs(panels, params.tab, (tab) => note({ tab })),
  ];
}

/** The API takes an unknown session for one not yet written to. Here it is more likely mistyped. */
async function sessionNotices(session, { sections }, api) {
  if (!session || sections.window) return [];
  const unknown = await api.get(["sessions", session]).then(
    () => false,
    (error) => error.status === 404,
  );
  return unknown ? [`This user has no session “${session}”, so there are no recent turns and no task state.`] : [];
}

function promptPanel(messages) {
  const copy = () =>
    navigator.clipboard.writeText(JSON.stringify(messages, null, 2)).then(() => toast("Copied."), report);
  const row = ({ role, name, content, ...rest }) => {
    const parts = [content, Object.keys(rest).length ? rest : null].filter(Boolean);
    const text = parts.map((each) => (typeof each === "string" ? each : JSON.stringify(each, null, 2))).join("\n");
    return el(
      "li",
      {},
      el("div.meta", {}, el("strong", {}, role), name ? stored("span", name) : null),
      folded(text, "p.text.code"),
    );
  };
  const about = el("p.muted", {}, "The messages as the model would get them.");
  return [el("div.spread", {}, about, navigator.clipboard && button("Copy as JSON", copy)), longList(messages, row)];
}
