// Draws readings and trends with Plotly, which is loaded when it is first needed.
import { findMode, nameOf, paint } from "./colours.js";
import { byId, h } from "./dom.js";
import { withUnit } from "./format.js";
import { fromWallText, wallText } from "./zone.js";

const ROW_PIXELS = 130;
const CONFIG = {
  displayModeBar: false,
  responsive: true,
  doubleClick: false,
  showTips: false,
  edits: { shapePosition: true },
};

/** @type {Promise<any> | undefined} */
let loading;
const plotly = () => {
  loading ??= new Promise((resolve, reject) => {
    const script = h("script", { src: "plotly.min.js" });
    script.onload = () => resolve(/** @type {any} */ (window).Plotly);
    script.onerror = reject;
    document.head.append(script);
  });
  return loading;
};

/**
 * Plotly reads some markup in its texts, and a user's names must stay text.
 * @param {string} text
 */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "%&#123;");

/** @param {string} style that sets --colour, or gives a colour itself */
function colourOf(style) {
  const probe = document.body.appendChild(h("span", { style: `color:var(--colour);${style}` }));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function frame() {
  const [ink, line, card] = ["ink", "line", "card"].map((name) => colourOf(`color:var(--${name})`));
  const axis = { gridcolor: line, linecolor: line, zeroline: false, automargin: true };
  const layout = {
    font: { color: ink, size: 11, family: "Inter, system-ui, sans-serif" },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hoverlabel: { bgcolor: card, font: { color: ink }, namelength: -1 },
    margin: { l: 40, r: 8, t: 8, b: 30 },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    hovermode: "x unified",
  };
  return { ink, axis, layout };
}

/**
 * @param {Fleet} fleet
 * @param {Readings} readings
 * @param {{names: string[], alarms: Alarm[], threshold?: Threshold}} shown
 * @param {{stretch(start: number, end: number): void, threshold(limit: number): void}} on what a drag does
 */
export async function drawReadings(fleet, readings, { names, alarms, threshold }, on) {
  const { ink, axis, layout } = frame();
  const isDated = readings.axis === "dates";
  const x = isDated ? wallText : Number;
  /**
   * @param {number[][]} spans
   * @param {string} name
   * @param {string} colour
   * @param {number} bottom
   */
  const band = (spans, name, colour, bottom) => ({
    x: spans.flatMap(([start, end]) => [x(start), x(start), x(end), x(end), null]),
    y: spans.flatMap(() => [bottom, 1, 1, bottom, null]),
    name: plain(name),
    mode: "lines",
    fill: "toself",
    fillcolor: colour.replace("rgb(", "rgba(").replace(")", bottom ? ", 1)" : ", 0.25)"),
    line: { width: bottom ? 2 : 0, color: colour },
    hoverinfo: "skip",
  });
  const bands = [...new Set(readings.modes.map(([, , mode]) => mode))].map((id) =>
    band(
      readings.modes.filter(([, , mode]) => mode === id),
      nameOf(fleet, id),
      colourOf(paint(findMode(fleet, id))),
      0,
    ),
  );
  const alarmed = alarms.map(({ start, end }) => [start, end ?? readings.end]);
  if (alarmed.length) bands.push(band(alarmed, "Alarm", colourOf("color:var(--alarm)"), 0.975));

  // No line crosses a time that is unknown.
  const breaks = readings.modes.flatMap(([, end], n) => (readings.modes[n + 1]?.[0] > end + 0.01 ? [end] : []));
  const rows = [...readings.times.map((at, row) => [at, row]), ...breaks.map((at) => [at, -1])].sort(
    (a, b) => a[0] - b[0],
  );
  const times = rows.map(([at]) => x(at));
  const lines = names.map((name, n) => ({
    x: times,
    y: rows.map(([, row]) => readings.channels[name][row] ?? null),
    yaxis: `y${n + 2}`,
    name: plain(name),
    mode: rows.length < 150 ? "lines+markers" : "lines",
    line: { color: ink, width: 1, shape: readings.thinned ? "linear" : "hv" },
    marker: { size: 4 },
    showlegend: false,
  }));
  const axes = names.map((name, n) => {
    const channel = fleet.channels.find((each) => each.name === name) ?? { name, unit: "" };
    const domain = [1 - (n + 0.94) / names.length, 1 - (n + 0.06) / names.length];
    return [`yaxis${n + 2}`, { ...axis, domain, fixedrange: true, title: { text: plain(withUnit(channel)) } }];
  });
  const row = threshold ? names.indexOf(threshold.channel) : -1;
  const line = {
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: threshold?.limit,
    y1: threshold?.limit,
    yref: `y${row + 2}`,
  };
  const plot = /** @type {any} */ (byId("plot"));
  // On the element, because Plotly drops a layout's height when the window is resized.
  plot.style.height = `${70 + ROW_PIXELS * Math.max(2, names.length)}px`;
  await (await plotly()).react(
    plot,
    [...bands, ...lines],
    {
      ...layout,
      ...Object.fromEntries(axes),
      height: plot.clientHeight,
      hoversubplots: "axis",
      xaxis: {
        ...axis,
        type: isDated ? "date" : "linear",
        range: [x(readings.start), x(readings.end)],
        showspikes: true,
        spikemode: "across",
        spikethickness: 1,
        showgrid: false,
      },
      yaxis: { visible: false, range: [0, 1], fixedrange: true },
      shapes: row < 0 ? [] : [{ ...line, line: { color: colourOf("color:var(--alarm)"), width: 3 } }],
    },
    CONFIG,
  );
  plot.removeAllListeners("plotly_relayout");
  plot.on("plotly_relayout", (/** @type {Record<string, any>} */ change) => {
    const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (ends.every((end) => end != null)) {
      const [start, end] = ends.map((each) => (isDated ? fromWallText(each) : Number(each)));
      on.stretch(start, end);
    } else if (change["shapes[0].y0"] != null) {
      on.threshold((change["shapes[0].y0"] + change["shapes[0].y1"]) / 2);
    }
  });
}

/**
 * @param {Fleet} fleet
 * @param {Trend} trend
 */
export async function drawTrend(fleet, { channel, days, devices }) {
  const { axis, layout } = frame();
  const [accent, muted] = ["accent", "muted"].map((name) => colourOf(`color:var(--${name})`));
  const lines = Object.entries(devices).map(([name, y], n) => ({
    x: days.map(wallText),
    y,
    name: plain(name),
    mode: "lines+markers",
    connectgaps: true,
    line: { color: n ? muted : accent, width: n ? 1 : 2.5 },
    marker: { size: n ? 2 : 4 },
  }));
  const text = plain(withUnit(fleet.channels.find((each) => each.name === channel) ?? { name: channel, unit: "" }));
  const axes = { xaxis: { ...axis, type: "date" }, yaxis: { ...axis, title: { text } } };
  await (await plotly()).react(byId("trend-plot"), lines, { ...layout, ...axes }, { ...CONFIG, doubleClick: "reset" });
}
