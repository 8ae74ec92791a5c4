// A campaign: the report on a cluster, a batch or a DAG, and a DAG's graph. What is open is in the address.

import { progress } from "charts";
import * as dag from "dag";
import { badge, byId, h, heading, show } from "dom";
import { histogram, sideBySide } from "plots";
import * as retry from "retry";
import { ask } from "server";
import { counted, number } from "words";

const STATES = ["succeeded", "failed", "held", "removed", "superseded", "running", "idle"];
const PATIENCE = 10; // a report is asked for again only after so many times as long as it took
const TIMES = { waiting: ["waiting", "idle"], moving: ["moving files", "held"], running: ["running", "running"] };

let latest; // the last report, with what it is of and when the next is due

byId("campaign").append(
  h("div.stack", { id: "campaign-head" }), dag.frame(), h("div.stack", { id: "campaign-report" }), retry.frame(() => (latest = null)),
);

export function enter(place) {
  if (latest) latest.due = 0;
  if (latest?.of !== place.get("of")) draw(null, null, place);
  dag.enter(place);
}

export async function refresh(place) {
  const of = place.get("of") ?? "";
  const report = await reportOn(of);
  const graph = report.dag && (await dag.fetchGraph(report.dag.cluster, place));
  return () => {
    draw(report, graph, place);
    return { title: titleOf(of, report) };
  };
}

async function reportOn(of) {
  const known = latest?.of === of ? latest : null;
  const began = Date.now();
  if (known && began < known.due) return known.report;
  const query = new URLSearchParams({ of, ...(known?.report.version && { unless: known.report.version }) });
  const report = await ask(`/page/campaign?${query}`).catch((error) => {
    if (error.status !== 400) throw error;
    return { refusal: error.message };
  });
  latest = { of, report: report ?? known.report, due: Date.now() + PATIENCE * (Date.now() - began) };
  return latest.report;
}

const titleOf = (of, report) => (report.dag ? `DAG ${report.dag.cluster}` : `Batch ${of}`);

function draw(report, graph, place) {
  const of = place.get("of") ?? "";
  const isWhole = report && !report.refusal;
  show(byId("campaign-head"), report && [head(of, report), retry.outcome(of)]);
  dag.draw(isWhole && report.dag, graph, place);
  show(byId("campaign-report"), isWhole && [failures(of, report), programs(report), costs(report)]);
}

function head(of, report) {
  const title = h("h1", { tabindex: -1 }, titleOf(of, report));
  if (report.refusal) return h("section.card", title, h("p.note.bad", { role: "alert" }, report.refusal));
  const { dag, jobs, headline } = report;
  const find = /^[0-9]+(\.[0-9]*)?$/.test(of) ? of : `JobBatchName =?= ${JSON.stringify(of)}`;
  const link = dag ? h("a", { href: `#job?id=${dag.cluster}.0` }, "The DAG's own job") : h("a", { href: `#jobs?${new URLSearchParams({ find })}` }, "Its jobs");
  return h("section.card",
    h("div.bar", h("div.actions", title, dag && !dag.is_alive && badge(dag.has_failed ? "failed" : "removed", dag.has_failed ? "failed" : "ended")), link),
    dag?.file ? h("p.quiet.mono", dag.file) : null,
    !dag && jobs.total > 0 && progress(jobs, STATES, headline), // a DAG's jobs so far say nothing of its progress
    h("p", { id: "headline" }, headline));
}

function failures(of, report) {
  const { failures, cause_count, dag } = report;
  const hasEnded = dag && !dag.is_alive; // its nodes then run again only with the DAG
  if (!failures.length && !(hasEnded && dag.has_failed)) return null;
  const button = (text, label, onclick) => h("button", { "data-acts": "", "aria-label": label, onclick }, text);
  const row = ({ cause, stderr, advice, count, members, jobs: [job], nodes: [node] }) => {
    const what = counted(count, job ? "job" : "node");
    return h("li.cause", { "data-key": job ?? `node ${node}` },
      h("b", what),
      h("div",
        h("p", cause),
        stderr ? h("pre", { title: `The last line of the stderr of ${job ?? node}` }, stderr) : null,
        advice ? h("p.quiet", advice) : null,
        h("p.quiet", members, job && [" · ", h("a", { href: `#job?id=${job}` }, `open ${job}`)])),
      !hasEnded && button("Retry…", `Retry ${what}: ${cause}`, () => retry.ofFailures(of, { job, node })));
  };
  const all = hasEnded ? dag.has_failed && button("Retry the DAG…", null, () => retry.ofDag(of, dag)) : button("Retry all…", null, () => retry.ofFailures(of));
  return h("section.card", { id: "failures", "data-key": "failures" },
    h("div.bar", heading("Failures, by cause", failures.length, cause_count), all),
    h("ul.rows", failures.map(row)));
}

function programs({ programs, more_programs }) {
  const use = (title, { text, bars, edges, amounts }) =>
    h("div.use", h("h3", title), h("p", text), bars && [histogram(title, bars, edges), sideBySide(amounts, ["idle", "running", "succeeded"].slice(-amounts.length))]);
  const card = ({ program, name, runs, memory, time }) =>
    h("section.card.program", { "data-key": `program ${program}` },
      h("div.bar", h("h2", { title: program }, name), h("span.quiet", counted(runs, "run"))),
      h("div.pair.even", use("Memory", memory), use("Time", time)));
  return [programs.map(card), more_programs > 0 && h("p.quiet", `... and ${number(more_programs)} more programs, which cost less.`)];
}

function costs({ times, sites }) {
  if (!sites.length) return null;
  const named = times.map((each) => ({ ...each, name: TIMES[each.name][0] }));
  return h("div.pair.even", { "data-key": "costs" },
    h("section.card", { id: "times" }, h("h2", "Time over all runs"), sideBySide(named, times.map(({ name }) => TIMES[name][1]))),
    h("section.card", { id: "core-hours" }, h("h2", "Core-hours"), sideBySide(sites, sites.map(() => "running"))));
}
