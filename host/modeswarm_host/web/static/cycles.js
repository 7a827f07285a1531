// The cycles of the time that is shown.
import { nameOf } from "./colours.js";
import { deviceLink } from "./devices.js";
import { figuresTable, h } from "./dom.js";
import { counted, duration, energy, moment } from "./format.js";
import { linkTo } from "./route.js";

const LISTED = 200;

/**
 * @param {Fleet} fleet
 * @param {Cycles} answer
 */
export function cyclesCard(fleet, { cycles, resting_mode, pause, fragment_pause }) {
  const latest = cycles.toSorted((a, b) => b.start - a.start);
  const rows = [...latest.filter((each) => each.unlike), ...latest.filter((each) => !each.unlike)]
    .slice(0, LISTED)
    .map(({ device, start, end, seconds, energy_kwh, modes, unlike }) => [
      h(
        "a",
        { href: linkTo({ device, from: Math.floor(start - seconds / 5), to: Math.ceil(end + seconds / 5) }) },
        moment(start, "dates"),
      ),
      deviceLink(fleet, device),
      duration(seconds, "dates"),
      energy_kwh == null ? "–" : energy(energy_kwh),
      Object.entries(modes)
        .map(([id, own]) => `${nameOf(fleet, Number(id))} ${duration(own, "dates")}`)
        .join(", "),
      unlike && h("span.badge.warn", {}, unlike),
    ]);
  const how = `A cycle leaves ${nameOf(fleet, resting_mode)} until it has rested there for ${duration(pause, "dates")}.`;
  const fragments = ` A very short run joins a cycle within ${duration(fragment_pause, "dates")}.`;
  return [
    h(
      ".row",
      {},
      h("h2", {}, counted(cycles.length, "cycle")),
      h("span.muted", {}, how, fragment_pause > pause && fragments),
      h("button.quiet", { "data-act": "cycles", "data-pause": pause }, "Change…"),
    ),
    rows.length > 0 && figuresTable(["Start", "Device", "Length", "Energy", "Modes", ""], rows),
    cycles.length > LISTED && h("p.muted", {}, "The unusual and the latest ones are listed. The CSV has them all."),
  ];
}
