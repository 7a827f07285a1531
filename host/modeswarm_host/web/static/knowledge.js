// The forms by which the user tells the count what they know of the machines.
import { swatch } from "./colours.js";
import { data } from "./data.js";
import { ask, checkbox } from "./dialog.js";
import { h } from "./dom.js";

/**
 * @param {Fleet} fleet
 * @param {Partial<Knowledge>} change
 */
export const tell = (fleet, change) =>
  data.change("PUT", "knowledge", { group: fleet.group }, { ...fleet.knowledge, ...change });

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

/** @param {Record<string, number>} place */
const placeText = (place) =>
  Object.entries(place)
    .slice(0, 2)
    .map(([name, value]) => `${name} ${Number(value.toPrecision(3))}`)
    .join(", ");

/** @param {Rule} rule */
const ruleFields = ({ name, when }) =>
  h(
    ".row.tight",
    {},
    h("input", { name: "when", value: when, placeholder: "kW < 5 and rpm < 100", "aria-label": "Condition" }),
    h("input", { name: "name", value: name, placeholder: "Off", "aria-label": "The mode's name", maxlength: 60 }),
  );

/**
 * @param {string} legend
 * @param {Child} fields
 */
const fieldset = (legend, fields) => h("fieldset", {}, h("legend", {}, legend), fields);

/** @param {Fleet} fleet */
export function askForKnowledge(fleet) {
  const { ignored_channels, sizes_differ, rules, merges, splits } = fleet.knowledge;
  const steps = [
    merges.map((places, n) => checkbox("merge", n, true, `Merge the modes at ${places.map(placeText).join(" and ")}`)),
    splits.map((place, n) => checkbox("split", n, true, `Split the mode at ${placeText(place)}`)),
  ];
  const fields = [
    fieldset("Rules that are modes; empty one to remove it", [...rules, { name: "", when: "" }].map(ruleFields)),
    fieldset(
      "Channels to ignore for the count",
      fleet.channels.map(({ name }) => checkbox("ignored", name, ignored_channels.includes(name), name)),
    ),
    fieldset("The machines", checkbox("sizes", "differ", sizes_differ, "They differ in size")),
    merges.length + splits.length > 0 && fieldset("Merges and splits; untick one to undo it", steps),
  ];
  ask("What you know", fields, (form) => {
    /** @param {string} name */
    const texts = (name) => form.getAll(name).map(String);
    const typed = texts("when").map((when, n) => ({ when: when.trim(), name: texts("name")[n] }));
    return tell(fleet, {
      rules: typed.filter((rule) => rule.when),
      ignored_channels: texts("ignored"),
      sizes_differ: form.has("sizes"),
      merges: texts("merge").map((n) => merges[Number(n)]),
      splits: texts("split").map((n) => splits[Number(n)]),
    });
  });
}

/** @param {Fleet} fleet */
export function askForAlarmSettings(fleet) {
  const { sensitivity, context_channels } = fleet.knowledge;
  const input = h("input", { name: "sensitivity", type: "number", min: 0.1, max: 10, step: "any", value: sensitivity });
  const fields = [
    h("label", {}, "Sensitivity; 2 halves every band, and 0.5 doubles it", input),
    fieldset(
      "Context, such as the weather: it explains other channels, and never alarms",
      fleet.channels.map(({ name }) => checkbox("context", name, context_channels.includes(name), name)),
    ),
  ];
  ask("Alarms", fields, (form) =>
    tell(fleet, { sensitivity: Number(form.get("sensitivity")), context_channels: form.getAll("context").map(String) }),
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
