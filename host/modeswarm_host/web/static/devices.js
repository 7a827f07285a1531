// The table of devices, and the page of one device.
import { findMode, nameOf, swatch } from "./colours.js";
import { data } from "./data.js";
import { figuresTable, h } from "./dom.js";
import { clock, day, duration, grouped, moment, percent, stretch, withRole } from "./format.js";
import { linkTo } from "./route.js";
import { runningColumns } from "./running.js";
import { historyOf } from "./timeline.js";
import { withoutFlags } from "./words.js";

export const DEVICES_A_PAGE = 25;
const MODE_HEADING = data.isLive ? "Mode now" : "Last mode";

/**
 * @param {Fleet} fleet
 * @param {string} id
 */
export const deviceLink = (fleet, id) => h("a", { href: linkTo({ group: fleet.group, device: id }) }, id);

/** @param {Concern} concern */
export const renamedButton = ({ device, gained }) =>
  data.isLive &&
  Boolean(gained?.length) &&
  h("button", { "data-act": "renamed", "data-device": device }, "It was renamed…");

/** @param {Device} device */
function healthBadge(device) {
  if (device.retired) return h("span.badge.off", {}, "retired");
  if (device.online && device.unfamiliar) return h("span.badge.alarm", {}, "in alarm");
  if (device.health === "finished") return h("span.badge.off", { title: device.detail }, "finished");
  const since = device.status_since && ` since ${clock(device.status_since)}`;
  if (device.online === false) return h("span.badge.off", { title: device.detail }, "offline", since);
  if (device.samples && !device.pooled) return h("span.badge.warn", {}, "other channels");
  if (device.online == null) return h("span.badge.off", {}, "no status");
  return h(device.health === "ok" ? "span.badge.ok" : "span.badge.warn", { title: device.detail }, device.health);
}

/**
 * @param {Fleet} fleet
 * @param {Device} device
 */
function latestMode(fleet, device) {
  if (!device.pooled) return null;
  const isPast = (device.online === false || device.unjudged) && h("span.muted", {}, "(last)");
  const mode = h("span.now", {}, swatch(findMode(fleet, device.mode)), nameOf(fleet, device.mode), isPast);
  const shelf = device.shelved_until && h("span.badge.off", {}, `shelved until ${clock(device.shelved_until)}`);
  return [mode, device.unfamiliar && device.online == null && h("span.badge.alarm", {}, "in alarm"), shelf];
}

/** @param {Context} context */
export async function machinesCard(context) {
  const [{ fleet, extent, page, view }, history] = [context, await historyOf(context)];
  const { axis } = history;
  const figures = new Map(history.devices.map((each) => [each.device, each]));
  const columns = runningColumns(
    fleet,
    history.devices.map((each) => each.running),
    axis,
  );
  const rows = fleet.devices.map((device) => {
    const { running, earlier } = figures.get(device.id) ?? {};
    const isComparable = running && earlier && Math.abs(known(running) / known(earlier) - 1) < 0.15;
    const share = fleet.modes.reduce((sum, mode) => sum + (mode.resting ? 0 : (device.shares[mode.id] ?? 0)), 0);
    return [
      [deviceLink(fleet, device.id), " ", data.isLive && healthBadge(device)],
      latestMode(fleet, device),
      ...(extent.axis
        ? columns.map(([, cell]) => (running ? cell(running, isComparable ? earlier : null) : "–"))
        : [percent(share)]),
    ];
  });
  const headings = [
    "Machine",
    MODE_HEADING,
    ...(extent.axis ? columns.map(([heading]) => heading) : ["Running share"]),
  ];
  const before = stretch({ start: history.earlier_start, end: history.start }, axis);
  return [
    h(
      "h2",
      {},
      view === "device" ? "Running time " : "Machines ",
      extent.axis && h("span.muted", {}, stretch(history, axis)),
    ),
    rows.length ? h(".roster", {}, figuresTable(headings, rows)) : h("p.muted", {}, "No machine matches."),
    history.devices.some((each) => each.earlier) &&
      h("p.muted", {}, `The percentages compare with the same length of time at the start of ${before}.`),
    pager(fleet, page.offset ?? 0),
  ];
}

/** @param {Running} running */
const known = ({ seconds, resting_seconds }) => seconds + resting_seconds;

/**
 * @param {Fleet} fleet
 * @param {number} offset
 */
function pager(fleet, offset) {
  const { selected } = fleet.totals;
  if (selected <= DEVICES_A_PAGE && offset === 0) return null;
  return h(
    ".row.end",
    {},
    h("span.muted", {}, `${offset + 1} to ${offset + fleet.devices.length} of ${grouped(selected)}`),
    h("button", { "data-act": "page", "data-by": -DEVICES_A_PAGE, disabled: offset === 0 }, "Previous"),
    h(
      "button",
      { "data-act": "page", "data-by": DEVICES_A_PAGE, disabled: offset + DEVICES_A_PAGE >= selected },
      "Next",
    ),
  );
}

/**
 * @param {string} term
 * @param {Child} value
 */
const fact = (term, value) => h("div", {}, h("dt", {}, term), h("dd", {}, value || "–"));

/** @param {Context} context */
export async function devicePage({ fleet, ask }) {
  const [device] = fleet.devices;
  /** @type {DeviceDetail} */
  const { channels, parts } = await ask("device", { id: device.id, device: device.id });
  const concerns = fleet.attention.filter((concern) => concern.device === device.id);
  const controls = data.isLive && [
    healthBadge(device),
    h(
      "button.push",
      { "data-act": device.shelved_until ? "unshelve" : "shelve" },
      device.shelved_until ? "Unshelve" : "Shelve…",
    ),
    h("button", { "data-act": "serviced" }, "Serviced…"),
    h("button", { "data-act": "renameDevice" }, "Rename or move…"),
    h(
      "button",
      { "data-act": "retire", "data-retired": String(!device.retired) },
      device.retired ? "Bring back" : "Retire",
    ),
    h("button", { "data-act": "forget" }, "Forget this machine"),
  ];
  return [
    h("p", {}, h("a", { href: linkTo({ device: "" }) }, "← All machines")),
    h(".row", {}, h("h1", {}, device.id), controls),
    concerns.map((concern) => h("p.concern", {}, `It ${withoutFlags(concern.text)}. `, renamedButton(concern))),
    h(
      "dl",
      {},
      fact(MODE_HEADING, latestMode(fleet, device)),
      fact("Samples", grouped(device.samples)),
      data.isLive && fact("Last heard", device.seen_at ? clock(device.seen_at) : "none"),
      device.version && fact("Gateway", `modeswarm ${device.version}`),
      device.archive_bytes != null && fact("Readings on its gateway", archiveReach(device)),
      fact("Channels", channels.map(withRole).join(", ")),
    ),
    parts.some((part) => part.added_at) && partsTable(parts),
    basisOfHours(device, parts),
  ];
}

/** @param {Device} device */
function archiveReach({ archive_since, archive_bytes, reworked, online }) {
  if (archive_since == null) return "none with dates";
  const progress = online ? `${percent(reworked ?? 0)} have followed your last edit` : "your last edit waits for it";
  const size = `${grouped(Number(Math.max(0.1, (archive_bytes ?? 0) / 1e6).toFixed(1)))} MB`;
  return `since ${day(archive_since)}, ${size}${reworked == null ? "" : `; ${progress}`}`;
}

/**
 * @param {Device} device
 * @param {Part[]} parts
 */
function basisOfHours(device, parts) {
  const notices = [
    ...(device.exact_since == null
      ? []
      : [`Before ${moment(device.exact_since, "dates")}, some stays have their modes only by a guess.`]),
    ...device.notices,
    ...parts.flatMap(({ name, balance, notices }) => [...balance, ...notices].map((text) => `${name}: ${text}`)),
  ];
  const stretches = parts
    .flatMap((part) => part.unknown)
    .map(([start, end, cause]) => [moment(start, "dates"), duration(end - start, "dates"), cause]);
  return (
    notices.length > 0 && [
      h(
        "details",
        {},
        h("summary", {}, "How its files were read, and which time is unknown"),
        h(
          "ul.list",
          { tabindex: 0 },
          notices.map((text) => h("li", {}, withoutFlags(text))),
        ),
      ),
      stretches.length > 0 &&
        h(
          "details",
          {},
          h("summary", {}, "The longest unknown stretches"),
          figuresTable(["From", "For", "As"], stretches),
        ),
    ]
  );
}

/** @param {Part[]} parts */
function partsTable(parts) {
  const rows = parts.map(({ id, name, start, end, rows }) => [
    name,
    ...[start, end].map((time) => (time == null ? "–" : moment(time, "dates"))),
    rows == null ? "–" : grouped(rows),
    h(
      "button.quiet",
      { "data-act": "removePart", "data-part": id, "data-name": name, "aria-label": `Remove ${name}` },
      "Remove",
    ),
  ]);
  return [
    h("h2", {}, "Parts of its history ", h("span.muted", {}, "where they overlap, each moment counts once")),
    figuresTable(["Part", "From", "To", "Rows", ""], rows),
  ];
}
