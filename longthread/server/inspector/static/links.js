// The address says all that a view shows: #/view?user=…&…  It stays in the browser and out of the server's logs.

export function here() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "context", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The address of a view, for the present user and project unless `params` names others. */
export function link(view, params = {}) {
  const { user, project } = here().params;
  const scope = "user" in params && params.user !== user ? {} : { user, project };
  const given = Object.entries({ ...scope, ...params }).filter(([, value]) => (value ?? "") !== "");
  return `#/${view}?${new URLSearchParams(given)}`;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

export function go(view, params) {
  const target = link(view, params);
  if (target === location.hash) refresh();
  else location.hash = target;
}

/** Records a change that the view has shown already. */
export function note(changes) {
  const { view, params } = here();
  history.replaceState(null, "", link(view, { ...params, ...changes }));
  dispatchEvent(new Event("noted"));
}

/** A passage's place in its conversation. */
export function placeOf({ user_id, session_id, message_id, start, end }) {
  return link("sessions", { user: user_id ?? here().params.user, session: session_id, message: message_id, start, end });
}
