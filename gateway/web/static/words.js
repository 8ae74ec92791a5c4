// Numbers and times, for people.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** In its two largest units, as the command line has it: `2 h 48 min`. */
export function span(seconds) {
  const counts = UNITS.map(([, size], index) => Math.floor((Math.max(0, seconds) % (UNITS[index - 1]?.[1] ?? Infinity)) / size));
  const first = counts.findIndex(Boolean);
  return [first, first + 1].filter((index) => counts[index]).map((index) => `${counts[index]} ${UNITS[index][0]}`).join(" ") || "0 s";
}

/** Such as `2 running · 5 idle`. */
export const tally = (counts, states) => states.filter((state) => counts[state]).map((state) => `${number(counts[state])} ${state}`).join(" · ");

/** With the date only if it is not today. */
export function moment(seconds, timeStyle = "medium") {
  const date = new Date(seconds * 1000);
  const time = date.toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })}, ${time}`;
}
