// The paste box: a file's first job in several languages, and each command's fates, side by side.

import { badge, byId, code, h, show, table } from "dom";
import { ask } from "server";

const SAMPLE = `executable = render.sh
arguments = --frame 12
transfer_input_files = scene.pov
output = frame.out
request_cpus = 3
request_memory = 1000MB
request_gpus = 1
batch_runtime = 90
max_retries = 2
queue
`;

const source = byId("source");
let typing;

source.oninput = byId("targets").onchange = () => {
  clearTimeout(typing);
  typing = setTimeout(() => dispatchEvent(new Event("stale")), 250);
};
byId("sample").onclick = () => {
  source.value = SAMPLE;
  source.oninput();
};

export async function refresh() {
  const text = source.value;
  const boxes = text.trim() ? [...byId("targets").querySelectorAll(":checked")] : [];
  const columns = await Promise.all(boxes.map((box) => column(text, box.value, box.parentNode.textContent.trim())));
  return () => {
    show(byId("translations"), view(columns));
    return { title: "Translate", still: true };
  };
}

async function column(text, to, label) {
  try {
    const { jobs: [job], warnings } = await ask("/api/v1/translate", { text, to, limit: 1, name: "pasted" });
    return { label, job, messages: warnings.map(({ message }) => message), error: job ? job.refusal : "It describes no jobs." };
  } catch (error) {
    if (error.status !== 400 && error.status !== 413) throw error;
    return { label, messages: [], error: error.message };
  }
}

function view(columns) {
  const read = columns.filter(({ job }) => job);
  if (!read.length) return [...new Set(columns.map(({ error }) => error))].map((error) => h("p.note.bad", { role: "alert" }, error));
  const text = ({ label, job, error }) =>
    h("section.card", h("h2", label), error ? h("p.note.bad", error) : job.documents.map((each) => code(each.text, each.name)));
  const cell = (fate) => h("td", fate && [badge(fate.fate), h("p.quiet", fate.reason)]);
  const row = ({ line, command }, index) =>
    h("tr", h("td.quiet.wide", line || ""), h("td.mono.whole", command), read.map(({ job }) => cell(job.fates[index])));
  const longest = read.map(({ job }) => job.fates).sort((a, b) => b.length - a.length)[0];
  return [
    [...new Set(columns.flatMap(({ messages }) => messages))].map((message) => h("p.note", message)),
    h("div.columns", columns.map(text)),
    h("section.card.fates", h("h2", "What became of each command"), table([["Line", "wide"], "Command", ...read.map(({ label }) => label)], longest.map(row))),
  ];
}
