// Keeps the Today page current, and says so when it cannot.

(() => {
  const REFRESH_INTERVAL_MS = 3000;
  const TIMEOUT_MS = 20_000;
  let lastHtml = null;

  async function refreshPage() {
    const response = await fetch(location.href, {
      // A wall display stays signed in. Any other page is left to the idle timeout.
      headers: document.querySelector(".wall") ? {} : { "X-Background-Refresh": "1" },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (response.redirected || response.status === 401) return location.reload();
    if (!response.ok) throw new Error(`status ${response.status}`);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.querySelector("[data-clock]").replaceWith(page.querySelector("[data-clock]"));
    const [current, next] = [document, page].map((root) => root.querySelector("[data-live]"));
    // Replacing the content would close an open table or move the keyboard focus, so skip it when equal.
    if (next.innerHTML === lastHtml) return;
    lastHtml = next.innerHTML;
    for (const plot of current.querySelectorAll("[data-drawn] .plot")) Plotly.purge(plot);
    current.replaceWith(next);
    await drawCharts(next);
  }

  async function runRefreshLoop() {
    if (!document.hidden) {
      const isOnline = await refreshPage().then(() => true, () => false);
      document.querySelector("[data-offline]").hidden = isOnline;
    }
    setTimeout(runRefreshLoop, REFRESH_INTERVAL_MS);
  }

  document.addEventListener("formdata", ({ formData }) => {
    if (formData.get("site") === "") formData.delete("site");
  });
  setTimeout(runRefreshLoop, REFRESH_INTERVAL_MS);
})();
