// Retry with a change. The jobs are listed before the question is asked, and just those are sent with the answer.

import { guard } from "aim";
import { byId, h, show } from "dom";
import { ask } from "server";
import * as tab from "tab";
import { counted } from "words";

const STORED = "gridgate.retry.";

let question; // the campaign, and the jobs and nodes that the open dialog has counted
let isBusy = false;
let afterwards;

/** For each campaign, what was typed and what came of the last retry. They last as long as the tab. */
const memory = new Map();

const recall = (of) => memory.get(of) ?? tab.load(STORED + of) ?? {};

function remember(of, fields) {
  memory.set(of, { ...recall(of), ...fields });
  tab.store(STORED + of, memory.get(of));
}

const redraw = () => dispatchEvent(new Event("stale"));

/** `onActed` is called when jobs may have changed. */
export function frame(onActed) {
  afterwards = onActed;
  const dialog = h("dialog", { id: "retry", "aria-labelledby": "retry-question" },
    h("div.stack", { id: "retry-question" }),
    h("div.stack", { id: "retry-changes" },
      h("label", h("input", { id: "retry-fresh", type: "checkbox" }), " Take the executable and the inputs as they are now"),
      h("label.field", "Site", h("select", { id: "retry-site" })),
      h("label.field", "Submit commands, one on each line",
        h("textarea", { id: "retry-commands", rows: 3, placeholder: "request_memory=2GB", spellcheck: "false", autocapitalize: "off" }))),
    h("p.note.bad.lines", { id: "retry-refusal", role: "alert", hidden: "" }),
    h("div.actions",
      h("button", { id: "retry-no", onclick: () => dialog.close() }, "Cancel"),
      h("button", { id: "retry-yes", "data-acts": "", onclick: send }, "Retry")));
  dialog.oninput = () => remember(question.of, { draft: typed() });
  dialog.onkeydown = (event) => event.stopPropagation(); // the page's own keys would leave the view
  addEventListener("hashchange", () => dialog.close());
  return dialog;
}

const typed = () => ({ fresh: byId("retry-fresh").checked, site: byId("retry-site").value, commands: byId("retry-commands").value });

/** Ask about all the failures, or about the cause that has this `job` or `node`. */
export async function ofFailures(of, { job, node } = {}) {
  if (isBusy) return;
  isBusy = true;
  const address = location.hash;
  try {
    const { failures, dag, site_names } = await ask(`/page/campaign?${new URLSearchParams({ of, members: true })}`);
    const chosen = failures.filter(({ jobs, nodes }) => !(job || node) || jobs.includes(job) || nodes.includes(node));
    const [jobs, nodes] = ["jobs", "nodes"].map((members) => chosen.flatMap((failure) => failure[members]));
    const what = [jobs.length && counted(jobs.length, "job"), nodes.length && counted(nodes.length, "node")].filter(Boolean).join(" and ");
    if (address !== location.hash) return;
    if (dag && !dag.is_alive) ofDag(of, dag);
    else if (!what) tell(of, { warnings: ["Nothing was done, since those jobs have changed meanwhile."] });
    else open({ of, jobs, nodes, dag: dag?.cluster }, `Retry ${what}?`, chosen.length === 1 ? [chosen[0].cause, chosen[0].stderr] : [`They have ${chosen.length} causes.`], site_names);
  } catch (error) {
    tell(of, { warnings: [error.message] });
  } finally {
    isBusy = false;
  }
}

/** A DAG that has ended runs again as a whole. */
export function ofDag(of, { cluster }) {
  const lines = ["It goes on from the nodes that are done, and reads the others' submit files anew, so make any change there."];
  open({ of, jobs: [`${cluster}.0`] }, `Retry DAG ${cluster}?`, lines, null);
}

/** With no `sites`, it offers no change. */
function open(counted, headline, lines, sites) {
  const dialog = byId("retry");
  if (dialog.open) return;
  const { fresh = false, site = "", commands = "" } = recall(counted.of).draft ?? {};
  question = { ...counted, takesChanges: Boolean(sites) };
  show(byId("retry-question"), h("p", h("b", headline)), lines.filter(Boolean).map((line) => h("p.quiet", line)));
  show(byId("retry-site"), h("option", { value: "" }, "as before"), sites && [...sites, "auto"].map((name) => h("option", { value: name }, name)));
  byId("retry-fresh").checked = fresh;
  byId("retry-site").value = sites?.includes(site) || site === "auto" ? site : "";
  byId("retry-commands").value = commands;
  byId("retry-changes").hidden = !sites;
  byId("retry-refusal").hidden = true;
  dialog.showModal();
  byId("retry-no").focus();
  guard(dialog.querySelectorAll("button, label")); // they may have opened under the finger
}

async function send() {
  if (isBusy || !byId("retry").open) return;
  const { of, takesChanges, ...members } = question;
  isBusy = true;
  byId("retry-yes").ariaDisabled = "true";
  try {
    const outcome = await ask("/page/campaign/retry", { ...members, ...(takesChanges && typed()) });
    remember(of, { draft: null });
    byId("retry").close();
    tell(of, outcome);
  } catch (error) {
    if (error.status === 400 && byId("retry").open) {
      byId("retry-refusal").textContent = error.message; // nothing was done, so the same question stands
      byId("retry-refusal").hidden = false;
    } else {
      byId("retry").close();
      tell(of, { warnings: [error.status ? error.message : `${error.message} It then shows whether this was done.`] });
    }
  } finally {
    isBusy = false;
    byId("retry-yes").ariaDisabled = null;
  }
}

function tell(of, outcome) {
  remember(of, { outcome });
  afterwards();
  redraw();
  scrollTo(0, 0);
}

export function outcome(of) {
  const { said = [], warnings } = recall(of).outcome ?? {};
  const dismiss = () => {
    remember(of, { outcome: null });
    redraw();
  };
  return warnings && h("div.card.bar", { id: "retried", role: "status" },
    h("div.stack", said.map((line) => h("p", line)), warnings.map((line) => h("p.note", line))),
    h("button", { onclick: dismiss }, "Dismiss"));
}
