// Chooses whose memory to look at.

import { call } from "../api.js";
import { el, fill, stored } from "../dom.js";
import { count, matches } from "../format.js";
import { go, link } from "../links.js";
import { badge, empty, field, form, heading, longList } from "../parts.js";

const MOST = 5000;

/** With one user there is nothing to choose. */
export async function onlyUser(signal) {
  const { users } = await call("GET", ["users"], { query: { limit: 2 }, signal });
  return users.length === 1 ? users[0].id : null;
}

export async function usersView({ signal }) {
  const { users, next_cursor } = await call("GET", ["users"], { query: { limit: MOST }, signal });
  const list = el("div");
  const draw = (typed) => {
    const found = users.filter((user) => matches(typed, user.id));
    if (found.length) return fill(list, longList(found, userRow));
    const advice =
      "Type an id and open it to import a chat export there. A user comes into being with the first write.";
    fill(list, empty(users.length ? "No such user yet" : "Nothing is stored yet", advice));
  };
  const oninput = (event) => draw(event.target.value);
  const input = el("input", { name: "user", required: true, pattern: ".*\\S.*", maxlength: 256, oninput });
  input.autocomplete = "off";
  const exists = (user) => users.some(({ id }) => id === user);
  const open = (typed) => {
    const user = typed.user.trim();
    go(next_cursor || exists(user) ? "context" : "import", { user });
  };
  draw("");
  return [
    heading("Users", next_cursor ? `The first ${count(MOST, "user")}. Type the id of any other.` : "Whose memory?"),
    form(".row.bottom", open, field("User id", input, ".grow"), el("button.primary", {}, "Open")),
    list,
  ];
}

/** The API takes an id as it is sent, so two users may differ only by a space. */
function userRow({ id }) {
  const name = [stored("strong", id), id !== id.trim() && badge("with a space at one end", "warn")];
  return el("li.linked", {}, el("a.spread", { href: link("context", { user: id }) }, name));
}
