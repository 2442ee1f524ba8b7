// Calls the HTTP API, with the key if there is one.

import { ApiError, errorOf } from "./errors.js";

const ROOT = new URL("../v1/", import.meta.url);
const KEY = "longthread.key";
const PAGE = 2000;

/** What the key allows. Filled in once the server has been asked. */
export const grant = { user_id: null, read_only: false };

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

function urlOf(path, query = {}) {
  // A browser resolves these before it sends the request, even when escaped, and would reach another route.
  const dots = path.find((step) => step === "." || step === "..");
  if (dots) throw new ApiError(422, `A browser cannot put the id "${dots}" in an address. Use the API or the library.`);
  const url = new URL(path.map(encodeURIComponent).join("/"), ROOT);
  for (const [name, values] of Object.entries(query)) {
    const isGiven = (value) => (value ?? "") !== "" || (name === "project" && value === ""); // which means "of none"
    for (const value of [values].flat().filter(isGiven)) url.searchParams.append(name, value);
  }
  return url;
}

const authorisation = () => (key.get() ? { Authorization: `Bearer ${key.get()}` } : {});
const unreachable = () => new ApiError(0, "The server does not answer. Check that it is still running.");

function answer(status, text, parse = JSON.parse) {
  if (status < 300) return text ? parse(text) : null;
  if (status === 401) dispatchEvent(new Event("unauthorised"));
  let problem = { message: `The server answered with status ${status}. Its log may say why.` };
  try {
    problem = JSON.parse(text).error ?? problem;
  } catch {
    // Something in front of the server has answered.
  }
  throw errorOf(status, problem);
}

/** `path` lists the steps after /v1, unescaped. `body` is a value, or JSON text to send as it is. */
export async function call(method, path, { query, body, signal, parse } = {}) {
  const url = urlOf(path, query);
  const headers = { ...authorisation(), ...(body && { "Content-Type": "application/json" }) };
  const sent = typeof body === "object" ? JSON.stringify(body) : body;
  let response, text;
  try {
    response = await fetch(url, { method, headers, body: sent, signal, cache: "no-store" });
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : unreachable();
  }
  return answer(response.status, text, parse);
}

/** The routes of one user. Reads end with `signal`; a write is never abandoned halfway. */
export function apiFor(user, signal) {
  const at = (path) => ["users", user, ...path];
  return {
    get: (path, query, parse) => call("GET", at(path), { query, signal, parse }),
    ask: (path, body) => call("POST", at(path), { body, signal }),
    write: (method, path, options) => call(method, at(path), options),
  };
}

/** All pages of one of a user's listings, whose route and whose field are both called `name`. */
export async function everything(api, name, query) {
  let items = [];
  let cursor;
  do {
    const page = await api.get([name], { ...query, limit: PAGE, cursor }, parseExactly);
    items = items.concat(page[name]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** Not with fetch, which cannot tell how much has been sent. */
export function upload(user, file, options, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", urlOf(["users", user, "imports"], { name: file.name, ...options }));
    const headers = { ...authorisation(), "Content-Type": "application/octet-stream" };
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => resolve(request);
    request.onerror = () => reject(new ApiError(0, "The upload broke off. Is it a file, and is the server running?"));
    request.send(file);
  }).then((request) => answer(request.status, request.responseText));
}

/** JSON.parse that keeps a number as written where a double would change it, so that saving it again is harmless. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context?.source && context.source !== String(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}
