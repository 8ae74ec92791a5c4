// Building and updating the page. A string only ever becomes a text node, so a job's text stays text.

import { number } from "words";

const SVG = new Set(["svg", "path", "rect", "line"]);

export const byId = (id) => document.getElementById(id);

/** `h("td.number", {title}, ...children)`. A null or false child or attribute is left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.onclick = value;
    else if (present(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(present));
  return node;
}

const present = (value) => value !== null && value !== undefined && value !== false;

/** Give `parent` these children, changing as little as possible, so that focus, selection and scrolling stay. */
export function show(parent, ...children) {
  const focused = document.activeElement;
  const heirs = parent.contains(focused) ? heirsOf(focused) : [];
  update(parent, h("div", ...children));
  if (focused === document.activeElement) return;
  [focused, ...heirs].find((node) => node?.isConnected)?.focus({ preventScroll: true }); // moving a node drops its focus
}

/** Where the focus goes if this node does: to the nearest row's link, and never to a button, which a key could press. */
function heirsOf(node) {
  const row = node.closest("tr[data-key], li[data-key]");
  const rows = [...(row?.parentNode.children ?? [])];
  const index = rows.indexOf(row);
  const nearest = [...rows.slice(index), ...rows.slice(0, index).reverse()];
  return [...nearest.map((each) => each.querySelector("a")), node.closest(".view")?.querySelector("h1")];
}

function update(parent, model) {
  const wanted = [...model.childNodes];
  // A node with a key is never reused for another thing, so a focused button keeps its meaning.
  const keyed = new Map([...parent.childNodes].map((node) => [node.dataset?.key, node]));
  const kept = new Set(wanted.map((node) => node.dataset?.key));
  for (const [key, node] of keyed) if (key && !kept.has(key)) node.remove();
  wanted.forEach((fresh, index) => {
    const here = parent.childNodes[index] ?? null;
    const key = fresh.dataset?.key;
    const old = key ? keyed.get(key) : here?.nodeName === fresh.nodeName && !here.dataset?.key && here;
    if (old && old !== here) parent.insertBefore(old, here);
    if (!old) parent.insertBefore(fresh, here);
    else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) {
        if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      old.onclick = fresh.onclick;
      update(old, fresh);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

/** A heading is text, or `[text, class]`. */
export function table(headings, rows) {
  const cells = headings.map((each) => [each].flat()).map(([text, kind]) => h("th", { scope: "col", class: kind }, text));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), h("tbody", rows)));
}

/** A card's title, and how many of its rows are shown if not all are. */
export const heading = (text, shown, total) =>
  h("div.bar", h("h2", text), shown < total && h("span.quiet", `${shown} of ${number(total)}`));

export const badge = (kind, text = kind) => h("span", { class: `badge ${kind}` }, text);

export const code = (text, label) => h("pre", { tabindex: 0, "aria-label": label }, text);
