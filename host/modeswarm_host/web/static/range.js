// The stretch of time that the page shows.
import { data } from "./data.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { go, linkTo, route } from "./route.js";

const DAY = 86_400;
const RANGES = { Day: DAY, Week: 7 * DAY, Month: 30 * DAY, Year: 365 * DAY, All: 1e10 };

const chosenLength = () => Number(route().last) || (route().view ? RANGES.Week : RANGES.Day);

export function timeQuery() {
  const { from, to, by } = route();
  return { from, to, by, last: chosenLength(), timezone: Intl.DateTimeFormat().resolvedOptions().timeZone };
}

export function rangePicker() {
  const isFree = Boolean(route().from);
  const links = Object.entries(RANGES).map(([label, last]) =>
    h(
      "a",
      { href: linkTo({ last, from: "", to: "" }), "aria-current": !isFree && last === chosenLength() && "true" },
      label,
    ),
  );
  const dates = h("button.quiet", { "data-act": "dates", "aria-current": isFree && "true" }, "Dates…");
  return [route().view !== "alarms" && h("nav", { "aria-label": "The latest" }, links), dates];
}

/**
 * @param {number} start
 * @param {number} end
 */
export function showTime(start, end) {
  const from = data.isLive ? Math.max(1, start) : start;
  go({ from: Number(from.toFixed(3)), to: Number(Math.max(end, from + 0.01).toFixed(3)) });
}

/** @param {Hours} history */
export function askForDates({ start, end }) {
  /**
   * @param {string} name
   * @param {number} seconds
   */
  function field(name, seconds) {
    const date = new Date(seconds * 1000);
    const value = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    return h("label", {}, name, h("input", { name, value, type: "datetime-local", required: true }));
  }
  ask(
    "Show this time",
    [field("From", start), field("To", end + 60)],
    (form) => {
      const [from, to] = ["From", "To"].map((name) => new Date(String(form.get(name))).getTime() / 1000);
      if (from >= to) throw new Error("From must come before To.");
      showTime(from, to);
    },
    "Show",
  );
}
