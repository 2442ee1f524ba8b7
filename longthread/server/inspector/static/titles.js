// Shows a session by its title. A user's sessions are read once for each view that is drawn.

import { apiFor, everything } from "./api.js";
import { languageOf, stored } from "./dom.js";
import { here } from "./links.js";

const known = new Map();
export const dropTitles = () => known.clear();
addEventListener("hashchange", dropTitles);

/** Maps the ids of a user's sessions to their titles. It is empty if the key may not list them. */
function titlesOf(user) {
  const read = async () => new Map((await everything(apiFor(user), "sessions").catch(() => [])).map(({ id, title }) => [id, title]));
  return known.get(user) ?? known.set(user, read()).get(user);
}

/** The element has the id until the title comes, and keeps it if there is none. */
export function sessionName(id, user = here().params.user) {
  const element = stored("span.title", id);
  element.title = id;
  element.setAttribute("aria-busy", "true");
  titlesOf(user).then((titles) => {
    element.textContent = titles.get(id) || id;
    element.lang = languageOf(element.textContent) ?? "";
    element.removeAttribute("aria-busy");
  });
  return element;
}
