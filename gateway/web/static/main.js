// Chooses the view, keeps it fresh, and reads the keys.
// A view's `refresh(place)` asks the server and gives a function that draws, which is dropped if it comes too late.

import { steadily } from "aim";
import * as campaign from "campaign";
import { byId } from "dom";
import * as job from "job";
import * as jobs from "jobs";
import * as overview from "overview";
import { arrive, restore } from "place";
import { GONE } from "server";
import * as translate from "translate";

const VIEWS = { overview, jobs, job, campaign, translate };
const PAUSE = 2000; // ms between refreshes, or more if the server is slow

let name, place, timer;
let turn = 0;
let wantsFocus = false; // the reader has moved, and the next drawing must give the keys a place to go on from

async function refresh() {
  const mine = ++turn;
  const began = Date.now();
  let status = {};
  let trouble = "";
  timer = clearTimeout(timer);
  try {
    const draw = await VIEWS[name].refresh(place);
    if (mine !== turn) return;
    status = steadily(draw);
    restore();
    const lost = document.activeElement === document.body || document.activeElement.closest("[hidden]");
    if (lost && wantsFocus) byId(name).querySelector("h1")?.focus({ preventScroll: true });
    wantsFocus = false;
  } catch (error) {
    trouble = error.status ? error.message : GONE;
    status.still = error.status === 401;
  }
  if (mine !== turn) return;
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
  byId("pulse").textContent = trouble ? "not updating" : [!status.still && "live", status.pulse].filter(Boolean).join(" · ");
  byId("pulse").className = trouble ? "alarm" : "quiet";
  document.title = [status.title, "gridgate"].filter(Boolean).join(" · ");
  if (!status.still) timer = setTimeout(refresh, Math.max(document.hidden ? 15 * PAUSE : PAUSE, 5 * (Date.now() - began)));
}

function route() {
  const [wanted, query] = location.hash.slice(1).split("?");
  const before = name;
  name = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  place = new URLSearchParams(query);
  for (const each in VIEWS) byId(each).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name === "job" ? "jobs" : name}` ? "page" : null;
  }
  byId("confirm").close(); // its question was about the view before
  const isReturn = arrive();
  VIEWS[name].enter?.(place);
  if (before !== name || name === "job") {
    if (!isReturn) scrollTo(0, 0);
    if (before) document.activeElement.blur();
  }
  wantsFocus = Boolean(before);
  refresh();
}

/** j and k walk the rows' links, which Enter then opens. */
function walk(step) {
  const links = [...byId(name).querySelectorAll("tbody a, .rows a")];
  links[Math.max(0, links.indexOf(document.activeElement) + step)]?.focus();
}

function find() {
  if (name !== "jobs") {
    history.pushState(null, "", "#jobs");
    route();
  }
  byId("filter").elements.find.focus();
}

const KEYS = {
  1: () => (location.hash = "overview"),
  2: () => (location.hash = "jobs"),
  3: () => (location.hash = "translate"),
  "/": find,
  j: () => walk(1),
  k: () => walk(-1),
};

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input[type=search], textarea, select");
  if (event.ctrlKey || event.altKey || event.metaKey || byId("confirm").open) return;
  if (typing && event.key === "Escape") event.target.blur();
  else if (typing || !Object.hasOwn(KEYS, event.key)) return;
  else KEYS[event.key]();
  event.preventDefault();
});
addEventListener("hashchange", route);
addEventListener("stale", refresh);
addEventListener("visibilitychange", () => document.hidden || !timer || refresh());
route();
