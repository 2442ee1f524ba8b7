// Chooses whose memory to look at.

import { call } from "../api.js";
import { el, fill, stored } from "../dom.js";
import { count, matches } from "../format.js";
import { go, link } from "../links.js";
import { empty, field, form, heading, longList } from "../parts.js";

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
  const input = el("input", { name: "user", required: true, maxlength: 256, autocomplete: "off", oninput });
  const open = ({ user }) => go(next_cursor || users.some(({ id }) => id === user) ? "context" : "import", { user });
  draw("");
  return [
    heading("Users", next_cursor ? `The first ${count(MOST, "user")}. Type the id of any other.` : "Whose memory?"),
    form(".row.bottom", open, field("User id", input, ".grow"), el("button.primary", {}, "Open")),
    list,
  ];
}

function userRow(user) {
  return el("li.linked", {}, el("a.spread", { href: link("context", { user: user.id }) }, stored("strong", user.id)));
}
