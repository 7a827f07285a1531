// The devices' modes over time. A piece that holds several short stays is drawn as their mix, one above the other.
import { fillOf, findMode, legend, nameOf } from "./colours.js";
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { byId, fill, h } from "./dom.js";
import { duration, moment, percent, stretch } from "./format.js";
import { showTime } from "./range.js";
import { route } from "./route.js";
import { shown } from "./state.js";
import { numberTicks, timeTicks } from "./ticks.js";

const WIDTH = 1000; // of a lane's drawing, which is stretched to fit
const STRIPES = 500; // into which the host cuts the time, where stays are short
const LEAST_DRAG = 8; // pixels
const HINT = "Tap a stay for its times, or drag across to zoom. Hatched time is unknown.";
let picked = HINT;

/**
 * A report holds one history, so its zoom only magnifies.
 * @param {Hours} history
 */
export function visibleTime(history) {
  const { from, to } = route();
  return data.isLive || !from ? history : { start: Number(from), end: Number(to) };
}

/**
 * @param {Fleet} fleet
 * @param {DeviceHours} device
 * @param {{start: number, end: number}} time
 */
function lane(fleet, { device, segments, usage }, { start, end }) {
  /** @param {number} at */
  const x = (at) => ((WIDTH * (Math.min(Math.max(at, start), end) - start)) / (end - start)).toFixed(2);
  /** @type {Record<string, string>} */
  const outlines = {};
  for (const segment of segments ?? []) {
    let top = 1;
    for (const [id, seconds] of Object.entries(segment.seconds)) {
      const bottom = top;
      top -= seconds / (segment.end - segment.start);
      outlines[id] =
        `${outlines[id] ?? ""}M${x(segment.start)} ${bottom.toFixed(3)}V${top.toFixed(3)}H${x(segment.end)}V${bottom.toFixed(3)}Z`;
    }
  }
  const paths = Object.entries(outlines).map(([id, d]) => h("path", { d, style: fillOf(findMode(fleet, Number(id))) }));
  const label = usage.map((each) => `${nameOf(fleet, each.mode)} ${percent(each.share)}`).join(", ") || "no history";
  const drawing = { viewBox: `0 0 ${WIDTH} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  const name = h(
    "span.name",
    {},
    deviceLink(fleet, device),
    usage.some((each) => each.estimated) && h("span.muted", {}, " estimate"),
  );
  return [name, h("svg.lane", { ...drawing, "data-device": device }, paths)];
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
export function timelineCard(fleet, history) {
  const time = visibleTime(history);
  const drawn = history.devices.filter((device) => device.segments);
  const most = Math.max(2, Math.floor(byId("timeline").clientWidth / 130));
  const ticks = (history.axis === "dates" ? timeTicks : numberTicks)(time.start, time.end, most);
  const marks = ticks.map(({ at, label }) =>
    h("span", { style: `left:${(100 * (at - time.start)) / (time.end - time.start)}%` }, label),
  );
  const moves = [
    ["earlier", "‹", "Earlier"],
    ["zoomOut", "−", "Zoom out"],
    ["zoomIn", "+", "Zoom in"],
    ["later", "›", "Later"],
  ];
  const buttons = moves.map(([move, sign, label]) =>
    h("button", { "data-act": "move", "data-move": move, "aria-label": label }, sign),
  );
  const when = stretch(time, history.axis);
  return [
    h(".row", {}, h("h2", {}, "Timeline ", h("span.muted", {}, when)), buttons),
    legend(
      fleet,
      history.modes.map((each) => each.mode),
    ),
    h(
      ".lanes",
      {},
      drawn.map((device) => lane(fleet, device, time)),
      h("span", {}),
      h(".axis.muted", {}, marks),
    ),
    h("p.muted", { id: "picked", role: "status" }, picked),
    drawn.length < history.devices.length &&
      h("p.muted", {}, `The first ${drawn.length} devices are drawn; search for others.`),
  ];
}

/**
 * @param {string} device
 * @param {number} at
 * @param {Hours} [history]
 */
function describe(device, at, history = shown.history) {
  const { fleet } = shown;
  if (!fleet || !history) return HINT;
  const segments = history.devices.find((each) => each.device === device)?.segments;
  const segment = segments?.find(({ start, end }) => start <= at && at < end);
  if (!segment) return `${device}: unknown at ${moment(at, history.axis)}`;
  const parts = Object.entries(segment.seconds).map(
    ([id, seconds]) => `${nameOf(fleet, Number(id))} ${duration(seconds, history.axis)}`,
  );
  const isSlice =
    history === shown.history && segment.end - segment.start < (1.01 * (history.end - history.start)) / STRIPES;
  return `${device}: ${isSlice ? "this slice has " : ""}${parts.join(", ")}, from ${moment(segment.start, history.axis)} to ${moment(segment.end, history.axis)}`;
}

export function listenToTimeline() {
  /** @type {{x: number, at: number} | undefined} */
  let pressed;

  /** @param {PointerEvent} event */
  async function follow({ target, clientX, type, pointerId }) {
    const drawing = target instanceof Element && target.closest("svg.lane");
    if (!drawing || !shown.history) return;
    const { left, width } = drawing.getBoundingClientRect();
    const { start, end } = visibleTime(shown.history);
    const at = start + ((end - start) * (clientX - left)) / width;
    const isDrag = pressed && Math.abs(clientX - pressed.x) > LEAST_DRAG;
    const [from, to] = [pressed?.at ?? at, at].sort((a, b) => a - b);
    const device = drawing.getAttribute("data-device") ?? "";
    picked = isDrag
      ? `Zoom to ${moment(from, shown.history.axis)} to ${moment(to, shown.history.axis)}`
      : describe(device, at);
    if (type === "pointerdown") {
      pressed = { x: clientX, at };
      drawing.setPointerCapture(pointerId); // a drag may end outside its lane
    }
    if (type === "pointerup" && isDrag) {
      picked = HINT;
      showTime(from, to);
    } else if (type === "pointerup" && data.isLive) {
      const exact = await data.history({ group: shown.fleet?.group, device, from: String(at - 1), to: String(at + 1) });
      picked = describe(device, at, exact);
    }
    fill(byId("picked"), picked);
  }

  for (const type of /** @type {const} */ (["pointerdown", "pointermove", "pointerup"])) {
    byId("timeline").addEventListener(type, follow);
  }
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, () => {
      pressed = undefined;
    });
  }
}
