// Previews the chosen file, and again after each choice. Only the user's own choices go in the mapping.

const form = document.getElementById("upload");
const preview = document.getElementById("preview");
const { file, mapping, site, cohort } = form.elements;
let choices = {};
let pendingRequest;
let debounceTimer;

function getSelector(control) {
  const name = ["column", "unit", "field"].find((name) => name in control.dataset);
  return name && `[data-${name}="${CSS.escape(control.dataset[name])}"]`;
}

async function refreshPreview() {
  clearTimeout(debounceTimer);
  pendingRequest?.abort();
  const { signal } = (pendingRequest = new AbortController());
  mapping.value = JSON.stringify(choices);
  form.querySelector("[data-problem]")?.remove();
  if (!file.files.length) return renderPreview();
  if (file.files[0].size > file.dataset.maxBytes) return renderPreview("", "This file is too large. Split it, or compress it as .gz or .zip.");
  preview.setAttribute("aria-busy", "true");
  disableLoadButton();
  if (!preview.children.length) preview.textContent = "Reading the file…";
  try {
    const response = await fetch(`${form.getAttribute("action")}/preview`, {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new FormData(form),
      signal,
    });
    if (response.ok) return renderPreview(await response.text());
    const { error } = await response.json();
    choices = {};
    renderPreview("", error.message);
  } catch {
    if (!signal.aborted) renderPreview("", "The file could not be sent. If it has changed, choose it again.");
  }
}

// What has not been previewed must not be loaded.
function disableLoadButton() {
  preview.querySelector("button.primary")?.setAttribute("disabled", "");
}

function renderPreview(html = "", errorMessage) {
  const focused = getSelector(document.activeElement);
  preview.innerHTML = html;
  preview.removeAttribute("aria-busy");
  if (focused) preview.querySelector(focused)?.focus();
  if (errorMessage) showFormError(form, errorMessage);
}

// Debounced on input: a preview started on blur would discard the next click.
for (const input of [site, cohort]) {
  input.addEventListener("input", () => {
    pendingRequest?.abort();
    disableLoadButton();
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(refreshPreview, 500);
  });
}

form.addEventListener("change", ({ target }) => {
  if (target === site || target === cohort) return;
  const { column, unit, field } = target.dataset;
  if (target === file) choices = {};
  if (column !== undefined) choices.columns = { ...choices.columns, [column]: target.value };
  if (unit !== undefined) choices.labels = { ...choices.labels, [unit]: target.value };
  if (field === "sheet") delete choices.columns;
  if (field in form.elements) form.elements[field].value = target.value;
  else if (field) choices[field] = target.value || undefined;
  refreshPreview();
});

// Enter in a text box previews what was typed, and must not load the file.
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input:not([type=file])")) {
    event.preventDefault();
    event.target.dispatchEvent(new Event("change", { bubbles: true }));
  }
});

preview.addEventListener("click", ({ target }) => {
  if (target.matches("[data-forget]")) {
    choices = {};
    refreshPreview();
  }
});

// A file may have been chosen before this script loaded.
if (file.files.length) refreshPreview();
