// The list of incidents, each with its worst reading and a plot of the readings around that alarm.
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { h } from "./dom.js";
import { counted, duration, moment, stretch } from "./format.js";
import { linkTo, route } from "./route.js";

const PLOT = { width: 200, height: 56 };
const KINDS = {
  reading: "reading",
  relation: "relation",
  mode: "unaccepted mode",
  stay: "long stay",
  starts: "many starts",
  wear: "wear",
  limit: "limit",
  unjudged: "not judged",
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

/** @param {Incident} incident */
function buttons({ id, kind, device, channels, start, last_in_alarm, acknowledged, note }) {
  const length = Math.max(60, last_in_alarm - start);
  const href = linkTo({
    device,
    plot: channels[0],
    from: Math.floor(start - length),
    to: Math.ceil(Math.min(start + 2 * length, Date.now() / 1000)),
  });
  return h(
    ".row.buttons",
    {},
    h(
      "button",
      { "data-act": "acknowledge", "data-incident": id, "data-note": note },
      acknowledged ? "Edit the note" : "Acknowledge",
    ),
    !["limit", "unjudged"].includes(kind) &&
      h("button.quiet", { "data-act": "normal", "data-incident": id }, "This is normal"),
    h("a", { href }, "See the readings"),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Incident} incident
 * @param {Map<number, Alarm>} byId
 * @param {Axis} axis
 */
function incidentItem(fleet, incident, byId, axis) {
  const worst = byId.get(incident.worst);
  const taught = incident.alarms.map((id) => byId.get(id)).find((alarm) => alarm?.normal);
  const { start, end, seconds, alarms, summary, reason, acknowledged, note } = incident;
  const facts = [
    end == null || incident.settled
      ? `since ${moment(start, axis)}`
      : `${moment(start, axis)}, for ${duration(end - start, axis)}`,
    end == null && (data.isLive ? "still open" : "open at the end"),
    alarms.length > 1 && `${counted(alarms.length, "alarm")}, ${duration(seconds, axis)} in all`,
    data.isLive && !incident.live && "found afterwards, so nobody was told",
    incident.settled && "it has settled there, and is watched from that level",
  ];
  const plots = worst?.channels
    .filter((blame) => blame.readings.length > 1)
    .map((blame) => plot(blame, worst.excerpt_seconds));
  return h(
    end == null && !acknowledged && incident.kind !== "wear" ? "li.alarm.urgent" : "li.alarm",
    {},
    h(
      ".account",
      {},
      h(".row", {}, h("span.tag", {}, KINDS[incident.kind]), deviceLink(fleet, incident.device), h("b", {}, summary)),
      h("p.muted", {}, facts.filter(Boolean).join("; ")),
      reason !== summary && h("p", {}, `At its worst: ${reason}`),
      acknowledged && h("p.calm", {}, "Acknowledged", note && `: ${note}`),
      taught && undoNormal(taught),
      data.isLive && buttons(incident),
    ),
    h(".row", {}, plots),
  );
}

/** @param {Alarm} alarm */
const undoNormal = ({ id }) =>
  data.isLive &&
  h("p.muted", {}, "You called this normal.", h("button.quiet", { "data-act": "notNormal", "data-alarm": id }, "Undo"));

/**
 * @param {Fleet} fleet
 * @param {Alarms} answer
 * @param {Incidents} listed
 * @param {Axis} axis
 */
export function alarmsCard(fleet, answer, { incidents, total, open }, axis) {
  const { device, search, from, to } = route();
  const byId = new Map([...answer.alarms, ...answer.notices].map((alarm) => [alarm.id, alarm]));
  const isWatched = fleet.modes.some((mode) => mode.accepted) || fleet.knowledge.limits.length > 0;
  const controls = data.isLive &&
    !device && [
      h("button", { "data-act": "chooseNormal" }, "Normal by dates…"),
      h("button", { "data-act": "alarmSettings" }, "Limits and sensitivity…"),
      h("button", { "data-act": "testNotices" }, "Send a test notice"),
    ];
  const figures = `${open} open, of ${counted(total, "incident")}; ${counted(answer.total, "alarm")}`;
  const none = search || from ? "No incident matches." : "No alarms.";
  const withdrawn = answer.withdrawn.map((alarm) =>
    h(
      "li.alarm",
      {},
      h(
        ".account",
        {},
        h(".row", {}, deviceLink(fleet, alarm.device), h("span.muted", {}, moment(alarm.start, axis)), alarm.reason),
        alarm.note && h("p.calm", {}, alarm.note),
        alarm.normal && undoNormal(alarm),
      ),
    ),
  );
  return [
    h(".row", {}, h("h2", {}, "Incidents ", total > 0 && h("span.muted", {}, figures)), controls),
    data.isLive &&
      from &&
      h(
        "p.muted",
        {},
        `Only ${stretch({ start: Number(from), end: Number(to) }, axis)}. `,
        h("a", { href: linkTo({ from: "", to: "" }) }, "Show all time"),
      ),
    !total &&
      h(
        isWatched ? "p.calm" : "p.muted",
        {},
        isWatched ? none : "No mode is accepted yet, so nothing raises an alarm.",
      ),
    h(
      "ul.alarms",
      {},
      incidents.map((incident) => incidentItem(fleet, incident, byId, axis)),
    ),
    incidents.length < total && h("p.muted", {}, `The first ${incidents.length} are listed. The CSV has them all.`),
    withdrawn.length > 0 && [h("h3", {}, "No longer raised, and kept for your notes"), h("ul.alarms", {}, withdrawn)],
  ];
}
