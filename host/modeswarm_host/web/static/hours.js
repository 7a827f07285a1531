// The cards of the hours: by period, against the time before, by device, by hour of the week, and in which order.
import { chart, plain, timeAxis } from "./chart.js";
import { colourOf, findMode, labelled, nameOf } from "./colours.js";
import { data } from "./data.js";
import { deviceLink } from "./devices.js";
import { figuresTable, h } from "./dom.js";
import { duration, energy, grouped, hours, moment, money, percent, stretch } from "./format.js";
import { downloadOf } from "./frame.js";
import { showTime } from "./range.js";
import { linkTo } from "./route.js";
import { runningColumns } from "./running.js";
import { historyOf } from "./timeline.js";
import { withoutFlags } from "./words.js";
import { wallText } from "./zone.js";

/** @type {Record<string, number>} */
const SECONDS = { hour: 3600, day: 86_400, week: 7 * 86_400, month: 28 * 86_400 };
const MOST_BARS = 800;
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const TRANSITIONS_SHOWN = 10;

/** @param {string} text */
const before = (text) => h(".muted", {}, text);

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/**
 * @param {Child} title
 * @param {...Child} content
 */
const card = (title, ...content) => h("section.card", {}, h(".row", {}, title), content);

/** @param {Context} context */
export async function hoursCards(context) {
  const [{ fleet, route }, history] = [context, await historyOf({ ...context, view: "hours" })];
  const rank = route.rank ?? (data.isLive ? "" : String((await context.ask("ranking")).mode));
  const present = history.modes.filter((each) => each.seconds > 0);
  const why = context.extent.axis
    ? "There are no readings of this time."
    : "The readings have no dates, so there are no hours.";
  if (!present.length) return card(h("h2", {}, "Hours"), h("p.muted", {}, why));
  const chosen = present.find((each) => String(each.mode) === rank) ?? busiest(history, present) ?? present[0];
  // A report's sums are of all its devices, and would mislead beside a few of them.
  if (!data.isLive && (route.search || route.mode || route.device))
    return [shiftsCard(context, history), rankingCard(fleet, history, chosen)];
  return [
    h(".split", {}, totalsCard(fleet, history), history.by && periodsCard(fleet, history)),
    shiftsCard(context, history),
    rankingCard(fleet, history, chosen),
    h(
      ".split",
      {},
      chosen.by_hour_of_week.length > 0 && weekCard(fleet, history, chosen),
      transitionsCard(fleet, history),
    ),
  ];
}

/**
 * Returns the mode that uses most energy, or else the second commonest, since the commonest is mostly the rest.
 * @param {Hours} history
 * @param {ModeHours[]} present
 */
function busiest({ devices }, present) {
  /** @param {ModeHours} hours */
  const used = ({ mode }) =>
    sum(devices.flatMap(({ usage }) => usage.map((each) => (each.mode === mode && each.energy_kwh) || 0)));
  const ranked = present.filter((each) => each.mode >= 0).sort((a, b) => used(b) - used(a) || b.seconds - a.seconds);
  return ranked[ranked.some(used) ? 0 : 1];
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
function totalsCard(fleet, { modes, devices, axis, start, end, earlier_start }) {
  const known = sum(modes.map((each) => each.seconds));
  const hasEarlier = modes.some((each) => each.earlier_seconds > 0);
  const hasEnergy = devices.some(({ usage }) => usage.some((each) => each.energy_kwh != null));
  const hasCost = hasEnergy && fleet.knowledge.price != null;
  /**
   * @param {Child} label
   * @param {ModeHours[]} own the modes that the row sums
   */
  function row(label, own) {
    const usages = devices.flatMap(({ usage }) => usage.filter((each) => own.some(({ mode }) => mode === each.mode)));
    const seconds = sum(own.map((each) => each.seconds));
    const kilowattHours = sum(usages.map((each) => each.energy_kwh ?? 0));
    /**
     * @param {(figure: number) => string} write
     * @param {number} figure
     * @param {"earlier_seconds" | "earlier_starts" | "earlier_energy_kwh"} earlier
     */
    const cell = (write, figure, earlier) => [
      write(figure),
      hasEarlier && before(write(sum(own.map((each) => each[earlier])))),
    ];
    return [
      label,
      cell((figure) => hours(figure, axis), seconds, "earlier_seconds"),
      percent(seconds / known),
      own.length > 1 ? "" : cell(grouped, sum(usages.map((each) => each.starts)), "earlier_starts"),
      ...(hasEnergy ? [cell(energy, kilowattHours, "earlier_energy_kwh")] : []),
      ...(hasCost ? [cell((figure) => cost(fleet, figure), kilowattHours, "earlier_energy_kwh")] : []),
    ];
  }
  const rows = modes.map((each) => row(labelled(fleet, each.mode), [each]));
  if (modes.length > 1) rows.push(row(h("b", {}, "All"), modes));
  const earlierShare = sum(modes.map((each) => each.earlier_seconds)) / (devices.length * (start - earlier_start));
  const headings = ["Mode", "Time", "Share", "Starts", ...(hasEnergy ? ["Energy"] : []), ...(hasCost ? ["Cost"] : [])];
  const relabelled = sum(devices.flatMap(({ usage }) => usage.map((each) => each.relabelled_seconds)));
  const withoutEnergy = sum(devices.map((each) => each.seconds_without_energy));
  const unknown = sum(devices.map((each) => each.unknown_seconds));
  return card(
    h("h2", {}, "Time in each mode ", h("span.muted", {}, stretch({ start, end }, axis))),
    figuresTable(headings, rows),
    devices.length < fleet.totals.selected &&
      h("p.concern", {}, `These are the first ${devices.length} machines. The CSV files have them all.`),
    hasEarlier &&
      h(
        "p.muted",
        {},
        `The second line is the time before: ${stretch({ start: earlier_start, end: start }, axis)}.`,
        earlierShare < 0.99 && ` Only ${percent(earlierShare)} of it is known.`,
      ),
    axis === "dates" &&
      unknown > 0.001 * known &&
      h("p.muted", {}, `${hours(unknown, axis)} of this time have no readings.`),
    hasEnergy &&
      withoutEnergy > 0.001 * known &&
      h("p.muted", {}, `${hours(withoutEnergy, axis)} have no energy, as the power had no value.`),
    axis !== "rows" &&
      h(
        "p.muted",
        {},
        withoutFlags(fleet.energy),
        hasCost && ` A kWh costs ${`${fleet.knowledge.price} ${fleet.knowledge.currency}`.trim()}.`,
        data.isLive && h("button.quiet", { "data-act": "energy" }, "Choose…"),
      ),
    relabelled > 0.001 * known &&
      h(
        "p.muted",
        {},
        `${hours(relabelled, axis)} have their modes only by a guess, since their readings are not at hand, or lack a rule's channel. `,
        "They become exact once a gateway has gone through that time again, or you upload a recording of it.",
      ),
  );
}

/**
 * @param {Fleet} fleet
 * @param {number} kilowattHours
 */
const cost = (fleet, kilowattHours) => money(fleet, (fleet.knowledge.price ?? 0) * kilowattHours);

/**
 * @param {Context} context
 * @param {Hours} history
 */
function shiftsCard(context, { devices, axis }) {
  const turns = devices.flatMap((each) => each.shifts);
  const columns = runningColumns(context.fleet, turns, axis);
  const rows = turns.map((each) => [
    deviceLink(context.fleet, each.device),
    each.shift ?? "outside the shifts",
    ...columns.map(([, cell]) => cell(each)),
  ]);
  const link =
    data.isLive && h("a", { href: downloadOf("running.csv", context, { by: "shift" }) }, "Each shift as CSV");
  const table = figuresTable(["Machine", "Shift", ...columns.map(([heading]) => heading)], rows);
  return rows.length > 0 && card([h("h2", {}, "By shift"), link], table);
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
function periodsCard(fleet, { modes, edges, by }) {
  const starts = edges.slice(0, -1);
  const bars = modes.map(({ mode, by_period }) => ({
    type: "bar",
    name: plain(nameOf(fleet, mode)),
    x: starts.map(wallText),
    y: by_period.map((seconds) => Number((seconds / 3600).toFixed(3))),
    width: starts.map((start, p) => 900 * (edges[p + 1] - start)), // milliseconds, less a gap
    offset: 0,
    marker: { color: colourOf(findMode(fleet, mode)) },
  }));
  const xaxis = timeAxis({ start: edges[0], end: edges[starts.length] }, "dates");
  const layout = {
    barmode: "stack",
    hovermode: "x unified",
    xaxis,
    yaxis: { title: { text: "hours" }, fixedrange: true },
  };
  const periods = ["hour", "day", "week", "month"]
    .filter((each) => (edges[edges.length - 1] - edges[0]) / SECONDS[each] <= MOST_BARS)
    .map((each) => h("a", { href: linkTo({ by: each }), "aria-current": each === by && "true" }, each));
  return card(
    [h("h2", {}, `Time by ${by}`), data.isLive && h("nav", {}, periods)],
    chart(`The hours in each mode by ${by}`, 220, bars, layout, data.isLive ? { stretch: showTime } : {}),
    h(
      "details",
      {},
      h("summary", {}, "As a table"),
      figuresTable(
        ["", ...modes.map((each) => nameOf(fleet, each.mode))],
        starts.map((start, p) => [
          by === "hour" ? moment(start, "dates") : stretch({ start, end: edges[p + 1] }, "dates"),
          ...modes.map((each) => hours(each.by_period[p], "dates")),
        ]),
      ),
    ),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 * @param {ModeHours} chosen
 */
function rankingCard(fleet, { devices, modes, axis }, chosen) {
  const ranked = devices
    .map((device) => ({ ...device, own: device.usage.find((each) => each.mode === chosen.mode) }))
    .sort((a, b) => (b.own?.seconds ?? 0) - (a.own?.seconds ?? 0));
  const hasEnergy = ranked.some(({ own }) => own?.energy_kwh != null);
  const hasCost = hasEnergy && fleet.knowledge.price != null;
  const rows = ranked.map(({ device, own, unknown_seconds }) => [
    deviceLink(fleet, device),
    `${own?.estimated ? "about " : ""}${hours(own?.seconds ?? 0, axis)}`,
    percent(own?.share ?? 0),
    own?.estimated ? "–" : grouped(own?.starts ?? 0),
    ...[own?.usual_stay, own?.longest_stay].map((stay) => (stay ? duration(stay, axis) : "–")),
    ...(hasEnergy ? [energy(own?.energy_kwh ?? 0)] : []),
    ...(hasCost ? [cost(fleet, own?.energy_kwh ?? 0)] : []),
    ...(axis === "dates" ? [hours(unknown_seconds, axis)] : []),
  ]);
  const headings = [
    "Device",
    "Time",
    "Share",
    "Starts",
    "Usual stay",
    "Longest",
    ...(hasEnergy ? ["Energy"] : []),
    ...(hasCost ? ["Cost"] : []),
    ...(axis === "dates" ? ["Unknown"] : []),
  ];
  const others = modes
    .filter((each) => each.seconds > 0)
    .map(({ mode }) =>
      h("a", { href: linkTo({ rank: mode }), "aria-current": mode === chosen.mode && "true" }, nameOf(fleet, mode)),
    );
  return card(
    [h("h2", {}, `Machines by their time in ${nameOf(fleet, chosen.mode)}`), h("nav", {}, others)],
    figuresTable(headings, rows),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 * @param {ModeHours} chosen
 */
function weekCard(fleet, { modes }, { mode, by_hour_of_week }) {
  const known = by_hour_of_week.map((_, hour) => sum(modes.map((each) => each.by_hour_of_week[hour])));
  const shares = by_hour_of_week.map((seconds, hour) =>
    known[hour] ? Math.round((100 * seconds) / known[hour]) : null,
  );
  const colour = colourOf(findMode(fleet, mode)).slice(0, 7);
  const trace = {
    type: "heatmap",
    z: WEEKDAYS.map((_, d) => shares.slice(24 * d, 24 * d + 24)),
    y: WEEKDAYS,
    zmin: 0,
    zmax: 100,
    xgap: 2,
    ygap: 2,
    colorscale: [
      [0, `${colour}14`],
      [1, colour],
    ],
    colorbar: { thickness: 8, ticksuffix: "%", outlinewidth: 0 },
    hovertemplate: "%{y} %{x}: %{z}%<extra></extra>",
  };
  const fixed = { showgrid: false, fixedrange: true };
  const layout = { xaxis: { ...fixed, ticksuffix: ":00", dtick: 6 }, yaxis: { ...fixed, autorange: "reversed" } };
  const title = `Share of ${nameOf(fleet, mode)} by weekday and hour`;
  return card(h("h2", {}, title), chart(title, 200, [trace], layout));
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
function transitionsCard(fleet, { transitions }) {
  const rows = transitions.slice(0, TRANSITIONS_SHOWN).map(([before, after, count]) => {
    const leaving = sum(transitions.filter(([mode]) => mode === before).map((each) => each[2]));
    return [[labelled(fleet, before), "→ ", labelled(fleet, after)], grouped(count), percent(count / leaving)];
  });
  return (
    rows.length > 0 &&
    card(
      h("h2", {}, "Which mode follows which"),
      figuresTable(["", "Times", "Share of the times that the first mode ended"], rows),
    )
  );
}
