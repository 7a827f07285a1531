// The host's advice names the flags of commands. On the page, those are fields of a form.

/** @type {Record<string, string>} */
export const LABELS = {
  timezone: "Time zone of the logger's clock",
  "date-order": "Dates",
  time: "The column with the time",
  "device-by": "The column that names the machine",
  decimal: "Decimal mark",
  missing: "Codes for no value",
  "on-change": "What a gap in the log means",
  "no-on-change": "What a gap in the log means",
  "keep-frozen": "Readings that seem frozen",
  "keep-codes": "Values such as -9999",
  sheet: "Sheet of a workbook",
  window: "Rows a window, for a raw waveform",
  channel: "Channels",
  drop: "Channels",
  role: "Channels…",
  meter: "Channels…",
  energy: "Energy…",
};
const FLAG = /(give )?(?<![^\s(])--([a-z][a-z-]+)/g;

/**
 * Returns the text with each flag's field in its place. Advice for which there is no field is left out.
 * @param {string} text
 */
export const withoutFlags = (text) =>
  text
    .replace(" or --gap", "")
    .replace(FLAG, (whole, verb, flag) => (LABELS[flag] ? `${verb ? "set " : ""}“${LABELS[flag]}”` : whole))
    .split("; ")
    .filter((clause, n) => !n || clause.search(FLAG) < 0)
    .join("; ");
