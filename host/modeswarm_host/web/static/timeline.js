// The devices' modes over time. Several short stays are drawn as their mix, one above the other.
import { boxesTrace, chart, placeOn, plain, timeAxis } from "./chart.js";
import { colourOf, findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { h } from "./dom.js";
import { duration, percent, stretch } from "./format.js";
import { showTime } from "./range.js";

const LANE_PIXELS = 30;
const LANE_SHARE = 0.8;
const LONGEST_NAME = 22;

/**
 * Returns the hours of the machines on this page of the list; in the view of hours, those of all.
 * @param {Context} context
 * @returns {Promise<Hours>}
 */
export const historyOf = ({ ask, query, page, view, route }) =>
  ask("history", { ...query, ...(view !== "hours" && page), by: route.by });

/**
 * @param {DeviceHours[]} devices
 * @returns {Map<number, number[][]>} the rectangles of each mode
 */
function boxesByMode(devices) {
  const boxes = new Map();
  for (const [lane, { segments }] of devices.entries()) {
    for (const { start, end, seconds } of segments ?? []) {
      let bottom = lane + LANE_SHARE / 2;
      for (const [id, own] of Object.entries(seconds)) {
        const top = bottom - (LANE_SHARE * own) / (end - start);
        if (!boxes.has(Number(id))) boxes.set(Number(id), []);
        boxes.get(Number(id)).push([start, end, Number(bottom.toFixed(3)), Number(top.toFixed(3))]);
        bottom = top;
      }
    }
  }
  return boxes;
}

/** @param {Context} context */
export async function timelineCard(context) {
  const [{ fleet }, history] = [context, await historyOf(context)];
  const [{ axis }, drawn] = [history, history.devices.filter((device) => device.segments)];
  if (!context.extent.axis || !drawn.length) return null;
  const modes = [...boxesByMode(drawn)].map(([id, boxes]) =>
    boxesTrace(nameOf(fleet, id), colourOf(findMode(fleet, id)), boxes, axis),
  );
  const pointed = drawn.flatMap(({ segments }, lane) => segments?.map((segment) => ({ ...segment, lane })) ?? []);
  const hints = {
    x: pointed.map(({ start, end }) => placeOn(axis)((start + end) / 2)),
    y: pointed.map(({ lane }) => lane),
    text: pointed.map(({ start, seconds }) => {
      const parts = Object.entries(seconds).map(([id, own]) => `${nameOf(fleet, Number(id))} ${duration(own, axis)}`);
      return plain(`${parts.join(", ")}, from ${String(placeOn(axis)(start)).slice(0, 19).replace("T", " ")}`);
    }),
    mode: "lines",
    line: { width: 0 },
    hoverinfo: "text",
    showlegend: false,
  };
  const names = drawn.map(({ device, usage }) => {
    const name = device.length > LONGEST_NAME ? `…${device.slice(1 - LONGEST_NAME)}` : device;
    return plain(`${name}${usage.some((each) => each.estimated) ? " (estimate)" : ""} `);
  });
  const layout = {
    xaxis: timeAxis(history, axis),
    yaxis: {
      range: [drawn.length - 0.5, -0.5],
      tickvals: [...names.keys()],
      ticktext: names,
      fixedrange: true,
      showgrid: false,
    },
    hoverdistance: 400,
    showlegend: true,
  };
  const label = drawn
    .map(
      ({ device, usage }) => `${device}: ${usage.map((each) => `${nameOf(fleet, each.mode)} ${percent(each.share)}`)}`,
    )
    .join("; ");
  const others =
    fleet.totals.selected > drawn.length && ` ${drawn.length} of the machines are drawn; search for others.`;
  return [
    h("h2", {}, "Timeline ", h("span.muted", {}, stretch(history, axis))),
    chart(label, 90 + LANE_PIXELS * drawn.length, [...modes, hints], layout, data.isLive ? { stretch: showTime } : {}),
    h(
      "p.muted",
      {},
      h("span.hint", {}, "Point at a bar for its length, or drag across to zoom. "),
      "Blank time is unknown.",
      others,
    ),
  ];
}
