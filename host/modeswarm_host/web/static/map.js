// The picture of the modes: the typical readings on two axes, or their time along one.
import { chart, plain } from "./chart.js";
import { colourOf } from "./colours.js";
import { h, picker } from "./dom.js";
import { percent, withUnit } from "./format.js";
import { tellingChannels } from "./modes.js";

const HISTOGRAM = "histogram";

/** @typedef {{key: string, label: string, title: string, of: (point: number[]) => number}} MapAxis */

/**
 * Returns what can lie along an axis: each channel, and then the blends of them that vary most.
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @returns {MapAxis[]}
 */
const possibleAxes = (fleet, map) => [
  ...fleet.channels.map((channel, c) => ({
    key: `channel ${channel.name}`,
    label: channel.name,
    title: withUnit(channel),
    of: (/** @type {number[]} */ point) => point[c],
  })),
  ...(fleet.channels.length > 2 ? map.axes : []).map((axis, i) => ({
    key: `component ${i}`,
    label: `A mix of all channels that sets the modes apart (${i + 1})`,
    title: `Principal component ${i + 1} (${percent(map.explained[i])})`,
    of: (/** @type {number[]} */ point) => point.reduce((sum, value, c) => sum + axis[c] * (value - map.origin[c]), 0),
  })),
];

/** @param {Context} context */
export async function mapCard({ fleet, route, ask }) {
  if (!fleet.count) return null;
  /** @type {[PrototypeMap, DeviceDetail | undefined]} */
  const [map, detail] = await Promise.all([
    ask("map", {}, 15_000),
    route.device && ask("device", { id: route.device, device: route.device }),
  ]);
  if (!map.points.length) return null;
  const [axes, telling] = [possibleAxes(fleet, map), tellingChannels(fleet)];
  const keys = [route.across, route.up].map((key, n) => key ?? (telling[n] ? `channel ${telling[n].name}` : HISTOGRAM));
  const [x = axes[0], y] = keys.map((key) => axes.find((axis) => axis.key === key));
  const heaviest = Math.max(...map.weights, 1e-9);
  /** @type {object[]} */
  const traces = fleet.modes.map((mode) => {
    const own = [...map.points.keys()].filter((i) => map.modes[i] === mode.id);
    const common = { name: plain(mode.name), x: own.map((i) => x.of(map.points[i])), opacity: detail ? 0.35 : 0.8 };
    const [color, weights] = [colourOf(mode), own.map((i) => map.weights[i])];
    if (!y) return { ...common, type: "histogram", histfunc: "sum", y: weights, nbinsx: 80, marker: { color } };
    const size = weights.map((weight) => Math.round(4 + 7 * Math.sqrt(weight / heaviest)));
    return {
      ...common,
      y: own.map((i) => y.of(map.points[i])),
      mode: "markers",
      marker: { color, size, line: { width: 0 } },
    };
  });
  if (y && detail?.prototypes.length) {
    const [across, up] = [x, y].map((axis) => detail.prototypes.map(axis.of));
    const marker = { symbol: "circle-open", color: "--ink" };
    traces.push({ name: plain(detail.device.id), x: across, y: up, mode: "markers", marker });
  }
  const [xaxis, yaxis] = [x.title, y?.title ?? "Samples"].map((text) => ({ title: { text: plain(text) } }));
  const options = axes.map((axis) => [axis.key, axis.label]);
  return [
    h(
      ".row",
      {},
      h("h2", {}, "Typical readings ", h("span.muted", {}, "each dot stands for many like readings of one machine")),
      picker("across", "Across", options, x.key),
      picker("up", "Up", [...options, [HISTOGRAM, "Samples"]], y?.key ?? HISTOGRAM),
    ),
    chart("The typical readings, coloured by mode", 360, traces, { xaxis, yaxis, barmode: "stack", showlegend: true }),
  ];
}
