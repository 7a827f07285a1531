// The sections of the page, by the id of their element. One that has nothing to draw is hidden.
import { incidentsCard } from "./alarms.js";
import { attentionCard, countCard, emptyCard, eventsCard, pendingNote } from "./cards.js";
import { cyclesCard } from "./cycles.js";
import { devicePage, machinesCard } from "./devices.js";
import { editsCard } from "./edits.js";
import { findingsCard } from "./findings.js";
import { cover, exportLinks, groupPicker, tabs, tasks } from "./frame.js";
import { hoursCards } from "./hours.js";
import { mapCard } from "./map.js";
import { modeCards } from "./modes.js";
import { questionCard } from "./questions.js";
import { choiceBar } from "./range.js";
import { readingsCard } from "./readings.js";
import { settingsCard } from "./settings.js";
import { timelineCard } from "./timeline.js";
import { trendCard } from "./trend.js";

const LIVE = ["overview", "hours", "alarms", "modes", "settings", "device"];

/** @type {Record<string, {views: string[], draw: (context: Context) => Child | Promise<Child>}>} */
export const SECTIONS = {
  groups: { views: [...LIVE, "empty"], draw: groupPicker },
  views: { views: LIVE, draw: tabs },
  tasks: { views: LIVE, draw: tasks },
  pending: { views: LIVE, draw: pendingNote },
  empty: { views: ["empty"], draw: emptyCard },
  cover: { views: ["report"], draw: cover },
  device: { views: ["device"], draw: devicePage },
  attention: { views: ["empty", "overview", "report"], draw: attentionCard },
  findings: { views: ["overview", "device", "report"], draw: findingsCard },
  choice: { views: ["overview", "hours", "alarms", "device", "report"], draw: choiceBar },
  readings: { views: ["device"], draw: readingsCard },
  devices: { views: ["overview", "device", "report"], draw: machinesCard },
  timeline: { views: ["overview", "hours", "device", "report"], draw: timelineCard },
  alarms: { views: ["alarms", "device", "report"], draw: incidentsCard },
  hours: { views: ["hours", "device", "report"], draw: hoursCards },
  cycles: { views: ["hours", "device", "report"], draw: cyclesCard },
  trend: { views: ["device", "report"], draw: trendCard },
  count: { views: ["modes", "report"], draw: countCard },
  modes: { views: ["modes", "report"], draw: modeCards },
  question: { views: ["modes"], draw: questionCard },
  map: { views: ["modes", "device", "report"], draw: mapCard },
  settings: { views: ["settings"], draw: settingsCard },
  edits: { views: ["modes", "settings", "device"], draw: editsCard },
  events: { views: ["modes"], draw: eventsCard },
  exports: { views: [...LIVE, "empty"], draw: exportLinks },
};
