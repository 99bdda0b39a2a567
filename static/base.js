// Behaviour that every page shares. Progressive enhancement: pages work without it.

function showFormError(form, message) {
  const notice = document.createElement("p");
  notice.className = "notice danger";
  notice.setAttribute("role", "alert");
  notice.dataset.problem = "";
  notice.textContent = message;
  form.prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}

// Submits with fetch, so that a rejected form keeps its input and shows the error inline.
async function submitForm(form, submitter) {
  form.querySelector("[data-problem]")?.remove();
  form.setAttribute("aria-busy", "true");
  const fields = new FormData(form, submitter);
  try {
    const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
      method: "POST",
      headers: { Accept: "application/json" },
      body: form.getAttribute("enctype") ? fields : new URLSearchParams(fields),
    });
    if (response.ok && response.headers.get("Content-Type").startsWith("text/html")) return replaceMain(await response.text());
    const payload = await response.json();
    if (response.ok) return navigateTo(new URL(payload.location, location));
    showFormError(form, payload.error.message);
  } catch {
    showFormError(form, "Wardcast did not answer. Check the connection and try again.");
  } finally {
    form.removeAttribute("aria-busy");
  }
}

function replaceMain(html) {
  document.querySelector("main").replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("main"));
  document.querySelector("main").focus();
  scrollTo(0, 0);
}

function navigateTo(target) {
  const samePage = target.pathname === location.pathname && target.search === location.search;
  location.assign(target);
  if (samePage && target.hash) location.reload();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented) return;
  if (form.hasAttribute("aria-busy") || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
    event.preventDefault();
  } else if ("send" in form.dataset) {
    event.preventDefault();
    submitForm(form, event.submitter);
  }
});

document.addEventListener("change", (event) => {
  event.target.closest("form[data-autosubmit]")?.requestSubmit();
});

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-print]")) print();
});

// On a phone the main links scroll sideways.
for (const link of document.querySelectorAll("header [aria-current]")) {
  link.parentElement.scrollTo(link.offsetLeft - innerWidth / 3, 0);
}

// Reloads once the session expires, so that an unattended screen stops showing data.
if ("signedIn" in document.body.dataset) {
  setInterval(async () => {
    const response = await fetch(`${document.body.dataset.root}/api/v1/me`).catch(() => null);
    if (response?.status === 401) location.reload();
  }, 60_000);
}
