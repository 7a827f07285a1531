// Shows what the address asks for. Each section asks for its own data, and is only drawn for the address that asked.
import { answerTo } from "./answers.js";
import { data, RequestError } from "./data.js";
import { DEVICES_A_PAGE } from "./devices.js";
import { byId, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { timeOf } from "./range.js";
import { go, goToGroup, linkTo, route } from "./route.js";
import { SECTIONS } from "./sections.js";
import { choices, shown, tellProblem } from "./state.js";
import { withoutFlags } from "./words.js";
import { useZone } from "./zone.js";

let latestTurn = 0;
/** @type {Map<string, number>} the turn that each section was last drawn in */
const drawnIn = new Map();

/** Resolves once the host has said what the group is like. The sections follow, each in its own time. */
export async function refresh() {
  latestTurn += 1;
  const [turn, address] = [latestTurn, location.hash];
  if (address !== shown.context?.address) {
    for (const id of Object.keys(SECTIONS)) byId(id).setAttribute("aria-busy", "true");
  }
  try {
    const context = await contextOf(address);
    if (address !== location.hash || turn < (drawnIn.get("") ?? 0)) return;
    drawnIn.set("", turn);
    const { fleet } = context;
    if (data.isLive && !context.route.group && fleet.totals.devices) {
      history.replaceState(null, "", linkTo({ group: fleet.group })); // so that a copied link leads to the same group
      context.address = location.hash;
    }
    if (hasLevel(fleet) || fleet.group !== shown.context?.fleet.group) choices.level = undefined;
    shown.context = context;
    document.title = fleet.count ? `${fleet.group} · ${counted(fleet.count.modes, "mode")} · modeswarm` : "modeswarm";
    fill(byId("link"), data.isLive ? h("span.badge.ok", {}, "live") : "Report");
    return { drawn: Promise.all(Object.keys(SECTIONS).map((id) => showSection(id, context, turn))) };
  } catch (error) {
    if (address === location.hash) showFailure(error);
  }
}

/**
 * @param {string} address
 * @returns {Promise<Context>}
 */
async function contextOf(address) {
  const chosen = route();
  const { device, search, mode } = chosen;
  const page = device ? {} : { offset: Number(chosen.offset) || 0, limit: DEVICES_A_PAGE };
  const picked = device ? { device } : { search, mode };
  /** @type {Fleet} */
  const fleet = await data.get("fleet", { group: chosen.group, ...picked, ...page });
  if (device && !fleet.devices.length) throw new RequestError("there is no such device", 404);
  const group = fleet.groups.includes(fleet.group) ? fleet.group : undefined;
  // The sections ask after the fleet, so their figures are never older than its word that nothing is pending.
  const { model, pending, totals, knowledge, modes, counted_at } = fleet;
  const version = [model, pending, totals.devices, totals.online || counted_at, knowledge, modes.map(describe)];
  /** @type {Context["ask"]} */
  const ask = (path, query = {}, keptMs) => answerTo(path, { group, ...query }, version, keptMs);
  /** @type {Extent} */
  const extent = await ask("extent", picked);
  if (address === location.hash) useZone(fleet.timezone);
  const time = timeOf(chosen, extent);
  const view = !fleet.totals.devices
    ? "empty"
    : device
      ? "device"
      : !data.isLive
        ? "report"
        : chosen.view || "overview";
  const query = { ...picked, from: time.start, to: time.end };
  return { address, route: chosen, view, fleet, extent, time, picked, query, page, ask };
}

/** @param {Mode} mode */
const describe = ({ id, name, resting, accepted }) => [id, name, resting, accepted];

/**
 * @param {string} id
 * @param {Context} context
 * @param {number} turn
 */
async function showSection(id, context, turn) {
  const { views, draw } = SECTIONS[id];
  /** @type {Child} */
  let content;
  try {
    content = views.includes(context.view) && (await draw(context));
  } catch (error) {
    content = h("p.concern", {}, `This cannot be shown: ${error instanceof Error && withoutFlags(error.message)}`);
  }
  if (context.address !== location.hash || turn < (drawnIn.get(id) ?? 0)) return;
  drawnIn.set(id, turn);
  byId(id).hidden = !content;
  byId(id).removeAttribute("aria-busy");
  fill(byId(id), content);
}

/**
 * Tells whether the step that was asked for has come, or else the last one that there is in its direction.
 * @param {Fleet} fleet
 */
function hasLevel({ count }) {
  if (!count || choices.level == null) return true;
  return count.level === choices.level || !(choices.level > count.level ? count.has_finer : count.has_coarser);
}

/** @param {unknown} error */
function showFailure(error) {
  const [status, { device }] = [error instanceof RequestError ? error.status : 0, route()];
  if (status === 404) {
    tellProblem(`That ${device ? "machine" : "group"} is gone; it may have been forgotten.`);
    if (device) go({ device: "" });
    else goToGroup();
  } else if (status === 401) {
    fill(byId("link"), h("a.badge.alarm", { href: `?${Date.now()}${location.hash}` }, "log in again"));
  } else {
    fill(byId("link"), h("span.badge.alarm", { title: String(error) }, "the host is not answering"));
    if (status && error instanceof Error) tellProblem(error.message);
  }
}
