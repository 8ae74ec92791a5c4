// Building and updating the page. A string only ever becomes a text node, so a job's text stays text.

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
  update(parent, h("div", ...children));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // moving a node drops its focus
}

function update(parent, model) {
  const wanted = [...model.childNodes];
  // A node with a key is never reused for another thing, so a focused button keeps its meaning.
  const keyed = new Map([...parent.childNodes].map((node) => [node.dataset?.key, node]));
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

export const badge = (kind, text = kind) => h("span", { class: `badge ${kind}` }, text);

export const code = (text, label) => h("pre", { tabindex: 0, "aria-label": label }, text);
