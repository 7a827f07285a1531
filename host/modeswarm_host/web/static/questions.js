// Asks what a machine was doing in the stretch whose answer would teach the most.
import { placeOn } from "./chart.js";
import { nameOf } from "./colours.js";
import { h } from "./dom.js";
import { counted, hours, stretch } from "./format.js";
import { firstChannels, readingsChart } from "./readings.js";
import { announceChange } from "./state.js";
import { askForExample, teach } from "./teaching.js";

const KEPT_MS = 600_000; // a question must not change while the user thinks about it
const AROUND = 6; // times its own length, that the plot shows on each side of a stretch

/** @type {Set<string>} */
const skipped = new Set();
/** @type {{key?: string, example?: Example, axis: Axis, outcome: string, group?: string, isAnswering?: boolean}} */
const asked = { axis: "dates", outcome: "" };

/** @param {Context} context */
export async function questionCard({ fleet, extent, ask }) {
  if (!fleet.count) return null;
  if (asked.group !== fleet.group) Object.assign(asked, { group: fleet.group, outcome: "" });
  const heading = h("h2", {}, "Teach it by answering");
  const outcome = h("p.calm", { role: "status", hidden: !asked.outcome }, asked.outcome);
  if (fleet.pending || asked.isAnswering)
    return [heading, outcome, h("p.muted", {}, "The next question is being chosen.")];
  /** @type {{questions: Question[], settled: boolean}} */
  const { questions, settled } = await ask("questions", {}, KEPT_MS);
  const question = questions.find(({ device, at }) => !skipped.has(`${fleet.group} ${device} ${at}`));
  if (!question) return questions.length > 0 && [heading, outcome, h("p.muted", {}, "There are no further questions.")];

  const { device, start, end, at, mode } = question;
  const margin = AROUND * Math.max(end - start, start > 1e8 ? 60 : 10);
  /** @type {Readings} */
  const readings = await ask(
    "readings",
    {
      id: device,
      from: Math.max(0, start - margin),
      to: extent.axis ? Math.max(end + 1, Math.min(end + margin, extent.end)) : end + margin,
    },
    KEPT_MS,
  );
  const [key, { axis }] = [`${fleet.group} ${device} ${at}`, readings];
  const example = (key === asked.key && asked.example) || { device, mode: "", start, end };
  Object.assign(asked, { key, example, axis });
  const shapes = [example.start, example.end].map((time) => {
    const x = placeOn(axis)(time);
    return { type: "line", x0: x, x1: x, yref: "paper", y0: -0.02, y1: 1.02, line: { color: "--alarm", width: 4 } };
  });
  /** @param {number[]} ends */
  const lines = (ends) => Object.assign(example, { start: Math.min(...ends), end: Math.max(...ends) });
  const names = new Set([
    ...fleet.knowledge.examples.map((each) => each.mode),
    ...fleet.modes.map((each) => each.name),
  ]);
  return [
    heading,
    outcome,
    h(
      "p",
      {},
      h("b", {}, `What was ${device} doing between the red lines? `),
      h("span.muted", {}, `${stretch(example, axis)}. The guess is “${nameOf(fleet, mode)}”. You can drag the lines.`),
    ),
    readingsChart(fleet, readings, firstChannels(fleet).slice(0, 3), { layout: { shapes } }, { lines }),
    h(
      ".row",
      {},
      [...names].map((name) => h("button", { "data-act": "answer", "data-name": name }, name)),
      h("button", { "data-act": "answer" }, "Something else…"),
      h("button.quiet", { "data-act": "skip" }, "Don't know"),
    ),
    h(
      settled ? "p.calm" : "p.muted",
      {},
      `${counted(fleet.knowledge.examples.length, "answer")} so far. `,
      settled ? "Further answers would change little." : "About ten are enough for most machines.",
    ),
  ];
}

export const skipQuestion = () => void skipped.add(asked.key ?? "");

/**
 * @param {Fleet} fleet
 * @param {string} [name] without it, the user types one
 */
export async function answerQuestion(fleet, name) {
  const { example, axis } = asked;
  /** @param {Trial} trial */
  function tell({ moved_seconds, sentences }) {
    const waiting = sentences.filter((text) => text.startsWith("The mark"));
    asked.outcome = [`That answer moved ${hours(moved_seconds, axis)} to another mode.`, ...waiting].join(" ");
  }
  if (!example || asked.isAnswering) return;
  if (!name) return askForExample(fleet, example, axis, tell);
  asked.isAnswering = true;
  announceChange();
  try {
    tell(await teach(fleet, [...fleet.knowledge.examples, { ...example, mode: name }]));
  } finally {
    asked.isAnswering = false;
  }
}
