// The try-it forms of the API reference. Requests go with the browser's sign-in.

const MAX_SHOWN_CHARACTERS = 50000;

function requestOf(form) {
  let path = form.dataset.path;
  const query = new URLSearchParams();
  const options = { method: form.dataset.method };
  for (const input of form.querySelectorAll("[data-in]")) {
    const { in: place, name } = input.dataset;
    if (place === "path") path = path.replace(`{${name}}`, encodeURIComponent(input.value));
    if (place === "query") input.value.split("\n").forEach((value) => value && query.append(name, value));
    if (place === "pairs") new URLSearchParams(input.value).forEach((value, key) => query.append(key, value));
    if (place === "body") {
      options.body = input.files?.[0] ?? input.value;
      options.headers = { "Content-Type": input.files ? "application/octet-stream" : "application/json" };
    }
  }
  return [query.size ? `${path}?${query}` : path, options];
}

async function describe(response) {
  const text = await response.text();
  const isJson = text && response.headers.get("content-type")?.includes("json");
  const body = isJson ? JSON.stringify(JSON.parse(text), null, 2) : text;
  const shown = body.length > MAX_SHOWN_CHARACTERS ? `${body.slice(0, MAX_SHOWN_CHARACTERS)}\n…` : body;
  return `${response.status} ${response.statusText}\n\n${shown}`;
}

for (const form of document.querySelectorAll("form.try")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const [address, options] = requestOf(form);
    if (options.method === "DELETE" && !confirm(`Really DELETE ${address}?`)) return;
    const output = form.querySelector("pre");
    output.hidden = false;
    output.textContent = `${options.method} ${address}\n`;
    output.textContent += await fetch(address, options).then(describe, () => "Runcast did not answer.");
  });
}
