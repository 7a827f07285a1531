// The stretch of time that the page shows.
import { data } from "./data.js";
import { ask, timeField } from "./dialog.js";
import { h } from "./dom.js";
import { go, linkTo, route } from "./route.js";
import { shown } from "./state.js";
import { fromWallText, periodOf, startOf } from "./zone.js";

const DAY = 86_400;
const LATEST = { Day: DAY, Week: 7 * DAY, All: 1e10 };
/** @type {Record<string, number[]>} the new ends of the time, where 0 and 1 are the present ones */
const MOVES = { earlier: [-1, 0], later: [1, 2], zoomIn: [0.25, 0.75], zoomOut: [-0.5, 1.5] };

/**
 * Recordings open on their whole span.
 * @param {Fleet} fleet
 */
const chosenLength = (fleet) =>
  Number(route().last) || (fleet.totals.online ? (route().view ? LATEST.Week : LATEST.Day) : LATEST.All);

/** @param {Fleet} fleet */
export function timeQuery(fleet) {
  const { from, to, by } = route();
  return { from, to, by, last: chosenLength(fleet) };
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
export function rangePicker(fleet, history) {
  const isFree = Boolean(route().from);
  const [day, week, all] = Object.entries(LATEST).map(([label, last]) =>
    h(
      "a",
      { href: linkTo({ last, from: "", to: "" }), "aria-current": !isFree && last === chosenLength(fleet) && "true" },
      label,
    ),
  );
  const calendar = /** @type {const} */ (["month", "year"]).map((period) => {
    const at = Math.min(history.end - 1, Math.max(history.start, Date.now() / 1000));
    const href = linkTo({ from: startOf(period, at), to: startOf(period, at, 1), by: "" });
    return h(
      "a",
      { href, "aria-current": periodOf(history) === period && "true" },
      period === "year" ? "Year" : "Month",
    );
  });
  const dates = h(
    "button.quiet",
    { "data-act": "dates", "aria-current": isFree && !periodOf(history) && "true" },
    "Dates…",
  );
  const zone = h("button.quiet", { "data-act": "plant", title: "The time zone and the price" }, fleet.timezone);
  const hasTimeline = route().view !== "alarms" || Boolean(route().device);
  return [
    h("nav", { "aria-label": "The time" }, hasTimeline && [day, week], calendar, hasTimeline && all),
    dates,
    zone,
  ];
}

/**
 * @param {number} start
 * @param {number} end
 */
export function showTime(start, end) {
  const latest = Math.max(Date.now() / 1000, shown.history?.end ?? 0);
  const to = periodOf({ start, end }) ? end : Math.min(end, latest);
  const from = Math.min(data.isLive ? Math.max(1, start) : start, to - 0.01);
  if (start < latest + 1) go({ from: Number(from.toFixed(3)), to: Number(to.toFixed(3)) });
}

/**
 * A month steps to the next month, however long that is.
 * @param {{start: number, end: number}} time
 * @param {string} move
 */
export function moveTime({ start, end }, move) {
  const period = periodOf({ start, end });
  const [from, to] = MOVES[move].map((place) =>
    period && Number.isInteger(place) ? startOf(period, start, place) : start + place * (end - start),
  );
  showTime(from, to);
}

/** @param {Hours} history */
export function askForDates({ start, end }) {
  ask(
    "Show this time",
    [timeField("From", "From", start), timeField("To", "To", 60 * Math.ceil(end / 60))],
    (form) => {
      const [from, to] = ["From", "To"].map((name) => fromWallText(String(form.get(name))));
      if (from >= to) throw new Error("From must come before To.");
      go({ from, to });
    },
    "Show",
  );
}
