// A device's readings, with the tools by which modes are taught on them; and the trend of a channel in a mode.
import { data } from "./data.js";
import { checkbox } from "./dialog.js";
import { byId, control, fill, fillSelect, h } from "./dom.js";
import { hours } from "./format.js";
import { tellingChannels } from "./modes.js";
import { drawReadings, drawTrend } from "./plots.js";
import { showTime } from "./range.js";
import { route } from "./route.js";
import { announceChange, shown, tellProblem } from "./state.js";
import { askForExample, askForRule, tryRules } from "./teaching.js";

const CHANNELS_AT_FIRST = 4;
const LIVE_MS = 15_000; // between two fetches of a time that is still growing
const HINTS = {
  zoom: "Drag across the plot to zoom.",
  mark: "Drag across a stretch whose mode you know.",
  threshold: "Drag the line, or type a number.",
};

/** @type {{device?: string, key?: string, fetchedAt: number, names: string[], formulas: string[], alarms: Alarm[],
 *   readings?: Readings, undated?: {from: number, to: number}, threshold?: Threshold, trendKey?: string,
 *   linked?: string}} */
let plot = { fetchedAt: 0, names: [], formulas: [], alarms: [] };

const tool = () => /** @type {keyof typeof HINTS} */ (control("tool").value);

/**
 * Fetches only when something that the plot shows has changed.
 * @param {Fleet} fleet
 * @param {string} device
 * @param {Hours} history
 * @param {Alarm[]} alarms
 */
export async function showReadings(fleet, device, history, alarms) {
  if (plot.device !== `${fleet.group} ${device}`) {
    const names = tellingChannels(fleet).map(({ name }) => name);
    plot = {
      device: `${fleet.group} ${device}`,
      fetchedAt: 0,
      names: names.slice(0, CHANNELS_AT_FIRST),
      formulas: [],
      alarms,
    };
  }
  if (route().plot !== plot.linked) {
    plot.linked = route().plot;
    plot.names.push(plot.linked ?? "");
  }
  const isDated = history.modes.length > 0 || Boolean(route().from);
  const time = isDated ? { from: history.start, to: history.end } : plot.undated;
  const names = fleet.modes.map((mode) => mode.name);
  const key = JSON.stringify([
    location.hash,
    plot.undated,
    plot.formulas,
    fleet.model,
    fleet.pending,
    names,
    alarms.length,
  ]);
  const isGrowing = fleet.totals.online > 0 && !route().from && tool() === "zoom";
  if (key === plot.key && !(isGrowing && performance.now() > plot.fetchedAt + LIVE_MS)) return;
  const asked = Object.assign(plot, { key, alarms, fetchedAt: performance.now() });
  try {
    const readings = await data.get("readings", { group: fleet.group, id: device, ...time, formula: plot.formulas });
    if (asked !== plot || key !== plot.key) return;
    plot.readings = readings;
    await draw();
    await showTrend();
  } catch (error) {
    plot.formulas.pop();
    tellProblem(error instanceof Error ? error.message : "The plot could not be loaded.");
  }
}

async function draw() {
  const { fleet } = shown;
  const { readings, alarms } = plot;
  if (!fleet || !readings) return;
  const all = Object.keys(readings.channels);
  const names = all.filter((name) => plot.names.includes(name));
  fill(
    byId("plotted"),
    all.map((name) => checkbox("plotted", name, names.includes(name), name)),
  );
  for (const box of byId("plotted").querySelectorAll("input")) box.checked = names.includes(box.value);
  fillSelect(
    "threshold-channel",
    all.map((name) => [name, name]),
    plot.threshold?.channel ?? names[0],
  );
  byId("threshold").hidden = tool() !== "threshold";
  fill(
    byId("plot-note"),
    `${HINTS[tool()]} ${readings.thinned ? "Where rows are many, each peak is kept. " : ""}${readings.advice}`,
    plot.undated && h("button.quiet", { id: "plot-whole" }, "Show all rows"),
  );
  const threshold = tool() === "threshold" ? plot.threshold : undefined;
  await drawReadings(fleet, readings, { names, alarms, threshold }, { stretch: takeStretch, threshold: moveThreshold });
}

/**
 * @param {number} start
 * @param {number} end
 */
function takeStretch(start, end) {
  const { device = "" } = route();
  if (tool() === "mark" && shown.fleet && plot.readings) {
    askForExample(shown.fleet, { device, mode: "", start, end }, plot.readings.axis);
    draw();
  } else if (plot.readings?.axis === "dates") {
    showTime(start, end);
  } else {
    plot.undated = { from: Math.max(0, start), to: end };
    announceChange();
  }
}

const thresholdRule = () => `${plot.threshold?.channel} ${control("threshold-side").value} ${plot.threshold?.limit}`;

/** @param {number} [limit] by default, the middle of the channel's range */
async function moveThreshold(limit) {
  const { fleet } = shown;
  const channel = control("threshold-channel").value;
  const values = (plot.readings?.channels[channel] ?? []).filter((value) => value != null);
  if (!fleet || !plot.readings || !values.length) return;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const step = 10 ** Math.floor(Math.log10(high - low || 1) - 2);
  const isTyped = limit === Number(control("threshold-limit").value);
  const rounded = Number((step * Math.round((limit ?? (low + high) / 2) / step)).toPrecision(12));
  plot.threshold = { channel, limit: isTyped ? limit : rounded };
  plot.names = [...new Set([...plot.names, channel])];
  control("threshold-limit").value = String(plot.threshold.limit);
  const { axis } = plot.readings;
  const when = thresholdRule();
  await draw();
  const { changes } = await tryRules(fleet, [{ name: "the threshold", when }]);
  if (when === thresholdRule())
    fill(byId("threshold-hours"), `takes ${hours(changes[0].seconds, axis)} of the group's history`);
}

async function showTrend() {
  const { fleet } = shown;
  byId("trend").hidden = !fleet || plot.readings?.axis !== "dates";
  if (!fleet || byId("trend").hidden) return;
  const [telling] = tellingChannels(fleet);
  const busiest = fleet.modes.reduce((a, b) => (b.centre[telling.name] > a.centre[telling.name] ? b : a));
  const names = Object.keys(plot.readings?.channels ?? {});
  fillSelect(
    "trend-channel",
    names.map((name) => [name, name]),
    control("trend-channel").value || telling.name,
  );
  fillSelect(
    "trend-mode",
    fleet.modes.map(({ id, name }) => [String(id), name]),
    control("trend-mode").value || String(busiest.id),
  );
  const query = {
    group: fleet.group,
    device: route().device,
    channel: control("trend-channel").value,
    mode: control("trend-mode").value,
  };
  const key = JSON.stringify([query, fleet.model, fleet.pending]);
  if (key === plot.trendKey) return;
  plot.trendKey = key;
  await drawTrend(fleet, await data.get("trend", query));
}

export function listenToReadings() {
  /** @type {Record<string, () => unknown>} */
  const onChange = {
    tool: () => (tool() === "threshold" ? moveThreshold(plot.threshold?.limit) : draw()),
    "threshold-channel": () => moveThreshold(),
    "threshold-side": () => moveThreshold(plot.threshold?.limit),
    "threshold-limit": () => moveThreshold(Number(control("threshold-limit").value)),
    "trend-channel": showTrend,
    "trend-mode": showTrend,
    plotted() {
      plot.names = [...byId("plotted").querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
      return draw();
    },
    formula() {
      const formula = control("formula").value.trim();
      if (!formula) return;
      plot.formulas = [...new Set([...plot.formulas, formula])];
      plot.names.push(formula);
      control("formula").value = "";
      announceChange();
    },
  };
  for (const [id, listener] of Object.entries(onChange)) byId(id).addEventListener("change", listener);
  byId("threshold-save").addEventListener("click", () => shown.fleet && askForRule(shown.fleet, thresholdRule()));
  byId("plot-note").addEventListener("click", ({ target }) => {
    if (target !== byId("plot-whole")) return;
    plot.undated = undefined;
    announceChange();
  });
}
