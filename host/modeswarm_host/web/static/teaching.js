// The forms by which a mode is made from a marked stretch, a rule or an offered cut. Each first shows what would change.
import { data } from "./data.js";
import { ask, field, fieldset } from "./dialog.js";
import { figuresTable, fill, h } from "./dom.js";
import { hours, stretch } from "./format.js";
import { tell } from "./knowledge.js";
import { route } from "./route.js";
import { shown } from "./state.js";

/**
 * @param {Fleet} fleet
 * @param {Rule[]} rules
 * @returns {Promise<Trial>}
 */
export const tryRules = ({ group }, rules) =>
  data.change("POST", "rules/trial", { group, device: route().device }, { rules });

/**
 * @param {Fleet} fleet
 * @param {Example[]} examples
 * @param {boolean} [preview]
 * @returns {Promise<Trial>}
 */
export const teach = ({ group, knowledge }, examples, preview) =>
  data.change("PUT", "examples", { group, preview }, { examples, before: knowledge.examples });

/**
 * @param {Fleet} fleet
 * @param {Trial} trial
 */
export const devicesTried = ({ totals }, { devices }) =>
  devices < totals.devices ? `the history of ${devices} of the ${totals.devices} machines` : "the group's history";

/**
 * @param {Fleet} fleet
 * @param {string} [value]
 */
const nameField = (fleet, value) => [
  field("The mode's name", {
    name: "name",
    value,
    required: true,
    maxlength: 60,
    list: "mode-names",
    autocomplete: "off",
  }),
  h(
    "datalist",
    { id: "mode-names" },
    fleet.modes.map(({ name }) => h("option", { value: name })),
  ),
];

/**
 * @param {Fleet} fleet
 * @param {string} title
 * @param {Child} fields
 * @param {(form: FormData) => Promise<Trial>} attempt
 * @param {(form: FormData) => unknown} save
 * @param {Axis} [axis]
 */
function askWithTrial(fleet, title, fields, attempt, save, axis = shown.context?.extent.axis ?? "rows") {
  const outcome = h(".fields", { role: "status" });
  const form = ask(title, [fields, outcome], save, "Apply");
  let latest = 0;
  async function show() {
    latest += 1;
    const own = latest;
    await new Promise((resolve) => setTimeout(resolve, 250)); // while the user types
    if (own !== latest || !form.checkValidity()) return;
    const content = await attempt(new FormData(form)).then(
      (trial) => [
        trial.sentences.map((sentence) => h("p", {}, sentence)),
        h("p.muted", {}, `This is what it does to ${devicesTried(fleet, trial)}.`),
        figuresTable(
          ["Mode", "Now", "Then"],
          trial.changes.map((each) => [each.name, hours(each.seconds_before, axis), hours(each.seconds, axis)]),
        ),
        trial.relabelled_seconds > 0 &&
          h(
            "p.muted",
            {},
            `${hours(trial.relabelled_seconds, axis)} are estimated, since their readings are not at hand.`,
          ),
      ],
      (error) => h("p.concern", {}, error.message),
    );
    if (own === latest) fill(outcome, content);
  }
  form.addEventListener("input", show);
  show();
}

/**
 * @param {Fleet} fleet
 * @param {Example} example
 * @param {Axis} axis
 * @param {(trial: Trial) => void} [onTaught]
 */
export function askForExample(fleet, example, axis, onTaught) {
  /** @param {FormData} form */
  const examples = (form) => [...fleet.knowledge.examples, { ...example, mode: String(form.get("name")) }];
  const fields = [h("p.muted", {}, stretch(example, axis)), nameField(fleet)];
  askWithTrial(
    fleet,
    "This stretch is",
    fields,
    (form) => teach(fleet, examples(form), true),
    (form) => teach(fleet, examples(form)).then(onTaught),
    axis,
  );
}

/**
 * Returns the rules with the new one first, so that it is obeyed wherever it holds.
 * @param {Fleet} fleet
 * @param {FormData} form
 */
const withRule = (fleet, form) => [
  { name: String(form.get("name")), when: String(form.get("when")) },
  ...fleet.knowledge.rules,
];

/**
 * @param {Fleet} fleet
 * @param {string} when
 */
export function askForRule(fleet, when) {
  const fields = [nameField(fleet), field("Where", { name: "when", value: when, required: true })];
  askWithTrial(
    fleet,
    "Make this a mode",
    fields,
    (form) => tryRules(fleet, withRule(fleet, form)),
    (form) => tell(fleet, { rules: withRule(fleet, form) }),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Mode} mode
 */
export async function askToSplit(fleet, mode) {
  /** @type {{cuts: Cut[]}} */
  const { cuts } = await data.get("cuts", { group: fleet.group });
  const offers = [...cuts.filter((cut) => cut.mode === mode.id), { when: "", text: "as Finer would" }];
  const choices = offers.map(({ when, text }) =>
    h("label.check", {}, h("input", { type: "radio", name: "when", value: when, required: true }), text),
  );
  ask(
    `Split ${mode.name}`,
    fieldset("Choose how", choices),
    (form) => {
      const when = String(form.get("when"));
      return when ? askForRule(fleet, when) : tell(fleet, { splits: [...fleet.knowledge.splits, mode.place] });
    },
    "Split",
  );
}
