// Recordings that are dropped on the page, or chosen: first what is read of each, with every guess open to change.
import { smallPlot } from "./chart.js";
import { data } from "./data.js";
import { ask, checkbox, field, fieldset } from "./dialog.js";
import { byId, control, fill, h } from "./dom.js";
import { counted, stretch, withRole } from "./format.js";
import { goToGroup, route } from "./route.js";
import { shown } from "./state.js";
import { LABELS, withoutFlags } from "./words.js";
import { inZone } from "./zone.js";

const PLOTTED_FILES = 3;
const TYPING_MS = 500;
const EMPTY_WORDS = /^(.|data|export|logs?|logger|readings|recordings?|copy|final|new)$/i; // of a file's name

export function listenForRecordings() {
  const chooser = control("files");
  chooser.addEventListener("change", () => {
    askToAdd([...(chooser.files ?? [])]);
    chooser.value = "";
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    askToAdd([...(event.dataTransfer?.files ?? [])]);
  });
}

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string>} others by value
 */
function choice(label, name, others) {
  const options = Object.entries({ "": "Tell from the file", ...others });
  return h(
    "label",
    {},
    label,
    h(
      "select",
      { name },
      options.map(([value, text]) => h("option", { value }, text)),
    ),
  );
}

/** @param {string} list the id of the file's columns */
const guessFields = (list) => [
  field("This file's own time zone", { name: "timezone" }),
  choice(LABELS["date-order"], "date_order", {
    "day-first": "Day first",
    "month-first": "Month first",
    "year-first": "Year first",
  }),
  field(LABELS.time, { name: "time", list }),
  field(LABELS["device-by"], { name: "device_by", list }),
  choice(LABELS.decimal, "decimal", { ".": "Point", ",": "Comma" }),
  field(LABELS.missing, { name: "missing", placeholder: "-200 -9999" }),
  choice(LABELS["on-change"], "on_change", { true: "Holds the last reading", false: "Is unknown time" }),
  choice(LABELS["keep-frozen"], "keep_frozen", { true: "Are real" }),
  choice(LABELS["keep-codes"], "keep_codes", { true: "Are real" }),
  field("Another name for a column", { name: "rename", placeholder: "value = flow" }),
  field("A further channel", { name: "derived", placeholder: "lift = supply - return" }),
  field(LABELS.sheet, { name: "sheet" }),
  field(LABELS.window, { name: "window", type: "number", min: 1 }),
];

/**
 * @param {Preview} preview
 * @param {string} zone
 * @param {boolean} hasPlot
 */
function account({ rows, start, end, devices, roles, balance, warnings, notices, plot }, zone, hasPlot) {
  const facts = [
    counted(rows, "row"),
    start && end && inZone(zone, () => stretch({ start, end }, "dates")),
    devices.length > 0 && counted(devices.length, "machine"),
  ];
  return [
    h("p", {}, facts.filter(Boolean).join(", ")),
    warnings.map((text) => h("p.concern", {}, withoutFlags(text))),
    h("p", {}, roles.map(withRole).join(", ")),
    [...balance, ...notices].map((text) => h("p.muted", {}, withoutFlags(text))),
    hasPlot &&
      h(
        ".pairs",
        {},
        Object.entries(plot).map(([name, y]) => smallPlot(name, { y })),
      ),
  ];
}

/**
 * Returns a name for a group of like files: the words that their names share, or else their first channels.
 * @param {Entry[]} alike
 * @param {string[]} taken
 */
function groupName(alike, taken) {
  const [first, ...others] = alike.map(({ file }) => file.name.replace(/(\.[a-z]\w*)+$/i, "").split(/\P{L}+/u));
  const shared = first.filter((word) => word && !EMPTY_WORDS.test(word) && others.every((own) => own.includes(word)));
  const base = (shared.join(" ") || alike[0].used.slice(0, 2).join(" and ")).slice(0, 60);
  let name = base;
  for (let number = 2; taken.includes(name); number += 1) name = `${base} ${number}`;
  return name;
}

/** Returns the names of the groups that the host has. */
const knownGroups = () => shown.context?.fleet.groups ?? [];

/**
 * Where the files go to several groups, names each new one after all its files, unless the user has named it.
 * @param {Entry[]} entries
 */
function nameNewGroups(entries) {
  const groupOf = (/** @type {Entry} */ entry) => entry.input("group").value;
  const groups = [...new Set(entries.map(groupOf))].map((name) => entries.filter((each) => groupOf(each) === name));
  for (const own of groups.length > 1 ? groups : []) {
    const alike = own.filter((each) => own.find(({ used }) => used.length)?.isLike(each));
    const isSettled = knownGroups().includes(groupOf(own[0])) || own.some((each) => each.typed.has("group"));
    if (isSettled || !alike.length) continue;
    const name = groupName(alike, [...knownGroups(), ...entries.filter((each) => !own.includes(each)).map(groupOf)]);
    for (const entry of own) entry.input("group").value = name;
  }
}

/**
 * Offers the weather as context for the machines of the list, or else for those that its group has.
 * @param {Entry[]} entries
 */
function placeContext(entries) {
  const groups = entries.filter(({ used }) => used.length).map((entry) => entry.input("group").value);
  for (const entry of entries.filter((each) => each.mayBeContext && !each.typed.has("context"))) {
    const group = entry.input("group");
    if (groups.length && !groups.includes(group.value) && !entry.typed.has("group")) group.value = groups[0];
    entry.input("context").checked = [...groups, ...knownGroups()].includes(group.value);
  }
}

/** Holds one file of the list, with its own fields. */
class Entry {
  result = h(".fields", {});
  channels = h(".row", {});
  isStale = true; // its preview is not of its present fields
  isAdded = false;
  mayBeContext = false;
  /** @type {Set<string>} the fields that the user has changed, for which nothing is offered any more */
  typed = new Set(route().device ? ["device", "group"] : []);
  /** @type {string[]} */
  used = [];
  tags = ""; // its channels without their numbers, by which like machines may differ

  /**
   * @param {File} file
   * @param {number} number
   * @param {string} group
   */
  constructor(file, number, group) {
    this.file = file;
    this.hasPlot = number < PLOTTED_FILES;
    this.columns = h("datalist", { id: `columns-${number}` });
    this.remove = h(
      "button.quiet.push",
      { type: "button", "aria-label": `Take ${file.name} off the list` },
      "Take off",
    );
    this.share = h("button", { type: "button" }, "Read all the files this way");
    this.guesses = h(".pairs", {}, guessFields(this.columns.id));
    const place = [
      field("Group; a new name makes a new one", { name: "group", value: group, required: true, maxlength: 100 }),
      field("Machine; if empty, the file's name", { name: "device", value: route().device, maxlength: 100 }),
    ];
    this.details = h(
      "details",
      {},
      h("summary", {}, "Change how it is read"),
      this.guesses,
      fieldset(LABELS.channel, this.channels),
      h(".row", {}, this.share),
      this.columns,
    );
    this.element = h(
      "li.fields",
      {},
      h(".row", {}, h("b", {}, file.name), this.remove),
      h(".pairs", {}, place),
      this.result,
      checkbox("context", "true", false, "It is no machine, but context for all of them, such as the weather"),
      this.details,
    );
  }

  /** @param {string} name */
  input = (name) => /** @type {HTMLInputElement} */ (this.element.querySelector(`[name=${name}]`));

  /** @param {Entry} other */
  isLike = ({ used, tags }) =>
    (tags !== "" && tags === this.tags) ||
    2 * used.filter((name) => this.used.includes(name)).length > Math.max(used.length, this.used.length);

  /** @param {string} zone of the files that have none of their own */
  query(zone) {
    /** @param {string} name */
    const text = (name) => this.input(name).value.trim() || undefined;
    const [name, ...formula] = text("derived")?.split("=") ?? [];
    const [oldName, newName] = text("rename")?.split("=") ?? [];
    const ticked = [...this.channels.querySelectorAll("input")].filter((box) => box.checked);
    const options = {
      rename: newName?.trim() ? { [oldName.trim()]: newName.trim() } : undefined,
      keep_codes: text("keep_codes") && true,
      time: text("time") && [text("time")],
      device_by: text("device_by"),
      decimal: text("decimal"),
      missing: text("missing")
        ?.split(/[\s;]+|, /)
        .map(Number),
      on_change: text("on_change") && text("on_change") === "true",
      keep_frozen: text("keep_frozen") && true,
      derived: name && { [name.trim()]: formula.join("=") || name },
      sheet: text("sheet"),
      channels: this.typed.has("channel") ? ticked.map((box) => box.value) : undefined,
    };
    return {
      ...Object.fromEntries(["group", "device", "date_order", "window"].map((each) => [each, text(each)])),
      name: this.file.name,
      timezone: text("timezone") ?? zone,
      context: this.input("context").checked,
      options: JSON.stringify(options),
    };
  }

  /**
   * Fills in the group and the machine that the file fits. Returns whether that changed anything.
   * @param {Preview} preview
   * @param {Entry[]} earlier files of the list
   */
  offerPlace({ channels, roles, fitting_group, fitting_device, may_be_context, is_of_another_kind }, earlier) {
    this.mayBeContext = may_be_context;
    if (may_be_context) return false;
    this.used = channels;
    this.tags = roles
      .map(({ name }) => name.replace(/\d+/g, "#"))
      .sort()
      .join();
    const own = this.input("group").value;
    const isTaken =
      is_of_another_kind || earlier.some((other) => other.used.length && other.input("group").value === own);
    const alike = earlier.find(this.isLike)?.input("group").value;
    const taken = [...knownGroups(), ...earlier.map((other) => other.input("group").value)];
    const group = fitting_group || alike || (isTaken ? groupName([this], taken) : own);
    const offers = Object.entries({ group, device: group === own && fitting_device }).filter(
      ([name, value]) => value && !this.typed.has(name) && this.input(name).value !== value,
    );
    for (const [name, value] of offers) this.input(name).value = String(value);
    return offers.length > 0;
  }

  /** @param {Preview} preview */
  offerColumns({ channels: used, ignored, guesses }) {
    fill(
      this.columns,
      [...used, ...Object.keys(ignored)].map((value) => h("option", { value })),
    );
    this.input("time").placeholder = guesses.time.join(" + ") || "none";
    if (this.typed.has("channel")) return;
    const others = Object.entries(ignored).filter(([name]) => !guesses.time.includes(name));
    this.channels.replaceChildren(
      ...used.map((name) => checkbox("channel", name, true, name)),
      ...others.map(([name, why]) => checkbox("channel", name, false, `${name} (${why})`)),
    );
  }

  /**
   * @param {string} zone
   * @param {Entry[]} earlier
   * @param {AbortSignal} signal
   */
  async preview(zone, earlier, signal) {
    fill(this.result, "Reading…");
    try {
      for (let tries = 3; tries > 0; tries -= 1) {
        const query = this.query(zone);
        const preview = await data.change("POST", "recordings", { ...query, preview: true }, this.file, signal);
        fill(this.result, account(preview, query.timezone || "UTC", this.hasPlot));
        this.offerColumns(preview);
        if (query.context || !this.offerPlace(preview, earlier)) break;
      }
    } catch (error) {
      if (signal.aborted) return;
      fill(this.result, h("p.concern", {}, error instanceof Error && withoutFlags(error.message)));
      this.details.setAttribute("open", "");
    }
    this.isStale = false;
  }
}

/** @param {File[]} files */
function askToAdd(files) {
  if (!files.length) return;
  const fleet = shown.context?.fleet;
  let entries = files.map((file, n) => new Entry(file, n, fleet?.totals.devices ? fleet.group : "recordings"));
  const value = fleet?.knowledge.timezone || Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zoneField = field(LABELS.timezone, { value });
  const zone = () => zoneField.querySelector("input")?.value.trim() ?? "";
  let previews = new AbortController();

  /**
   * Adds the files. One that fails says why, and the others go on.
   * @param {FormData} _
   * @param {AbortSignal} cancelled
   */
  async function add(_, cancelled) {
    const isContext = (/** @type {Entry} */ entry) => Number(entry.input("context").checked);
    for (const entry of entries.toSorted((a, b) => isContext(a) - isContext(b))) {
      if (entry.isAdded || cancelled.aborted) continue;
      fill(entry.result, "Learning…");
      try {
        await data.change("POST", "recordings", entry.query(zone()), entry.file, cancelled);
        entry.isAdded = true;
        fill(entry.result, h("p.calm", {}, "Added."));
      } catch (error) {
        fill(entry.result, h("p.concern", {}, error instanceof Error && withoutFlags(error.message)));
      }
    }
    const added = entries.filter((entry) => entry.isAdded);
    if (added.length) goToGroup(added[0].input("group").value.trim());
    if (added.length < entries.length)
      throw new Error(`${added.length} of ${counted(entries.length, "file")} added. Each of the others says why not.`);
  }
  const list = h(
    "ul.files",
    { tabindex: 0 },
    entries.map((entry) => entry.element),
  );
  const form = ask("Add recordings", [zoneField, list], add, "Add");
  form.classList.add("wide");

  /**
   * Previews these files. Nothing can be added until each has said what it would do, such as replace another.
   * @param {Entry[]} changed
   */
  async function showPreviews(changed, delay = TYPING_MS) {
    for (const entry of changed) entry.isStale = true;
    previews.abort();
    previews = new AbortController();
    const [{ signal }, button] = [previews, /** @type {HTMLButtonElement} */ (form.querySelector("button.primary"))];
    button.disabled = true;
    await new Promise((resolve) => setTimeout(resolve, delay));
    for (const [n, entry] of entries.entries()) {
      if (entry.isStale && !entry.isAdded && !signal.aborted) await entry.preview(zone(), entries.slice(0, n), signal);
    }
    if (signal.aborted) return;
    nameNewGroups(entries.filter((entry) => !entry.mayBeContext));
    placeContext(entries);
    button.disabled = !entries.length;
  }

  for (const entry of entries) {
    // Not on "change": that comes only with the click on Add, which would then be lost.
    entry.element.addEventListener("input", ({ target }) => {
      const { name } = /** @type {HTMLInputElement} */ (target);
      entry.typed.add(name);
      showPreviews(name === "group" ? entries.slice(entries.indexOf(entry)) : [entry]);
    });
    entry.remove.addEventListener("click", () => {
      entries = entries.filter((other) => other !== entry);
      entry.element.remove();
      showPreviews([], 0);
    });
    entry.share.toggleAttribute("hidden", files.length < 2);
    entry.share.addEventListener("click", () => {
      for (const { name, value } of /** @type {NodeListOf<HTMLInputElement>} */ (
        entry.guesses.querySelectorAll("[name]")
      )) {
        for (const other of entries) other.input(name).value = value;
      }
      showPreviews(entries, 0);
    });
  }
  zoneField.addEventListener("input", () => showPreviews(entries));
  byId("dialog").addEventListener("close", () => previews.abort(), { once: true });
  showPreviews(entries, 0);
}
