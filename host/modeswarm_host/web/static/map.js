// The picture of the modes: the prototypes on two axes, or a histogram along one.
import { fillOf, findMode } from "./colours.js";
import { byId, control, fill, fillSelect, h } from "./dom.js";
import { percent, withUnit } from "./format.js";
import { tellingChannels } from "./modes.js";
import { numberTicks } from "./ticks.js";

const MARGIN = { left: 76, right: 12, top: 8, bottom: 44 };
const LABEL = { height: 20, letter: 7, longest: 24 };
const BARS = 80;
const HISTOGRAM = "histogram";

/** @typedef {{key: string, label: string, title: string, of: (point: number[]) => number}} MapAxis */
/** @typedef {{low: number, high: number, place: (value: number) => number}} MapScale */
/** @typedef {{x: number, y: number, width: number}} Box */

/**
 * What can lie along an axis: each channel, then the principal components.
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @returns {MapAxis[]}
 */
function possibleAxes(fleet, map) {
  return [
    ...fleet.channels.map((channel, c) => ({
      key: `channel ${channel.name}`,
      label: channel.name,
      title: withUnit(channel),
      of: (/** @type {number[]} */ point) => point[c],
    })),
    ...(fleet.channels.length > 2 ? map.axes : []).map((axis, i) => ({
      key: `component ${i}`,
      label: `Component ${i + 1}`,
      title: `Principal component ${i + 1} (${percent(map.explained[i])})`,
      of: (/** @type {number[]} */ point) =>
        point.reduce((sum, value, c) => sum + axis[c] * (value - map.origin[c]), 0),
    })),
  ];
}

/**
 * @param {string} id of the select
 * @param {MapAxis[]} axes
 * @param {Channel | undefined} fallback
 */
function chosenAxis(id, axes, fallback) {
  const options = [...axes.map((axis) => [axis.key, axis.label]), ...(id === "axis-y" ? [[HISTOGRAM, "Samples"]] : [])];
  const isOffered = options.some(([key]) => key === control(id).value);
  const standard = fallback ? `channel ${fallback.name}` : HISTOGRAM;
  const isChosen = isOffered && control(id).dataset.standard !== control(id).value;
  fillSelect(id, options, isChosen ? control(id).value : standard);
  control(id).dataset.standard = standard;
  return axes.find((axis) => axis.key === control(id).value);
}

/**
 * @param {number[]} values
 * @param {number} from pixels
 * @param {number} to
 * @returns {MapScale}
 */
function scaleOf(values, from, to, margin = 0.08) {
  const reach = Math.max(...values) - Math.min(...values) || Math.abs(values[0]) || 1;
  const low = Math.min(...values) - margin * reach;
  const high = Math.max(...values) + 0.08 * reach;
  return { low, high, place: (value) => from + ((to - from) * (value - low)) / (high - low) };
}

/**
 * The free place that is nearest to the point, searched on a widening spiral.
 * @param {Box} wanted
 * @param {Box[]} taken
 * @param {{width: number, height: number}} size
 */
function freePlace(wanted, taken, size) {
  for (let step = 0; step < 600; step += 1) {
    const radius = 26 + 9 * Math.sqrt(step) * (1 + step / 200);
    const x = wanted.x - wanted.width / 2 + (radius + wanted.width / 2) * Math.sin(2.4 * step);
    const y = wanted.y - LABEL.height / 2 - radius * Math.cos(2.4 * step);
    const isInside =
      x > MARGIN.left && x + wanted.width < size.width && y > 0 && y + LABEL.height < size.height - MARGIN.bottom;
    const isApart = taken.every(
      (box) => x > box.x + box.width || box.x > x + wanted.width || Math.abs(y - box.y) > LABEL.height,
    );
    if (isInside && isApart) return { x, y, width: wanted.width };
  }
  return undefined;
}

/**
 * A label that finds no room is left out; the largest modes get theirs first.
 * @param {Mode[]} modes
 * @param {(mode: Mode) => number[]} placeOf
 * @param {{width: number, height: number}} size
 */
function labels(modes, placeOf, size) {
  /** @type {Box[]} */
  const taken = [];
  return modes
    .toSorted((a, b) => b.share - a.share)
    .map((mode) => {
      const [x, y] = placeOf(mode);
      const text = mode.name.length > LABEL.longest ? `${mode.name.slice(0, LABEL.longest - 1)}…` : mode.name;
      const box = freePlace({ x, y, width: 10 + LABEL.letter * text.length }, taken, size);
      if (!box) return null;
      taken.push(box);
      const nearest = {
        x2: Math.min(Math.max(x, box.x), box.x + box.width),
        y2: Math.min(Math.max(y, box.y), box.y + LABEL.height),
      };
      return h(
        "g.annotation",
        { style: fillOf(mode) },
        h("line", { x1: x, y1: y, ...nearest }),
        h("rect", { ...box, height: LABEL.height, rx: 4 }),
        h("text", { x: box.x + box.width / 2, y: box.y + 14 }, text),
      );
    });
}

/**
 * @param {MapScale} across
 * @param {MapScale} up
 * @param {string[]} titles
 * @param {{width: number, height: number}} size
 */
function grid(across, up, titles, { width, height }) {
  const bottom = height - MARGIN.bottom;
  return h(
    "g.grid",
    {},
    numberTicks(across.low, across.high, width / 90).map(({ at, label }) => [
      h("line", { x1: across.place(at), x2: across.place(at), y1: MARGIN.top, y2: bottom }),
      h("text", { x: across.place(at), y: bottom + 16 }, label),
    ]),
    numberTicks(up.low, up.high, 6).map(({ at, label }) => [
      h("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: up.place(at), y2: up.place(at) }),
      h("text.end", { x: MARGIN.left - 6, y: up.place(at) + 4 }, label),
    ]),
    h("text.xtitle", { x: (MARGIN.left + width) / 2, y: height - 6 }, titles[0]),
    h("text.ytitle", { transform: `translate(12 ${bottom / 2}) rotate(-90)` }, titles[1]),
  );
}

/**
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @param {number[]} values of the points
 * @param {MapScale} across
 */
function histogram(fleet, map, values, across) {
  const step = (across.high - across.low) / BARS;
  const tops = new Array(BARS).fill(0);
  const bars = fleet.modes.flatMap((mode) => {
    const bottoms = [...tops];
    for (const [i, value] of values.entries()) {
      if (map.modes[i] === mode.id) tops[Math.floor((value - across.low) / step)] += map.weights[i];
    }
    const all = tops.map((top, n) => ({ mode, left: across.low + n * step, bottom: bottoms[n], top }));
    return all.filter((bar) => bar.top > bar.bottom);
  });
  return { bars, tops, step };
}

/**
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @param {DeviceDetail | null} detail a device whose prototypes stand out
 */
export function drawMap(fleet, map, detail) {
  const axes = possibleAxes(fleet, map);
  const telling = tellingChannels(fleet);
  const x = chosenAxis("axis-x", axes, telling[0]) ?? axes[0];
  const y = chosenAxis("axis-y", axes, telling[1]);
  const size = { width: byId("map").clientWidth, height: byId("map").clientHeight };
  const bottom = size.height - MARGIN.bottom;
  // Framed on the modes, so that one wild reading cannot shrink them to a dot.
  const inModes = map.points.filter((_, i) => map.modes[i] != null);
  const across = scaleOf(inModes.map(x.of), MARGIN.left, size.width - MARGIN.right);
  /** @param {Mode} mode */
  const placeOf = (mode) => fleet.channels.map((channel) => mode.place[channel.name]);
  /** @type {Child} */
  let drawing;

  if (y && y !== x) {
    const up = scaleOf(inModes.map(y.of), bottom, MARGIN.top);
    const heaviest = Math.max(...map.weights, 1e-9);
    /**
     * @param {number[]} point
     * @param {number} weight
     */
    const dot = (point, weight) => ({
      cx: across.place(x.of(point)).toFixed(1),
      cy: up.place(y.of(point)).toFixed(1),
      r: (2 + 3.5 * Math.sqrt(Math.min(1, weight / heaviest))).toFixed(1),
    });
    const dots = map.points.map((point, i) =>
      h("circle", { ...dot(point, map.weights[i]), style: fillOf(findMode(fleet, map.modes[i])) }),
    );
    drawing = [
      grid(across, up, [x.title, y.title], size),
      h("g", { opacity: detail ? 0.25 : 0.7 }, dots),
      h(
        "g.own",
        {},
        detail?.prototypes.map((point, i) => h("circle", dot(point, detail.weights[i]))),
      ),
      labels(fleet.modes, (mode) => [across.place(x.of(placeOf(mode))), up.place(y.of(placeOf(mode)))], size),
    ];
  } else {
    const { bars, tops, step } = histogram(fleet, map, map.points.map(x.of), across);
    const up = scaleOf(tops, bottom, MARGIN.top, 0);
    const width = across.place(across.low + step) - across.place(across.low) - 1;
    /** @param {number} value */
    const peakAt = (value) => [across.place(value), up.place(tops[Math.floor((value - across.low) / step)] ?? 0)];
    drawing = [
      grid(across, up, [x.title, "Samples"], size),
      bars.map((bar) => {
        const height = Math.max(1, up.place(bar.bottom) - up.place(bar.top));
        return h("rect.column", {
          x: across.place(bar.left),
          y: up.place(bar.bottom) - height,
          width,
          height,
          style: fillOf(bar.mode),
        });
      }),
      labels(fleet.modes, (mode) => peakAt(x.of(placeOf(mode))), size),
    ];
  }
  fill(byId("map"), h("svg", { viewBox: `0 0 ${size.width} ${size.height}` }, drawing));
}
