// Where an axis has its marks, and what they say.
import { grouped } from "./format.js";
import { fromWall, toWall } from "./zone.js";

const HOUR = 3600;
const DAY = 24 * HOUR;
const CLOCK_STEPS = [1, 5, 15, 30, 60, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];

/** @typedef {{at: number, label: string}} Tick */

/**
 * At round numbers.
 * @param {number} low
 * @param {number} high
 * @param {number} most
 * @returns {Tick[]}
 */
export function numberTicks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * ([1, 2, 5].find((factor) => (high - low) / (factor * power) <= most) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => {
    const at = Number(((first + n) * step).toPrecision(12));
    return { at, label: Math.abs(at) >= 10_000 && step >= 1 ? grouped(at) : String(at) };
  });
}

/**
 * At round times of the plant's clock.
 * @param {number} start
 * @param {number} end
 * @param {number} most
 * @returns {Tick[]}
 */
export function timeTicks(start, end, most) {
  const least = (end - start) / most;
  const seconds = CLOCK_STEPS.find((step) => step >= least);
  const days = [1, 2, 7, 14].find((step) => step * DAY >= least);
  const months = [1, 3, 6].find((step) => step * 30 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
  const first = toWall(start);
  const [year, month, day] = [first.getUTCFullYear(), first.getUTCMonth(), first.getUTCDate()];
  const firstStep = Math.floor((3600 * first.getUTCHours() + 60 * first.getUTCMinutes()) / (seconds ?? 1));

  /** @param {number} n */
  function nth(n) {
    if (seconds) return new Date(Date.UTC(year, month, day, 0, 0, (firstStep + n) * seconds));
    return days ? new Date(Date.UTC(year, month, day + n * days)) : new Date(Date.UTC(year, n * months));
  }

  /** @param {Date} date */
  function label(date) {
    if (!seconds && !days) return date.toLocaleDateString([], { timeZone: "UTC", year: "numeric", month: "short" });
    const isMidnight = !date.getUTCHours() && !date.getUTCMinutes() && !date.getUTCSeconds();
    if (isMidnight)
      return date.toLocaleDateString([], { timeZone: "UTC", weekday: "short", day: "numeric", month: "short" });
    return date.toLocaleTimeString([], { timeZone: "UTC", timeStyle: seconds && seconds < 60 ? "medium" : "short" });
  }

  const ticks = [];
  for (let n = 0; fromWall(nth(n).getTime()) <= end; n += 1) {
    const at = fromWall(nth(n).getTime());
    if (at >= start) ticks.push({ at, label: label(nth(n)) });
  }
  return ticks;
}
