// The group's settings, each with its present value and the form that changes it.
import { data } from "./data.js";
import { ask, checkbox, field, fieldset } from "./dialog.js";
import { h } from "./dom.js";
import { withRole } from "./format.js";
import { tell } from "./knowledge.js";

/** @param {Context} context */
export function settingsCard({ fleet }) {
  const { price, currency, shifts, rules, limits, sensitivity } = fleet.knowledge;
  const settings = [
    [
      "plant",
      "Time zone and price…",
      `${fleet.timezone}; ${price == null ? "no price" : `a kWh costs ${price} ${currency}`}`,
    ],
    ["shifts", "Shifts…", shifts.join("; ") || "There are none. With shifts, the hours are also given by shift."],
    ["roles", "Channels…", fleet.channels.map(withRole).join(", ")],
    ["energy", "Energy…", fleet.energy],
    ["knowledge", "Rules for modes…", rules.map(({ name }) => name).join(", ") || "There are none."],
    ["alarmSettings", "Limits and sensitivity…", [...limits, `sensitivity ${sensitivity}`].join("; ")],
    ["forgetGroup", "Forget this group", "This deletes its machines, its modes and its history from the host."],
  ];
  const rows = settings.map(([act, label, value]) => [h("button", { "data-act": act }, label), h("p", {}, value)]);
  return [h("h2", {}, `Settings of ${fleet.group}`), h(".settings", {}, rows)];
}

/** @param {Fleet} fleet */
export function askForPlant(fleet) {
  const { price, currency } = fleet.knowledge;
  const offer = h(
    "div",
    { hidden: true },
    checkbox(
      "again",
      "true",
      false,
      "Read the uploaded files again in this zone. Choose this if their times name no zone and are the plant's own. Otherwise their times are only converted, which moves hours between days and months.",
    ),
  );
  const fields = [
    field("The plant's time zone", { name: "timezone", value: fleet.timezone, list: "zones" }),
    h(
      "datalist",
      { id: "zones" },
      Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
    ),
    offer,
    field("The price of a kWh", { name: "price", type: "number", min: 0, step: "any", value: price }),
    field("Its currency", { name: "currency", value: currency, maxlength: 10, placeholder: "€" }),
  ];
  const form = ask("The plant", fields, async (given) => {
    const timezone = String(given.get("timezone")).trim();
    const price = given.get("price") ? Number(given.get("price")) : null;
    await tell(fleet, { timezone, price, currency: String(given.get("currency")) });
    if (given.has("again")) await data.change("PUT", "recordings/zone", { group: fleet.group });
  });
  form.addEventListener("input", () => {
    offer.toggleAttribute("hidden", !fleet.has_recordings || new FormData(form).get("timezone") === fleet.timezone);
  });
}

/** @param {Fleet} fleet */
export function askForShifts(fleet) {
  const inputs = [...fleet.knowledge.shifts, "", "", ""].map((value) =>
    h("input", { name: "shift", value, placeholder: "Early: Mon-Fri 06:00-14:00", "aria-label": "Shift" }),
  );
  ask("Shifts", fieldset("A shift may cross midnight. Empty one to remove it.", inputs), (form) => {
    const texts = form.getAll("shift").map((text) => String(text).trim());
    return tell(fleet, { shifts: texts.filter(Boolean) });
  });
}
