// Numbers and times, for people.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function span(seconds) {
  const [name, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? UNITS.at(-1);
  return `${Math.max(0, Math.floor(seconds / size))} ${name}`;
}

/** With the date only if it is not today. */
export function moment(seconds, timeStyle = "medium") {
  const date = new Date(seconds * 1000);
  const time = date.toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })}, ${time}`;
}
