// The first view: counts, charts, holds, batches and sites.

import { chart, progress } from "charts";
import { badge, byId, h, show } from "dom";
import { act, ask } from "server";
import { counted, moment, number, span } from "words";

const ENDED = ["succeeded", "failed", "removed"];
const QUEUED = ["running", "held", "idle"];
const CREDENTIAL_WARNING = 2 * 3600;

const sum = (counts, states) => states.reduce((total, state) => total + (counts[state] ?? 0), 0);

byId("window").onchange = () => dispatchEvent(new Event("stale"));

export async function refresh() {
  const data = await ask(`/page/overview?window=${byId("window").value}`);
  return () => {
    const { counts } = data;
    show(byId("notes"), data.notes.map((note) => h("p.note", note)));
    show(byId("counts"), Object.entries(counts).map(tile));
    show(byId("charts"), charts(data));
    show(byId("holds"), holds(data));
    show(byId("batches"), batches(data));
    show(byId("sites"), sites(data));
    byId("holds").hidden = !data.holds.length;
    const busy = QUEUED.filter((state) => counts[state]).map((state) => `${number(counts[state])} ${state}`);
    return { title: busy.join(", "), pulse: `agent ${data.agent || "not needed"}` };
  };
}

function tile([state, count]) {
  return h("a.card", { href: `#jobs?state=${state}` }, h(`span.key.${state}`, state), h(count ? "b" : "b.quiet", number(count)));
}

function charts({ trend: { step, points }, counts, now }) {
  const ended = (some) => some.reduce((total, point) => total + sum(point, ["succeeded", "failed"]), 0);
  const recent = points.slice(-6);
  const perMinute = (60 * ended(recent)) / (now - recent[0].time);
  const pace = perMinute >= 1 ? `${number(Math.round(perMinute))} a minute` : `${Math.ceil(perMinute * 60)} an hour`;
  return [
    chart({ title: "In the queue", summary: `${number(sum(counts, QUEUED))} now`, states: QUEUED, points, area: true }),
    chart({ title: "Running", summary: `${number(counts.running)} now`, states: ["running"], points, area: true }),
    chart({
      title: `Ended per ${step === 60 ? "minute" : span(step)}`,
      summary: perMinute ? `lately ${pace}` : `${number(ended(points))} in all`,
      states: ["succeeded", "failed"],
      points,
    }),
  ];
}

function holds({ holds, hold_count }) {
  const row = ({ key, code, count, job, reason }) => {
    const what = counted(count, "job");
    const button = (action, text) =>
      h(action === "remove" ? "button.danger" : "button", {
        "aria-label": `${text} ${what}: ${reason}`,
        onclick: () => act(action, `the ${what} held for this reason`, `/page/holds/${key}/${action}`),
      }, text);
    return h(
      "li.hold",
      { "data-key": key },
      h("b", what),
      h("div", h("p", reason), h("p.quiet", `Code ${code} · `, h("a", { href: `#job?id=${job}` }, `${count > 1 ? "such as " : ""}job ${job}`))),
      h("div.actions", button("release", "Release"), button("remove", "Remove")),
    );
  };
  return [heading("Held, by reason", holds.length, hold_count), h("ul.rows", holds.map(row))];
}

function batches({ batches, batch_count }) {
  const row = ({ cluster, name, submitted, counts }) => {
    const states = [...ENDED, ...QUEUED];
    const parts = states.filter((state) => counts[state]).map((state) => `${number(counts[state])} ${state}`).join(" · ");
    return h(
      "li",
      { "data-key": cluster },
      h("div.line", h("a.clip", { href: `#campaign?of=${cluster}`, title: name }, h("span.quiet", `${cluster} `), name),
        h("span", `${number(sum(counts, ENDED))} of ${number(sum(counts, states))}`)),
      progress(counts, states, parts),
      h("div.line.quiet", h("a", { href: `#jobs?find=${cluster}` }, parts), h("span", moment(submitted, "short"))),
    );
  };
  const none = h("p.empty", "No jobs yet. Run ", h("code", "gridgate submit FILE"), " and they appear here.");
  return [heading("Batches", batches.length, batch_count), batches.length ? h("ul.rows", batches.map(row)) : none];
}

function sites({ sites, now }) {
  const credential = (expires) => {
    if (expires <= now) return h("span.alarm", "credential expired");
    return h(expires - now < CREDENTIAL_WARNING ? "span.alarm" : "span", `credential: ${span(expires - now)} left`);
  };
  const row = (site) =>
    h(
      "li",
      { "data-key": site.name },
      h("div.line", h("span.clip", h("b", site.name), site.resource !== site.name && h("span.quiet", ` ${site.resource}`)), badge(site.state)),
      h("div.line.quiet", h("span", `${number(site.running)} running · ${number(site.idle)} waiting`),
        site.credential_expires && credential(site.credential_expires)),
      site.reason ? h("p.reason", site.reason) : null,
    );
  return [h("h2", "Sites"), h("ul.rows", sites.map(row))];
}

function heading(text, shown, total) {
  return h("div.bar", h("h2", text), shown < total && h("span.quiet", `${shown} of ${number(total)}`));
}
