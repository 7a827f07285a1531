// Starts the page: connects its controls, and keeps it fresh.
import { act } from "./actions.js";
import { data } from "./data.js";
import { byId, control } from "./dom.js";
import { refresh } from "./page.js";
import { listenToReadings } from "./readings.js";
import { go, goToGroup, linkTo, route } from "./route.js";
import { CHANGED, shown } from "./state.js";
import { listenToTimeline } from "./timeline.js";
import { listenForRecordings } from "./upload.js";

const REFRESH_MS = 1500;

/** @type {Map<string, number>} how far each view was scrolled, so that Back returns to the same place */
const scrolled = new Map();
const currentView = () => [route().group, route().view, route().device].join();
let lastView = currentView();

async function followAddress() {
  const isAnotherView = currentView() !== lastView;
  if (isAnotherView) scrolled.set(lastView, scrollY);
  lastView = currentView();
  control("search").value = route().search ?? "";
  await refresh();
  if (isAnotherView) scrollTo(0, scrolled.get(lastView) ?? 0);
}

function search() {
  history.replaceState(null, "", linkTo({ search: control("search").value, offset: "" }));
  refresh();
}

function toggleTheme() {
  const isDark = localStorage.theme
    ? localStorage.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = isDark ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme;
}

async function poll() {
  if (!document.hidden || !shown.fleet) await refresh({ isPoll: true });
  if (data.isLive) setTimeout(poll, REFRESH_MS);
}

document.addEventListener("click", act);
addEventListener(CHANGED, () => refresh());
addEventListener("hashchange", followAddress);
addEventListener("resize", () => refresh({ isPoll: true }));
byId("theme").addEventListener("click", toggleTheme);
byId("search").addEventListener("input", search);
byId("filter").addEventListener("change", () => go({ mode: control("filter").value, offset: "" }));
byId("axis-x").addEventListener("change", () => refresh());
byId("axis-y").addEventListener("change", () => refresh());
byId("group").addEventListener("change", () => goToGroup(control("group").value));
listenToTimeline();
if (data.isLive) listenForRecordings();
if (data.isLive) listenToReadings();
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
control("search").value = route().search ?? "";
poll();
