// What stands around every view: the header, the footer, and a report's cover.
import { addressOf } from "./data.js";
import { h, picker } from "./dom.js";
import { counted, stretch } from "./format.js";
import { isAllTime } from "./range.js";
import { linkTo } from "./route.js";

const VIEWS = { "": "Overview", hours: "Hours", alarms: "Alarms", modes: "Modes", settings: "Settings" };
const TABLES = {
  running: "Running hours",
  usage: "Hours by mode",
  findings: "Findings",
  incidents: "Incidents",
  alarms: "Alarms",
  cycles: "Cycles",
  stays: "Stays",
  modes: "Modes",
  devices: "Devices",
};

/** @param {Context} context */
export function groupPicker({ fleet, view }) {
  const options = [...new Set([...fleet.groups, fleet.group])].map((name) => [name, name]);
  return (view !== "empty" || options.length > 1) && picker("group", "Group", options, fleet.group);
}

/** @param {Context} context */
export const tabs = (context) =>
  Object.entries(VIEWS).map(([view, label]) => {
    const time = view === "alarms" && { from: "", to: "", period: "" }; // a month chosen for its hours must hide none
    const href = linkTo({ view, device: "", ...time });
    return h("a", { href, "aria-current": (view || "overview") === context.view && "page" }, label);
  });

/**
 * Returns the address of a download that has the machines and the time that the page shows.
 * @param {string} path
 * @param {Context} context
 * @param {object} [more]
 */
export function downloadOf(path, context, more) {
  const { fleet, route, picked, query } = context;
  const time = isAllTime(context) ? { ...picked, last: 1e10 } : query;
  return addressOf(path, { group: fleet.group, ...time, by: route.by ?? "day", ...more });
}

/** @param {Context} context */
export const tasks = (context) => [
  h("button", { "data-act": "upload" }, "Add recordings…"),
  h("a.button", { href: downloadOf("report", context, { rank: context.route.rank, by: context.route.by }) }, "Report"),
];

/** @param {Context} context */
export const exportLinks = (context) => [
  context.view !== "empty" && [
    h("span.muted", {}, "As CSV:"),
    Object.entries(TABLES).map(([name, text]) => h("a", { href: downloadOf(`${name}.csv`, context) }, text)),
  ],
  h("a.push", { href: "openapi.json" }, "API"),
  h("a", { href: "metrics" }, "Metrics"),
  h("span.muted", {}, `modeswarm ${context.fleet.version}`),
];

/** @param {Context} context */
export function cover({ fleet, extent }) {
  const facts = [
    stretch(extent, extent.axis ?? "rows"),
    extent.axis === "dates" && `times in ${fleet.timezone}`,
    counted(fleet.totals.devices, "device"),
  ];
  return [h("h1", {}, fleet.group), h("p.muted", {}, facts.filter(Boolean).join(" · "))];
}
