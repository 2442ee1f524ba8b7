// Modal dialogs, and the short message that confirms a change.

import { el, fill, stored } from "./dom.js";
import { button, failure, form } from "./parts.js";

const TOAST_MILLISECONDS = 4000;
let toastTimer;

export function toast(text) {
  const box = document.getElementById("toast");
  fill(box, stored("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), TOAST_MILLISECONDS);
}

/** For an error that has no place of its own on the page. */
export function report(error) {
  if (error.name !== "AbortError") toast(error.message);
}

/** Resolves to whether `act` went through. If it fails the dialog stays, with the error and all that was typed. */
export function dialog({ title, body, verb, act, danger = false }) {
  const problem = el("div");
  const confirm = el(danger ? "button.danger" : "button.primary", {}, verb);
  const cancel = button("Cancel", () => box.close(), "", { autofocus: danger });
  let acting = Promise.resolve(false);
  let busy = false;
  async function attempt(values) {
    busy = true;
    confirm.setAttribute("aria-disabled", "true");
    try {
      await act(values);
      box.close();
      return true;
    } catch (error) {
      if (box.open) fill(problem, failure(error));
      else report(error);
      return false;
    } finally {
      busy = false;
      confirm.removeAttribute("aria-disabled");
    }
  }
  const submit = (values) => busy || (acting = attempt(values));
  const actions = el("div.row.end", {}, cancel, confirm);
  const content = form(".stack", submit, el("h2", { id: "dialog-title" }, title), body, problem, actions);
  const box = el("dialog", { "aria-labelledby": "dialog-title" }, content);
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) => {
    box.addEventListener("close", () => {
      box.remove();
      resolve(acting);
    });
  });
}

export function confirmDeletion(what, quoted, consequence, act) {
  const body = [stored("blockquote.text", quoted), el("p.muted", {}, `${consequence} This cannot be undone.`)];
  return dialog({ title: `Delete this ${what}?`, body, verb: "Delete", danger: true, act });
}
