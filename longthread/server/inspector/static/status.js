// Follows the background work of the chosen user, and shows it in the side bar.

import { apiFor } from "./api.js";
import { el, fill } from "./dom.js";
import { count } from "./format.js";
import { link } from "./links.js";

const BUSY_MILLISECONDS = 700;
const IDLE_MILLISECONDS = 15_000;

const listeners = new EventTarget();
let watching, timer, latest;

/** Calls `listener` with each new status until `signal` ends. */
export function onStatus(listener, signal) {
  listeners.addEventListener("status", () => listener(latest), { signal });
  if (latest) listener(latest);
}

/** Asks now, and again from time to time. With no user, stops. */
export function watch(user) {
  watching?.controller.abort();
  clearTimeout(timer);
  if (user !== watching?.user) {
    latest = null;
    fill(document.getElementById("status"));
  }
  watching = user ? { user, controller: new AbortController() } : null;
  if (watching) poll(watching);
}

export const checkStatus = () => watch(watching?.user);

async function poll({ user, controller: { signal } }) {
  try {
    latest = await apiFor(user, signal).get(["status"]);
    if (signal.aborted) return;
    show(...inBrief(latest), count(latest.messages, "message"));
    listeners.dispatchEvent(new Event("status"));
  } catch (error) {
    if (signal.aborted) return;
    show("bad", error.status ? "No status" : "Server unreachable");
  }
  if (!document.hidden) timer = setTimeout(checkStatus, latest?.pending ? BUSY_MILLISECONDS : IDLE_MILLISECONDS);
}

function inBrief({ messages, pending, failed, stalled }) {
  if (stalled) return ["bad", "Indexing is stalled"];
  if (pending) return ["busy", "Indexing…"];
  if (failed) return ["bad", `${count(failed, "job")} failed`];
  return messages ? ["good", "All indexed"] : ["idle", "Nothing stored"];
}

function show(tone, text, detail) {
  const box = document.getElementById("status");
  const anchor = box.firstChild ?? box.appendChild(el("a.status", { href: link("import") })); // kept, with its focus
  fill(anchor, el(`span.dot.${tone}`), el("span", {}, text), detail && el("small", {}, detail));
}

document.addEventListener("visibilitychange", () => document.hidden || checkStatus());
