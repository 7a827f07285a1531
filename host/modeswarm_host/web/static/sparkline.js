// A small plot with no library, for what must stand alone: a report, and the preview of a file.
import { h } from "./dom.js";

const SIZE = { width: 400, height: 60 };

/**
 * @param {string} caption
 * @param {(number | null)[][]} lines the first is drawn strongest, and the caption gives its range
 */
export function sparkline(caption, lines) {
  const values = lines.flat().filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const paths = lines.map((line, n) => {
    const points = line.flatMap((value, x) =>
      value == null
        ? []
        : `${((SIZE.width * x) / (line.length - 1 || 1)).toFixed(1)} ${(2 + ((SIZE.height - 4) * (high - value)) / (high - low || 1)).toFixed(1)}`,
    );
    return points.length > 0 && h("path", { d: `M${points.join("L")}`, opacity: n ? 0.35 : 1 });
  });
  const drawing = {
    viewBox: `0 0 ${SIZE.width} ${SIZE.height}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": caption,
  };
  const own = lines[0].filter((value) => value != null);
  const range = [Math.min(...own), Math.max(...own)].map((value) => Number(value.toPrecision(4))).join(" to ");
  return (
    own.length > 0 && h("figure.spark", {}, h("svg", drawing, paths), h("figcaption.muted", {}, `${caption}: ${range}`))
  );
}
