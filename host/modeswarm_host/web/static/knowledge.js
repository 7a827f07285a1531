// The forms by which the user tells the count what they know of the machines.
import { swatch } from "./colours.js";
import { data } from "./data.js";
import { ask, checkbox, field, fieldset, timeField } from "./dialog.js";
import { h } from "./dom.js";
import { fromWallText } from "./zone.js";

/**
 * @param {Fleet} fleet
 * @param {Partial<Knowledge>} change
 */
export const tell = (fleet, change) => data.change("PUT", "knowledge", { group: fleet.group }, change);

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
    fieldset("Rules that are modes; empty one to remove it", [...typedRules, { name: "", when: "" }].map(ruleFields)),
    h("p.muted", {}, "Such as: 10 < kW < 45 or supply - return > 5; kW > 10 until kW < 8; kW > 10 for 2 min"),
    fieldset(
      "Channels to ignore for the count",
      fleet.channels.map(({ name }) => checkbox("ignored", name, ignored_channels.includes(name), name)),
    ),
    leftOut.length > 0 &&
      fieldset(
        "Channels that the count has left out",
        leftOut.map((name) => checkbox("counted", name, counted_channels.includes(name), `Count by ${name}`)),
      ),
    fieldset("The machines", checkbox("sizes", "differ", sizes_differ, "They differ in size")),
  ];
  ask("What you know", fields, (form) => {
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
      "Plain limits, which fire at once and need no baseline",
      [...limits, ""].map((value) =>
        h("input", { name: "limit", value, placeholder: "bearing_c > 90 in Running", "aria-label": "Limit" }),
      ),
    ),
    h("label", {}, "Sensitivity; 2 halves every band, and 0.5 doubles it", input),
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

/** @param {Fleet} fleet */
export function askForPlant(fleet) {
  const { price, currency } = fleet.knowledge;
  const fields = [
    field("Its time zone, for every page, report and export", {
      name: "timezone",
      value: fleet.timezone,
      list: "zones",
    }),
    h(
      "datalist",
      { id: "zones" },
      Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
    ),
    field("The price of a kWh", { name: "price", type: "number", min: 0, step: "any", value: price }),
    field("Its currency", { name: "currency", value: currency, maxlength: 10, placeholder: "€" }),
  ];
  ask("The plant", fields, (form) =>
    tell(fleet, {
      timezone: String(form.get("timezone")).trim(),
      price: form.get("price") ? Number(form.get("price")) : null,
      currency: String(form.get("currency")),
    }),
  );
}

/**
 * @param {Fleet} fleet
 * @param {number} pause that is in force, in seconds
 */
export function askForCycles(fleet, pause) {
  const { cycle_pause, resting_mode } = fleet.knowledge;
  const modes = fleet.modes.map(({ name }) => h("option", { value: name, selected: name === resting_mode }, name));
  const minutes = { name: "minutes", type: "number", min: 0, step: "any", value: cycle_pause && cycle_pause / 60 };
  const fields = [
    h("label", {}, "The resting mode", h("select", { name: "resting" }, h("option", { value: "" }, "Guess it"), modes)),
    field("Minutes of rest that are only a pause; empty for the guess", {
      ...minutes,
      placeholder: Number((pause / 60).toPrecision(3)),
    }),
  ];
  ask("Cycles", fields, (form) =>
    tell(fleet, {
      resting_mode: String(form.get("resting")),
      cycle_pause: form.get("minutes") ? 60 * Number(form.get("minutes")) : null,
    }),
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
    h("p", {}, "What the readings show in these times becomes the baseline, and nothing else does."),
    fieldset("Good times; with none, all time", rows("periods", knowledge.normal_periods)),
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
 */
export function askForService(fleet, device) {
  const fields = [
    h("p", {}, "Its alarms end, and its next readings in each mode become its own normal levels."),
    timeField("Serviced at", "at", Date.now() / 1000),
  ];
  ask("Learn again from here", fields, (form) =>
    tell(fleet, { services: [...fleet.knowledge.services, [device, fromWallText(String(form.get("at")))]] }),
  );
}
