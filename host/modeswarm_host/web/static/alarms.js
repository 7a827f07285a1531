// The list of alarms, each with its reason and a plot of the readings around its start.
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { h } from "./dom.js";
import { counted, duration, moment } from "./format.js";

const PLOT = { width: 200, height: 56 };
const KINDS = {
  reading: "reading",
  relation: "relation",
  mode: "unaccepted mode",
  stay: "long stay",
  starts: "many starts",
  wear: "wear",
};

/**
 * @param {Blame} blame
 * @param {number[]} seconds
 */
function plot({ name, expected, tolerance, readings }, seconds) {
  const low = Math.min(expected - tolerance, ...readings);
  const high = Math.max(expected + tolerance, ...readings);
  /** @param {number} value */
  const y = (value) => 2 + ((PLOT.height - 4) * (high - value)) / (high - low || 1);
  /** @param {number} at */
  const x = (at) => (PLOT.width * (at - seconds[0])) / (seconds[seconds.length - 1] - seconds[0] || 1);
  const line = readings.map((value, n) => `${x(seconds[n] ?? 0).toFixed(1)} ${y(value).toFixed(1)}`).join("L");
  const top = y(expected + tolerance);
  return h(
    "figure",
    {},
    h(
      "svg",
      { ...PLOT, role: "img", "aria-label": `${name} around the start, against the expected band` },
      h("rect.band", { x: 0, y: top, width: PLOT.width, height: Math.max(1, y(expected - tolerance) - top) }),
      h("line", { x1: x(0), x2: x(0), y1: 0, y2: PLOT.height }),
      h("path", { d: `M${line}` }),
    ),
    h("figcaption.muted", {}, name),
  );
}

/** @param {Alarm} alarm */
function buttons({ id, acknowledged, note }) {
  return h(
    ".row.buttons",
    {},
    h(
      "button",
      { "data-act": "acknowledge", "data-alarm": id, "data-note": note },
      acknowledged ? "Edit the note" : "Acknowledge",
    ),
    h("button.quiet", { "data-act": "normal", "data-alarm": id }, "This is normal"),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Alarm} alarm
 * @param {Axis} axis
 */
function alarmItem(fleet, alarm, axis) {
  const isOpen = alarm.end == null;
  const lasting =
    alarm.end == null
      ? data.isLive
        ? "still open"
        : "open at the end"
      : `for ${duration(alarm.end - alarm.start, axis)}`;
  const plots = alarm.channels
    .filter((blame) => blame.readings.length > 1)
    .map((blame) => plot(blame, alarm.excerpt_seconds));
  return h(
    isOpen && !alarm.acknowledged && alarm.kind !== "wear" ? "li.alarm.urgent" : "li.alarm",
    {},
    h(
      ".account",
      {},
      h(
        ".row",
        {},
        h("span.tag", {}, KINDS[alarm.kind]),
        deviceLink(fleet, alarm.device),
        h("span.muted", {}, `${moment(alarm.start, axis)}, ${lasting}`),
      ),
      h("p", {}, alarm.reason),
      alarm.acknowledged && h("p.calm", {}, "Acknowledged", alarm.note && `: ${alarm.note}`),
      data.isLive && buttons(alarm),
    ),
    h(".row", {}, plots),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Alarms} answer
 * @param {Axis} axis
 * @param {string} [device] only this one's
 */
export function alarmsCard(fleet, answer, axis, device) {
  const [alarms, notices, withdrawn] = [answer.alarms, answer.notices, answer.withdrawn].map((all) =>
    all.filter((each) => !device || each.device === device),
  );
  const open = alarms.filter((alarm) => alarm.end == null).length;
  const hasBaseline = fleet.modes.some((mode) => mode.accepted);
  const controls = data.isLive &&
    !device && [
      h("button", { "data-act": "alarmSettings" }, "Sensitivity and context…"),
      h("button", { "data-act": "testNotices" }, "Send a test notice"),
    ];
  return [
    h(
      ".row",
      {},
      h(
        "h2",
        {},
        "Alarms ",
        alarms.length > 0 && h("span.muted", {}, `${open} open, of ${counted(alarms.length, "alarm")}`),
      ),
      controls,
    ),
    !alarms.length &&
      h(
        hasBaseline ? "p.calm" : "p.muted",
        {},
        hasBaseline ? "No alarms." : "No mode is accepted yet, so nothing raises an alarm.",
      ),
    h(
      "ul.alarms",
      {},
      [...alarms, ...notices].map((alarm) => alarmItem(fleet, alarm, axis)),
    ),
    withdrawn.length > 0 && [
      h("h3", {}, "No longer raised, and kept for your notes"),
      h(
        "ul.alarms",
        {},
        withdrawn.map((alarm) => alarmItem(fleet, alarm, axis)),
      ),
    ],
  ];
}
