// The job list. Its filter and its place are in the address, so Back and reloading work.

import { badge, byId, h, show, table } from "dom";
import { ask } from "server";
import { counted, moment } from "words";

const form = byId("filter");
const reading = byId("reading-of-find");

form.onsubmit = form.elements.state.onchange = (event) => {
  event.preventDefault();
  const hash = `#jobs?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  reading.textContent = form.elements.find.value.trim() && "Searching…";
  if (hash === location.hash) dispatchEvent(new Event("stale"));
  else location.hash = hash;
};

export function enter(place) {
  for (const name of ["state", "find"]) form.elements[name].value = place.get(name) ?? "";
  reading.textContent = form.elements.find.value.trim() && "Searching…";
}

export async function refresh(place) {
  const trail = place.getAll("after"); // where each page after the first began
  const query = new URLSearchParams(["find", "state", "hold"].filter((name) => place.get(name)).map((name) => [name, place.get(name)]));
  if (trail.length) query.set("after", trail.at(-1));
  const page = await ask(`/page/jobs?${query}`).catch((error) => {
    if (error.status !== 400) throw error;
    return { error };
  });
  return () => {
    show(reading, page.reading);
    show(byId("list"), page.error ? h("p.note.bad", page.error.message) : list(page, place, trail));
    const isSearch = page.total === null; // it may read every job, so it is not repeated unasked
    return { title: "Jobs", still: isSearch, pulse: isSearch && "search results; Find updates them" };
  };
}

function list({ jobs, total, next }, place, trail) {
  const turn = (text, afters) => {
    const there = new URLSearchParams([...place].filter(([name]) => name !== "after"));
    for (const after of afters ?? []) there.append("after", after);
    return h("button", { "aria-disabled": String(!afters), onclick: () => afters && (location.hash = `#jobs?${there}`) }, text);
  };
  const headings = ["Job", "State", ["Batch", "wide"], "Command", ["Site", "wide"], ["Since", "wide"], ["Note", "wide"]];
  return [
    h("div.bar",
      h("span.quiet", `${total === null ? "" : `${counted(total, "job")} · `}page ${trail.length + 1}`),
      h("div.actions", turn("Previous", trail.length ? trail.slice(0, -1) : null), turn("Next", next && [...trail, next]))),
    jobs.length ? table(headings, jobs.map(row)) : h("p.empty", "No jobs here."),
  ];
}

function row(job) {
  const { note } = job;
  return h(
    "tr",
    { "data-key": job.id },
    h("td", h("a", { href: `#job?id=${job.id}` }, job.id)),
    h("td", badge(job.state)),
    h("td.wide.cut.short", { title: job.batch }, job.batch),
    h("td.cut", { title: job.command }, h("span.mono", job.command), note ? h("p.narrow.quiet", note) : null),
    h("td.wide.cut.short", { title: job.site }, job.site),
    h("td.wide.quiet.whole", moment(job.since)),
    h("td.wide.cut.quiet", { title: note }, note),
  );
}
