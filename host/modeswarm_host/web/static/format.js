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
  const digits = centre && spread ? Math.min(12, Math.max(2, magnitude(centre) - magnitude(spread) + 2)) : 6;
  return [String(Number(centre.toPrecision(digits))), ` ± ${Number(spread.toPrecision(2))}`];
}

/** @param {number} seconds */
export function clock(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
