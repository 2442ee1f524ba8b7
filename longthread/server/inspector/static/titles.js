// Shows a session by its title. The titles that a view needs are asked for together.

import { call } from "./api.js";
import { languageOf, stored } from "./dom.js";
import { here } from "./links.js";

const MOST_AT_ONCE = 500;
let waiting = [];

/** The element has the id until the title comes, and keeps it if there is none. */
export function sessionName(id, user = here().params.user) {
  const element = stored("span.title", id);
  element.title = id;
  element.setAttribute("aria-busy", "true");
  if (waiting.push({ id, user, element }) === 1) setTimeout(askForAll);
  return element;
}

function askForAll() {
  for (const [user, wanted] of Map.groupBy(waiting, (each) => each.user)) {
    while (wanted.length) ask(user, wanted.splice(0, MOST_AT_ONCE));
  }
  waiting = [];
}

async function ask(user, wanted) {
  const body = { ids: wanted.map(({ id }) => id) };
  const { titles } = await call("POST", ["users", user, "titles"], { body }).catch(() => ({ titles: [] }));
  wanted.forEach(({ id, element }, at) => {
    element.textContent = titles[at] ?? id;
    element.lang = languageOf(element.textContent) ?? "";
    element.removeAttribute("aria-busy");
  });
}
