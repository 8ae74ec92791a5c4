// The overview's held jobs, by cause.

import { byId, h, heading, show } from "dom";
import { act } from "server";
import { counted, number } from "words";

const card = byId("holds");
let shown = []; // the rows as last drawn

card.onpointerleave = () => dispatchEvent(new Event("stale"));

export function draw({ holds, hold_count, seen }) {
  shown = card.matches(":hover") ? inPlace(holds) : holds;
  show(card, heading("Held, by cause", holds.length, hold_count), h("ul.rows", shown.map((hold) => row(hold, seen))));
  if (!shown.length && card.contains(document.activeElement)) byId("overview").querySelector("h1").focus({ preventScroll: true });
  card.hidden = !shown.length;
}

/** Under the pointer no row moves: one that has gone keeps its place, and new ones go last. */
function inPlace(holds) {
  const fresh = new Map(holds.map((hold) => [hold.key, hold]));
  const old = new Set(shown.map(({ key }) => key));
  return [...shown.map((hold) => fresh.get(hold.key) ?? { ...hold, gone: true }), ...holds.filter(({ key }) => !old.has(key))];
}

function row({ key, code, count, reasons, reason_count, batches, batch_count, has_dag, gone }, seen) {
  const what = counted(count, "job");
  const more = reason_count > reasons.length ? [`and ${counted(reason_count - reasons.length, "similar reason")}`] : [];
  const others = batch_count > batches.length ? ` and ${number(batch_count - batches.length)} more` : "";
  const whose = `${batch_count > 1 ? "Batches" : "Batch"} ${batches.map(({ cluster, name }) => `${cluster} ${name}`).join(", ")}${others}`;
  const facts = [...reasons.map(({ text }) => text), ...more, whose, ...(has_dag ? ["A DAG's nodes are removed with it."] : [])];
  const button = (action, text) =>
    h(action === "remove" ? "button.danger" : "button", {
      "data-acts": "",
      "aria-label": `${text} ${what}: ${reasons[0].text}`,
      "aria-disabled": gone && "true",
      onclick: () => gone || act(action, `the ${what}`, `/page/holds/${key}/${action}?seen=${seen}`, {}, action === "remove" ? facts : []),
    }, text);
  return h(
    gone ? "li.hold.gone" : "li.hold",
    { "data-key": key },
    h("b", h("a", { href: count > 1 ? `#jobs?hold=${key}` : `#job?id=${reasons[0].job}` }, what)),
    h("div", reasons.map(({ text }) => h("p", text)), more.map((text) => h("p.quiet", text)), h("p.quiet", `${whose} · code ${code}`)),
    h("div.actions", button("release", "Release"), button("remove", "Remove")),
  );
}
