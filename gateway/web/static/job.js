// One job: why it is where it is, its timeline, its output, what was sent, and its ClassAd.

import { badge, byId, code, h, show, table } from "dom";
import { act, ask } from "server";
import { moment } from "words";

const SLOW = 15_000; // ms between looks that may reach a site
const SCHEDULER = 7; // the universe of a DAG's own job
const ACTIONS = { idle: ["hold", "remove"], running: ["hold", "remove"], held: ["release", "remove"], failed: ["retry"] };
const TONES = { executing: "running", held: "held", site_down: "held", aborted: "removed" };
const STEPS = { executing: "started", terminated: "ended", aborted: "removed", generic: "note" };

let slow = {}; // the latest answers, and the moment in the job's life that they are for

export function enter() {
  slow = {};
  show(byId("job"));
}

export async function refresh(place) {
  const id = encodeURIComponent(place.get("id"));
  const job = await ask(`/api/v1/jobs/${id}`);
  const stage = `${id} ${job.events.length}`;
  const moving = job.state === "idle" || job.state === "running";
  if (slow.stage !== stage || (moving && !slow.pending && Date.now() - slow.asked > SLOW)) look(id, stage);
  return () => {
    show(byId("job"), view(job));
    return { title: `Job ${job.id}` };
  };
}

/** A slow site delays only its own part of the view. */
function look(id, stage) {
  const paths = {
    why: `/page/jobs/${id}/why`,
    stdout: `/page/jobs/${id}/tail`,
    stderr: `/page/jobs/${id}/tail?stderr=true`,
    audit: `/api/v1/jobs/${id}/audit`,
  };
  const answers = (slow = { ...slow, stage, asked: Date.now(), pending: Object.keys(paths).length });
  for (const [name, path] of Object.entries(paths)) {
    ask(path).catch((error) => ({ missing: error.message })).then((answer) => {
      answers[name] = answer;
      answers.pending -= 1;
      if (answers === slow) dispatchEvent(new Event("stale"));
    });
  }
}

function view(job) {
  const button = (action) =>
    h(action === "remove" ? "button.danger.verb" : "button.verb", {
      "data-key": action,
      onclick: () => act(action, `job ${job.id}`, `/api/v1/jobs/${action}`, { ids: [job.id] }),
    }, action);
  const card = (title, answer, draw) =>
    h("section.card", h("h2", title), !answer || answer.missing ? h("p.quiet", answer?.missing ?? "Looking…") : draw(answer));
  const stream = (name) => card(`End of ${name}`, slow[name], ({ text }) => (text ? h("div.tail", { tabindex: 0 }, h("pre", text)) : h("p.quiet", "Empty.")));
  return [
    h("section.card",
      h("div.bar", h("h1", { tabindex: -1 }, `Job ${job.id} `, badge(job.state)), h("div.actions", (ACTIONS[job.state] ?? []).map(button))),
      h("p.mono", job.command),
      h("p.quiet", "Batch ", h("a", { href: `#jobs?find=${job.id.split(".")[0]}` }, job.batch), job.site && ` · at ${job.site}`,
        job.ad.JobUniverse === SCHEDULER && [" · ", h("a", { href: `#campaign?of=${job.ad.ClusterId}` }, "Report and graph")])),
    h("div.pair.even",
      card("Why", slow.why, ({ text }) => h("p.lines", text)),
      card("Timeline", job, ({ events }) => h("ol.timeline", events.slice(-100).map((event) => step(event, job))))),
    h("div.pair.even", stream("stdout"), stream("stderr")),
    card("What was sent", slow.audit, ({ jobs }) => (jobs.length ? jobs.slice(-10).map(attempt) : h("p.quiet", "Nothing yet."))),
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
