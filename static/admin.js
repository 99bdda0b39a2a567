// Polls the progress of runs, and selects a secret's text on focus.

async function pollRun(card) {
  const response = await fetch(card.dataset.run).catch(() => null);
  if (response?.status === 401) return location.reload();
  const run = response?.ok && (await response.json());
  if (run?.finished_at) return location.reload();
  const statusElement = card.querySelector("[role=status]");
  if (!run) {
    statusElement.textContent = "Wardcast is not answering. Trying again.";
  } else if (run.total) {
    Object.assign(card.querySelector("progress"), { max: run.total, value: run.done });
    statusElement.textContent = `${run.phase}: ${run.done} of ${run.total} series`;
  } else {
    statusElement.textContent = run.phase ?? "Waiting its turn";
  }
  setTimeout(pollRun, 500, card);
}

document.querySelectorAll("[data-run]").forEach(pollRun);

document.addEventListener("focusin", ({ target }) => {
  if (target.matches(".secret")) target.select();
});
