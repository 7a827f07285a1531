// A channel's mean within one mode over time, for each machine.
import { chart, plain, timeAxis } from "./chart.js";
import { nameOf } from "./colours.js";
import { data } from "./data.js";
import { h, picker } from "./dom.js";
import { withUnit } from "./format.js";
import { tellingChannels } from "./modes.js";
import { wallText } from "./zone.js";

const RUNNING_TIME = "the running time";

/**
 * @param {Fleet} fleet
 * @param {Trend} trend
 * @param {string} [device] that stands out
 * @param {object[]} [more] traces
 */
export function trendChart(fleet, { channel, mode, days, end, devices }, device, more = []) {
  const x = days.map(wallText);
  const lines = Object.entries(devices).map(([name, y]) => ({
    x,
    y,
    name: plain(name),
    mode: "lines+markers",
    line: name === device ? { color: "--ink", width: 2.5 } : { width: 1 },
    marker: { size: name === device ? 4 : 2 },
    opacity: device && name !== device ? 0.55 : 1,
  }));
  const unit = channel === RUNNING_TIME ? "h a day" : "";
  const text = plain(withUnit(fleet.channels.find((each) => each.name === channel) ?? { name: channel, unit }));
  const layout = { xaxis: timeAxis({ start: days[0], end }, "dates"), yaxis: { title: { text } }, showlegend: true };
  return chart(mode < 0 ? channel : `${channel} while ${nameOf(fleet, mode)}`, 280, [...lines, ...more], layout);
}

/** @param {Context} context */
export async function trendCard({ fleet, route, extent, time, ask }) {
  if (!data.isLive) {
    /** @type {{trends: Trend[]}} */
    const { trends } = await ask("trends");
    const charts = trends.map((trend) => [
      h("h3", {}, `${trend.channel} while ${nameOf(fleet, trend.mode)}`),
      trendChart(fleet, trend, route.device),
    ]);
    return charts.length > 0 && [h("h2", {}, "Trends"), charts];
  }
  if (extent.axis !== "dates" || !fleet.modes.length) return null;
  const channel = route.trend ?? tellingChannels(fleet)[0].name;
  const usual = fleet.modes.toSorted((a, b) => Number(a.resting) - Number(b.resting) || b.share - a.share)[0];
  const mode = route.within ?? String(usual.id);
  /** @type {Trend} */
  const trend = await ask("trend", { device: route.device, channel, mode, from: time.start, to: time.end }, 30_000);
  const channels = fleet.channels.map(({ name }) => [name, name]);
  const modes = fleet.modes.map(({ id, name }) => [String(id), name]);
  const drawn = Object.keys(trend.devices).length;
  return [
    h(
      ".row",
      {},
      h("h2", {}, "Trend, beside the other machines"),
      picker("trend", "The trend's channel", channels, channel),
      h("span.muted", {}, "while"),
      picker("within", "The trend's mode", modes, mode),
    ),
    trendChart(fleet, trend, route.device),
    drawn < fleet.totals.devices && h("p.muted", {}, `${drawn} of the ${fleet.totals.devices} machines are drawn.`),
  ];
}
