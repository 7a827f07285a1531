// Numbers, times and channels as text.
import { periodOf, startOf, toWall } from "./zone.js";

/** @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`;
}

export const grouped = new Intl.NumberFormat("en").format;

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Channel} channel */
export const withUnit = (channel) => (channel.unit ? `${channel.name} (${channel.unit})` : channel.name);

/** @param {Channel} channel */
export const withRole = (channel) =>
  `${withUnit(channel)}${channel.role === "reading" ? "" : ` (used as the ${channel.role})`}`;

/** @param {number} value */
const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

/**
 * Writes a mean and its spread with as many digits as the spread warrants.
 * @param {number} centre
 * @param {number} spread
 * @param {number} reach of the channel, over all the modes
 */
export function measured(centre, spread, reach) {
  if (Math.abs(centre) < Math.max(1e-4 * reach, spread / 100)) {
    return ["0", spread < 1e-4 * reach ? "" : ` ± ${Number(spread.toPrecision(2))}`];
  }
  // A spread this small is only the rounding of a constant, whose last digits are rounding too.
  if (spread < 1e-7 * Math.abs(centre) || !spread) return [String(Number(centre.toPrecision(5))), ""];
  const digits = centre ? Math.max(2, magnitude(centre) - magnitude(spread) + 2) : 1;
  return [String(Number(centre.toPrecision(digits))), ` ± ${Number(spread.toPrecision(2))}`];
}

/** @param {number} seconds */
export function clock(seconds) {
  const dateStyle = day(seconds) === day(Date.now() / 1000) ? undefined : "medium";
  return toWall(seconds).toLocaleString([], { dateStyle, timeStyle: dateStyle ? "short" : "medium", timeZone: "UTC" });
}

/** @param {number} seconds */
export const day = (seconds) => toWall(seconds).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });

/**
 * Returns a stretch of time as briefly as it can be told, such as "March 2026" for a whole month.
 * @param {{start: number, end: number}} time
 * @param {Axis} axis
 */
export function stretch({ start, end }, axis) {
  const period = axis === "dates" && periodOf({ start, end });
  if (period === "year") return String(toWall(start).getUTCFullYear());
  if (period === "month")
    return toWall(start).toLocaleDateString([], { month: "long", year: "numeric", timeZone: "UTC" });
  if (period === "day") return day(start);
  if (axis !== "dates" || end - start < 600) return `${moment(start, axis)} to ${moment(end, axis)}`;
  const isWholeDays = [start, end].every((at) => startOf("day", at) === at);
  if (isWholeDays || end - start >= 7 * 86_400) return `${day(start)} to ${day(end - 1)}`;
  const [from, to] = [start, end].map((at) =>
    toWall(at).toLocaleTimeString([], { timeStyle: "short", timeZone: "UTC" }),
  );
  return `${day(start)}, ${from} to ${day(end) === day(start) ? "" : `${day(end)}, `}${to}`;
}

/** @param {number} kilowattHours */
export const energy = (kilowattHours) =>
  `${grouped(Math.abs(kilowattHours) >= 1000 ? Math.round(kilowattHours) : Number(kilowattHours.toPrecision(4)))} kWh`;

/**
 * @param {number} at
 * @param {Axis} axis
 */
export function moment(at, axis) {
  if (axis === "dates")
    return toWall(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", timeZone: "UTC" });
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
 * Writes a duration, but never in days, so that the figures of a table compare.
 * @param {number} seconds
 * @param {Axis} axis
 */
export const hours = (seconds, axis) =>
  axis === "rows" || (seconds > 0 && seconds < 3600)
    ? duration(seconds, axis)
    : `${grouped(Number((seconds / 3600).toFixed(1)))} h`;

/**
 * @param {Fleet} fleet
 * @param {number} amount
 */
export const money = ({ knowledge }, amount) =>
  `${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })} ${knowledge.currency}`.trim();

/**
 * Returns words such as "+12%", or nothing where there was nothing before.
 * @param {number} now
 * @param {number | null | undefined} before
 */
export const change = (now, before) =>
  before ? `${now < before ? "−" : "+"}${percent(Math.abs((now - before) / before))}` : "";
