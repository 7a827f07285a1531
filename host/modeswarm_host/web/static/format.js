// Numbers, times and channels as text.

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`;
}

/** @param {number} number */
export const grouped = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Channel} channel */
export const withUnit = (channel) => (channel.unit ? `${channel.name} (${channel.unit})` : channel.name);

/** @param {number} value */
const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

/**
 * As many digits as the spread warrants.
 * @param {number} centre
 * @param {number} spread
 */
export function measured(centre, spread) {
  // A spread this small is only the rounding of a constant, whose last digits are rounding too.
  if (spread < 1e-7 * Math.abs(centre) || !spread) return [String(Number(centre.toPrecision(5))), ""];
  const digits = centre ? Math.max(2, magnitude(centre) - magnitude(spread) + 2) : 1;
  return [String(Number(centre.toPrecision(digits))), ` ± ${Number(spread.toPrecision(2))}`];
}

/** @param {number} seconds */
export function clock(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/**
 * @param {number} at
 * @param {Axis} axis
 */
export function moment(at, axis) {
  if (axis === "dates") return new Date(at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  return axis === "rows" ? `row ${grouped(Math.round(at))}` : `${grouped(at)} s`;
}

/**
 * @param {number} seconds
 * @param {Axis} axis
 */
export function duration(seconds, axis) {
  if (axis === "rows") return counted(Math.round(seconds), "row");
  const [unit, length] = Object.entries({ days: 86_400, h: 3600, min: 60 }).find(([, each]) => seconds >= 2 * each) ?? [
    "s",
    1,
  ];
  return `${grouped(Number((seconds / length).toFixed(1)))} ${unit}`;
}

/**
 * Never in days, so that the figures of a table compare.
 * @param {number} seconds
 * @param {Axis} axis
 */
export const hours = (seconds, axis) =>
  axis === "rows" || (seconds > 0 && seconds < 3600)
    ? duration(seconds, axis)
    : `${grouped(Number((seconds / 3600).toFixed(1)))} h`;
