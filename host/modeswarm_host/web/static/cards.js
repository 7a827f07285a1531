// The cards of what needs attention, of the number of modes, and of the events.
import { findMode, swatch } from "./colours.js";
import { data } from "./data.js";
import { deviceLink, renamedButton } from "./devices.js";
import { h } from "./dom.js";
import { clock, counted, percent } from "./format.js";
import { linkTo } from "./route.js";
import { choices } from "./state.js";
import { withoutFlags } from "./words.js";

const URGENT = [
  "host",
  "rival",
  "unfamiliar",
  "incident",
  "refused",
  "mismatch",
  "odd",
  "twin",
  "recordings",
  "lost_limit",
];
/** @type {Record<string, string>} the words for those kinds of concern whose own name says little */
const TAGS = {
  unfamiliar: "alarm",
  rival: "second host",
  mismatch: "channels",
  odd: "sensors",
  twin: "same id",
  setback: "restored",
  no_baseline: "alarms are off",
  short_baseline: "false alarms",
  lost_limit: "limit",
  unsure: "modes",
  never_runs: "modes",
};

/** @param {Context} context */
export const emptyCard = ({ fleet }) => [
  h("h1", {}, "Drop recordings here"),
  h(
    "p",
    {},
    "One file for each machine: CSV, a workbook, Parquet or JSON. You see what is read before anything is added.",
  ),
  h(
    "p.row",
    {},
    h("button.primary", { "data-act": "upload" }, "Add recordings…"),
    h("button", { "data-act": "simulated" }, "Try three simulated pumps"),
  ),
  h("p.muted", {}, "Or run this where a sensor is attached, and the device shows here within seconds."),
  h("pre", {}, h("code", { id: "join" }, fleet.join)),
  fleet.groups.includes(fleet.group) && h("button.quiet", { "data-act": "forgetGroup" }, "Forget this group"),
];

/** @param {Count} count */
function certainty({ modes, plausible, confidence, unsure, edited, level, fixed }) {
  if (level || fixed || edited) {
    const steps = `${counted(Math.abs(level), "step")} ${level > 0 ? "finer" : "coarser"} than the readings suggest`;
    const chances = Object.entries(plausible).map(([count, chance]) => `${count} (${percent(chance)})`);
    return h(
      "p",
      {},
      h("b", {}, edited ? "Shaped by you" : fixed ? "Fixed by you" : steps),
      h("span.muted", {}, " · the readings alone suggest ", chances.join(", ")),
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

/** @param {Context} context */
export function countCard({ fleet: { count } }) {
  if (!count) return [h("h1", {}, "Finding the modes…"), h("p.muted", {}, "No device has sent its readings yet.")];
  const isSteered = Boolean(count.level || count.fixed || count.min_share != null);
  const unused = count.channels_without_say.join(", ");
  return [
    h("h1", {}, h("span.figure", {}, count.modes), count.modes === 1 ? " operating mode" : " operating modes"),
    choices.level == null ? certainty(count) : h("p.muted", { role: "status" }, "Finding the modes again…"),
    count.runs_where && h("p.muted", {}, count.runs_where),
    unused &&
      h("p.muted", {}, `These channels are steady, drifting or ignored, and are not used to find the modes: ${unused}`),
    data.isLive &&
      h(
        ".row",
        {},
        h("button", { "data-act": "level", "data-by": -1, disabled: !count.has_coarser }, "Coarser"),
        h("button", { "data-act": "level", "data-by": 1, disabled: !count.has_finer }, "Finer"),
        h("button", { "data-act": "knowledge" }, "Rules for modes…"),
        isSteered && h("button.quiet", { "data-act": "best" }, "Back to the suggested modes"),
      ),
  ];
}

/** @param {Context} context */
export async function attentionCard({ fleet, view, extent, ask }) {
  const canAlarm = data.isLive && (extent.axis || !fleet.has_recordings);
  const concerns = fleet.attention.filter((concern) => canAlarm || concern.kind !== "no_baseline");
  // An incident stays open while its machine is stopped, and then nothing else tells of it.
  /** @type {Incident[]} */
  const incidents = view === "overview" ? (await ask("incidents", { limit: 100 })).incidents : [];
  const unseen = incidents.filter((each) => each.end == null && !each.acknowledged && each.kind !== "wear");
  const alarmed = concerns.filter(({ kind }) => kind === "unfamiliar").map(({ device }) => device);
  for (const { device, summary } of unseen.filter((each) => !alarmed.includes(each.device)).reverse())
    concerns.unshift({ kind: "incident", text: `has an open incident: ${summary}`, device, mode: null });
  const items = concerns.map((concern) => {
    const { kind, device, text } = concern;
    const tab = ["unfamiliar", "incident", "short_baseline"].includes(kind)
      ? "alarms"
      : ["unsure", "new_mode", "never_runs"].includes(kind) && "modes";
    return h(
      URGENT.includes(kind) ? "li.urgent" : "li",
      {},
      h("span.tag", {}, TAGS[kind] ?? kind.replace("_", " ")),
      h("span", {}, device && [deviceLink(fleet, device), " "], withoutFlags(text)),
      tab && data.isLive && h("a", { href: linkTo({ view: tab, from: "", to: "", period: "" }) }, `See the ${tab}`),
      kind === "no_baseline" && h("button", { "data-act": "acceptAll" }, "Accept all"),
      kind === "rival" && h("button", { "data-act": "takeOver" }, "Take over"),
      renamedButton(concern),
    );
  });
  const list = items.length ? h("ul.list", { tabindex: 0 }, items) : h("p.calm", {}, "Nothing needs attention.");
  return (items.length > 0 || view === "overview") && [h("h2", {}, "Needs attention"), list];
}

/** @param {Context} context */
export const pendingNote = ({ fleet: { pending, reworked } }) =>
  pending && [
    "The figures are being worked out again after a change, so those below may still move.",
    reworked != null && ` The gateways have gone through ${percent(reworked)} of their readings.`,
  ];

/** @param {Context} context */
export async function eventsCard({ fleet, ask }) {
  /** @type {{events: FleetEvent[]}} */
  const { events } = await ask("timeline", { limit: 0 });
  const items = events.map((event) =>
    h("li", {}, swatch(findMode(fleet, event.mode)), h("span", {}, event.text), h("time.muted", {}, clock(event.at))),
  );
  return [h("h2", {}, "Events"), h("ul.list", { tabindex: 0 }, items)];
}
