// What has changed, and which machine is unlike its peers. Each finding opens on its plot.
import { data } from "./data.js";
import { h } from "./dom.js";
import { counted, energy, money } from "./format.js";
import { linkTo } from "./route.js";
import { trendChart } from "./trend.js";
import { wallText } from "./zone.js";

const KEPT_MS = 120_000;
const AT_FIRST = 5;
const KINDS = { change: "changed", unlike_peers: "unlike its peers" };

/** @param {Finding} finding */
const keyOf = ({ kind, device, start, mode }) => `${kind} ${start ?? mode} ${device}`;

/**
 * @param {Context} context
 * @param {Finding} finding
 */
async function plotOf({ fleet, ask }, { device, mode, start, end, channels: [channel] }) {
  /** @type {Trend} */
  const trend = await ask("trend", { device, mode, channel: channel.name }, KEPT_MS);
  /**
   * @param {string} name
   * @param {number} level
   * @param {number[]} ends
   * @param {string} color
   */
  const line = (name, level, ends, color) => ({
    name,
    x: ends.map(wallText),
    y: [level, level],
    mode: "lines",
    line: { color, dash: "dash" },
  });
  return trendChart(fleet, trend, device, [
    line(start ? "before" : "its peers", channel.expected, [trend.days[0], start ?? trend.end], "--good"),
    line(start ? "after" : "this machine", channel.actual, [start ?? trend.days[0], end ?? trend.end], "--alarm"),
  ]);
}

/**
 * @param {Context} context
 * @param {Finding} finding
 */
async function item(context, finding) {
  const { kind, device, start, summary, extra_kwh, extra_cost, channels } = finding;
  const isOpen = context.route.finding === keyOf(finding);
  const named = { "data-kind": kind, "data-device": device, "data-start": start };
  const worth = extra_cost && `, worth ${money(context.fleet, Math.abs(extra_cost))}`;
  const buttons = data.isLive && [
    channels.length > 0
      ? h("a", { href: linkTo({ finding: isOpen ? "" : keyOf(finding) }) }, isOpen ? "Hide the plot" : "Show the plot")
      : h("a", { href: linkTo({ device }) }, "See the machine"),
    h("button.quiet", { "data-act": "dismiss", ...named }, "Dismiss"),
    start && h("button.quiet", { "data-act": "serviced", ...named }, "It was a service…"),
  ];
  return h(
    "li.alarm",
    {},
    h(
      ".account",
      {},
      h("p", {}, h("span.tag", {}, KINDS[kind]), " ", summary),
      h(
        ".row.buttons",
        {},
        extra_kwh
          ? h("b", {}, `${energy(Math.abs(extra_kwh))} ${extra_kwh > 0 ? "more" : "less"} so far`, worth || "")
          : null,
        buttons,
      ),
      isOpen && channels.length > 0 && (await plotOf(context, finding)),
    ),
  );
}

/** @param {Context} context */
export async function findingsCard(context) {
  const { extent, ask, picked, view } = context;
  /** @type {Finding[] | undefined} */
  const findings = extent.axis === "dates" ? (await ask("findings", picked, KEPT_MS))?.findings : undefined;
  if (!findings || (!findings.length && view === "device")) return null;
  const items = await Promise.all(findings.map((each) => item(context, each)));
  const [first, others] = data.isLive ? [items.slice(0, AT_FIRST), items.slice(AT_FIRST)] : [items, []];
  const dismissed = context.fleet.knowledge.dismissed.length;
  const undo = h("a", { href: linkTo({ view: "modes", device: "" }) }, "Your edits");
  const none =
    extent.end - extent.start < 21 * 86_400
      ? "There are none so far. A lasting change shows once there are three weeks of readings."
      : "No lasting change was found, and no machine is unlike its peers.";
  return [
    h("h2", {}, "Findings ", h("span.muted", {}, items.length > 1 && "the most important first")),
    items.length ? h("ul.alarms", {}, first) : h("p.muted", {}, dismissed ? "No finding is left." : none),
    data.isLive &&
      dismissed > 0 &&
      h("p.muted", {}, `You have dismissed ${counted(dismissed, "finding")}. `, undo, " can undo that."),
    others.length > 0 && h("details", {}, h("summary", {}, `${others.length} more`), h("ul.alarms", {}, others)),
  ];
}
