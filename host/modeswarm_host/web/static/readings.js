// A device's readings, with the tools by which modes are taught on them.
import { boxesTrace, chart, placeOn, plain, timeAxis } from "./chart.js";
import { colourOf, findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { checkbox } from "./dialog.js";
import { h, picker } from "./dom.js";
import { hours, withUnit } from "./format.js";
import { tellingChannels } from "./modes.js";
import { moveButtons, showTime } from "./range.js";
import { go, linesOf, linkTo } from "./route.js";
import { askForExample, devicesTried, tryRules } from "./teaching.js";

const CHANNELS_AT_FIRST = 4;
const ROW_PIXELS = 130;
const KEPT_MS = 15_000;
const TOOLS = {
  "": ["Zoom", "Drag across the plot to zoom."],
  pan: ["Pan", "Drag the plot to move through time."],
  mark: ["Teach a mode", "Drag across a stretch whose mode you know."],
  threshold: ["Set a threshold", "Drag the line on the first channel, or type a number."],
};

/** @param {Fleet} fleet */
export const firstChannels = (fleet) =>
  tellingChannels(fleet)
    .slice(0, CHANNELS_AT_FIRST)
    .map(({ name }) => name);

/**
 * Returns the plot of these channels, one above the other, in front of their modes.
 * @param {Fleet} fleet
 * @param {Readings} readings
 * @param {string[]} names
 * @param {{traces?: object[], layout?: object}} more
 * @param {ChartListeners} listeners
 */
export function readingsChart(fleet, readings, names, { traces = [], layout }, listeners) {
  const { axis, modes } = readings;
  const bands = [...new Set(modes.map(([, , mode]) => mode))].map((id) => {
    const boxes = modes.filter(([, , mode]) => mode === id).map(([start, end]) => [start, end, 0, 1]);
    return { ...boxesTrace(nameOf(fleet, id), colourOf(findMode(fleet, id)), boxes, axis), opacity: 0.3 };
  });
  // No line crosses a time that is unknown.
  const breaks = modes.flatMap(([, end], n) => (modes[n + 1]?.[0] > end + 0.01 ? [[end, -1]] : []));
  const rows = [...readings.times.map((at, row) => [at, row]), ...breaks].sort((a, b) => a[0] - b[0]);
  const x = rows.map(([at]) => placeOn(axis)(at));
  const lines = names.map((name, n) => ({
    x,
    y: rows.map(([, row]) => readings.channels[name][row] ?? null),
    yaxis: `y${n + 2}`,
    name: plain(name),
    mode: rows.length < 150 ? "lines+markers" : "lines",
    line: { color: "--ink", width: 1, shape: readings.thinned ? "linear" : "hv" },
    marker: { size: 4 },
    showlegend: false,
  }));
  const axes = names.map((name, n) => {
    const channel = fleet.channels.find((each) => each.name === name) ?? { name, unit: "" };
    const domain = [1 - (n + 0.94) / names.length, 1 - (n + 0.06) / names.length];
    return [`yaxis${n + 2}`, { domain, fixedrange: true, title: { text: plain(withUnit(channel)) } }];
  });
  const whole = {
    ...Object.fromEntries(axes),
    xaxis: {
      ...timeAxis(readings, axis),
      fixedrange: !listeners.stretch,
      showspikes: true,
      spikemode: "across",
      spikethickness: 1,
    },
    yaxis: { visible: false, range: [0, 1], fixedrange: true },
    hovermode: "x unified",
    hoversubplots: "axis",
    showlegend: true,
    ...layout,
  };
  const height = 70 + ROW_PIXELS * Math.max(2, names.length);
  return chart(`The readings of ${names.join(", ")}`, height, [...bands, ...traces, ...lines], whole, listeners);
}

/**
 * Returns the threshold's level, and how a dragged one is rounded. At first it is the middle of the channel's range.
 * @param {Route} route
 * @param {(number | null)[]} column
 */
function thresholdIn({ level }, column) {
  const values = column.filter((value) => value != null);
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const step = 10 ** Math.floor(Math.log10(high - low || 1) - 2);
  /** @param {number} value */
  const rounded = (value) => Number((step * Math.round(value / step)).toPrecision(12));
  return { level: level ? Number(level) : rounded((low + high) / 2), rounded };
}

/**
 * @param {Context} context
 * @param {Readings} readings
 * @param {string[]} names
 * @param {number} level
 */
function thresholdTool({ fleet, route }, readings, names, level) {
  const when = `${names[0]} ${route.side ?? ">"} ${level}`;
  const channels = Object.keys(readings.channels).map((name) => [
    [name, ...names.filter((other) => other !== name)].join("\n"),
    name,
  ]);
  const sides = [">", "<"].map((side) => [side, side]);
  return h(
    ".row",
    { id: "threshold" },
    picker("plot", "The threshold's channel", channels, names.join("\n")),
    picker("side", "Side", sides, route.side),
    h("input", { type: "number", step: "any", value: level, "data-route": "level", "aria-label": "Threshold" }),
    h("span", { role: "status" }, hoursTaken(fleet, when, readings.axis)),
    h("button.primary", { "data-act": "cut", "data-when": when }, "Make it a mode…"),
  );
}

const trial = { key: "", text: "" };

/**
 * Returns the hours that a threshold would take. The line moves at once, and they follow with the next poll.
 * @param {Fleet} fleet
 * @param {string} when
 * @param {Axis} axis
 */
function hoursTaken(fleet, when, axis) {
  const key = `${fleet.group} ${fleet.model} ${when}`;
  if (trial.key !== key) {
    Object.assign(trial, { key, text: "…" });
    tryRules(fleet, [{ name: "the threshold", when }])
      .then(
        (found) => `takes ${hours(found.changes[0].seconds, axis)} of ${devicesTried(fleet, found)}`,
        (error) => error.message,
      )
      .then((text) => key === trial.key && Object.assign(trial, { text }));
  }
  return trial.text;
}

/** @param {Context} context */
export async function readingsCard(context) {
  const { fleet, route, extent, time, ask } = context;
  if (!data.isLive || !fleet.count || !fleet.devices[0].pooled) return null;
  const [device, tool] = [fleet.devices[0].id, /** @type {keyof typeof TOOLS} */ (route.tool ?? "")];
  const [from, to] = extent.axis ? [time.start, time.end] : linesOf(route.rows);
  /** @type {[Readings, Alarms]} */
  const [readings, { alarms }] = await Promise.all([
    ask("readings", { id: device, from, to, formula: linesOf(route.formula) }, KEPT_MS),
    ask("alarms", context.query),
  ]);
  const { axis } = readings;
  const all = Object.keys(readings.channels);
  const chosen = linesOf(route.plot).filter((name) => all.includes(name));
  const names = chosen.length ? chosen : firstChannels(fleet);
  const marks = fleet.knowledge.examples.filter(
    (each) => each.device === device && each.end >= readings.start && each.start <= readings.end,
  );
  /** @type {[string, string, number[][]][]} */
  const stripes = [
    ["Alarm", "--alarm", alarms.map(({ start, end }) => [start, end ?? readings.end, 0.975, 1])],
    ["Marked by you", "--accent", marks.map(({ start, end }) => [start, end, 0, 0.025])],
  ];
  const traces = stripes
    .filter(([, , boxes]) => boxes.length)
    .map(([name, color, boxes]) => ({ ...boxesTrace(name, color, boxes, axis), line: { color, width: 2 } }));
  const { level, rounded } = thresholdIn(route, readings.channels[names[0]]);
  const line = { type: "line", xref: "paper", x0: 0, x1: 1, yref: "y2", y0: level, y1: level };
  const shapes = tool === "threshold" ? [{ ...line, line: { color: "--alarm", width: 3 } }] : [];

  /** @type {ChartListeners} */
  const listeners = {
    stretch(start, end, plot) {
      if (tool === "mark") {
        askForExample(fleet, { device, mode: "", start, end }, axis);
        plot.draw();
      } else if (extent.axis) showTime(start, end);
      else go({ rows: `${Math.max(0, start)}\n${end}` });
    },
    lines: ([place]) => go({ level: rounded(place) }),
  };
  const boxes = all.map((name) => checkbox("plotted", name, names.includes(name), name));
  const formula = h("input", { placeholder: "Also plot: a - b", "aria-label": "Also plot this formula" });
  const tools = Object.entries(TOOLS).map(([key, [label]]) =>
    h("a", { href: linkTo({ tool: key }), "aria-current": key === tool && "true" }, label),
  );
  const reset = h("a", { href: linkTo({ from: "", to: "", rows: "", period: "" }) }, "Reset");
  return [
    h(
      ".row",
      {},
      h("h2", {}, "Readings"),
      h("nav", { "aria-label": "What a drag does" }, tools),
      !extent.axis && moveButtons(readings),
      reset,
    ),
    h(".row", { id: "plotted" }, h(".row", {}, boxes), formula, h("button", { "data-act": "plotFormula" }, "Plot")),
    h("div", {}, tool === "threshold" && thresholdTool(context, readings, names, level)),
    h(
      "div",
      { id: "plot" },
      readingsChart(
        fleet,
        readings,
        names,
        { traces, layout: { shapes, dragmode: tool === "pan" ? "pan" : "zoom" } },
        listeners,
      ),
    ),
    h(
      "p.muted",
      {},
      TOOLS[tool]?.[1],
      readings.thinned && " Where rows are many, each peak is kept.",
      ` ${readings.advice}`,
    ),
  ];
}

/** @returns {string[]} the channels whose boxes are ticked */
export const tickedChannels = () =>
  [...document.querySelectorAll("#plotted :checked")].map((box) => /** @type {HTMLInputElement} */ (box).value);

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.name === "plotted") go({ plot: tickedChannels().join("\n") });
});
