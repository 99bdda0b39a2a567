// Test shows its result under the form, so that credentials need not be typed again to save.

const sourceForm = document.getElementById("source");
const preview = document.getElementById("preview");

function showInPreview(kind, message) {
  const notice = document.createElement("p");
  notice.className = `notice ${kind}`;
  notice.textContent = message;
  preview.replaceChildren(notice);
}

sourceForm.addEventListener("submit", async (event) => {
  if (event.submitter?.id !== "test") return;
  event.preventDefault();
  if (sourceForm.hasAttribute("aria-busy")) return;
  sourceForm.setAttribute("aria-busy", "true");
  showInPreview("info", "Asking the source…");
  try {
    const response = await fetch(event.submitter.formAction, {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(sourceForm)),
    });
    if (response.ok) preview.innerHTML = await response.text();
    else showInPreview("danger", (await response.json()).error.message);
  } catch {
    showInPreview("danger", "Wardcast did not answer. Check the connection and try again.");
  } finally {
    sourceForm.removeAttribute("aria-busy");
    preview.scrollIntoView({ block: "nearest" });
  }
});
