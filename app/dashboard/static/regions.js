// Renews parts of a page from the server, which keeps the keyboard's focus and spares loading Plotly again.
//   <form data-renews="a,b">   on a change, asks for the page with the form's values and takes the elements a and b
//   <option data-clears="x">   empties the field x, which that choice makes meaningless
//   <section data-poll="a,b">  takes them every second, until the answer no longer has data-poll

const POLL_INTERVAL_MS = 1000;
let latestRequest;

// Returns whether the regions now show the answer to this request.
async function renew(ids, address, options = {}) {
  latestRequest?.abort();
  const request = (latestRequest = new AbortController());
  const regions = ids.split(",").map((id) => document.getElementById(id));
  const failure = document.getElementById("unreachable");
  try {
    const response = await fetch(address, { ...options, headers: { Accept: "text/html" }, signal: request.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    failure.hidden = true;
    if (!response.redirected && regions.every((region) => page.getElementById(region.id))) {
      regions.forEach((region) => replace(region, page.getElementById(region.id)));
      return true;
    }
    if (response.redirected || !options.method) location.assign(response.url);
    else regions[0].replaceChildren(page.querySelector("main .card") ?? page.body.textContent);
  } catch {
    if (!request.signal.aborted) failure.hidden = false;
  } finally {
    if (!request.signal.aborted) regions.forEach((region) => region.removeAttribute("aria-busy"));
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
}

function markBusy(ids) {
  ids.split(",").forEach((id) => document.getElementById(id).setAttribute("aria-busy", "true"));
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

function poll() {
  const ids = document.querySelector("[data-poll]")?.dataset.poll;
  if (ids) setTimeout(() => renew(ids, location.pathname + location.search).then(poll), POLL_INTERVAL_MS);
}

poll();
