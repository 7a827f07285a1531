// Every chart is one of these elements. Plotly draws it, and is loaded when the first one is shown.
import { h } from "./dom.js";
import { fromWallText, wallText } from "./zone.js";

const AXIS = { gridcolor: "--line", linecolor: "--line", zeroline: false, automargin: true };
const LAYOUT = {
  font: { color: "--ink", size: 11, family: "Inter, system-ui, sans-serif" },
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  hoverlabel: { bgcolor: "--card", bordercolor: "--line", font: { color: "--ink" }, namelength: -1 },
  margin: { l: 40, r: 8, t: 8, b: 30 },
  legend: { orientation: "h", y: 1, yanchor: "bottom", traceorder: "normal" },
};
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

/** Returns the address of the chart library. A report has it packed within. */
async function scriptAddress() {
  const packed = document.getElementById("plotly")?.textContent;
  if (!packed) return "plotly.min.js";
  const bytes = new Blob([Uint8Array.from(atob(packed), (each) => each.charCodeAt(0))]);
  return URL.createObjectURL(await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).blob());
}

/** @type {Promise<any> | undefined} */
let loading;
function plotly() {
  loading ??= scriptAddress().then(
    (src) =>
      new Promise((resolve, reject) => {
        const script = document.head.appendChild(h("script", { src, charset: "utf-8" }));
        script.onload = () => resolve(/** @type {any} */ (window).Plotly);
        script.onerror = () => {
          loading = undefined;
          reject(new Error("the chart library could not be loaded"));
        };
      }),
  );
  return loading;
}

/** Returns a reviver for JSON that gives a colour such as "--ink" its value in the present theme. */
function inTheme() {
  const colours = ["ink", "muted", "line", "card", "accent", "alarm", "good"].map((name) => {
    const probe = document.body.appendChild(h("span", { style: `color:var(--${name})` }));
    const { color } = getComputedStyle(probe);
    probe.remove();
    return [`--${name}`, color];
  });
  const byName = Object.fromEntries(colours);
  return (/** @type {string} */ key, /** @type {any} */ value) => (key.endsWith("color") && byName[value]) || value;
}

class Chart extends HTMLElement {
  figure = "";
  /** @type {ChartListeners} */
  listeners = {};
  drawing = Promise.resolve();

  connectedCallback() {
    this.draw();
  }

  async disconnectedCallback() {
    await this.drawing;
    if (!this.isConnected) (await plotly()).purge(this);
  }

  /** @param {Chart} fresh */
  takeOver(fresh) {
    this.listeners = fresh.listeners;
    this.style.height = fresh.style.height;
    this.setAttribute("aria-label", fresh.getAttribute("aria-label") ?? "");
    if (fresh.figure === this.figure) return;
    this.figure = fresh.figure;
    this.draw();
  }

  /** Draws the figure after any earlier drawing, so the last figure is the one that stays. */
  draw() {
    this.drawing = this.drawing.catch(() => {}).then(() => this.#drawNow());
  }

  async #drawNow() {
    const [library, plot] = [await plotly(), /** @type {any} */ (this)];
    if (!this.isConnected) return;
    const { traces, layout, config } = JSON.parse(this.figure, inTheme());
    await library.react(this, traces, { ...layout, height: this.clientHeight, autosize: true }, config);
    plot.removeAllListeners("plotly_relayout");
    plot.on("plotly_relayout", (/** @type {Record<string, any>} */ change) => {
      const asNumber = (/** @type {any} */ at) => (layout.xaxis.type === "date" ? fromWallText(at) : Number(at));
      const [start, end] = [0, 1].map((n) => change[`xaxis.range[${n}]`]);
      if (start != null && end != null) this.listeners.stretch?.(asNumber(start), asNumber(end), this);
      else if (Object.keys(change).some((key) => key.startsWith("shapes["))) {
        /** @param {any} line */
        const placeOf = ({ xref, x0, x1, y0, y1 }) => (xref === "paper" ? y0 + y1 : asNumber(x0) + asNumber(x1)) / 2;
        this.listeners.lines?.(plot.layout.shapes.map(placeOf));
      }
    });
  }
}
customElements.define("modeswarm-chart", Chart);

export function redrawCharts() {
  for (const each of document.querySelectorAll("modeswarm-chart")) /** @type {Chart} */ (each).draw();
}

/**
 * Returns a chart. With a listener for its `lines`, the user can drag the layout's shapes, which are lines.
 * @param {string} label for those who cannot see it
 * @param {number} height in pixels
 * @param {object[]} traces
 * @param {Record<string, any>} layout
 * @param {ChartListeners} [listeners]
 */
export function chart(label, height, traces, layout, listeners = {}) {
  const axes = Object.entries({ xaxis: {}, yaxis: {}, ...layout }).filter(([key]) => /^[xy]axis/.test(key));
  const whole = { ...LAYOUT, ...layout, ...Object.fromEntries(axes.map(([key, own]) => [key, { ...AXIS, ...own }])) };
  const config = { ...CONFIG, doubleClick: !listeners.stretch && "reset", edits: { shapePosition: !!listeners.lines } };
  const element = h("modeswarm-chart", { role: "img", "aria-label": label, style: `height:${height}px` });
  return Object.assign(element, { figure: JSON.stringify({ traces, layout: whole, config }), listeners });
}

/**
 * Escapes a user's text, since Plotly reads some markup.
 * @param {string} text
 */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "%&#123;");

/**
 * Returns how a time is written for a chart.
 * @param {Axis} axis
 */
export const placeOn = (axis) => (axis === "dates" ? wallText : Number);

/**
 * @param {Time} time
 * @param {Axis} axis
 */
export const timeAxis = ({ start, end }, axis) => ({
  type: axis === "dates" ? "date" : "linear",
  range: [start, end].map((at) => placeOn(axis)(at)),
  showgrid: false,
});

/**
 * Returns rectangles as one trace, which is far quicker to draw than as many bars.
 * @param {string} name
 * @param {string} colour
 * @param {number[][]} boxes each with its start, end, bottom and top
 * @param {Axis} axis
 */
export function boxesTrace(name, colour, boxes, axis) {
  const ends = boxes.map(([start, end]) => [placeOn(axis)(start), placeOn(axis)(end)]);
  return {
    x: ends.flatMap(([start, end]) => [start, start, end, end, null]),
    y: boxes.flatMap(([, , bottom, top]) => [bottom, top, top, bottom, null]),
    name: plain(name),
    mode: "lines",
    fill: "toself",
    fillcolor: colour,
    line: { width: 0, color: colour, simplify: false },
    hoverinfo: "skip",
  };
}

/**
 * Returns a small plot of one channel.
 * @param {string} name
 * @param {object} trace
 * @param {object} [layout]
 * @param {number} [height]
 */
export const smallPlot = (name, trace, layout, height = 90) =>
  chart(name, height, [{ mode: "lines", line: { color: "--ink", width: 1 }, hoverinfo: "y", ...trace }], {
    margin: { l: 30, r: 4, t: 16, b: 4 },
    title: { text: plain(name), font: { size: 11 }, x: 0, xref: "paper" },
    xaxis: { visible: false, fixedrange: true },
    yaxis: { fixedrange: true, nticks: 4 },
    ...layout,
  });
