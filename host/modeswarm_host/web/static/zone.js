// The plant's time zone, in which the page gives every time. A "wall" is a Date whose UTC fields read as its clocks do.

/** @param {string} timeZone */
const formatIn = (timeZone) => new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });

const OFFSET = /([+-])(\d\d?):?(\d\d)?$/;
const zone = { name: "UTC", format: formatIn("UTC"), isFixed: false, offsets: new Map() };

/** @param {string} name */
export function useZone(name) {
  if (name === zone.name) return;
  const isFixed = !name.includes("/") && OFFSET.test(name); // such as UTC+9
  try {
    Object.assign(zone, { name, isFixed, offsets: new Map(), format: formatIn(isFixed ? "UTC" : name) });
  } catch {
    useZone("UTC"); // the browser does not know that one
  }
}

/**
 * @param {string} name
 * @param {() => string} write a text with times, which are then in this zone
 */
export function inZone(name, write) {
  const own = zone.name;
  useZone(name);
  const text = `${write()} (${zone.name})`;
  useZone(own);
  return text;
}

/** @param {number} seconds */
function offsetAt(seconds) {
  const quarter = Math.floor(seconds / 900); // of an hour, within which no zone changes its offset
  if (!zone.offsets.has(quarter)) {
    const text = zone.isFixed ? zone.name : zone.format.format(seconds * 1000);
    const [, sign, hours = 0, minutes = 0] = OFFSET.exec(text) ?? [];
    zone.offsets.set(quarter, (sign === "-" ? -60 : 60) * (60 * Number(hours) + Number(minutes)));
  }
  return zone.offsets.get(quarter);
}

/** @param {number} seconds */
export const toWall = (seconds) => new Date((seconds + offsetAt(seconds)) * 1000);

/** @param {number} milliseconds of a wall */
export const fromWall = (milliseconds) =>
  milliseconds / 1000 - offsetAt(milliseconds / 1000 - offsetAt(milliseconds / 1000));

/**
 * Writes a time as a field or a plot takes it, such as 2026-03-02T08:00:00.000.
 * @param {number} seconds
 */
export const wallText = (seconds) => toWall(seconds).toISOString().slice(0, -1);

/** @param {string} text */
export const fromWallText = (text) =>
  fromWall(Date.parse(`${text.replace(" ", "T")}${"T00:00".slice(Math.min(6, text.length - 10))}Z`));

/** @typedef {"day" | "week" | "month" | "year"} Period */

/**
 * Returns the start of the period that holds this time, or of one so many periods later.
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
 * Returns the period that this time is exactly one of.
 * @param {{start: number, end: number}} time
 */
export const periodOf = ({ start, end }) =>
  /** @type {Period[]} */ (["day", "week", "month", "year"]).find(
    (period) => startOf(period, start) === start && startOf(period, start, 1) === end,
  );
