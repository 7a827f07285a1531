// The forms by which the user says what they know of the machines.
import { swatch } from "./colours.js";
import { data } from "./data.js";
import { ask, checkbox, field, fieldset, timeField } from "./dialog.js";
import { h } from "./dom.js";
import { fromWallText } from "./zone.js";

/**
 * Sends a change with what the user saw before it, so that the host keeps what others have changed meanwhile.
 * @param {Fleet} fleet
 * @param {Partial<Knowledge>} after
 */
export function tell({ group, knowledge }, after) {
  const before = Object.fromEntries(Object.entries(knowledge).filter(([key]) => key in after));
  return data.change("PATCH", "knowledge", { group }, { before, after });
}

/**
 * @param {Fleet} fleet
 * @param {Mode} mode
 */
export function askToMerge(fleet, mode) {
  const others = fleet.modes.filter((other) => other !== mode);
  const choices = others.map((other, n) => checkbox("mode", n, false, [swatch(other), other.name]));
  ask(
    `Merge ${mode.name} with`,
    choices,
    (form) => {
      const places = form.getAll("mode").map((n) => others[Number(n)].place);
      if (!places.length) throw new Error("Choose at least one mode.");
      return tell(fleet, { merges: [...fleet.knowledge.merges, [mode.place, ...places]] });
    },
    "Merge",
  );
}

/** @param {Rule} rule */
const ruleFields = ({ name, when }) =>
  h(
    ".row.tight",
    {},
    h("input", { name: "when", value: when, placeholder: "kW < 5 and rpm < 100", "aria-label": "Condition" }),
    h("input", { name: "name", value: name, placeholder: "Off", "aria-label": "The mode's name", maxlength: 60 }),
  );

/** @param {Fleet} fleet */
export function askForKnowledge(fleet) {
  const { ignored_channels, counted_channels, sizes_differ, rules } = fleet.knowledge;
  const typedRules = rules.filter((rule) => !rule.is_taught);
  const leftOut = [...(fleet.count?.channels_without_say ?? []), ...counted_channels].filter(
    (name) => !ignored_channels.includes(name),
  );
  const fields = [
    fieldset(
      "Modes that you have defined by a rule; empty one to remove it",
      [...typedRules, { name: "", when: "" }].map(ruleFields),
    ),
    h("p.muted", {}, "Such as: 10 < kW < 45 or supply - return > 5; kW > 10 until kW < 8; kW > 10 for 2 min"),
    fieldset(
      "Channels to ignore in finding the modes",
      fleet.channels.map(({ name }) => checkbox("ignored", name, ignored_channels.includes(name), name)),
    ),
    leftOut.length > 0 &&
      fieldset(
        "Channels that were left out, as they only drift",
        leftOut.map((name) => checkbox("counted", name, counted_channels.includes(name), `Use ${name} all the same`)),
      ),
    fieldset("The machines", checkbox("sizes", "differ", sizes_differ, "They differ in size")),
  ];
  ask("Rules for modes", fields, (form) => {
    /** @param {string} name */
    const texts = (name) => form.getAll(name).map(String);
    const typed = texts("when").map((when, n) => ({ when: when.trim(), name: texts("name")[n] }));
    return tell(fleet, {
      rules: [...typed.filter((rule) => rule.when), ...rules.filter((rule) => rule.is_taught)],
      ignored_channels: texts("ignored"),
      counted_channels: texts("counted"),
      sizes_differ: form.has("sizes"),
    });
  });
}

/**
 * @param {Fleet} fleet
 * @param {string} [device] that has lost some channels and gained others
 */
export function askForOldNames(fleet, device) {
  const { lost = [], gained = [] } =
    fleet.attention.find((each) => each.device === device && each.gained?.length) ?? {};
  const choices = gained.map((name) =>
    h(
      "label",
      {},
      `${name} is`,
      h(
        "select",
        { name: "old" },
        h("option", { value: "" }, "a new channel"),
        lost.map((old) => h("option", { value: old, selected: lost.length * gained.length === 1 }, `the old ${old}`)),
      ),
    ),
  );
  const text = h(
    "p",
    {},
    "A renamed channel keeps its history, its rules and its normal range. Its unit must be the same.",
  );
  ask("Renamed channels", [text, choices], (form) => {
    const pairs = form.getAll("old").flatMap((old, n) => (old ? [[gained[n], String(old)]] : []));
    return tell(fleet, { renamed_channels: { ...fleet.knowledge.renamed_channels, ...Object.fromEntries(pairs) } });
  });
}

/** @param {Fleet} fleet */
export function askForAlarmSettings(fleet) {
  const { sensitivity, context_channels, limits } = fleet.knowledge;
  const input = h("input", { name: "sensitivity", type: "number", min: 0.1, max: 10, step: "any", value: sensitivity });
  const fields = [
    fieldset(
      "Limits, which raise an alarm at once. Each may have a name and a mode",
      [...limits, ""].map((value) =>
        h("input", {
          name: "limit",
          value,
          placeholder: "Hot bearing: bearing_c > 90 in Running",
          "aria-label": "Limit",
        }),
      ),
    ),
    h("label", {}, "Sensitivity; 2 halves every normal range, and 0.5 doubles it", input),
    fieldset(
      "Context, such as the weather: it explains other channels, and never alarms",
      fleet.channels.map(({ name }) => checkbox("context", name, context_channels.includes(name), name)),
    ),
  ];
  ask("Alarms", fields, (form) =>
    tell(fleet, {
      limits: form
        .getAll("limit")
        .map(String)
        .filter((text) => text.trim()),
      sensitivity: Number(form.get("sensitivity")),
      context_channels: form.getAll("context").map(String),
    }),
  );
}

/** @param {Fleet} fleet */
export function askForEnergy(fleet) {
  const names = fleet.channels.map(({ name }) => h("option", { value: name }));
  const input = h("input", { name: "energy", value: fleet.knowledge.energy, list: "energy-channels" });
  const fields = [
    h(
      "label",
      {},
      'The channel, with its unit if it names none, as "Power in W". Leave it empty for the guess.',
      input,
    ),
    h("datalist", { id: "energy-channels" }, names),
  ];
  ask("Energy", fields, (form) => tell(fleet, { energy: String(form.get("energy")) }));
}

/**
 * @param {Fleet} fleet
 * @param {number} pause that is in force, in seconds
 */
export function askForCycles(fleet, pause) {
  const { cycle_pause, cycle_seconds, cycle_kwh } = fleet.knowledge;
  const number = { type: "number", min: 0, step: "any" };
  const placeholder = Number((pause / 60).toPrecision(3));
  const fields = [
    h("p", {}, "Leave a field empty for the guess."),
    field("Minutes of rest that are only a pause", {
      ...number,
      name: "pause",
      value: cycle_pause && cycle_pause / 60,
      placeholder,
    }),
    field("The least length of a cycle, in minutes", {
      ...number,
      name: "length",
      value: cycle_seconds && cycle_seconds / 60,
    }),
    field("The least energy of a cycle, in kWh", { ...number, name: "energy", value: cycle_kwh }),
  ];
  ask("Cycles", fields, (form) => {
    const [rest, length, least] = ["pause", "length", "energy"].map((name) =>
      form.get(name) ? Number(form.get(name)) : null,
    );
    return tell(fleet, { cycle_pause: rest && 60 * rest, cycle_seconds: length && 60 * length, cycle_kwh: least });
  });
}

/**
 * @param {Fleet} fleet
 * @param {Programme} programme
 */
export function askForProgramme(fleet, { name, seconds, energy_kwh, middle }) {
  const others = fleet.knowledge.programmes.filter((each) => each.name !== name);
  ask("Name this programme", field("Its name", { name: "name", value: name, required: true, maxlength: 60 }), (form) =>
    tell(fleet, { programmes: [...others, { name: String(form.get("name")), seconds, energy_kwh, middle }] }),
  );
}

/** @param {Fleet} fleet */
export function askForNormal({ group, knowledge }) {
  /**
   * @param {string} name
   * @param {number[][]} stretches
   */
  const rows = (name, stretches) =>
    [...stretches, []].map(([start, end]) =>
      h(".row.tight", {}, timeField("From", name, start), timeField("To", name, end)),
    );
  const fields = [
    h("p", {}, "What the readings show in these times is normal, and nothing else is."),
    fieldset("Good times", rows("periods", knowledge.normal_periods)),
    fieldset("Except", rows("exceptions", knowledge.exceptions)),
  ];
  const form = ask("What is normal", fields, (given) => {
    const [periods, exceptions] = ["periods", "exceptions"].map((name) => {
      const texts = given.getAll(name).map(String);
      const pairs = texts
        .flatMap((text, n) => (n % 2 ? [] : [[text, texts[n + 1]]]))
        .filter((pair) => pair.some(Boolean));
      if (pairs.flat().includes("")) throw new Error("Give each time both its ends, or neither.");
      return pairs.map((pair) => pair.map(fromWallText));
    });
    return data.change("PUT", "normal", { group }, { periods, exceptions });
  });
  form.noValidate = true; // an emptied pair is removed
}

/**
 * @param {Fleet} fleet
 * @param {string} device
 * @param {number} at
 */
export function askForService(fleet, device, at) {
  const fields = [
    h("p", {}, "Its incidents close, and its next readings in each mode become its own normal levels."),
    h("p.muted", {}, "So give a time at which the service was over."),
    timeField("Serviced at", "at", at),
  ];
  ask("The machine was serviced", fields, (form) =>
    tell(fleet, { services: [...fleet.knowledge.services, [device, fromWallText(String(form.get("at")))]] }),
  );
}
