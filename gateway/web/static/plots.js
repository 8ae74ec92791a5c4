// The plots of a campaign's report. The server words every amount, so that they read as the command prints them.

import { h } from "dom";
import { counted, number } from "words";

const LEAST_SHOWN = 2; // percent; a bar that stands for anything can be seen

const share = (value, most) => (value ? Math.max(LEAST_SHOWN, (100 * value) / most) : 0);

/** How many runs used an amount between each edge and the next. */
export function histogram(title, bars, edges) {
  const most = Math.max(...bars);
  const tips = bars.map((runs, index) => `${edges[index]} to ${edges[index + 1]}: ${counted(runs, "run")}`);
  const bar = (runs, index) => h("rect.running", { x: index + 0.06, width: 0.88, y: 100 - share(runs, most), height: share(runs, most) });
  const plot = h("svg", { viewBox: `0 0 ${bars.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${tips.join("; ")}` },
    [0, 100].map((level) => h("line", { x1: 0, x2: bars.length, y1: level, y2: level })), bars.map(bar));
  return h("figure",
    h("div.scale", h("span", number(most)), h("span", "runs"), h("span", "0")),
    h("div.plot", plot, tips.map((tip) => h("span", { title: tip }))),
    h("div.axis", h("span", edges[0]), bars.length % 2 === 0 && h("span", edges[bars.length / 2]), h("span", edges.at(-1))));
}

/** A few amounts to one scale. Each has a `name`, a `value` and a `text`. */
export function sideBySide(amounts, tones) {
  const most = Math.max(...amounts.map(({ value }) => value));
  const row = ({ name, value, text }, index) =>
    h("li",
      h("span.quiet.clip", name),
      h("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" }, h(`rect.${tones[index]}`, { width: share(value, most), height: 1 })),
      h("span", text));
  return h("ul.amounts", amounts.map(row));
}
