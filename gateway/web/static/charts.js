// Stacked charts. They stretch with the page; their labels are HTML, so that those do not.

import { h } from "dom";
import { moment, number } from "words";

/** `area` suits a level, and bars suit a count for each slot. Each point has a `time`, and a value for each state. */
export function chart({ title, summary, states, points, area = false }) {
  const below = (point, count) => states.slice(0, count).reduce((sum, state) => sum + point[state], 0);
  const top = ceiling(Math.max(...points.map((point) => below(point, states.length))));
  const y = (point, count) => 100 - (100 * below(point, count)) / top;

  const edge = (count) => points.flatMap((point, x) => [`${x},${y(point, count)}`, `${x + 1},${y(point, count)}`]);
  const layer = (index) => `M${[...edge(index + 1), ...edge(index).reverse()].join(" ")}Z`;
  const bars = (index) =>
    points.map((point, x) => `M${x + 0.12},${y(point, index)}V${y(point, index + 1)}h0.76V${y(point, index)}Z`).join("");
  const tip = (point) => [moment(point.time), ...states.map((state) => `${number(point[state])} ${state}`)].join("\n");

  const legend = states.length > 1 && h("span.actions", states.map((state) => h(`span.key.${state}`, state)));
  const plot = h(
    "svg",
    { viewBox: `0 0 ${points.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${summary}` },
    [0, 50, 100].map((level) => h("line", { x1: 0, x2: points.length, y1: level, y2: level })),
    states.map((state, index) => h(`path.${state}.${area ? "area" : "bars"}`, { d: (area ? layer : bars)(index) })),
    area && h(`path.${states.at(-1)}.outline`, { d: `M${edge(states.length).join(" ")}` }),
  );
  return h(
    "figure",
    h("figcaption", h("h3", title), h("span.quiet", summary)),
    h("div.scale", h("span", number(top)), h("span", number(top / 2)), h("span", "0")),
    h("div.plot", plot, points.map((point) => h("span", { title: tip(point) }))),
    h("div.axis", h("span", moment(points[0].time, "short")), legend, h("span", "now")),
  );
}

/** The next round number that has a whole half. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((step) => step * unit).find((top) => top > most && top % 2 === 0);
}

export function progress(counts, states, label) {
  const total = states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
  let x = 0;
  const parts = states.map((state) => {
    const width = counts[state] ?? 0;
    x += width;
    return h(`rect.${state}`, { x: x - width, width, height: 1 });
  });
  return h("svg.progress", { viewBox: `0 0 ${total} 1`, preserveAspectRatio: "none", role: "img", "aria-label": label }, parts);
}
