// The menu that keeps every screen to one project, and the field by which something is put into one.

import { el, fill } from "./dom.js";
import { go, here, link } from "./links.js";
import { empty, field, option } from "./parts.js";

const NEW = "\0new";
const menu = el("select", { id: "project", onchange: () => choose(menu.value) });

/** The ids of the chosen user's projects. */
export let projects = [];

/** One session, task or name may lie outside the new project, so its list is shown instead. */
function choose(project) {
  const { view, params } = here();
  const kept = params.session && view !== "context" ? {} : params;
  go(view, { ...kept, project, entity: null, key: null });
}

/** The menu itself is kept, so that the arrow keys can go on through it. */
export function drawProjects(found, chosen = "") {
  projects = found.map(({ id }) => id).sort((a, b) => a.localeCompare(b));
  const unknown = chosen && !projects.includes(chosen) && el("option", { value: chosen, disabled: true }, "No such project");
  fill(menu, option("", "All projects"), projects.map((id) => option(id, id)), unknown);
  menu.value = chosen;
  if (!menu.isConnected) fill(document.getElementById("scope"), field("Project", menu));
  document.getElementById("scope").hidden = !projects.length;
}

export function unknownProject(name) {
  const { view, params } = here();
  const all = el("a.button", { href: link(view, { ...params, project: null }) }, "Show all projects");
  return empty(`This user has no project “${name}”`, "It may be mistyped, or all that it held was moved or deleted.", all);
}

/** A new project must be asked for, so that a slip of the finger cannot make one. `read` gives the choice. */
export function projectField(chosen) {
  const name = el("input", { required: true, pattern: ".*\\S.*", maxlength: 256, autocomplete: "off" });
  const naming = field("Name of the new project", name);
  const update = () => (naming.hidden = name.disabled = choice.value !== NEW);
  const choices = [option("", "None: it holds in all projects"), projects.map((id) => option(id, id, chosen))];
  const choice = el("select", { onchange: update }, choices, option(NEW, "A new project…"));
  update();
  return { fields: [field("Project", choice), naming], read: () => (name.disabled ? choice.value : name.value.trim()) };
}
