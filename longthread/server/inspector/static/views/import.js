// Takes chat exports, reports on each, and follows the indexing.

import { grant } from "../api.js";
import { el, fill, stored } from "../dom.js";
import { bytes, count, number } from "../format.js";
import { here, link } from "../links.js";
import { badge, button, empty, facts, failure, field, form, heading, longList, notices, option } from "../parts.js";
import { checkStatus, onStatus } from "../status.js";
import { sessionName } from "../titles.js";
import { importFiles, uploadChanges, uploads } from "../uploads.js";
import { jobName } from "./wording.js";

const FORMATS =
  "Exports of chat apps, transcripts of coding agents, API logs, message lists, CSV and mem0's memories, zipped or not. " +
  "Importing a file again adds only what is new.";
const STAGES = { waiting: "Waiting", sending: "Uploading", reading: "Reading and storing" };
const FIELDS = { human: "Speakers who are the user", timezone: "Time zone", date_order: "Date order", encoding: "Encoding" };
const ORDERS = { "": "Detect", dmy: "Day first", mdy: "Month first", ymd: "Year first" };
const FLAG = /(pass (?:another )?)?--(human|timezone|date-order|encoding)\b(?: NAME| (dmy|mdy|ymd)\b)?/g;
const LINKED_SESSIONS = 12;

/** The options as they are filled in, if the view is open. */
export function importOptions() {
  const options = document.querySelector("form.import-options");
  const { project } = here().params;
  if (!options) return { project };
  const { human, ...rest } = Object.fromEntries(new FormData(options));
  return { ...rest, project, human: human.split(/[,，]/).map((name) => name.trim()) };
}

/** The importer names its options as the command line does. */
function inPageTerms(text) {
  const named = (_, pass, flag, order) =>
    `${pass ? "set " : ""}“${FIELDS[flag.replace("-", "_")]}”${order ? ` to “${ORDERS[order]}”` : ""}`;
  return text.replace(FLAG, named);
}

export function importView({ user, params, signal }) {
  const where = params.project ? ` New sessions go into the project “${params.project}”.` : "";
  return [
    heading("Import", `Bring in past conversations, and watch them become searchable.${where}`),
    grant.read_only
      ? empty("This key may only read", "Importing needs a key that can write.")
      : [dropZone(user), optionsForm()],
    uploadList(user, signal),
    indexing(signal),
  ];
}

function dropZone(user) {
  const onchange = ({ target }) => {
    importFiles(user, [...target.files], importOptions());
    target.value = "";
  };
  const chooser = el("input", { type: "file", multiple: true, hidden: true, onchange });
  const zone = empty(
    "Drop an export anywhere on this page",
    FORMATS,
    button("Choose files", () => chooser.click(), ".primary"),
    chooser,
  );
  zone.classList.add("drop");
  return zone;
}

function optionsForm() {
  const text = (name, placeholder) => el("input", { name, placeholder, autocomplete: "off" });
  const orders = Object.entries(ORDERS).map(([value, label]) => option(value, label));
  const fields = el(
    "div.row.bottom",
    {},
    field(FIELDS.human, text("human", "Names, with commas"), ".grow"),
    field(FIELDS.timezone, text("timezone", "UTC"), ".medium"),
    field(FIELDS.date_order, el("select", { name: "date_order" }, orders), ".medium"),
    field(FIELDS.encoding, text("encoding", "Detect"), ".short"),
  );
  return form(
    ".import-options",
    () => {},
    el("details", {}, el("summary", {}, "Options, for files that leave these open"), fields),
  );
}

function uploadList(user, signal) {
  const list = el("ul.list.uploads", { "aria-live": "polite" });
  const rows = new Map();
  const draw = (entry) => {
    if (entry.user !== user) return;
    if (!rows.has(entry)) list.prepend(rows.set(entry, el("li.stack.tight")).get(entry));
    if (entry.stage === "reading") checkStatus();
    fill(rows.get(entry), uploadRow(entry));
  };
  uploads.toReversed().forEach(draw);
  uploadChanges.addEventListener("change", ({ detail }) => draw(detail), { signal });
  return list;
}

/** After a failure that an option would mend, the options are opened and the same file can be sent again. */
function retry(user, file, causes, field) {
  if (!Object.hasOwn(FIELDS, field) && causes.every((cause) => inPageTerms(cause) === cause)) return null;
  document.querySelector(".import-options details")?.setAttribute("open", "");
  return el("div.row", {}, button("Import again with the options above", () => importFiles(user, [file], importOptions())));
}

function uploadRow({ user, file, stage, sent, report, error }) {
  const name = el("div.row", {}, stored("strong", file.name), el("span.meta", {}, bytes(file.size)));
  const again = retry(user, file, error ? [error.message] : (report?.failures.map(({ reason }) => reason) ?? []), error?.field);
  if (error) {
    return [el("div.spread", {}, name, badge("Failed", "bad")), failure({ message: inPageTerms(error.message) }), again];
  }
  if (report) return [el("div.spread", {}, name, outcome(report)), reportOf(report), again];
  const progress = el("progress", {
    max: file.size || 1,
    value: stage !== "reading" && sent,
    "aria-label": STAGES[stage],
  });
  return [el("div.spread", {}, name, badge(STAGES[stage])), progress];
}

function outcome({ added, duplicates, failed }) {
  if (failed) return added || duplicates ? badge("Partly imported", "warn") : badge("Failed", "bad");
  return added ? badge("Imported", "good") : badge("Nothing new");
}

function reportOf(report) {
  const { added, memories, sessions, duplicates, session_ids, failures } = report;
  const tally = (counts) =>
    Object.entries(counts).map(([reason, times]) => stored("p", `${reason} (${number(times)})`));
  const session = (id) => el("a.badge", { href: link("sessions", { session: id }) }, sessionName(id));
  const all = sessions > LINKED_SESSIONS && el("a", { href: link("sessions") }, `all ${number(sessions)}`);
  const problem = ({ file, line, reason }) =>
    stored("li", `${file}${line ? `, line ${number(line)}` : ""}: ${inPageTerms(reason)}`);
  const also = added > memories ? ` and ${count(added - memories, "message")}` : "";
  const present = duplicates ? `; ${number(duplicates)} already present` : "";
  return [
    facts([
      ["Added", (memories ? count(memories, "memory", "memories") + also : count(added, "message")) + present],
      ["Format", Object.keys(report.formats).join(", ")],
      ["Sessions", sessions && el("div.chips", {}, session_ids.slice(0, LINKED_SESSIONS).map(session), all)],
      ["Skipped", tally(report.skipped_by_reason)],
      ["Left out", tally(report.left_out)],
      [`Failed (${number(report.failed)})`, failures.length && longList(failures, problem, "ul.problems")],
    ]),
    notices(report.notices.map(inPageTerms)),
  ];
}

function indexing(signal) {
  const card = el("section.card.stack.tight", {}, el("p.loading", {}, "Loading…"));
  const most = new Map(); // the longest that each backlog has been, which its bar is measured against
  onStatus(({ messages, pending, failed, stalled, backlog, errors, notices: fallbacks }) => {
    if (!pending) most.clear();
    for (const [job, left] of Object.entries(backlog)) most.set(job, Math.max(left, most.get(job) ?? 1));
    const bar = ([job, total]) => {
      const left = backlog[job] ?? 0;
      const progress = el("progress", { max: total, value: total - left });
      return el(
        "label.job",
        {},
        el("span", {}, jobName(job)),
        progress,
        el("span.meta", {}, left ? `${number(left)} to go` : "done"),
      );
    };
    const searchable = "index" in backlog ? "Some are not searchable yet." : "All can be found by keyword already.";
    const state = pending
      ? searchable
      : failed
        ? `${count(failed, "job")} failed.`
        : messages
          ? "All are indexed."
          : "";
    fill(
      card,
      el("h2", {}, "Indexing"),
      el("p.muted", {}, `${count(messages, "message")} stored. ${state}`),
      [...most].map(bar),
      stalled > 0 && notices(["Indexing waits for a model or a store to come back. No message is lost."]),
      notices(fallbacks),
      errors.map((message) => failure({ message })),
    );
  }, signal);
  return card;
}
