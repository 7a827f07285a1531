// The cycles of the time that is shown, and their programmes.
import { nameOf } from "./colours.js";
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { figuresTable, h } from "./dom.js";
import { counted, duration, energy, grouped, moment } from "./format.js";
import { linkTo } from "./route.js";

const LISTED = 200;
const PRINTED = 20;

/** @param {Context} context */
export async function cyclesCard({ fleet, extent, ask, query }) {
  /** @type {Cycles | undefined} */
  const answer = extent.axis && (await ask("cycles", query, 30_000));
  const { axis } = extent;
  if (!answer || !axis || (answer.resting_mode == null && !answer.rests_in_gaps)) return null;
  const { cycles, programmes, pause, blip_seconds } = answer;
  const total = programmes.reduce((sum, each) => sum + each.cycles, 0);
  const kinds = programmes.map((each) => [
    each.name,
    grouped(each.cycles),
    duration(each.seconds, axis),
    each.energy_kwh == null ? "–" : energy(each.energy_kwh),
    data.isLive &&
      h(
        "button.quiet",
        { "data-act": "nameProgramme", "data-programme": JSON.stringify(each), "aria-label": `Rename ${each.name}` },
        "Rename",
      ),
  ]);
  const latest = cycles.toSorted((a, b) => Number(Boolean(b.unlike)) - Number(Boolean(a.unlike)) || b.start - a.start);
  const rows = latest.slice(0, data.isLive ? LISTED : PRINTED).map((cycle) => {
    const { device, start, end, seconds, energy_kwh, modes, unlike } = cycle;
    const href = linkTo({ device, from: Math.floor(start - seconds / 5), to: Math.ceil(end + seconds / 5) });
    const title = Object.entries(modes).map(([id, own]) => `${nameOf(fleet, Number(id))} ${duration(own, axis)}`);
    return [
      data.isLive ? h("a", { href, title: title.join("; ") }, moment(start, axis)) : moment(start, axis),
      deviceLink(fleet, device),
      programmes.find(({ id }) => id === cycle.programme)?.name,
      duration(seconds, axis),
      energy_kwh == null ? "–" : energy(energy_kwh),
      unlike && h("span.badge.warn", {}, unlike),
    ];
  });
  return [
    h(
      ".row",
      {},
      h("h2", {}, counted(total, "cycle")),
      h(
        "span.muted",
        {},
        `A cycle ends once the machine has rested for ${duration(pause, axis)}, and counts as one start.`,
        answer.rests_in_gaps && " It seems to be logged only while it runs, so its gaps count as rests.",
        blip_seconds > 0 && ` A run of under ${duration(blip_seconds, axis)} with next to no energy is no cycle.`,
      ),
      data.isLive && h("button.quiet", { "data-act": "cycles", "data-pause": pause }, "Change…"),
    ),
    kinds.length > 0 && figuresTable(["Programme", "Cycles", "Usual length", "Usual energy", ""], kinds),
    rows.length > 0 && figuresTable(["Start", "Device", "Programme", "Length", "Energy", ""], rows),
    total > rows.length && h("p.muted", {}, "The unusual and the latest ones are listed. The CSV has them all."),
  ];
}
