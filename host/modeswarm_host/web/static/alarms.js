// The list of incidents, each with its worst reading and a plot of the readings around that alarm.
import { placeOn, smallPlot, timeAxis } from "./chart.js";
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { h } from "./dom.js";
import { counted, duration, moment, stretch } from "./format.js";
import { isAllTime } from "./range.js";
import { linkTo } from "./route.js";

const PLOTTED = 12; // incidents
const STATES = { in_alarm: "in alarm", waiting: "waiting", settled: "settled", closed: "closed" };
const KINDS = {
  reading: "out of its normal range",
  relation: "at odds with the other channels",
  mode: "unaccepted mode",
  stay: "long stay",
  starts: "many starts",
  wear: "wear",
  limit: "limit",
  unjudged: "not judged",
};

/**
 * @param {Blame} blame
 * @param {Alarm} alarm
 * @param {Axis} axis
 */
function plot({ name, expected, tolerance, readings }, { start: at, excerpt_seconds }, axis) {
  const [x, began] = [excerpt_seconds.map((seconds) => placeOn(axis)(at + seconds)), placeOn(axis)(at)];
  const band = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: expected - tolerance, y1: expected + tolerance };
  const start = { type: "line", yref: "paper", x0: began, x1: began, y0: 0, y1: 1 };
  const shapes = [
    { ...band, fillcolor: "--good", opacity: 0.2, line: { width: 0 } },
    { ...start, line: { color: "--alarm", width: 1, dash: "dot" } },
  ];
  const time = timeAxis({ start: at + excerpt_seconds[0], end: at + Math.max(0, ...excerpt_seconds) }, axis);
  const unit = { dates: {}, seconds: { ticksuffix: " s" }, rows: { tickprefix: "row " } }[axis];
  const xaxis = { ...time, ...unit, nticks: 4, tickangle: 0, ticks: "outside", ticklen: 3, fixedrange: true };
  return h(".excerpt", {}, smallPlot(name, { x, y: readings, hoverinfo: "x+y" }, { shapes, xaxis }, 125));
}

/** @param {Incident} incident */
function buttons({ id, state, closed_by, kind, device, channels, start, last_in_alarm, acknowledged, note }) {
  const length = Math.max(60, last_in_alarm - start);
  const href = linkTo({
    device,
    plot: channels.join("\n"),
    period: "",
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
      closed_by !== "normal" &&
      h("button.quiet", { "data-act": "normal", "data-incident": id }, "This is normal"),
    state === "settled" &&
      h("button.quiet", { "data-act": "serviced", "data-device": device, "data-start": start }, "It was a service…"),
    h("a", { href }, "See the readings"),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Incident} incident
 * @param {Map<number, Alarm>} byId
 * @param {Axis} axis
 * @param {boolean} isPlotted
 */
function incidentItem(fleet, incident, byId, axis, isPlotted) {
  const worst = isPlotted ? byId.get(incident.worst) : undefined;
  const taught = incident.alarms.map((id) => byId.get(id)).find((alarm) => alarm?.normal);
  const { start, end, seconds, alarms, summary, reason, acknowledged, note } = incident;
  const facts = [
    KINDS[incident.kind],
    end == null || incident.settled
      ? `since ${moment(start, axis)}`
      : `${moment(start, axis)}, for ${duration(end - start, axis)}`,
    alarms.length > 1 && `${counted(alarms.length, "alarm")}, ${duration(seconds, axis)} in all`,
    data.isLive && !incident.live && "found afterwards, so nobody was told",
  ];
  const plots = worst?.channels.filter((blame) => blame.readings.length > 1).map((blame) => plot(blame, worst, axis));
  return h(
    end == null && !acknowledged && incident.kind !== "wear"
      ? "li.alarm.urgent"
      : end == null
        ? "li.alarm"
        : "li.alarm.closed",
    {},
    h(
      ".account",
      {},
      h(".row", {}, h("span.tag", {}, STATES[incident.state]), deviceLink(fleet, incident.device), h("b", {}, summary)),
      h("p.muted", {}, facts.filter(Boolean).join("; ")),
      reason !== summary && h("p", {}, `At its worst: ${reason}`),
      h("p.muted", {}, incident.outlook),
      acknowledged && incident.closed_by !== "normal"
        ? h("p.calm", {}, "Acknowledged", note && `: ${note}`)
        : note && h("p", {}, `Your note: ${note}`),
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

/** @param {Context} context */
export async function incidentsCard(context) {
  const { fleet, route, extent, ask, time } = context;
  const [{ device, search }, axis, isAll] = [route, extent.axis ?? "dates", isAllTime(context)];
  const query = { device, search, ...(!isAll && { from: time.start, to: time.end }) };
  /** @type {[Alarms | undefined, Incidents | undefined]} */
  const [answer, listed] = await Promise.all([ask("alarms", query), ask("incidents", query)]);
  if (!answer || !listed) return null;
  const { incidents, total, open } = listed;
  const byId = new Map([...answer.alarms, ...answer.notices].map((alarm) => [alarm.id, alarm]));
  const isWatched = fleet.modes.some((mode) => mode.accepted) || fleet.knowledge.limits.length > 0;
  const controls = data.isLive &&
    !device && [
      h("button", { "data-act": "chooseNormal" }, "Normal by dates…"),
      fleet.can_undo_normal && h("button.quiet", { "data-act": "undoNormal" }, "Undo the dates"),
      h("button", { "data-act": "alarmSettings" }, "Limits and sensitivity…"),
      h("button", { "data-act": "testNotices" }, "Send a test notice"),
    ];
  const figures = `${open} open, of ${counted(total, "incident")}; ${counted(answer.total, "alarm")}`;
  const none = search || !isAll ? "No incident matches." : "No alarms.";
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
      !isAll &&
      !device &&
      h(
        "p.muted",
        {},
        `Only ${stretch(time, axis)}. `,
        h("a", { href: linkTo({ from: "", to: "", period: "all" }) }, "Show all time"),
      ),
    isWatched && !device && fleet.false_alarms && h("p.muted", {}, fleet.false_alarms),
    !total &&
      h(
        isWatched ? "p.calm" : "p.muted",
        {},
        isWatched ? none : "No mode is accepted yet, so nothing raises an alarm.",
      ),
    h(
      "ul.alarms",
      {},
      incidents.map((incident, n) => incidentItem(fleet, incident, byId, axis, n < PLOTTED)),
    ),
    incidents.length < total && h("p.muted", {}, `The first ${incidents.length} are listed. The CSV has them all.`),
    withdrawn.length > 0 && [
      h("h3", {}, "Earlier alarms that you have noted, and that your edits have since removed"),
      h("ul.alarms", {}, withdrawn),
    ],
  ];
}
