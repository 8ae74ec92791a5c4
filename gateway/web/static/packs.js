// Packs: their names, and the overview's list of those at sites.

import { byId, h, heading, show } from "dom";
import { counted, number, tally } from "words";

/** Named as `q` and `why` name it. It leads to all its jobs, even those that have ended. */
export const packLink = (token) =>
  h("a.mono", { href: `#jobs?${new URLSearchParams({ find: `GridgatePack == "${token}"` })}` }, token.slice(-8));

export function draw({ packs, pack_count }) {
  show(byId("packs"), heading("Packs at sites", packs.length, pack_count), h("ul.rows", packs.map(row)));
  byId("packs").hidden = !packs.length;
}

function row({ token, site, remote_id, members, counts }) {
  const size = Object.values(counts).reduce((sum, count) => sum + count, 0);
  return h(
    "li",
    { "data-key": token },
    h("div.line", h("span.clip", packLink(token), h("span.quiet", ` at ${site}, as ${remote_id}`)), h("span", counted(size, "job"))),
    h("p.quiet", tally(counts, Object.keys(counts).sort()), ":", members.map((id) => [" ", h("a", { href: `#job?id=${id}` }, id)]),
      size > members.length && ` and ${number(size - members.length)} more`),
  );
}
