// The plant's time zone, in which the page gives every time. A "wall" is a Date whose UTC fields read as its clocks do.

/** @param {string} timeZone */
const formatIn = (timeZone) => new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });

let format = formatIn("UTC");
export const zoneName = () => format.resolvedOptions().timeZone;

/** @param {string} name */
export function useZone(name) {
  try {
    format = name === zoneName() ? format : formatIn(name);
  } catch {
    format = formatIn("UTC"); // the browser does not know that one, and the page names this one
  }
}

/**
 * @param {string} name
 * @param {() => string} write a text with times, which are then in this zone
 */
export function inZone(name, write) {
  const own = zoneName();
  useZone(name);
  const text = `${write()} (${zoneName()})`;
  useZone(own);
  return text;
}

/** @param {number} seconds */
function offsetAt(seconds) {
  const [, sign, hours, minutes] = /([+-])(\d+):(\d+)/.exec(format.format(seconds * 1000)) ?? ["", "+", "0", "0"];
  return (sign === "-" ? -60 : 60) * (60 * Number(hours) + Number(minutes));
}

/** @param {number} seconds */
export const toWall = (seconds) => new Date((seconds + offsetAt(seconds)) * 1000);

/** @param {number} milliseconds of a wall */
export const fromWall = (milliseconds) =>
  milliseconds / 1000 - offsetAt(milliseconds / 1000 - offsetAt(milliseconds / 1000));

/**
 * As a field or a plot takes it, such as 2026-03-02T08:00:00.000.
 * @param {number} seconds
 */
export const wallText = (seconds) => toWall(seconds).toISOString().slice(0, -1);

/** @param {string} text */
export const fromWallText = (text) =>
  fromWall(Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "" : "T00:00"}Z`));

/** @typedef {"day" | "week" | "month" | "year"} Period */

/**
 * The start of the period that holds this time, or of one so many periods later.
 * @param {Period} period
 * @param {number} seconds
 * @param {number} [later]
 */
export function startOf(period, seconds, later = 0) {
  const wall = toWall(seconds);
  const [year, month, day] = [wall.getUTCFullYear(), wall.getUTCMonth(), wall.getUTCDate()];
  const starts = {
    day: Date.UTC(year, month, day + later),
    week: Date.UTC(year, month, day - ((wall.getUTCDay() + 6) % 7) + 7 * later),
    month: Date.UTC(year, month + later),
    year: Date.UTC(year + later, 0),
  };
  return fromWall(starts[period]);
}

/**
 * The period that this time is exactly one of.
 * @param {{start: number, end: number}} time
 */
export const periodOf = ({ start, end }) =>
  /** @type {Period[]} */ (["day", "week", "month", "year"]).find(
    (period) => startOf(period, start) === start && startOf(period, start, 1) === end,
  );
