// The form by which the user says what each channel is.
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { tell } from "./knowledge.js";

/** @type {Record<string, string>} */
export const ROLES = {
  load: "Load: it gives the energy",
  meter: "Meter: a running total",
  state: "State: a switch or a word",
  reading: "Plain reading",
  context: "Context, such as the weather",
  counter: "Counter: leave it out",
};

/**
 * @param {string} name
 * @param {string} role
 * @param {string} unit
 */
const fieldRow = (name, role, unit) =>
  h(
    ".row.tight",
    {},
    h("input", {
      name: "field",
      value: name,
      readonly: Boolean(name),
      placeholder: "Another column",
      "aria-label": "Column",
    }),
    h(
      "select",
      { name: "role", "aria-label": `The role of ${name || "that column"}` },
      Object.entries(ROLES).map(([value, text]) => h("option", { value, selected: value === role }, text)),
    ),
    h("input", {
      name: "unit",
      value: unit,
      placeholder: "Unit",
      "aria-label": `The unit of ${name || "that column"}`,
    }),
  );

/**
 * Returns the file's columns, which the user speaks of. A meter's channel is how fast its columns rise.
 * @param {Fleet} fleet
 * @returns {Map<string, [string, string]>} the role and the unit of each column
 */
function columnsOf({ channels, knowledge }) {
  const columns = new Map();
  for (const [name, role] of Object.entries(knowledge.roles)) columns.set(name, [role, knowledge.units[name] ?? ""]);
  for (const { name, role, unit } of channels) {
    const names = role === "meter" ? name.replace(/\.rate$/, "").split(" + ") : [name];
    const own = role === "meter" ? unit.replace(/W$/, "Wh").replace(/\/h$/, "") : unit;
    for (const each of names) columns.set(each, [role, knowledge.units[each] ?? own]);
  }
  return columns;
}

/** @param {Fleet} fleet */
export function askForChannels(fleet) {
  const columns = columnsOf(fleet);
  const fields = [
    h("p", {}, "The group's recordings are read again, and its gateways read their next rows in this way."),
    h(
      ".fields",
      {},
      [...columns].map(([name, [role, unit]]) => fieldRow(name, role, unit)),
    ),
    fieldRow("", "meter", ""),
  ];
  const form = ask("Channels", fields, (given) => {
    const [names, roles, units] = ["field", "role", "unit"].map((key) =>
      given.getAll(key).map((v) => String(v).trim()),
    );
    const told = { roles: { ...fleet.knowledge.roles }, units: { ...fleet.knowledge.units } };
    for (const [n, name] of names.entries()) {
      const [role, unit] = columns.get(name) ?? ["", ""];
      if (name && roles[n] !== role) told.roles[name] = roles[n];
      if (name && units[n] !== unit) told.units[name] = units[n];
    }
    // The loads that the user names are then the only ones, so those that were guessed are named too.
    const loads = names.filter((name, n) => name && roles[n] === "load");
    if (loads.some((name) => name in told.roles)) for (const name of loads) told.roles[name] = "load";
    const context_channels = fleet.knowledge.context_channels.filter((name) => !(name in told.roles));
    return tell(fleet, { ...told, context_channels });
  });
  form.classList.add("wide");
}
