// <code>…</code> <button data-copies>  copies the text before it. Over plain HTTP a page may only select it.
addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copies]")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected";
  }
});
