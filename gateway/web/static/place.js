// Keeps the reader's place in each entry of the history, for Back and reloading: scrolling, focus and open folds.

import * as tab from "tab";

const STOPS = "a, button, select, input, textarea, summary, [tabindex]";
const PATIENCE = 5000; // ms for which a place waits for the slow parts of a view

let entry; // names the present entry of the history
let awaited; // its place, until the view can show that or the reader moves on
let deadline;

history.scrollRestoration = "manual";

/** Call when the address has changed. It tells whether the reader has been here before. */
export function arrive() {
  entry = history.state?.entry ?? `gridgate.place.${Date.now()}.${Math.random()}`;
  history.replaceState({ ...history.state, entry }, "");
  deadline = null;
  awaited = tab.load(entry);
  return Boolean(awaited);
}

/** Call after each drawing. */
export function restore() {
  if (!awaited) return;
  const { top, focus, open } = awaited;
  const all = folds();
  all.forEach((fold, index) => (fold.open = open.includes(nameOf(fold, index))));
  const stop = focus && [...(holderOf(focus.holder)?.querySelectorAll(STOPS) ?? [])][focus.index];
  stop?.focus({ preventScroll: true });
  scrollTo(0, top);
  deadline ??= Date.now() + PATIENCE;
  const isWhole = !view().querySelector("[aria-busy=true]");
  if (isWhole || Date.now() > deadline) awaited = null;
}

const view = () => document.querySelector(".view:not([hidden])");

const folds = () => [...view().querySelectorAll("details")];

/** Folds with one title are told apart by their order. */
function nameOf(fold, index) {
  const title = (each) => each.querySelector("summary").textContent;
  return `${title(fold)} ${folds().slice(0, index).filter((each) => title(each) === title(fold)).length}`;
}

/** The focus is known by its row, since other rows come and go. A holder is the id of a part, and a row's key in it. */
function holderOf([id, key]) {
  const part = document.getElementById(id);
  return key ? part?.querySelector(`[data-key="${CSS.escape(key)}"]`) : part;
}

function focused() {
  const node = document.activeElement;
  if (!view().contains(node)) return null;
  const nearest = node.parentNode.closest("[id], [data-key]");
  const holder = [nearest.closest("[id]").id, nearest.id ? null : nearest.dataset.key];
  return { holder, index: [...holderOf(holder).querySelectorAll(STOPS)].indexOf(node) };
}

function remember() {
  if (awaited || !entry || !view() || (history.state?.entry ?? null) !== entry) return;
  const open = folds().flatMap((fold, index) => (fold.open ? [nameOf(fold, index)] : []));
  tab.store(entry, { top: scrollY, focus: focused(), open });
}

for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => (awaited = null), true);
for (const type of ["scroll", "focusin", "toggle", "click", "keydown", "pagehide"]) addEventListener(type, remember, true);
