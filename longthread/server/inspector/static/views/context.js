// Builds the context for an input, and shows what went into it and what did not.

import { report, toast } from "../dialogs.js";
import { el, fill, stored } from "../dom.js";
import { ApiError, orNull } from "../errors.js";
import { localTime, moment, number, unescaped, withOffset } from "../format.js";
import { go, here, link, note } from "../links.js";
import { button, empty, field, folded, form, heading, loaded, longList, notices, option, tabs } from "../parts.js";
import { budgetCard, outcome, readingCard } from "./budget.js";
import { arranged, droppedPanel, recalledPanel } from "./candidates.js";
import { missingPanel } from "./missing.js";
import { newestFirst, sessionOptions } from "./session_menu.js";

const DEFAULT_BUDGET = 32_000;
const MAX_BUDGET = 2_000_000;

export function contextView({ params: given, api }) {
  const params = { ...given, now: /T[\d:.]+$/.test(given.now) ? withOffset(given.now) : given.now };
  return [
    heading("Context", !params.input && "What the model would be sent for an input, and why. Nothing is stored."),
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
  return form(
    ".card.request",
    (values) => go("context", asked(values, params)),
    el(
      "div.row.bottom",
      {},
      field("Input", input, ".grow"),
      field("Session", sessionMenu(params, api), ".wide"),
      field("Budget", budget, ".short"),
      el("button.primary", { id: "build" }, "Build"),
    ),
    moreOptions(params),
  );
}

/** The others join the menu when they have been read, so that a long list does not hold up the result. */
function sessionMenu({ project, session }, api) {
  const first = [option("", "A new session"), session && option(session, session, session)];
  const menu = el("select", { id: "session", name: "session" }, first);
  const offer = async () => {
    const sessions = await newestFirst(api, project);
    fill(menu, first[0], !sessions.some(({ id }) => id === session) && first[1], sessionOptions(sessions, menu.value));
  };
  offer().catch(report);
  return menu;
}

/** What is being traced stays as long as the input does. A stray space around an id goes, unless a link gave it. */
function asked(values, params) {
  const { tab, expected } = here().params;
  const id = (name) => [name, values[name] === params[name] ? values[name] : values[name].trim()];
  const ids = Object.fromEntries(["agent", "also"].map(id));
  const now = values.now === localTime(params.now) ? params.now : withOffset(values.now);
  const tracing = values.input === params.input ? { tab, expected } : { tab: tab === "missing" ? null : tab };
  return { ...values, ...ids, now, ...tracing };
}

function textInput(name, params, more) {
  return el("input", { id: name, name, value: params[name], autocomplete: "off", ...more });
}

function moreOptions(params) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const efforts = [
    option("", "Fast", params.effort),
    option("thorough", "Thorough", params.effort),
    option("sparing", "Sparing", params.effort),
  ];
  return el(
    "details",
    { open: ["system", "agent", "effort", "metadata", "also"].some((name) => params[name]) },
    el("summary", {}, "More options", Date.parse(params.now) ? ` · asked on ${moment(params.now)}` : null),
    el(
      "div.row.bottom",
      {},
      field("System text", el("textarea", { id: "system", name: "system", rows: 1 }, params.system), ".grow"),
      field(`Asked at (${zone})`, textInput("now", { now: localTime(params.now) }, { type: "datetime-local" }), ".wide"),
      field("Agent", textInput("agent", params, { placeholder: "None" }), ".short"),
      field("Effort", el("select", { id: "effort", name: "effort" }, efforts), ".short"),
    ),
    el(
      "div.row.bottom",
      {},
      field("Metadata", textInput("metadata", params, { placeholder: '{"topic": "tax"}' }), ".grow"),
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
  const request = {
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
  };
  const explanation = arranged(await api.ask(["explanation"], request));
  const { context, fates } = explanation;
  const counted = (label, size) => [label, el("span.count", {}, number(size))];
  const dropped = fates.filter((fate) => fate !== "kept");
  const panels = {
    recalled: { label: "Recalled", draw: () => recalledPanel(explanation) },
    missing: { label: "Missing something?", draw: () => missingPanel(request, context, api) },
    dropped: { label: counted("Dropped", dropped.length), draw: () => droppedPanel(explanation) },
    prompt: { label: "Prompt", draw: () => promptPanel(context.messages) },
  };
  const warnings = context.notices.filter((text) => !text.startsWith("Nothing was recalled")); // the outcome says so
  const found = el("div.stack.found", {}, outcome(explanation), tabs(panels, params.tab, (tab) => note({ tab })));
  const aside = el("aside.stack", { "aria-label": "Tokens and plan" }, budgetCard(context), readingCard(context.trace));
  const all = notices([...warnings, ...(await sessionNotices(params.session, context, api))]);
  setTimeout(() => bringIntoView(found));
  return [all, el("div.result", {}, found, aside)];
}

/** On a small screen the form fills the page. */
function bringIntoView(found) {
  if (found.getBoundingClientRect().top > innerHeight / 2) found.scrollIntoView();
}

/** The API takes an unknown session for one not yet written to. Here it is more likely mistyped. */
async function sessionNotices(session, { sections }, api) {
  if (!session || sections.window) return [];
  const known = await api.get(["sessions", session]).catch(orNull);
  return known ? [] : [`This user has no session “${session}”, so there are no recent turns and no task state.`];
}

function promptPanel(messages) {
  const copy = () =>
    navigator.clipboard.writeText(JSON.stringify(messages, null, 2)).then(() => toast("Copied."), report);
  const row = ({ role, name, content, tool_calls: calls, ...rest }) => {
    const parts = [content, Object.keys(rest).length ? rest : null].filter(Boolean);
    const text = parts.map((each) => (typeof each === "string" ? each : JSON.stringify(each, null, 2))).join("\n");
    const called = (calls ?? []).map(({ function: target, custom }) => target ?? custom);
    const lines = called.map((each) => unescaped(`${each.name}(${each.arguments ?? each.input})`));
    return el(
      "li",
      {},
      el("div.meta", {}, el("strong", {}, role), name ? stored("span", name) : null),
      folded([role === "tool" ? unescaped(text) : text, ...lines].join("\n").trim(), "p.text.code"),
    );
  };
  const about = el("p.muted", {}, "The messages as the model would get them.");
  return [el("div.spread", {}, about, navigator.clipboard && button("Copy as JSON", copy)), longList(messages, row)];
}
