// A DAG's graph, which the server has folded and laid out, and the list of the nodes that the reader has chosen.

import { badge, byId, h, show, table } from "dom";
import { ask } from "server";
import { counted, number } from "words";

// Those that need the user come first.
const STATES = {
  failed: "failed", held: "held", running: "running", script: "in a script", idle: "idle",
  ready: "ready", not_ready: "not ready", futile: "can't run", done: "done",
};
const CHOOSERS = ["box", "state", "find", "page"];
const SMALLEST = 0.7; // the graph shrinks this far to fit, and then scrolls
const PADDING = 10;

let current = new URLSearchParams();
let wantsList = false; // the reader has just chosen nodes, and should see them

/** The address with other nodes chosen. */
function choosing(choice) {
  const kept = Object.entries({ of: current.get("of"), ...choice }).filter(([, value]) => value !== null && value !== "");
  return `#campaign?${new URLSearchParams(kept)}`;
}

const chosen = () => Object.fromEntries(CHOOSERS.filter((name) => current.has(name)).map((name) => [name, current.get(name)]));

export function frame() {
  const finder = h("form.actions", h("input", { id: "find-node", type: "search", placeholder: "A node's name", "aria-label": "Find nodes" }), h("button", "Find"));
  finder.onsubmit = (event) => {
    event.preventDefault();
    wantsList = true;
    location.hash = choosing({ find: byId("find-node").value.trim() });
  };
  return h("div.stack", { id: "dag", hidden: "" },
    h("section.card", h("div.bar", h("h2", "Nodes"), finder), h("div.stack", { id: "dag-graph" })),
    h("section.card", { id: "dag-nodes", hidden: "" }));
}

export function enter(place) {
  current = place;
  byId("find-node").value = place.get("find") ?? "";
}

export const fetchGraph = (cluster, place) =>
  ask(`/page/dags/${cluster}?${new URLSearchParams([...place].filter(([name]) => CHOOSERS.includes(name)))}`);

export function draw(dag, graph, place) {
  current = place;
  byId("dag").hidden = !dag;
  byId("dag-nodes").hidden = !graph?.listing;
  const none = h("p.empty", dag?.is_alive ? "The graph appears once the DAG's job has started." : "The DAG ended before it began any node.");
  show(byId("dag-graph"), dag && (graph ? [legend(graph), picture(graph), note(graph)] : none));
  show(byId("dag-nodes"), graph?.listing && list(graph));
  if (wantsList && graph?.listing) byId("dag-nodes").scrollIntoView({ block: "nearest" });
  wantsList = false;
}

const opener = (choice) => ({ href: choosing(choice), onclick: () => void (wantsList = true) });

const present = (counts) => Object.keys(STATES).filter((state) => counts[state]);

const words = (counts, state) => `${number(counts[state])} ${STATES[state]}`;

const legend = ({ counts }) =>
  h("div.choices", { id: "dag-states" }, present(counts).map((state) =>
    h(`a.badge.${state}`, { ...opener({ state }), "data-key": state }, words(counts, state))));

const note = ({ joins }) =>
  joins > 0 && h("p.quiet", `Commands also count ${counted(joins, "join node")}, which ${joins === 1 ? "is" : "are"} drawn here as edges.`);

/** As `h`, for the elements that HTML has too, or that only this view draws. */
function svg(tag, { onclick, ...attributes }, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== null) node.setAttribute(name, value);
  node.onclick = onclick ?? null;
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

function picture({ boxes, layout: { width, height, corners, lines, box } }) {
  const room = byId("dag").querySelector(".bar").clientWidth;
  const scale = Math.max(SMALLEST, Math.min(1, room / width));
  const size = { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: Math.floor(height * scale) };
  return h("div.scroll", svg("svg", { class: "graph", role: "group", "aria-label": "The DAG's graph", ...size },
    lines.map(edge), boxes.map((each, index) => drawn(each, index, corners[index], box))));
}

function edge([first, ...rest]) {
  const curves = rest.map(([x, y], index) => {
    const [fromX, fromY] = rest[index - 1] ?? first;
    return `C${fromX},${(fromY + y) / 2} ${x},${(fromY + y) / 2} ${x},${y}`;
  });
  return h("path.edge", { d: `M${first}${curves.join("")}m-4,-6l4,6l4,-6` });
}

const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** As many of the phrases as fit, and at least one. */
function firstOf(phrases, most) {
  const fitting = phrases.filter((_, index) => !index || phrases.slice(0, index + 1).join(", ").length <= most);
  return [...fitting, ...(fitting.length < phrases.length ? ["…"] : [])].join(", ");
}

function drawn({ title, source, size, counts }, index, [x, y], [width, height]) {
  const states = present(counts);
  const all = states.map((state) => words(counts, state)).join(", ");
  const room = width - 2 * PADDING;
  const text = (kind, down, content, end) => svg("text", { class: kind, x: end ? width - PADDING : PADDING, y: down }, content);
  const times = size > 1 ? `×${number(size)}` : "";
  const summary = size === 1 ? STATES[states[0]] : firstOf(states.map((state) => words(counts, state)), 22);
  const attributes = {
    ...opener({ box: index }), class: `box ${states[0]}`, transform: `translate(${x} ${y})`, "data-key": `box ${index}`,
    "aria-label": `${title}: ${all}`, "aria-current": current.get("box") === String(index) ? "true" : null,
  };
  return svg("a", attributes,
    svg("title", {}, [title, source, all].filter(Boolean).join("\n")),
    h("rect.frame", { width, height, rx: 8 }),
    text("name", 19, cut(title, 20 - times.length)), text("times", 19, times, true), text("source", 34, cut(source, 25)),
    bar(counts, size, room), text("states", 65, summary));
}

/** One failed node among thousands still has a visible part. */
function bar(counts, size, room) {
  const states = present(counts);
  const least = 4;
  let x = PADDING;
  return states.map((state) => {
    const width = least + ((room - least * states.length) * counts[state]) / size;
    x += width;
    return h(`rect.${state}`, { x: x - width, y: 42, width, height: 7 });
  });
}

function list({ boxes, listing: { total, page, pages, nodes } }) {
  const { box, state, find } = chosen();
  const title = [counted(total, "node"), boxes[box] && `in ${boxes[box].title}`, find && `with “${find}”`].filter(Boolean).join(" ");
  const turn = (text, to) => {
    const exists = to >= 1 && to <= pages;
    return h("button", { "aria-disabled": String(!exists), onclick: () => exists && (location.hash = choosing({ ...chosen(), page: to })) }, text);
  };
  return [
    h("div.bar",
      h("h2", title, Object.hasOwn(STATES, state) && [" ", badge(state, STATES[state])]),
      h("div.actions", pages > 1 && [h("span.quiet", `page ${page} of ${number(pages)}`), turn("Previous", page - 1), turn("Next", page + 1)], h("a", { href: choosing({}) }, "Close"))),
    nodes.length > 0 && table(["Node", "State", "Jobs", "Note"], nodes.map(row)),
  ];
}

function row({ name, state, cluster, jobs, is_dag, retries, cause }) {
  const [href, text] = is_dag ? [`#campaign?of=${cluster}`, `DAG ${cluster}`]
    : jobs > 1 ? [`#jobs?find=${cluster}`, `${counted(jobs, "job")} of ${cluster}`] : [`#job?id=${cluster}.0`, `${cluster}.0`];
  return h("tr", { "data-key": name },
    h("td.mono", name), h("td", badge(state, STATES[state])), h("td.whole", jobs > 0 && h("a", { href }, text)),
    h("td.quiet", [retries > 0 && `try ${retries + 1}`, cause].filter(Boolean).join(": ")));
}
