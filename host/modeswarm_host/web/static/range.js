// The stretch of time and the machines that the page shows.
import { data } from "./data.js";
import { ask, timeField } from "./dialog.js";
import { h, picker } from "./dom.js";
import { stretch } from "./format.js";
import { go, linkTo } from "./route.js";
import { fromWallText, periodOf, startOf } from "./zone.js";

const WEEK = 7 * 86_400;
const PERIODS = { hour: "Last hour", day: "Day", week: "Week", month: "Month", year: "Year", all: "All" };
/** @type {Record<string, [string, string, number, number]>} the new ends of the time, where 0 and 1 are the present ones */
const MOVES = {
  earlier: ["‹", "Earlier", -1, 0],
  zoomOut: ["−", "Zoom out", -0.5, 1.5],
  zoomIn: ["+", "Zoom in", 0.25, 0.75],
  later: ["›", "Later", 1, 2],
};

/**
 * Returns the chosen period. Recordings open on their whole span, and running machines on this week.
 * @param {Route} route
 * @param {Extent} extent
 */
const periodIn = ({ period }, { start, end, is_growing }) =>
  period ?? (is_growing && end - start > WEEK ? "week" : "all");

/**
 * Returns the time that the address asks for. A period without dates is the latest that has readings.
 * @param {Route} route
 * @param {Extent} extent
 * @returns {Time}
 */
export function timeOf(route, extent) {
  const [from, to, period] = [Number(route.from), Number(route.to), periodIn(route, extent)];
  if (data.isLive && from < to) return { start: from, end: to };
  if (period === "day" || period === "week" || period === "month" || period === "year")
    return { start: startOf(period, extent.end - 1), end: startOf(period, extent.end - 1, 1) };
  // The end moves on in steps, so that the page does not ask a new question at every poll.
  const step = 2 ** Math.ceil(Math.log2(Math.max(8, period === "hour" ? 0 : (extent.end - extent.start) / 200)));
  const end = extent.is_growing ? step * Math.ceil(extent.end / step) : extent.end;
  return { start: period === "hour" ? end - 3600 : extent.start, end };
}

/**
 * Tells whether the incidents of all time are shown, as they are until the user chooses a time.
 * @param {Context} context
 */
export const isAllTime = ({ route, view }) => view === "alarms" && !route.from && (route.period ?? "all") === "all";

/** @param {Time} [rows] that are shown, of a recording without dates */
export const moveButtons = (rows) =>
  Object.entries(MOVES).map(([move, [sign, label]]) =>
    h(
      "button",
      {
        "data-act": "move",
        "data-move": move,
        "data-start": rows?.start,
        "data-end": rows?.end,
        "aria-label": label,
        title: label,
      },
      sign,
    ),
  );

/** @param {Context} context */
export function choiceBar(context) {
  const { route, fleet, extent, time, view } = context;
  const current = isAllTime(context) ? "all" : route.from ? periodOf(time) : periodIn(route, extent);
  const links = Object.entries(PERIODS).map(([period, label]) => {
    const at = Math.min(time.end, extent.end) - 1;
    const [from, to] = [0, 1].map((later) =>
      route.from && period !== "hour" && period !== "all" ? startOf(/** @type {any} */ (period), at, later) : "",
    );
    return h("a", { href: linkTo({ period, from, to, by: "" }), "aria-current": period === current && "true" }, label);
  });
  const modes = [["", "Any mode"], ...fleet.modes.map((mode) => [String(mode.id), mode.name])];
  const search = { type: "search", placeholder: "Find a machine", "aria-label": "Find a machine" };
  return [
    h(
      ".row",
      { id: "range" },
      data.isLive &&
        extent.axis === "dates" && [
          h("nav", { "aria-label": "The time" }, links),
          moveButtons(),
          h("button.quiet", { "data-act": "dates" }, isAllTime(context) ? "Dates…" : stretch(time, "dates")),
          h("span.muted", {}, fleet.timezone),
        ],
    ),
    view !== "device" &&
      h(
        ".row.push",
        {},
        h("input", { ...search, "data-route": "search", value: route.search }),
        view !== "alarms" && picker("mode", "Only machines that have been in this mode", modes, route.mode),
      ),
  ];
}

/**
 * @param {number} start
 * @param {number} end
 */
export function showTime(start, end) {
  const from = Math.max(1, Math.min(start, end - 0.01));
  go({ from: Number(from.toFixed(3)), to: Number(Math.max(end, from + 0.01).toFixed(3)), period: "" });
}

/**
 * Returns the ends of the time after a move. A month steps to the next month, however long that is.
 * @param {Time} time
 * @param {string} move
 */
export function moved({ start, end }, move) {
  const [period, [, , ...places]] = [start > 1e8 && periodOf({ start, end }), MOVES[move]];
  const [from, to] = places.map((place) =>
    period && Number.isInteger(place) ? startOf(period, start, place) : start + place * (end - start),
  );
  return [from, to];
}

/** @param {Time} time */
export function askForDates({ start, end }) {
  /** @param {FormData} form */
  function show(form) {
    const [from, to] = ["From", "To"].map((name) => fromWallText(String(form.get(name))));
    if (from >= to) throw new Error("From must come before To.");
    showTime(from, to);
  }
  const fields = [timeField("From", "From", start), timeField("To", "To", 60 * Math.ceil(end / 60))];
  ask("Show this time", fields, show, "Show");
}
