// The prototype map.
"use strict";

const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross", "star"];

// plotly.js reads some HTML in its strings.
const plotText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// What can lie along an axis: the principal components, then each channel.
function mapAxes(fleet, map) {
  const components = map.axes.map((axis, i) => ({
    key: `pc${i + 1}`,
    label: `Component ${i + 1}`,
    title: `Principal component ${i + 1} (${percent(map.explained[i])})`,
    of: (point) => point.reduce((sum, value, c) => sum + axis[c] * (value - map.origin[c]), 0),
  }));
  const channels = fleet.channels.map((channel, c) => ({ key: `c${c}`, label: channel.name, title: withUnit(channel), of: (point) => point[c] }));
  return [...components, ...channels];
}

function drawMap(fleet, map, detail) {
  const axes = mapAxes(fleet, map);
  const [x, y] = ["axis-x", "axis-y"].map((id, i) => {
    fillSelect($(id), axes.map((axis) => [axis.key, axis.label]), $(id).value || axes[i].key);
    return axes.find((axis) => axis.key === $(id).value);
  });
  const style = getComputedStyle($("map"));
  const [ink, faint, line, card] = ["--ink", "--muted", "--line", "--card"].map((name) => {
    $("map").style.color = `var(${name})`;
    return style.color;
  });
  const trace = (points, weights, name, marker) => {
    const heaviest = Math.max(...weights, 1e-9);
    return {
      mode: "markers", x: points.map(x.of), y: points.map(y.of), hoverinfo: "x+y+text",
      text: weights.map((weight) => `${plotText(name)}: ${counted(Math.round(weight), "sample")}`),
      marker: { size: weights.map((weight) => 4 + 7 * Math.sqrt(weight / heaviest)), line: { width: 0 }, ...marker },
    };
  };
  const traces = [undefined, ...fleet.modes].map((mode) => {
    const own = (_, i) => map.modes[i] === (mode?.id ?? null);
    const marker = { color: colourOf(mode), symbol: SYMBOLS[roundOf(mode) % SYMBOLS.length], opacity: detail ? 0.25 : 0.65 };
    return trace(map.points.filter(own), map.weights.filter(own), mode?.name ?? "No mode", marker);
  });
  if (detail) traces.push(trace(detail.prototypes, detail.weights, detail.device.id, { color: ink, symbol: "circle-open", line: { width: 1.2 } }));

  // Framed on the modes, so that one wild reading cannot shrink them to a dot.
  const inside = map.points.filter((_, i) => map.modes[i] != null);
  const frame = (axis) => {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...inside.map(axis.of)));
    const margin = 0.14 * (high - low) || 1;
    return { title: { text: plotText(axis.title) }, range: [low - margin, high + margin], gridcolor: line, zeroline: false, automargin: true };
  };
  const [xaxis, yaxis] = [frame(x), frame(y)];
  const annotations = fleet.modes.map((mode) => {
    const centre = fleet.channels.map((channel) => mode.centre[channel.name]);
    const inward = 2 * x.of(centre) < xaxis.range[0] + xaxis.range[1] ? 1 : -1; // so that no label is cut off
    return {
      x: x.of(centre), y: y.of(centre), text: plotText(fleet.modes.length > 10 || $("map").clientWidth < 480 ? String(mode.id) : mode.name), showarrow: false,
      xanchor: inward > 0 ? "left" : "right", xshift: 22 * inward, bgcolor: card, bordercolor: colourOf(mode), borderpad: 3, font: { color: ink },
    };
  });
  const layout = {
    xaxis, yaxis, annotations, showlegend: false, margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: card, plot_bgcolor: card, font: { color: faint, family: style.fontFamily, size: 12 },
    uirevision: [fleet.group, x.key, y.key].join(), dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  Plotly.react($("map"), traces, layout, { displayModeBar: false, responsive: true });
}
