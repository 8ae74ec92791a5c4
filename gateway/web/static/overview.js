// The first view: counts, charts, holds, packs, batches and sites.

import { chart, progress } from "charts";
import { badge, byId, h, heading, show } from "dom";
import * as holds from "holds";
import * as packs from "packs";
import { ask } from "server";
import { counted, moment, number, span, tally } from "words";

const ENDED = ["succeeded", "failed", "removed"];
const QUEUED = ["running", "held", "idle"];
const CREDENTIAL_WARNING = 2 * 3600;

const sum = (counts, states) => states.reduce((total, state) => total + (counts[state] ?? 0), 0);

byId("window").onchange = () => {
  history.replaceState(history.state, "", `#overview?window=${byId("window").value}`);
  dispatchEvent(new Event("stale"));
};

/** The time shown is in the address. An address without one keeps the last choice. */
export function enter(place) {
  const select = byId("window");
  if ([...select.options].some(({ value }) => value === place.get("window"))) select.value = place.get("window");
  else if (!select.selectedOptions[0].defaultSelected) history.replaceState(history.state, "", `#overview?window=${select.value}`);
}

export async function refresh() {
  const data = await ask(`/page/overview?window=${byId("window").value}`);
  return () => {
    const { counts } = data;
    show(byId("notes"), data.notes.map((note) => h("p.note", note)));
    show(byId("counts"), Object.entries(counts).map(tile));
    show(byId("charts"), charts(data));
    holds.draw(data);
    packs.draw(data);
    show(byId("batches"), batches(data));
    show(byId("sites"), sites(data));
    const busy = QUEUED.filter((state) => counts[state]).map((state) => `${number(counts[state])} ${state}`);
    return { title: busy.join(", "), pulse: `agent ${data.agent || "not needed"}` };
  };
}

function tile([state, count]) {
  return h("a.card", { href: `#jobs?state=${state}` }, h(`span.key.${state}`, state), h(count ? "b" : "b.quiet", number(count)));
}

function charts({ trend: { step, points, lately }, counts }) {
  const ended = points.reduce((total, point) => total + sum(point, ["succeeded", "failed"]), 0);
  return [
    chart({ title: "In the queue", summary: `${number(sum(counts, QUEUED))} now`, states: QUEUED, points, area: true }),
    chart({ title: "Running", summary: `${number(counts.running)} now`, states: ["running"], points, area: true }),
    chart({
      title: `Ended per ${step === 60 ? "minute" : span(step)}`,
      summary: lately ? `${number(lately)} in the last minute` : `${number(ended)} in the time shown`,
      states: ["succeeded", "failed"],
      points,
    }),
  ];
}

function batches({ batches, batch_count }) {
  const row = ({ cluster, name, submitted, counts }) => {
    const states = [...ENDED, ...QUEUED];
    const parts = tally(counts, states);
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

function sites({ sites, counts, now }) {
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
      site.heard_at && site.resource !== "local" ? h("p.quiet", `Last answered ${span(now - site.heard_at)} ago`) : null,
      site.reason ? h("p.reason", site.reason) : null,
    );
  const undecided = sites.length ? counts.idle - sites.reduce((total, { idle }) => total + idle, 0) : 0;
  return [h("h2", "Sites"), h("ul.rows", sites.map(row)), undecided > 0 && h("p.quiet", `${counted(undecided, "waiting job")} with no site yet`)];
}
