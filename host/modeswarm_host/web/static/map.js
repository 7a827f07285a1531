// The map of the prototypes.
import { colourOf, patternOf } from "./colours.js";
import { byId, control, fillSelect } from "./dom.js";
import { counted, percent, withUnit } from "./format.js";

const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross", "star"];

/** @typedef {{key: string, label: string, title: string, of: (point: number[]) => number}} Axis */

/**
 * plotly.js reads some HTML in its strings.
 * @param {string} text
 */
const plotText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/**
 * What can lie along an axis: the principal components, then each channel.
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 */
function possibleAxes(fleet, map) {
  /** @type {Axis[]} */
  const components = map.axes.map((axis, i) => ({
    key: `pc${i + 1}`,
    label: `Component ${i + 1}`,
    title: `Principal component ${i + 1} (${percent(map.explained[i])})`,
    of: (point) => point.reduce((sum, value, c) => sum + axis[c] * (value - map.origin[c]), 0),
  }));
  /** @type {Axis[]} */
  const channels = fleet.channels.map((channel, c) => ({
    key: `c${c}`,
    label: channel.name,
    title: withUnit(channel),
    of: (point) => point[c],
  }));
  return [...components, ...channels];
}

/**
 * @param {string} id of the select
 * @param {Axis[]} axes
 * @param {Axis} fallback
 */
function chosenAxis(id, axes, fallback) {
  fillSelect(
    id,
    axes.map((axis) => [axis.key, axis.label]),
    control(id).value || fallback.key,
  );
  return axes.find((axis) => axis.key === control(id).value) ?? fallback;
}

/**
 * plotly.js needs a plain colour, where the style sheet has one for each theme.
 * @param {string} variable
 */
function themeColour(variable) {
  byId("map").style.color = `var(${variable})`;
  return getComputedStyle(byId("map")).color;
}

/**
 * Framed on the modes, so that one wild reading cannot shrink them to a dot.
 * @param {PrototypeMap} map
 * @param {Axis} axis
 */
function frame(map, axis) {
  const places = map.points.filter((_, i) => map.modes[i] != null).map(axis.of);
  const low = Math.min(...places);
  const high = Math.max(...places);
  const margin = 0.14 * (high - low) || 1;
  return {
    title: { text: plotText(axis.title) },
    range: [low - margin, high + margin],
    gridcolor: themeColour("--line"),
    zeroline: false,
    automargin: true,
  };
}

/**
 * @param {Axis} x
 * @param {Axis} y
 * @param {{name: string, points: number[][], weights: number[], marker: object}} dots
 */
function trace(x, y, { name, points, weights, marker }) {
  const heaviest = Math.max(...weights, 1e-9);
  return {
    mode: "markers",
    x: points.map(x.of),
    y: points.map(y.of),
    hoverinfo: "x+y+text",
    text: weights.map((weight) => `${plotText(name)}: ${counted(Math.round(weight), "sample")}`),
    marker: { size: weights.map((weight) => 4 + 7 * Math.sqrt(weight / heaviest)), line: { width: 0 }, ...marker },
  };
}

/**
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @param {DeviceDetail | null} detail a device whose prototypes stand out
 */
export function drawMap(fleet, map, detail) {
  const axes = possibleAxes(fleet, map);
  const x = chosenAxis("axis-x", axes, axes[0]);
  const y = chosenAxis("axis-y", axes, axes[1]);
  const ink = themeColour("--ink");
  const card = themeColour("--card");

  const traces = [undefined, ...fleet.modes].map((mode) =>
    trace(x, y, {
      name: mode?.name ?? "No mode",
      points: map.points.filter((_, i) => map.modes[i] === (mode?.id ?? null)),
      weights: map.weights.filter((_, i) => map.modes[i] === (mode?.id ?? null)),
      marker: {
        color: colourOf(mode),
        symbol: SYMBOLS[patternOf(mode) % SYMBOLS.length],
        opacity: detail ? 0.25 : 0.65,
      },
    }),
  );
  if (detail) {
    const marker = { color: ink, symbol: "circle-open", line: { width: 1.2 } };
    traces.push(trace(x, y, { name: detail.device.id, points: detail.prototypes, weights: detail.weights, marker }));
  }

  const xaxis = frame(map, x);
  const isCrowded = fleet.modes.length > 10 || byId("map").clientWidth < 480;
  const annotations = fleet.modes.map((mode) => {
    const centre = fleet.channels.map((channel) => mode.centre[channel.name]);
    const isLeft = 2 * x.of(centre) < xaxis.range[0] + xaxis.range[1]; // a label points inwards, so none is cut off
    return {
      x: x.of(centre),
      y: y.of(centre),
      text: plotText(isCrowded ? String(mode.id) : mode.name),
      showarrow: false,
      xanchor: isLeft ? "left" : "right",
      xshift: isLeft ? 22 : -22,
      bgcolor: card,
      bordercolor: colourOf(mode),
      borderpad: 3,
      font: { color: ink },
    };
  });
  const layout = {
    xaxis,
    yaxis: frame(map, y),
    annotations,
    showlegend: false,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: card,
    plot_bgcolor: card,
    font: { color: themeColour("--muted"), family: getComputedStyle(document.body).fontFamily, size: 12 },
    uirevision: [fleet.group, x.key, y.key].join(),
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  Plotly.react(byId("map"), traces, layout, { displayModeBar: false, responsive: true });
  Plotly.Plots.resize(byId("map"));
}
