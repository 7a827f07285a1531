// What each button does. A button names its action in `data-act`, and gives it its other data attributes.
import { askForChannels } from "./channels.js";
import { findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { ask, checkbox } from "./dialog.js";
import { byId, h } from "./dom.js";
import { editsOf } from "./edits.js";
import {
  askForAlarmSettings,
  askForCycles,
  askForEnergy,
  askForKnowledge,
  askForNormal,
  askForOldNames,
  askForPlant,
  askForService,
  askToMerge,
} from "./knowledge.js";
import { askForDates, moveTime } from "./range.js";
import { go, goToGroup, route } from "./route.js";
import { announceChange, choices, shown, tellProblem } from "./state.js";
import { askForRule, askToSplit } from "./teaching.js";
import { visibleTime } from "./timeline.js";

const SIMULATED_GROUP = "simulated pumps";
const SHELVES = { "1 hour": 3600, "8 hours": 8 * 3600, "1 day": 86_400, "1 week": 7 * 86_400 };
/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {object} [query]
 */
const change = (method, path, body, query) => data.change(method, path, { group: shown.fleet?.group, ...query }, body);

/**
 * @param {number} id
 * @param {{name?: string, accepted?: boolean}} edit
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

/** @type {Record<string, (given: DOMStringMap, fleet: Fleet) => unknown>} */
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
    const field = h("input", { name: "name", value, maxlength: 60, autocomplete: "off", "aria-label": "Name" });
    ask("Name this mode", field, (form) => editMode(Number(mode), { name: String(form.get("name")) }));
  },
  merge: ({ mode }, fleet) => askToMerge(fleet, currentMode(fleet, mode)),
  split: ({ mode }, fleet) => askToSplit(fleet, currentMode(fleet, mode)),
  cut: ({ when = "" }, fleet) => askForRule(fleet, when),
  undo: async ({ edit }, fleet) => void (await editsOf(fleet)[Number(edit)].undo()),
  plant: (_, fleet) => askForPlant(fleet),
  cycles: ({ pause }, fleet) => askForCycles(fleet, Number(pause)),
  chooseNormal: (_, fleet) => askForNormal(fleet),
  serviced: (_, fleet) => askForService(fleet, route().device ?? ""),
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
  dates: () => shown.history && askForDates(shown.history),
  move: ({ move = "" }) => shown.history && moveTime(visibleTime(shown.history), move),
  acknowledge({ incident, note }) {
    const field = h("input", {
      name: "note",
      value: note,
      maxlength: 1000,
      placeholder: "A note, if you like",
      "aria-label": "Note",
    });
    ask("Acknowledge this incident", field, (form) =>
      change("PATCH", `incidents/${incident}`, { acknowledged: true, note: form.get("note") }),
    );
  },
  notNormal: ({ alarm }) => change("PATCH", `alarms/${alarm}`, { normal: false }),
  normal({ incident }) {
    const text = h(
      "p",
      {},
      "The baseline of the whole group learns this, so the same will raise no alarm again. You can undo it.",
    );
    ask("Call this normal", text, () => change("PATCH", `incidents/${incident}`, { normal: true }), "It is normal");
  },
  shelve() {
    const lengths = Object.entries(SHELVES).map(([text, value]) => h("option", { value }, text));
    const fields = [
      h("p", {}, "Its alarms are still listed, but nobody is told."),
      h("select", { name: "seconds", "aria-label": "For" }, lengths),
    ];
    ask("Shelve this device", fields, (form) => shelve(Number(form.get("seconds"))), "Shelve");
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
  forget() {
    const id = route().device;
    const others = [...new Set(shown.detail?.parts.flatMap((part) => part.shared_with))];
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
    ask("Forget this device", fields, forget, "Forget");
  },
  async forgetGroup(_, { group }) {
    if (!confirm(`Forget the group ${group}, with its devices, its modes and its history?`)) return;
    await change("DELETE", "fleet");
    goToGroup();
    return `The group ${group} is forgotten.`;
  },
};

/** @param {number} seconds */
const shelve = (seconds) => change("PUT", "device/shelf", { seconds }, { id: route().device });

/**
 * An action may return a sentence for the user.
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
  const { fleet } = shown;
  if (target === byId("problem") || (target instanceof Element && target.closest("a"))) tellProblem("");
  if (button instanceof HTMLElement && fleet) attempt(() => ACTIONS[button.dataset.act ?? ""](button.dataset, fleet));
}
