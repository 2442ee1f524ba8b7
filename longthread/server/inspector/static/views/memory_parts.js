// How a memory is shown, whether or not it still holds.

import { el, stored } from "../dom.js";
import { unescaped } from "../format.js";
import { placeOf } from "../links.js";
import { folded } from "../parts.js";
import { sessionName } from "../titles.js";
import { valueText } from "./memory_changes.js";

/** A distilled memory's key is a hash, which tells the reader nothing. */
export const nameOf = ({ key, source }) => !source && stored("strong.key", key);

export const sourceLink = (source) =>
  source && el("a", { href: placeOf(source) }, "said in ", sessionName(source.session_id));

export const valueOf = ({ value }) =>
  typeof value === "string" && !/^\s*[{["]/.test(value)
    ? folded(value)
    : folded(unescaped(valueText(value)), typeof value === "string" ? "p.text" : "p.text.code");
