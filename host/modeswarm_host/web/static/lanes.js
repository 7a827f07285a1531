// A device's modes over time, as one bar.
import { findMode, nameOf, paint } from "./colours.js";
import { data } from "./data.js";
import { h } from "./dom.js";
import { clock, grouped } from "./format.js";

const DAY = 86_400;
const SHORTEST_SPAN = 30; // seconds

/** The stretch that the lanes share: the last day at most when live, every row in a report. */
export class Span {
  /** @param {Lane[]} lanes */
  constructor(lanes) {
    this.end = Math.max(0, ...lanes.map((lane) => lane.end));
    const earliest = Math.min(this.end - SHORTEST_SPAN, ...lanes.map((lane) => lane.starts[0] ?? this.end));
    this.start = data.isLive ? Math.max(this.end - DAY, earliest) : 0;
  }

  /** @param {number} at */
  label(at) {
    return data.isLive ? clock(at) : `row ${grouped(at)}`;
  }

  /**
   * In percent from the left.
   * @param {number} at
   */
  place(at) {
    return (100 * (Math.max(at, this.start) - this.start)) / (this.end - this.start);
  }

  ends() {
    return h(".row.ends.muted", {}, h("span", {}, this.label(this.start)), h("span", {}, this.label(this.end)));
  }
}

/**
 * @param {Fleet} fleet
 * @param {Lane | undefined} lane
 * @param {Span} span
 * @param {FleetEvent[]} events
 */
export function laneBar(fleet, lane, span, events) {
  const stays = lane?.starts.map((at, i) => {
    const id = lane.modes[i];
    const left = span.place(at);
    const right = span.place(lane.starts[i + 1] ?? lane.end);
    const style = `${paint(findMode(fleet, id))};left:${left}%;width:${right - left}%`;
    const title = `${nameOf(fleet, id)} from ${span.label(at)}`;
    return id != null && right > left && h("span.painted", { style, title });
  });
  const own = events.filter((event) => event.at >= span.start && (!event.device || event.device === lane?.device));
  const marks = own.map((event) => h("i", { style: `left:${span.place(event.at)}%`, title: event.text }));
  const latest = (lane?.modes ?? []).slice(-5).map((id) => nameOf(fleet, id));
  return h(".bar.lane", { role: "img", "aria-label": latest.join(", then ") || "no history" }, stays, marks);
}
