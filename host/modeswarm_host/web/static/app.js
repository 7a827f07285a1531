// Starts the page: connects its controls, and keeps it fresh.
import { act } from "./actions.js";
import { forgetAnswers } from "./answers.js";
import { redrawCharts } from "./chart.js";
import { data } from "./data.js";
import { byId } from "./dom.js";
import { refresh } from "./page.js";
import { go, goToGroup, linkTo, route } from "./route.js";
import { CHANGED, shown } from "./state.js";
import { listenForRecordings } from "./upload.js";

const REFRESH_MS = 1500;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, number>} how far each view was scrolled, so that Back returns to the same place */
const scrolled = new Map();
const currentView = () => [route().group, route().view, route().device].join();
let lastView = currentView();

async function followAddress() {
  const [view, isAnother] = [currentView(), currentView() !== lastView];
  if (isAnother) scrolled.set(lastView, scrollY);
  lastView = view;
  const place = isAnother ? scrolled.get(view) : undefined;
  if (isAnother) scrollTo(0, 0);
  await (await refresh())?.drawn;
  if (place && view === currentView() && !scrollY) scrollTo(0, place);
}

/**
 * Puts a control's value into the address, under the key that it names in `data-route`.
 * @param {Event} event
 */
function followControl({ target, type }) {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const key = target.dataset.route;
  if (key === "search" && type === "input") {
    history.replaceState(null, "", linkTo({ search: target.value, offset: "" }));
    refresh();
  } else if (key === "group" && type === "change") goToGroup(target.value);
  else if (key && key !== "search" && type === "change") go({ [key]: target.value, offset: "" });
}

function toggleTheme() {
  const isDark = localStorage.theme ? localStorage.theme === "dark" : prefersDark.matches;
  localStorage.theme = isDark ? "light" : "dark";
  document.documentElement.dataset.theme = localStorage.theme;
  redrawCharts();
}

async function poll() {
  if (!document.hidden || !shown.context) await refresh();
  if (data.isLive) setTimeout(poll, REFRESH_MS);
}

document.addEventListener("click", act);
document.addEventListener("input", followControl);
document.addEventListener("change", followControl);
addEventListener(CHANGED, () => {
  forgetAnswers();
  refresh();
});
addEventListener("hashchange", followAddress);
for (const medium of [prefersDark, matchMedia("print")]) medium.addEventListener("change", redrawCharts);
byId("theme").addEventListener("click", toggleTheme);
if (data.isLive) listenForRecordings();
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
poll();
