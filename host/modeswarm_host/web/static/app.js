// Starts the page: connects its controls, and keeps it fresh.
import { act } from "./actions.js";
import { data } from "./data.js";
import { byId, control } from "./dom.js";
import { choices, refresh, shown } from "./page.js";

const REFRESH_MS = 1500;

function showFirstPage() {
  choices.offset = 0;
  return refresh();
}

function toggleTheme() {
  const isDark = localStorage.theme
    ? localStorage.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = isDark ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme;
  refresh();
}

async function poll() {
  if (!document.hidden || !shown.fleet) await refresh();
  if (data.isLive) setTimeout(poll, REFRESH_MS);
}

document.addEventListener("click", act);
addEventListener("hashchange", () => showFirstPage().then(() => scrollTo(0, 0)));
byId("theme").addEventListener("click", toggleTheme);
byId("search").addEventListener("input", showFirstPage);
byId("filter").addEventListener("change", showFirstPage);
byId("axis-x").addEventListener("change", refresh);
byId("axis-y").addEventListener("change", refresh);
byId("group").addEventListener("change", () => {
  location.hash = String(new URLSearchParams({ group: control("group").value }));
});
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
poll();
