// The files being imported, one after another. They go on while other views are shown.

import { upload } from "./api.js";
import { checkStatus } from "./status.js";
import { dropTitles } from "./titles.js";

/** Newest first. Each has a `stage`: waiting, sending, reading, then done with a `report` or failed with an `error`. */
export const uploads = [];
export const uploadChanges = new EventTarget();
let queue = Promise.resolve();

function change(entry, changes) {
  Object.assign(entry, changes);
  uploadChanges.dispatchEvent(new CustomEvent("change", { detail: entry }));
}

async function send(entry, options) {
  const { user, file } = entry;
  change(entry, { stage: "sending" });
  try {
    const progress = (sent) => change(entry, { sent, stage: sent < file.size ? "sending" : "reading" });
    const report = await upload(user, file, options, progress);
    dropTitles();
    change(entry, { report, stage: "done" });
  } catch (error) {
    change(entry, { error, stage: "failed" });
  }
  checkStatus();
}

export function importFiles(user, files, options = {}) {
  for (const file of files) {
    const entry = { user, file, sent: 0 };
    uploads.unshift(entry);
    change(entry, { stage: "waiting" });
    queue = queue.then(() => send(entry, options));
  }
}

addEventListener("beforeunload", (event) => {
  if (uploads.some(({ stage }) => stage === "waiting" || stage === "sending")) event.preventDefault();
});
