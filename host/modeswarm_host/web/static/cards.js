// The cards of the count, of what needs attention, and of the events.
import { findMode, nameOf, swatch } from "./colours.js";
import { data } from "./data.js";
import { deviceLink, renamedButton } from "./devices.js";
import { h } from "./dom.js";
import { clock, counted, day, percent } from "./format.js";
import { linkTo } from "./route.js";
import { sparkline } from "./sparkline.js";

const OFFERED_CUTS = 3;
const URGENT = ["host", "rival", "unfamiliar", "refused", "mismatch", "odd", "twin", "recordings", "lost_limit"];

/** @param {Count} count */
function certainty({ modes, plausible, confidence, unsure, edited, level, fixed }) {
  if (level || fixed || edited) {
    const steps = `${counted(Math.abs(level), "step")} ${level > 0 ? "finer" : "coarser"} than the best count`;
    const chances = Object.entries(plausible).map(([count, chance]) => `${count} (${percent(chance)})`);
    return h(
      "p",
      {},
      h("b", {}, edited ? "Shaped by you" : fixed ? "Fixed by you" : steps),
      h("span.muted", {}, " · the data alone suggests ", chances.join(", ")),
    );
  }
  // All the figures are on the scale of the confidence, which is lower where there is little data.
  const scale = confidence / plausible[modes] || 1;
  const others = Object.entries(plausible)
    .filter(([other]) => Number(other) !== modes)
    .map(([other, chance]) => `${other} (${percent(chance * scale)})`);
  return [
    h(".meter", { "aria-hidden": "true" }, h("span", { style: `width:${100 * confidence}%` })),
    h(
      "p",
      {},
      h("b", {}, unsure && "Unsure: ", percent(confidence), " confidence"),
      others.length > 0 && h("span.muted", {}, " · also plausible: ", others.join(", ")),
    ),
  ];
}

/**
 * @param {Count | null} count
 * @param {number} [pendingLevel] one that was asked for, and is not yet counted
 * @param {Cut[]} [cuts] other readings, where it is unsure
 */
export function countCard(count, pendingLevel, cuts = []) {
  if (!count) return [h("h1", {}, "Counting…"), h("p.muted", {}, "Waiting for the first snapshot.")];
  const isSteered = Boolean(count.level || count.fixed || count.min_share != null);
  return [
    h("h1", {}, h("span.figure", {}, count.modes), count.modes === 1 ? " operating mode" : " operating modes"),
    pendingLevel == null ? certainty(count) : h("p.muted", { role: "status" }, "Counting again…"),
    cuts
      .slice(0, OFFERED_CUTS)
      .map(({ text, when }) =>
        h("p", {}, h("button.quiet.offer", { "data-act": "cut", "data-when": when }, `Also ${text}…`)),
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
        h("button", { "data-act": "roles" }, "Channels…"),
        isSteered && h("button.quiet", { "data-act": "best" }, "Back to the best count"),
      ),
  ];
}

/**
 * @param {Fleet} fleet
 * @param {number} [unseen] open incidents that nobody has acknowledged
 */
export function attentionCard(fleet, unseen) {
  const concerns = fleet.attention.filter((concern) => data.isLive || concern.kind !== "no_baseline");
  if (unseen)
    concerns.unshift({
      kind: "incident",
      text: `${counted(unseen, "open incident")} to acknowledge`,
      device: null,
      mode: null,
    });
  const items = concerns.map((concern) =>
    h(
      URGENT.includes(concern.kind) ? "li.urgent" : "li",
      {},
      h("span.tag", {}, concern.kind.replace("_", " ")),
      h("span", {}, concern.device && [deviceLink(fleet, concern.device), " "], concern.text),
      ["unfamiliar", "incident"].includes(concern.kind) &&
        data.isLive &&
        h("a", { href: linkTo({ view: "alarms", from: "", to: "" }) }, "Alarms"),
      concern.kind === "no_baseline" && h("button", { "data-act": "acceptAll" }, "Accept all"),
      concern.kind === "rival" && h("button", { "data-act": "takeOver" }, "Take over"),
      renamedButton(concern),
    ),
  );
  const list = items.length ? h("ul.list", { tabindex: 0 }, items) : h("p.calm", {}, "Nothing needs attention.");
  return [h("h2", {}, "Needs attention"), list];
}

/** @param {Fleet} fleet */
export const pendingNote = ({ reworked }) => [
  "The figures are being worked out again after a change, so those below may still move.",
  reworked != null && ` The gateways have gone through ${percent(reworked)} of their readings.`,
];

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

/**
 * A report's: one line for each device.
 * @param {Fleet} fleet
 * @param {Trend[]} trends
 */
export const trendsCard = (fleet, trends) => [
  h("h2", {}, "Trends, by day"),
  trends.map(({ channel, mode, days, devices }) => [
    h(
      "h3",
      {},
      `${channel} while ${nameOf(fleet, mode)} `,
      h("span.muted", {}, `${day(days[0])} to ${day(days[days.length - 1])}`),
    ),
    h(
      ".cards",
      {},
      Object.entries(devices).map(([name, line]) => sparkline(name, [line, ...Object.values(devices)])),
    ),
  ]),
];
