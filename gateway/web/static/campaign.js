// A campaign: the jobs of one cluster or DAG.

import { byId, h, show } from "dom";

export async function refresh(place) {
  const cluster = place.get("of") ?? "";
  return () => {
    const jobs = h("a", { href: `#jobs?${new URLSearchParams({ find: cluster })}` }, "Its jobs");
    show(byId("campaign"), h("section.card", h("h1", { tabindex: -1 }, `Batch ${cluster}`), jobs));
    return { title: `Batch ${cluster}`, still: true };
  };
}
