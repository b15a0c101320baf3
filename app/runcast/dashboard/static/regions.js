// Renews parts of a page from the server, which keeps the keyboard's focus and spares loading Plotly again.
//   <form data-renews="a,b">   on a change, asks for the page with the form's values and takes the elements a and b
//   <option data-clears="x">   empties the field x, which that choice makes meaningless
//   <section data-poll="a,b">  takes them every second, until the answer no longer has data-poll
//   <div data-load="/path">    is filled from there once the rest is shown

const POLL_INTERVAL_MS = 1000;
let latestRequest;
let loading = Promise.resolve();

// Returns whether the regions now show the answer. A newer call overtakes an older one.
function renew(ids, address, options = {}) {
  latestRequest?.abort();
  latestRequest = new AbortController();
  const regions = ids.split(",").map((id) => document.getElementById(id));
  return fill(regions, address, { ...options, signal: latestRequest.signal });
}

async function fill(regions, address, options = {}) {
  const failure = document.getElementById("unreachable");
  try {
    const response = await fetch(address, { ...options, headers: { Accept: "text/html" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    failure.hidden = true;
    if (regions.every((region) => page.getElementById(region.id))) {
      regions.forEach((region) => replace(region, page.getElementById(region.id)));
      return true;
    }
    // The sign-in has ended, or the page has become another.
    if (response.redirected) location.reload();
    else if (response.ok) location.assign(response.url);
    else showRefusal(regions[0], page.querySelector("main .card") ?? `Runcast answered ${response.status}.`);
  } catch {
    if (!options.signal?.aborted) failure.hidden = false;
  } finally {
    if (!options.signal?.aborted) regions.forEach((region) => region.removeAttribute("aria-busy"));
  }
  return false;
}

// The element itself stays, so that a screen reader announces what changed inside it.
function replace(region, fresh) {
  // Polling must not take the focus from a part that has not changed.
  if (region.isEqualNode(fresh)) return;
  releaseCharts(region);
  region.hidden = fresh.hidden;
  if (!fresh.dataset.poll) delete region.dataset.poll;
  region.replaceChildren(...fresh.childNodes);
  drawCharts(region);
  loadLater(region);
}

function showRefusal(region, explanation) {
  if (document.querySelector("[data-poll]")) document.getElementById("unreachable").hidden = false;
  else region.replaceChildren(explanation);
}

// One at a time, and none that a newer answer has replaced meanwhile: each is heavy work for the server.
function loadLater(root) {
  for (const region of root.querySelectorAll("[data-load]")) {
    region.setAttribute("aria-busy", "true");
    loading = loading.then(() => region.isConnected && fill([region], region.dataset.load));
  }
}

function markBusy(ids) {
  ids.split(",").forEach((id) => document.getElementById(id).setAttribute("aria-busy", "true"));
}

function poll() {
  const ids = document.querySelector("[data-poll]")?.dataset.poll;
  if (ids) setTimeout(() => renew(ids, location.pathname + location.search).then(poll), POLL_INTERVAL_MS);
}

for (const form of document.querySelectorAll("form[data-renews]")) {
  // Fields hide a form's properties of the same name, and a dimension may be called `dataset`.
  const ids = form.getAttribute("data-renews");
  async function update(event) {
    event.preventDefault();
    const outdated = event.target.selectedOptions?.[0]?.dataset.clears;
    if (outdated) form.querySelector(`[name="${outdated}"]`).value = "";
    const filled = [...new FormData(form)].filter(([, value]) => value !== "");
    const address = `${location.pathname}?${new URLSearchParams(filled)}`;
    markBusy(ids);
    if (await renew(ids, address)) history.replaceState(null, "", address);
  }
  form.addEventListener("change", update);
  form.addEventListener("submit", update);
}

poll();
loadLater(document);
