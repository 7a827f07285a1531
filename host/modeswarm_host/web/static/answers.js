// Keeps the host's answers by their question, so that a slow one is asked seldom and never twice at once.
import { data } from "./data.js";

const LEAST_MS = 4000; // for which an answer is kept
const PATIENCE = 10; // times as long as it took, if that is longer

/** @type {Map<string, {answer: Promise<any>, staleAt: number}>} */
const kept = new Map();

export const forgetAnswers = () => kept.clear();

/**
 * @param {string} path
 * @param {object} query
 * @param {unknown} version of the figures; an answer for another one is not used
 * @param {number} [keptMs]
 */
export function answerTo(path, query, version, keptMs = LEAST_MS) {
  const [key, began] = [JSON.stringify([path, query, version]), performance.now()];
  for (const [other, { staleAt }] of kept) if (staleAt < began) kept.delete(other);
  const entry = kept.get(key) ?? { answer: data.get(path, query), staleAt: Infinity };
  if (!kept.has(key)) {
    kept.set(key, entry);
    entry.answer.then(
      () => Object.assign(entry, { staleAt: began + Math.max(keptMs, PATIENCE * (performance.now() - began)) }),
      () => Object.assign(entry, { staleAt: 0 }),
    );
  }
  return entry.answer;
}
