// The import form. Every change is previewed, and only what was previewed can be stored.

const upload = document.getElementById("upload");
const picker = upload.querySelector("[type=file]");
let suggestedName = "";

async function send(dryRun) {
  if (!picker.files.length) return;
  const query = new URLSearchParams({ dry_run: dryRun });
  for (const [name, lines] of new FormData(upload)) {
    lines.split(/\r?\n/).forEach((line) => line.trim() && query.append(name, line.trim()));
  }
  withdrawPreview();
  markBusy("outcome");
  upload.inert = !dryRun;
  await renew("outcome", `/import?${query}`, { method: "POST", body: picker.files[0] });
  upload.inert = false;
  // A refusal names the option that would settle it.
  const refusal = document.querySelector("#outcome [role=alert]");
  if (refusal) upload.querySelector("details").open = true;
  refusal?.scrollIntoView({ block: "nearest" });
  if (!dryRun) document.querySelector("#outcome a")?.focus();
}

function withdrawPreview() {
  document.getElementById("store")?.setAttribute("disabled", "");
}

picker.addEventListener("change", () => {
  const name = upload.elements.workload;
  const stem = picker.files[0]?.name.split(".")[0] ?? "";
  if (name.value === suggestedName) name.value = suggestedName = stem.replace(/[^\w-]+/g, "-").replace(/^[_-]+/, "");
});
upload.addEventListener("input", withdrawPreview);
upload.addEventListener("change", () => send(true));
upload.addEventListener("submit", (event) => {
  event.preventDefault();
  upload.elements.group_by.value = event.submitter?.dataset.groupBy ?? upload.elements.group_by.value;
  send(event.submitter?.id !== "store");
});
