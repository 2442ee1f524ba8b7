// A file dropped anywhere on the page is imported for the chosen user.

import { grant } from "./api.js";
import { toast } from "./dialogs.js";
import { go, here } from "./links.js";
import { importFiles } from "./uploads.js";
import { importOptions } from "./views/import.js";

const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
const highlight = (on) => document.body.classList.toggle("dropping", on);

function drop({ files, items }) {
  const { view, params } = here();
  if (!params.user) return toast("Choose a user first, then drop the file again.");
  if (grant.read_only) return toast("This key may only read.");
  if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
    return toast("Zip the folder first, or import it with longthread ingest.");
  }
  importFiles(params.user, files, importOptions());
  if (view !== "import") go("import");
}

export function acceptDrops() {
  addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
  addEventListener("drop", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    highlight(false);
    drop(event.dataTransfer);
  });
}
