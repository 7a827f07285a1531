// Recordings that are dropped on the page, or chosen: first a preview of what is read, and then a group of them.
import { data } from "./data.js";
import { ask } from "./dialog.js";
import { control, fill, h } from "./dom.js";
import { counted } from "./format.js";
import { timeQuery } from "./range.js";
import { goToGroup, route } from "./route.js";
import { shown } from "./state.js";

const DATE_ORDERS = [
  ["", "Tell from the file"],
  ["day-first", "Day first"],
  ["month-first", "Month first"],
];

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

/** @param {File[]} files */
function askToAdd(files) {
  if (!files.length) return;
  const group = shown.fleet?.totals.devices ? shown.fleet.group : "recordings";
  const preview = h("pre.preview", { tabindex: 0 });
  const warnings = h("div", { role: "status" });
  const fields = h(
    ".fields",
    {},
    h(
      "label",
      {},
      "Group; a new name makes a new one",
      h("input", { name: "group", value: group, required: true, maxlength: 100 }),
    ),
    h(
      "label",
      {},
      "Machine; if empty, each file's name",
      h("input", { name: "device", value: route().device, maxlength: 100 }),
    ),
    h("label", {}, "Time zone of times that name none", h("input", { name: "timezone", value: timeQuery().timezone })),
    h(
      "label",
      {},
      "Dates",
      h(
        "select",
        { name: "date_order" },
        DATE_ORDERS.map(([value, text]) => h("option", { value }, text)),
      ),
    ),
    h("label", {}, "Rows a window, for a raw waveform", h("input", { name: "window", type: "number", min: 1 })),
  );

  /**
   * @param {File} file
   * @param {FormData} form
   * @param {boolean} isPreview
   */
  const send = (file, form, isPreview) =>
    data.upload(file, { ...Object.fromEntries(form), name: file.name, preview: isPreview });

  /** @param {FormData} form */
  async function add(form) {
    for (const file of files) {
      fill(preview, `Learning ${file.name}…`);
      await send(file, form, false);
    }
    goToGroup(String(form.get("group")));
  }

  const form = ask(`Add ${counted(files.length, "recording")}`, [fields, warnings, preview], add, "Add");
  let latestPreview = 0;

  // Nothing can be added until each file has said what it would do, such as replace another.
  async function showPreview() {
    latestPreview += 1;
    const thisPreview = latestPreview;
    const button = /** @type {HTMLButtonElement} */ (form.querySelector("button.primary"));
    const texts = [];
    const lines = [];
    button.disabled = true;
    for (const file of files) {
      fill(preview, `Reading ${file.name}…`);
      const answer = await send(file, new FormData(form), true).catch((error) => ({
        text: error.message,
        warnings: [],
      }));
      if (thisPreview !== latestPreview) return;
      texts.push(`${file.name}\n${answer.text}`);
      lines.push(...(answer.warnings ?? []).map((text) => h("p.concern", {}, `${file.name}: ${text}`)));
    }
    fill(preview, texts.join("\n\n"));
    fill(warnings, lines);
    button.disabled = false;
  }
  fields.addEventListener("change", showPreview);
  showPreview();
}
