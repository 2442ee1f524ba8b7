// Light or dark: the system's choice, until the reader makes one.

import { button } from "./parts.js";

const STORED = "longthread.theme";
const THEMES = ["auto", "light", "dark"];

export function themeButton() {
  let at = Math.max(0, THEMES.indexOf(localStorage.getItem(STORED)));
  const control = button(
    "",
    () => {
      at = (at + 1) % THEMES.length;
      localStorage.setItem(STORED, THEMES[at]);
      apply();
    },
    ".quiet",
  );
  function apply() {
    document.documentElement.dataset.theme = THEMES[at];
    control.textContent = `Theme: ${THEMES[at]}`;
  }
  apply();
  return control;
}
