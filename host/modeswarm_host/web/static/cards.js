// The cards of the count, of what needs attention, and of the events.
import { findMode, swatch } from "./colours.js";
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { h } from "./dom.js";
import { clock, percent } from "./format.js";

const URGENT = ["host", "unfamiliar", "refused", "mismatch", "odd", "twin"];

/** @param {Count | null} count */
export function countCard(count) {
  if (!count) return [h("h1", {}, "Counting…"), h("p.muted", {}, "Waiting for the first snapshot.")];
  const others = Object.entries(count.plausible)
    .filter(([modes]) => Number(modes) !== count.modes)
    .map(([modes, chance]) => `${modes} (${percent(chance)})`);
  const isSteered = Boolean(count.level || count.fixed || count.min_share != null);
  return [
    h("h1", {}, h("span.figure", {}, count.modes), count.modes === 1 ? " operating mode" : " operating modes"),
    h(".meter", { "aria-hidden": "true" }, h("span", { style: `width:${100 * count.confidence}%` })),
    h(
      "p",
      {},
      h("b", {}, count.unsure && "Unsure: ", percent(count.confidence), " confidence"),
      others.length > 0 && h("span.muted", {}, " · also plausible: ", others.join(", ")),
    ),
    count.channels_without_say.length > 0 &&
      h("p.muted", {}, "Steady, drifting or ignored, so not counted by: ", count.channels_without_say.join(", ")),
    data.isLive &&
      h(
        ".row",
        {},
        h("button", { "data-act": "level", "data-by": -1, disabled: !count.has_coarser }, "Coarser"),
        h("button", { "data-act": "level", "data-by": 1, disabled: !count.has_finer }, "Finer"),
        h("button", { "data-act": "knowledge" }, "What you know…"),
        isSteered && h("button.quiet", { "data-act": "best" }, "Back to the best count"),
      ),
  ];
}

/** @param {Fleet} fleet */
export function attentionCard(fleet) {
  const concerns = fleet.attention.filter((concern) => data.isLive || concern.kind !== "no_baseline");
  const items = concerns.map((concern) =>
    h(
      URGENT.includes(concern.kind) ? "li.urgent" : "li",
      {},
      h("span.tag", {}, concern.kind.replace("_", " ")),
      h("span", {}, concern.device && [deviceLink(fleet, concern.device), " "], concern.text),
      concern.kind === "no_baseline" && h("button", { "data-act": "acceptAll" }, "Accept all"),
    ),
  );
  const list = items.length ? h("ul.list", { tabindex: 0 }, items) : h("p.calm", {}, "Nothing needs attention.");
  return [h("h2", {}, "Needs attention"), list];
}

/**
 * @param {Fleet} fleet
 * @param {FleetEvent[]} events
 */
export function eventsCard(fleet, events) {
  const items = events.map((event) =>
    h("li", {}, swatch(findMode(fleet, event.mode)), h("span", {}, event.text), h("time.muted", {}, clock(event.at))),
  );
  return [h("h2", {}, "Events"), h("ul.list", { tabindex: 0 }, items)];
}
