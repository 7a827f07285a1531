// The figures of running time, as the columns of a table.
import { h } from "./dom.js";
import { change, energy, grouped, hours, money, percent } from "./format.js";

/** @typedef {[string, (now: Running, before?: Running | null) => Child]} Column */

/**
 * Returns the headings and the cells of those columns for which these rows have figures.
 * @param {Fleet} fleet
 * @param {(Running | null)[]} rows
 * @param {Axis} axis
 * @returns {Column[]}
 */
export function runningColumns(fleet, rows, axis) {
  /** @type {[string, keyof Running, (figure: number) => string][]} */
  const all = [
    ["Running", "seconds", (seconds) => hours(seconds, axis)],
    ["Of the planned time", "planned_share", percent],
    ["Starts", "starts", grouped],
    ["Energy", "energy_kwh", energy],
    ["Of that, at rest", "resting_energy_kwh", energy],
    ["Cost", "cost", (amount) => money(fleet, amount)],
  ];
  return all
    .filter(([, key]) => key === "seconds" || rows.some((row) => row?.[key] != null))
    .map(([heading, key, write]) => [
      heading,
      (now, before) =>
        now[key] == null
          ? "–"
          : [
              write(Number(now[key])),
              before && h("small.muted", {}, " ", change(Number(now[key]), Number(before[key]))),
            ],
    ]);
}
