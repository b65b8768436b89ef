// Loads panels and keeps live pages up to date. The server renders all HTML.
"use strict";

const LIVE_MS = 1500;
const SETTLED_MS = 15000; // blame and late jobs can still change a page
let isComposing = false; // an input method's half-typed word would not survive an update

async function loadPanel(body) {
  try {
    const response = await fetch(body.dataset.panel, { redirect: "error" });
    if (!response.headers.get("content-type").startsWith("text/html")) throw new Error(response.statusText);
    body.innerHTML = await response.text();
    await drawCharts(body);
  } catch {
    const textContent = "This panel could not be loaded. Reload the page to try again.";
    body.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent }));
  }
  body.removeAttribute("aria-busy");
}

// A page's own script can take part in an update: `updating`, then `replacing` and `replaced` if there is news.
function announce(name, detail) {
  return document.dispatchEvent(new CustomEvent(name, { detail, cancelable: true }));
}

// What the reader has opened, drawn, typed or focused outlasts an update.
function replaceMain(main, fresh) {
  if (!announce("replacing", fresh)) return;
  const focused = document.activeElement;
  const { selectionStart, selectionEnd } = focused;
  for (const field of main.querySelectorAll(":is(input, select, textarea)[id]")) {
    fresh.ownerDocument.getElementById(field.id)?.replaceWith(field);
  }
  for (const old of main.querySelectorAll("details[id]")) {
    const twin = fresh.ownerDocument.getElementById(old.id);
    if (twin) twin.open = old.open;
  }
  const figures = new Map([...main.querySelectorAll("[data-chart]")].map((old) => [old.dataset.chart, old]));
  for (const chart of fresh.querySelectorAll("[data-chart]")) {
    const same = figures.get(chart.dataset.chart);
    if (figures.delete(chart.dataset.chart)) chart.parentElement.replaceWith(same.parentElement);
  }
  for (const outdated of figures.values()) window.Plotly?.purge(outdated);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, place) => box.scrollTo(...(scrolled[place] ?? [0, 0])));
  document.getElementById(focused.id)?.focus({ preventScroll: true });
  if (selectionStart != null) focused.setSelectionRange(selectionStart, selectionEnd);
  announce("replaced");
  drawCharts(fresh);
}

async function update(main) {
  const address = new URL(location);
  address.searchParams.set("seen", main.dataset.version);
  announce("updating", address);
  const response = await fetch(address, { redirect: "error" });
  if (response.status === 204) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main[data-version]");
  if (!fresh) throw new Error(response.statusText);
  document.title = page.title;
  if (!isBusy()) replaceMain(main, fresh);
}

// A field without an id has no twin in the fresh page, and a list that is open would close.
function isBusy() {
  const isAtWork = document.activeElement.matches("select, :is(input, textarea):not([id])");
  return isAtWork || isComposing || !getSelection().isCollapsed;
}

async function keepUpdating() {
  for (let main; (main = document.querySelector("main[data-version]")); ) {
    await new Promise((wake) => setTimeout(wake, "live" in main.dataset ? main.dataset.live || LIVE_MS : SETTLED_MS));
    document.getElementById("paused").hidden = !("live" in main.dataset && isBusy());
    if (document.hidden || isBusy()) continue;
    document.getElementById("offline").hidden = await update(main).then(() => true, () => false);
  }
}

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

// One repository's branches and workflows mean nothing in another.
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select[name=repo]")) return;
  for (const box of target.form.querySelectorAll("[type=checkbox]")) box.checked = false;
});

document.addEventListener("compositionstart", () => (isComposing = true));
document.addEventListener("compositionend", () => (isComposing = false));
document.querySelectorAll("[data-panel]").forEach(loadPanel);
drawCharts(document);
keepUpdating();
