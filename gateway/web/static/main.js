// Chooses the view, keeps it fresh, and reads the keys.
// A view's `refresh(place)` asks the server and gives a function that draws, which is dropped if it comes too late.

import * as campaign from "campaign";
import { byId } from "dom";
import * as job from "job";
import * as jobs from "jobs";
import * as overview from "overview";
import * as translate from "translate";

const VIEWS = { overview, jobs, job, campaign, translate };
const PAUSE = 2000; // ms between refreshes, or more if the server is slow
const GONE = "The server is not answering, or has a new token. Run gridgate serve, and open the address that it prints.";

let name, place, timer;
let turn = 0;

async function refresh() {
  const mine = ++turn;
  const began = Date.now();
  let status = {};
  let trouble = "";
  timer = clearTimeout(timer);
  try {
    const draw = await VIEWS[name].refresh(place);
    if (mine === turn) status = draw();
  } catch (error) {
    trouble = error.status && error.status !== 401 ? error.message : GONE;
    status.still = error.status === 401;
  }
  if (mine !== turn) return;
  if (byId("trouble").textContent !== trouble) byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
  byId("pulse").textContent = trouble ? "not updating" : [!status.still && "live", status.pulse].filter(Boolean).join(" · ");
  document.title = [status.title, "gridgate"].filter(Boolean).join(" · ");
  if (!status.still) timer = setTimeout(refresh, Math.max(document.hidden ? 15 * PAUSE : PAUSE, 5 * (Date.now() - began)));
}

async function route() {
  const [wanted, query] = location.hash.slice(1).split("?");
  const before = name;
  name = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  place = new URLSearchParams(query);
  for (const each in VIEWS) byId(each).hidden = each !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name === "job" ? "jobs" : name}` ? "page" : null;
  }
  VIEWS[name].enter?.(place);
  const moved = before && before !== name;
  if (moved) scrollTo(0, 0);
  await refresh();
  if (moved && !byId(name).contains(document.activeElement)) byId(name).querySelector("h1")?.focus();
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
