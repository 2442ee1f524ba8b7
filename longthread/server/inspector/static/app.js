// The shell: asks what the key allows, then draws the view that the address names.

import { apiFor, call, grant, key } from "./api.js";
import { el, fill, stored } from "./dom.js";
import { acceptDrops } from "./dropping.js";
import { here, link, note, refresh } from "./links.js";
import { badge, button, empty, failure, focusOn, load } from "./parts.js";
import { drawProjects, projects, unknownProject } from "./projects.js";
import { watch } from "./status.js";
import { themeButton } from "./theme.js";
import { contextView } from "./views/context.js";
import { graphView } from "./views/graph.js";
import { importView } from "./views/import.js";
import { keyView } from "./views/key.js";
import { memoriesView } from "./views/memories.js";
import { sessionsView } from "./views/sessions.js";
import { tasksView } from "./views/tasks.js";
import { onlyUser, usersView } from "./views/users.js";

const VIEWS = new Map([
  ["context", { label: "Context", draw: contextView }],
  ["sessions", { label: "Sessions", draw: sessionsView }],
  ["memories", { label: "Memories", draw: memoriesView }],
  ["tasks", { label: "Tasks", draw: tasksView }],
  ["graph", { label: "Graph", draw: graphView }],
  ["import", { label: "Import", draw: importView }],
]);

const part = (id) => document.getElementById(id);
const main = part("main");
const theme = themeButton();
let leaving = new AbortController();
let admitted = false;
let shown = {};
let lastAsked = {}; // It is kept so that a look at another view loses neither the input nor what is being traced.

function leave() {
  leaving.abort();
  leaving = new AbortController();
  for (const open of document.querySelectorAll("dialog")) open.close();
  return leaving.signal;
}

async function show() {
  const signal = leave();
  try {
    if (!admitted) Object.assign(grant, await call("GET", ["grant"], { signal }));
    admitted = true;
    if (!here().params.user && here().view !== "users") note({ user: grant.user_id ?? (await onlyUser(signal)) });
  } catch (error) {
    if (!signal.aborted) fill(main, failure(error, refresh));
    return;
  }
  const { view, params } = here();
  const user = view === "users" ? undefined : params.user;
  keepQuestion();
  drawSide(view, user);
  watch(user);
  document.title = [VIEWS.get(view)?.label, user, "Longthread"].filter(Boolean).join(" · ");
  const draw = viewFor(view, user);
  const focused = document.activeElement?.id;
  const first = shown.view === undefined;
  const moved = shown.view !== view || shown.user !== user;
  shown = { view, user };
  const page = el("div.page.stack");
  fill(main, page);
  await load(page, async () => {
    const api = apiFor(user, signal);
    const isOwn = user && draw !== outOfReachView;
    drawProjects(isOwn ? (await api.get(["projects"])).projects : [], params.project);
    if (isOwn && params.project && !projects.includes(params.project)) return unknownProject(params.project);
    return draw({ user, params, signal, api });
  });
  if (!signal.aborted) settle(moved ? null : focused, first);
}

function keepQuestion() {
  const { view, params } = here();
  if (view !== "context") return;
  const { project, ...question } = params;
  lastAsked = question;
  part("views").firstChild?.setAttribute("href", link(view, lastAsked));
}

/** Drawing takes the focus away. It goes where the view asks, or back to the same control, or to the top. */
function settle(focused, first) {
  const wanted = main.querySelector("[data-focus]");
  const same = focused && part(focused);
  if (wanted) {
    focusOn(wanted, { preventScroll: true });
    (wanted.querySelector("mark") ?? wanted).scrollIntoView({ block: wanted.dataset.focus });
  } else if (same) {
    same.focus();
    if (typeof same.selectionStart === "number") same.selectionStart = same.value.length;
  } else if (!first && document.activeElement === document.body) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function viewFor(view, user) {
  if (grant.user_id && user !== grant.user_id) return outOfReachView;
  return user ? (VIEWS.get(view)?.draw ?? unknownView) : usersView;
}

function outOfReachView() {
  const own = el(
    "a.button",
    { href: link("context", { user: grant.user_id }) },
    "Open ",
    stored("span", grant.user_id),
  );
  return empty(
    "This key is for one user only",
    "To see another, forget the key and give one that reaches further.",
    own,
  );
}

function unknownView() {
  return empty("No such page", "The address may be cut short.", el("a.button", { href: link("context") }, "Context"));
}

function drawSide(view, user) {
  const name = [el("small", {}, "User"), stored("strong", user ?? "None chosen")];
  const chooser = { href: link("users", { user: null }), title: "Choose another user" };
  fill(part("user"), admitted && (grant.user_id ? el("div.user", {}, name) : el("a.user", chooser, name)));
  const entry = ([each, { label }]) => {
    const href = link(each, each === "context" && lastAsked.user === user ? lastAsked : {});
    return el("a", { href, "aria-current": each === view && "page" }, label);
  };
  fill(part("views"), user ? [...VIEWS].map(entry) : null);
  fill(
    part("tools"),
    theme,
    admitted && key.get() && button("Forget key", forgetKey, ".quiet"),
    admitted && grant.read_only && badge("Read-only key"),
  );
}

function forgetKey() {
  key.forget();
  location.reload(); // so that nothing read with it stays in memory
}

function askForKey() {
  const refused = Boolean(key.get());
  key.forget();
  leave();
  admitted = false;
  watch(null);
  drawSide();
  drawProjects([]);
  fill(main, el("div.page", {}, keyView(refused)));
  main.querySelector("input").focus();
}

part("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
addEventListener("noted", keepQuestion);
addEventListener("unauthorised", askForKey);
acceptDrops();
drawSide();
show();
