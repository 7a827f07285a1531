// Recordings that are dropped on the page, or chosen: first what is read of each, with every guess open to change.
import { data } from "./data.js";
import { ask, checkbox, field, fieldset } from "./dialog.js";
import { byId, control, fill, h } from "./dom.js";
import { counted, stretch, withRole } from "./format.js";
import { goToGroup, route } from "./route.js";
import { sparkline } from "./sparkline.js";
import { shown } from "./state.js";
import { inZone, zoneName } from "./zone.js";

const PLOTTED_FILES = 3;
const TYPING_MS = 500;
/** @type {Record<string, string>} the form's label for what a command's flag sets */
const LABELS = {
  timezone: "Time zone of times that name none",
  "date-order": "Dates",
  time: "The column with the time",
  "device-by": "The column that names the machine",
  decimal: "Decimal mark",
  missing: "Codes for no value",
  "on-change": "A silence",
  "no-on-change": "A silence",
  "keep-frozen": "Readings that seem frozen",
  "keep-codes": "Values such as -9999",
  sheet: "Sheet of a workbook",
  window: "Rows a window, for a raw waveform",
  channel: "Channels",
  drop: "Channels",
  role: "Channels…",
  meter: "Channels…",
};

/**
 * The reader's advice names flags, and here they are fields.
 * @param {string} text
 */
const withLabels = (text) =>
  text
    .replace(" or --gap", "")
    .replace(/(give )?--([a-z-]+)/g, (whole, verb, flag) =>
      LABELS[flag] ? `${verb ? "set " : ""}“${LABELS[flag]}”` : whole,
    );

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
const choice = (label, name, others) =>
  h(
    "label",
    {},
    label,
    h(
      "select",
      { name },
      Object.entries({ "": "Tell from the file", ...others }).map(([value, text]) => h("option", { value }, text)),
    ),
  );

function guessFields() {
  const timezone = shown.fleet?.knowledge.timezone || Intl.DateTimeFormat().resolvedOptions().timeZone;
  return [
    field(LABELS.timezone, { name: "timezone", value: timezone }),
    choice(LABELS["date-order"], "date_order", { "day-first": "Day first", "month-first": "Month first" }),
    field(LABELS.time, { name: "time", list: "columns" }),
    field(LABELS["device-by"], { name: "device_by", list: "columns" }),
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
}

/**
 * @param {FormData} form
 * @param {boolean} hasPicked whether the user has changed the choice of channels
 */
function queryOf(form, hasPicked) {
  /** @param {string} name */
  const text = (name) => String(form.get(name) ?? "").trim() || undefined;
  const [name, ...formula] = text("derived")?.split("=") ?? [];
  const [oldName, newName] = text("rename")?.split("=") ?? [];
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
    channels: hasPicked ? form.getAll("channel") : undefined,
  };
  const plain = ["group", "device", "timezone", "date_order", "window", "context"].map((each) => [each, text(each)]);
  return { ...Object.fromEntries(plain), options: JSON.stringify(options) };
}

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
    warnings.map((text) => h("p.concern", {}, withLabels(text))),
    h("p", {}, roles.map(withRole).join(", ")),
    [...balance, ...notices].map((text) => h("p.muted", {}, withLabels(text))),
    hasPlot &&
      h(
        ".pairs",
        {},
        Object.entries(plot).map(([name, values]) => sparkline(name, [values])),
      ),
  ];
}

/** @param {File[]} files */
function askToAdd(files) {
  if (!files.length) return;
  const group = shown.fleet?.totals.devices ? shown.fleet.group : "recordings";
  const channels = h(".row", {});
  const columns = h("datalist", { id: "columns" });
  const guesses = h(
    "details",
    {},
    h("summary", {}, "Change how the files are read"),
    h(".pairs", {}, guessFields()),
    fieldset(LABELS.channel, channels),
    columns,
  );
  const fields = h(
    ".fields",
    {},
    h(
      ".pairs",
      {},
      field("Group; a new name makes a new one", { name: "group", value: group, required: true, maxlength: 100 }),
      field("Machine; if empty, each file's name", { name: "device", value: route().device, maxlength: 100 }),
    ),
    checkbox("context", "true", false, "It is no machine, but context for all of them, such as the weather"),
    guesses,
  );
  const results = files.map(() => h(".fields", {}));
  const list = h(
    "ul.files",
    { role: "status", tabindex: 0 },
    files.map((file, n) => h("li", {}, h("b", {}, file.name), results[n])),
  );
  /** @type {Set<File>} */
  const added = new Set();
  let hasPicked = false;
  let previews = new AbortController();

  /**
   * A file that fails says why, and the others go on.
   * @param {FormData} given
   * @param {AbortSignal} cancelled
   */
  async function add(given, cancelled) {
    for (const [n, file] of files.entries()) {
      if (added.has(file) || cancelled.aborted) continue;
      fill(results[n], "Learning…");
      await data.upload(file, { ...queryOf(given, hasPicked), name: file.name }, cancelled).then(
        () => added.add(file) && fill(results[n], h("p.calm", {}, "Added.")),
        (error) => fill(results[n], h("p.concern", {}, error.message)),
      );
    }
    if (added.size) goToGroup(String(given.get("group")));
    if (added.size < files.length)
      throw new Error(`${added.size} of ${counted(files.length, "file")} added. Each of the others says why not.`);
  }
  const form = ask(`Add ${counted(files.length, "recording")}`, [fields, list], add, "Add");
  form.classList.add("wide");

  /** @param {Preview} preview */
  function offerColumns({ channels: used, ignored, guesses: found }) {
    const names = [...used, ...Object.keys(ignored)];
    fill(
      columns,
      names.map((value) => h("option", { value })),
    );
    form.querySelector("[name=time]")?.setAttribute("placeholder", found.time.join(" + ") || "none");
    if (hasPicked) return;
    const others = Object.entries(ignored).filter(([name]) => !found.time.includes(name));
    channels.replaceChildren(
      ...used.map((name) => checkbox("channel", name, true, name)),
      ...others.map(([name, why]) => checkbox("channel", name, false, `${name} (${why})`)),
    );
  }

  // Nothing can be added until each file has said what it would do, such as replace another.
  async function showPreviews(delay = 0) {
    previews.abort();
    previews = new AbortController();
    const { signal } = previews;
    const button = /** @type {HTMLButtonElement} */ (form.querySelector("button.primary"));
    button.disabled = true;
    await new Promise((resolve) => setTimeout(resolve, delay));
    if (signal.aborted) return;
    for (const [n, file] of files.entries()) {
      if (added.has(file)) continue;
      fill(results[n], "Reading…");
      try {
        const query = { ...queryOf(new FormData(form), hasPicked), name: file.name, preview: true };
        const preview = await data.upload(file, query, signal);
        const zone = String(new FormData(form).get("timezone")).trim() || zoneName();
        fill(results[n], account(preview, zone, n < PLOTTED_FILES));
        if (!n) offerColumns(preview);
      } catch (error) {
        if (signal.aborted) return;
        fill(results[n], h("p.concern", {}, error instanceof Error && withLabels(error.message)));
        guesses.setAttribute("open", "");
      }
    }
    button.disabled = false;
  }
  // Not on "change": that comes only with the click on Add, which would then be lost.
  fields.addEventListener("input", ({ target }) => {
    hasPicked ||= target instanceof Node && channels.contains(target);
    showPreviews(TYPING_MS);
  });
  byId("dialog").addEventListener("close", () => previews.abort(), { once: true });
  showPreviews();
}
