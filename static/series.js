// Switches and replay steps change the URL and the view in place, keeping scroll and focus.

let pendingRequest;

async function loadView(url, pushHistory) {
  pendingRequest?.abort();
  const { signal } = (pendingRequest = new AbortController());
  const view = document.getElementById("view");
  view.setAttribute("aria-busy", "true");
  const text = await fetch(url, { signal }).then((response) => response.text()).catch(() => "");
  if (signal.aborted) return;
  const newView = new DOMParser().parseFromString(text, "text/html").getElementById("view");
  // An error or the sign-in page needs a full navigation.
  if (!newView) return location.assign(url);
  const focusedId = document.activeElement.id;
  view.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  view.replaceWith(newView);
  if (pushHistory) history.pushState(null, "", url);
  currentQuery = location.search;
  document.getElementById(focusedId)?.focus({ preventScroll: true });
  drawCharts(newView);
}

let currentQuery = location.search;
addEventListener("popstate", () => location.search !== currentQuery && loadView(location.href, false));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  loadView(link.href, true);
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-swap]")) return;
  event.preventDefault();
  loadView(`?${new URLSearchParams(new FormData(event.target))}`, true);
});
