// One job: why it is where it is, its timeline, its output, what was sent, and its ClassAd.

import { badge, byId, code, h, show, table } from "dom";
import { packLink } from "packs";
import { act, ask } from "server";
import { moment } from "words";

const SLOW = 15_000; // ms between looks that may reach a site
const QUICK = 2000; // ms between looks at output in the built-in pool
const SCHEDULER = 7; // the universe of a DAG's own job
// Each keeps its place in every state, so that one never turns into another under the pointer.
const ACTIONS = { hold: ["idle", "running"], release: ["held"], retry: ["failed"], remove: ["idle", "running", "held"] };
const HOLD_WARNINGS = [
  "It is stopped, and what it has written is discarded, unless that went straight to your folder.",
  "Once released, it starts again from the beginning, or from its last checkpoint if it makes those.",
];
const TONES = { executing: "running", held: "held", site_down: "held", aborted: "removed" };
const STEPS = { executing: "started", terminated: "ended", aborted: "removed", generic: "note" };

let slow = {}; // for each slow part: its latest answer, when it was asked for, and the stage of the job's life then

export function enter() {
  slow = {};
  show(byId("job"));
}

export async function refresh(place) {
  const id = encodeURIComponent(place.get("id"));
  const job = await ask(`/api/v1/jobs/${id}`);
  const moving = job.state === "idle" || job.state === "running";
  const stage = JSON.stringify([id, job.events.length, job.state === "running" || job.ad]); // an edit has no event
  const pause = moving && SLOW;
  const outputPause = job.state === "running" && job.site === "local" ? QUICK : pause;
  look("why", `/page/jobs/${id}/why`, stage, pause);
  look("stdout", `/page/jobs/${id}/tail`, stage, outputPause);
  look("stderr", `/page/jobs/${id}/tail?stderr=true`, stage, outputPause);
  look("audit", `/api/v1/jobs/${id}/audit`, stage, pause);
  return () => {
    show(byId("job"), view(job));
    return { title: `Job ${job.id}`, pulse: job.state === "running" && outputPause === SLOW && `output every ${SLOW / 1000} s` };
  };
}

/** A slow site delays only its own part of the view. After a change the looks come sooner, as more is likely to follow. */
async function look(name, path, stage, pause) {
  const last = slow[name];
  const isSame = last?.stage === stage;
  const isDue = isSame && (!last.answered || (pause && Date.now() - last.asked > Math.min(pause, last.patience)));
  if (isSame && (last.pending || !isDue)) return;
  const patience = isSame ? 2 * last.patience : QUICK / 2;
  const mine = (slow[name] = { answer: last?.answer, stage, asked: Date.now(), patience, pending: true, answered: true });
  try {
    mine.answer = await ask(path);
  } catch (error) {
    mine.answer = { missing: error.message };
    mine.answered = Boolean(error.status); // else it is asked again once the server is back
  }
  mine.pending = false;
  if (mine === slow[name]) dispatchEvent(new Event("stale"));
}

function button(action, job) {
  const applies = ACTIONS[action].includes(job.state);
  const isDag = job.ad.JobUniverse === SCHEDULER;
  const warnings = {
    hold: job.state === "running" && !isDag ? HOLD_WARNINGS : [],
    remove: [job.command, ...(isDag ? ["The nodes of its DAG are removed with it."] : [])],
  }[action];
  // A job that has started since it was drawn must not be stopped unasked.
  const constraint = action === "hold" && job.state === "idle" ? `JobStatus == ${job.ad.JobStatus}` : "";
  return h(action === "remove" ? "button.danger.verb" : "button.verb", {
    "data-key": action,
    "data-acts": "",
    "aria-disabled": String(!applies),
    onclick: () => applies && act(action, `job ${job.id}`, `/api/v1/jobs/${action}`, { ids: [job.id], constraint }, warnings),
  }, action);
}

function card(title, answer, draw, aside) {
  const body = !answer || answer.missing ? h("p.quiet", answer?.missing ?? "Looking…") : draw(answer);
  return h("section.card", { "data-key": title, "aria-busy": String(!answer) }, h("div.bar", h("h2", title), aside && h("span.quiet", aside)), body);
}

function stream(name) {
  const { answer } = slow[name] ?? {};
  const run = ([text, style]) => (style ? h("span", { class: style }, text) : text);
  const draw = ({ runs }) => (runs.length ? h("div.tail", { tabindex: 0 }, h("pre", runs.map(run))) : h("p.quiet", "Empty."));
  return card(name, answer, draw, answer?.time && `${answer.is_cut ? "only its end, " : ""}as of ${moment(answer.time)}`);
}

function view(job) {
  return [
    h("section.card",
      h("div.bar", h("h1", { tabindex: -1 }, `Job ${job.id} `, badge(job.state)), h("div.actions", Object.keys(ACTIONS).map((action) => button(action, job)))),
      h("p.mono", job.command),
      h("p.quiet", "Batch ", h("a", { href: `#jobs?find=${job.id.split(".")[0]}` }, job.batch), job.site && ` · at ${job.site}`,
        job.ad.GridgatePack && [" · in pack ", packLink(job.ad.GridgatePack)],
        job.ad.JobUniverse === SCHEDULER && [" · ", h("a", { href: `#campaign?of=${job.ad.ClusterId}` }, "Report and graph")])),
    h("div.pair.even",
      card("Why", slow.why?.answer, ({ text }) => h("p.lines", text)),
      card("Timeline", job, ({ events }) => h("ol.timeline", events.slice(-100).map((event) => step(event, job))))),
    h("div.pair.even", stream("stdout"), stream("stderr")),
    card("What was sent", slow.audit?.answer, ({ jobs }) => (jobs.length ? jobs.slice(-10).map(attempt) : h("p.quiet", "Nothing yet."))),
    h("details.card", h("summary", "ClassAd"),
      table(["Attribute", "Value"], Object.entries(job.ad).map(([name, value]) => h("tr", h("td", name), h("td.mono", literal(value)))))),
  ];
}

function step({ time, kind, text }, job) {
  const [first, ...lines] = text.split("\n").map((line) => line.trim().replace(/^\(\d\) /, ""));
  const detail = kind === "generic" ? [first] : lines.filter((line) => !/Usage$|Bytes|^CPU times|^No core|^GridResource/.test(line));
  const tone = kind === "terminated" ? (job.state === "succeeded" && time >= job.since ? "succeeded" : "failed") : TONES[kind] ?? "idle";
  return h("li", h("time.quiet", moment(time)), h("div", h(`b.key.${tone}`, STEPS[kind] ?? kind.replace("_", " ")), h("p.quiet", detail.join(". "))));
}

function attempt({ site, time, target, remote_id, moved, fates, documents }) {
  const fate = (each) =>
    h("tr", h("td.quiet.wide", each.line || ""), h("td.mono.whole", each.command), h("td", badge(each.fate)),
      h("td", each.result ? h("p.mono", each.result) : null, h("p.quiet", each.reason)));
  return h(
    "div.stack.sent",
    h("p.quiet", [`To ${site}`, target !== "local" && `as ${target}`, moment(Date.parse(time) / 1000), remote_id, moved].filter(Boolean).join(" · ")),
    fates.length ? table([["Line", "wide"], "Command", "Fate", "Result"], fates.map(fate)) : null,
    documents.map(({ name, text }) => h("details", h("summary.mono", name), code(text, name))),
  );
}

function literal(value) {
  return (typeof value === "string" && value.match(/^\/Expr\((.*)\)\/$/s)?.[1]) || JSON.stringify(value);
}
