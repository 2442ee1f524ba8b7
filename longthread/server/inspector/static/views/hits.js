// Searches history, and lists what is found.

import { el } from "../dom.js";
import { score } from "../format.js";
import { empty, longList, passage } from "../parts.js";

const RESULTS = 50;

export const search = (api, query, only) => api.ask(["search"], { query, ...only, limit: RESULTS });
export const hits = (results) => longList(results, (hit) => passage(hit, el("span.score", {}, score(hit.score))));
export const noHits = () =>
  empty("Nothing found", "Try other words. Messages that are still being indexed may be missed.");
