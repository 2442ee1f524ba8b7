// Chooses a project, and moves a session to one.

import { dialog, toast } from "../dialogs.js";
import { el, fill } from "../dom.js";
import { refresh } from "../links.js";
import { field, option } from "../parts.js";

/** A menu of the user's projects, or nothing if there are none. */
export function projectMenu(projects, chosen, onChoose) {
  const onchange = (event) => onChoose(event.target.value);
  const choices = [option("", "All"), projects.map(({ id }) => option(id, id, chosen))];
  return projects.length > 0 && field("Project", el("select", { id: "project", onchange }, choices), ".medium");
}

/** A text field that suggests the user's projects. Another name can still be typed. */
export function projectInput(api, attributes) {
  const suggestions = el("datalist", { id: "projects" });
  const suggest = async () => {
    const { projects } = await api.get(["projects"]);
    fill(
      suggestions,
      projects.map(({ id }) => option(id)),
    );
  };
  const input = el("input", { name: "project", list: "projects", autocomplete: "off", ...attributes });
  input.addEventListener("focus", () => suggest().catch(() => {}), { once: true });
  return [input, suggestions];
}

export async function moveSession(api, { id, project }) {
  const body = [
    field("Project", projectInput(api, { value: project, placeholder: "None", autofocus: true })),
    el("p.muted", {}, "The memories distilled from it go along, except for facts about the user."),
  ];
  const act = (typed) => api.write("POST", ["sessions", id, "move"], { body: { project: typed.project.trim() } });
  if (await dialog({ title: "Move this session", body, verb: "Move", act })) {
    toast("The session is moved.");
    refresh();
  }
}
