// What each button does. A button names its action in `data-act`, and gives it its other data attributes.
import { askForChannels } from "./channels.js";
import { findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { ask as askAnywhere, checkbox, field } from "./dialog.js";
import { byId, h } from "./dom.js";
import { editsOf } from "./edits.js";
import {
  askForAlarmSettings,
  askForCycles,
  askForEnergy,
  askForKnowledge,
  askForNormal,
  askForOldNames,
  askForProgramme,
  askForService,
  askToMerge,
  tell,
} from "./knowledge.js";
import { answerQuestion, skipQuestion } from "./questions.js";
import { askForDates, moved, showTime } from "./range.js";
import { tickedChannels } from "./readings.js";
import { go, goToGroup, linesOf, route } from "./route.js";
import { askForPlant, askForShifts } from "./settings.js";
import { announceChange, choices, shown, tellProblem } from "./state.js";
import { askForRule, askToSplit } from "./teaching.js";

const SIMULATED_GROUP = "simulated pumps";
const DAY = 86_400;
const SHELVES = { "1 hour": 3600, "8 hours": 8 * 3600, "1 day": DAY, "1 week": 7 * DAY };
/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {object} [query]
 */
const change = (method, path, body, query) =>
  data.change(method, path, { group: shown.context?.fleet.group, ...query }, body);

/**
 * Opens a dialog that saves only to the group and the machine for which it was opened. Back works behind a dialog.
 * @type {typeof askAnywhere}
 */
function ask(title, fields, save, verb) {
  const place = () => JSON.stringify([shown.context?.fleet.group, route().device]);
  const openedAt = place();
  /** @type {typeof save} */
  function saveHere(form, cancelled) {
    if (place() !== openedAt)
      throw new Error("The page has moved on to another group or machine. Go back to save this.");
    return save(form, cancelled);
  }
  return askAnywhere(title, fields, saveHere, verb);
}

/**
 * @param {number} id
 * @param {{name?: string, accepted?: boolean, resting?: boolean}} edit
 */
const editMode = (id, edit) => change("PATCH", `modes/${id}`, edit);

/**
 * @param {Fleet} fleet
 * @param {string} [id]
 */
function currentMode(fleet, id) {
  const mode = fleet.modes.find((each) => each.id === Number(id));
  if (!mode) throw new Error("that mode is gone");
  return mode;
}

/** @type {Record<string, (given: DOMStringMap, fleet: Fleet, context: Context) => unknown>} */
const ACTIONS = {
  level({ by }, { count }) {
    choices.level = (choices.level ?? count?.level ?? 0) + Number(by);
    return change("PUT", "count", { level: choices.level, min_share: count?.min_share });
  },
  best() {
    choices.level = 0;
    return change("PUT", "count", {});
  },
  accept: ({ mode }, fleet) => editMode(Number(mode), { accepted: !findMode(fleet, Number(mode))?.accepted }),
  acceptAgain({ mode }) {
    const text = h(
      "p",
      {},
      "The mode is accepted as it is now. Readings that have raised an alarm stay out; for those, use This is normal.",
    );
    ask("Accept the rest", text, () => editMode(Number(mode), { accepted: true }), "Accept");
  },
  acceptAll: (_, fleet) => Promise.all(fleet.modes.map((mode) => editMode(mode.id, { accepted: true }))),
  rename({ mode }, fleet) {
    const value = nameOf(fleet, Number(mode));
    const input = h("input", { name: "name", value, maxlength: 60, autocomplete: "off", "aria-label": "Name" });
    ask("Name this mode", input, (form) => editMode(Number(mode), { name: String(form.get("name")) }));
  },
  merge: ({ mode }, fleet) => askToMerge(fleet, currentMode(fleet, mode)),
  split: ({ mode }, fleet) => askToSplit(fleet, currentMode(fleet, mode)),
  cut: ({ when = "" }, fleet) => askForRule(fleet, when),
  undo: async ({ edit }, fleet) => void (await editsOf(fleet)[Number(edit)].undo()),
  plant: (_, fleet) => askForPlant(fleet),
  cycles: ({ pause }, fleet) => askForCycles(fleet, Number(pause)),
  chooseNormal: (_, fleet) => askForNormal(fleet),
  undoNormal: () => change("DELETE", "normal"),
  serviced: ({ device = route().device ?? "", start }, fleet) =>
    askForService(fleet, device, start ? Number(start) + DAY : Date.now() / 1000), // a finding knows only its day
  dismiss: ({ kind = "", device = "", start }, fleet) =>
    tell(fleet, { dismissed: [...fleet.knowledge.dismissed, { kind, device, start: start ? Number(start) : null }] }),
  side({ mode }, fleet) {
    const { id, name, resting } = currentMode(fleet, mode);
    const move = () => editMode(id, { resting: !resting });
    if (fleet.modes.some((other) => other.id !== id && other.resting === resting)) return move();
    const warning = resting
      ? `${name} is the only mode at rest. Without it, all the time counts as running hours, and there are no cycles.`
      : `${name} is the only running mode. Without it, there are no running hours, starts or cycles.`;
    ask(resting ? "Move to running" : "Move to rest", h("p", {}, warning), move, "Move it");
  },
  answer: ({ name }, fleet) => answerQuestion(fleet, name),
  skip: skipQuestion,
  shifts: (_, fleet) => askForShifts(fleet),
  nameProgramme: ({ programme = "" }, fleet) => askForProgramme(fleet, JSON.parse(programme)),
  async plotFormula() {
    const input = /** @type {HTMLInputElement} */ (document.querySelector("#plotted > input"));
    const formula = input.value.trim();
    if (!formula) return;
    await change("GET", "readings", undefined, { id: route().device, from: 1, to: 2, formula }); // which checks it
    input.value = "";
    go({ formula: [...linesOf(route().formula), formula].join("\n"), plot: [...tickedChannels(), formula].join("\n") });
  },
  renameDevice(_, fleet) {
    const id = route().device;
    const fields = [
      field("Its name", { name: "device", value: id, required: true, maxlength: 100 }),
      field("Its group; a new name makes a new one", {
        name: "group",
        value: fleet.group,
        required: true,
        maxlength: 100,
      }),
      h("p.muted", {}, "If that machine is there already, it gets this one's recordings."),
    ];
    ask("Rename or move", fields, async (form) => {
      const [device, group] = ["device", "group"].map((name) => String(form.get(name)).trim());
      await change("PUT", "device/name", { device, group }, { id });
      go({ device, group });
    });
  },
  retire: ({ retired }) => change("PUT", "device/retired", { retired: retired === "true" }, { id: route().device }),
  async simulated() {
    await data.change("POST", "recordings/simulated", { group: SIMULATED_GROUP });
    goToGroup(SIMULATED_GROUP);
  },
  knowledge: (_, fleet) => askForKnowledge(fleet),
  renamed: ({ device }, fleet) => askForOldNames(fleet, device),
  roles: (_, fleet) => askForChannels(fleet),
  energy: (_, fleet) => askForEnergy(fleet),
  channels() {
    choices.showsEveryChannel = !choices.showsEveryChannel;
  },
  page: ({ by }) => go({ offset: Math.max(0, Number(route().offset ?? 0) + Number(by)) || "" }),
  dates: (_, __, { time }) => askForDates(time),
  move({ move = "", start, end }, _, { time }) {
    // A second click must go on from the first, even before the host has answered that.
    const { from = time.start, to = time.end } = route();
    const [first, last] = moved({ start: Number(start ?? from), end: Number(end ?? to) }, move);
    if (start) go({ rows: `${Math.max(0, first)}\n${Math.max(1, last)}` });
    else showTime(first, last);
  },
  acknowledge({ incident, note }) {
    const input = h("input", {
      name: "note",
      value: note,
      maxlength: 1000,
      placeholder: "A note, if you like",
      "aria-label": "Note",
    });
    ask("Acknowledge this incident", input, (form) =>
      change("PATCH", `incidents/${incident}`, { acknowledged: true, note: form.get("note") }),
    );
  },
  notNormal: ({ alarm }) => change("PATCH", `alarms/${alarm}`, { normal: false }),
  normal({ incident }) {
    const text = h(
      "p",
      {},
      "The same readings will raise no alarm again, on any machine of the group. You can undo it.",
    );
    ask("Call this normal", text, () => change("PATCH", `incidents/${incident}`, { normal: true }), "It is normal");
  },
  shelve() {
    const lengths = Object.entries(SHELVES).map(([text, value]) => h("option", { value }, text));
    const fields = [
      h("p", {}, "Its alarms are still listed, but nobody is told."),
      h("select", { name: "seconds", "aria-label": "For" }, lengths),
    ];
    ask("Shelve this machine", fields, (form) => shelve(Number(form.get("seconds"))), "Shelve");
  },
  unshelve: () => shelve(0),
  alarmSettings: (_, fleet) => askForAlarmSettings(fleet),
  async testNotices() {
    const results = Object.entries(/** @type {object} */ (await change("POST", "notices/test")));
    const lines = results.map(([name, isSent]) =>
      h(isSent ? "p.calm" : "p.concern", {}, `The ${name} ${isSent ? "took it" : "failed; the host's log says why"}.`),
    );
    ask("The test notice", lines, () => {}, "Close");
  },
  takeOver() {
    const options = [
      h("option", { value: "theirs" }, "Keep the names and accepted modes that the gateways have"),
      h("option", { value: "ours" }, "Replace them with this host's"),
    ];
    const fields = [
      h("p", {}, "If the other host is still running, it then stops sending to this group."),
      h("select", { name: "keep", "aria-label": "Keep" }, options),
    ];
    ask("Take this group over", fields, (form) => change("POST", "takeover", { keep: form.get("keep") }), "Take over");
  },
  upload: () => byId("files").click(),
  removePart({ part, name }) {
    const text = h(
      "p",
      {},
      `${name} leaves the history of ${route().device}, with its hours and alarms. This is for good.`,
    );
    ask(
      "Remove this part",
      text,
      () => change("DELETE", "recordings", undefined, { id: route().device, part }),
      "Remove",
    );
  },
  async forget() {
    const id = route().device;
    /** @type {DeviceDetail} */
    const { parts } = await change("GET", "device", undefined, { id });
    const others = [...new Set(parts.flatMap((part) => part.shared_with))];
    const fields = [
      h(
        "p",
        {},
        `The host deletes the history of ${id}. A gateway keeps its readings and what it has learned, so if ${id} sends readings again, it comes back without its hours.`,
      ),
      others.length > 0 && [
        h("p", {}, `Its rows were uploaded in one file with those of ${others.join(", ")}. The host keeps that file.`),
        checkbox("shared", "true", false, "Delete the file too, with the others' hours that come from it"),
      ],
    ];
    /** @param {FormData} form */
    async function forget(form) {
      await change("DELETE", "device", undefined, { id, shared: form.get("shared") });
      go({ device: "" });
      tellProblem(`${id} is forgotten.`);
    }
    ask("Forget this machine", fields, forget, "Forget");
  },
  async forgetGroup(_, { group }) {
    if (!confirm(`Forget the group ${group}, with its machines, its modes and its history?`)) return;
    await change("DELETE", "fleet");
    goToGroup();
    return `The group ${group} is forgotten.`;
  },
};

/** @param {number} seconds */
const shelve = (seconds) => change("PUT", "device/shelf", { seconds }, { id: route().device });

/**
 * Runs an action, and shows its error or the sentence that it returns.
 * @param {() => unknown} action
 */
async function attempt(action) {
  try {
    const answer = await action();
    tellProblem(typeof answer === "string" ? answer : "");
  } catch (error) {
    choices.level = undefined;
    tellProblem(`That did not work: ${error instanceof Error ? error.message : error}`);
  }
  announceChange();
}

/** @param {MouseEvent} click */
export function act({ target }) {
  const button = target instanceof Element && target.closest("[data-act]");
  const { context } = shown;
  if (target === byId("problem") || (target instanceof Element && target.closest("a"))) tellProblem("");
  if (button instanceof HTMLElement && context)
    attempt(() => ACTIONS[button.dataset.act ?? ""](button.dataset, context.fleet, context));
}
