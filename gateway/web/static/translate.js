// The paste box: a file in several languages, and each command's fates, side by side.

import { badge, byId, code, h, show } from "dom";
import { ask } from "server";
import * as tab from "tab";
import { counted } from "words";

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
const VERBS = { translate: "Text to use without gridgate", audit: "What gridgate submit would send" };
const STORED = "gridgate.translate";
const PAUSE = 250; // ms after the last key

// All that was typed and chosen. It lasts as long as the tab, so a reload loses nothing.
const form = { text: "", name: "", language: "", verb: "translate", ticked: null, replaced: [], ...tab.load(STORED) };
let languages, typing, latest;

function change(fields) {
  Object.assign(form, fields);
  tab.store(STORED, form);
  fill();
  clearTimeout(typing);
  typing = setTimeout(() => dispatchEvent(new Event("stale")), PAUSE);
}

/** The form's text, if there is one that the example should not overwrite. */
const own = ({ text, name, language } = form) => (text.trim() && text !== SAMPLE ? [{ text, name, language }] : []);

const tryExample = () => change({ replaced: [...form.replaced, ...own()], text: SAMPLE, name: "", language: "" });

const bringBack = () => change({ replaced: [...own(), ...form.replaced.slice(0, -1)], ...form.replaced.at(-1) });

/** The form is built once, since redrawing a field would lose its cursor and its undo history. */
function build() {
  const choice = (type, name, value, ...label) => h("label", h("input", { type, name, value }), " ", ...label);
  byId("translate").append(
    h("h1.unseen", { tabindex: -1 }, "Translate"),
    h("section.card",
      h("div.bar",
        h("h2", h("label", { for: "source" }, "Paste a submit file, an xRSL file or a batch script")),
        h("div.actions",
          h("button", { id: "bring-back", onclick: bringBack }, "Bring my text back"),
          h("button", { onclick: tryExample }, "Try an example"))),
      h("div.editor",
        h("pre", { id: "line-numbers", "aria-hidden": "true" }),
        h("textarea", { id: "source", rows: 11, spellcheck: "false", autocapitalize: "off", wrap: "off" })),
      h("div.choices",
        h("label", "File name ", h("input", { id: "file-name", type: "text", maxlength: 255, spellcheck: "false", autocapitalize: "off" })),
        h("label", "Read as ", h("select", { id: "language" },
          h("option", { value: "" }, "what it looks like"),
          Object.entries(languages.read).map(([value, label]) => h("option", { value }, label))))),
      h("div.choices", { id: "verbs", role: "radiogroup", "aria-label": "What to show" },
        Object.entries(VERBS).map(([verb, label]) => choice("radio", "verb", verb, label, " ", h("code.quiet", verb)))),
      h("div.choices", { id: "targets", role: "group", "aria-label": "Languages" },
        languages.targets.map(({ name, label }) => choice("checkbox", "target", name, label))),
      h("p.quiet", "No file, variable or config is read here; ", h("code", "/job"), " stands for your folder.")),
    h("div.stack", { id: "translations" }),
  );
  form.ticked ??= languages.targets.filter(({ ticked }) => ticked).map(({ name }) => name);
  byId("source").oninput = ({ target }) => change({ text: target.value });
  byId("source").onscroll = ({ target }) => (byId("line-numbers").scrollTop = target.scrollTop);
  byId("file-name").oninput = ({ target }) => change({ name: target.value });
  byId("file-name").onkeydown = (event) => event.key === "Escape" || event.stopPropagation(); // the page's own keys are letters
  byId("language").onchange = ({ target }) => change({ language: target.value });
  byId("verbs").onchange = ({ target }) => change({ verb: target.value });
  byId("targets").onchange = () => change({ ticked: [...byId("targets").querySelectorAll(":checked")].map((box) => box.value) });
  fill();
}

const offered = () => languages.targets.filter((target) => form.verb === "audit" || !target.audit_only);

function fill() {
  for (const [id, value] of [["source", form.text], ["file-name", form.name], ["language", form.language]]) {
    if (byId(id).value !== value) byId(id).value = value;
  }
  for (const radio of byId("verbs").querySelectorAll("input")) radio.checked = radio.value === form.verb;
  for (const box of byId("targets").querySelectorAll("input")) {
    box.checked = form.ticked.includes(box.value);
    box.parentNode.hidden = !offered().some(({ name }) => name === box.value);
  }
  byId("bring-back").hidden = !form.replaced.length;
  byId("line-numbers").textContent = form.text.split("\n").map((_, index) => index + 1).join("\n");
}

export async function refresh() {
  languages ??= await ask("/page/languages");
  if (!byId("source")) build();
  const { text, verb } = form;
  const targets = offered().map(({ name }) => name).filter((name) => form.ticked.includes(name));
  const question = { text, name: form.name.trim(), language: form.language || null, targets, audit: verb === "audit" };
  const answer = text.trim() ? await answerTo(question) : null;
  return () => {
    byId("file-name").placeholder = answer?.name ?? "";
    show(byId("translations"), answer && view(answer, text, verb));
    return { title: "Translate", still: true };
  };
}

/** Coming back to the view shows the answer that was there, with the same random numbers. */
async function answerTo(question) {
  const key = JSON.stringify(question);
  if (latest?.key === key) return latest.answer;
  const answer = await ask("/page/translate", question).catch((error) => {
    if (error.status !== 400 && error.status !== 413) throw error;
    return { refusal: error.message };
  });
  latest = { key, answer };
  return answer;
}

const alarm = (text) => h("p.note.bad.lines", { role: "alert" }, text);

const labelOf = (target) => languages.targets.find(({ name }) => name === target).label;

function view({ refusal, name, language, warnings, columns, rows, jobs, runs_itself }, text, verb) {
  if (refusal) return alarm(refusal);
  const reading = h("p.quiet", { id: "reading" }, `Read as ${languages.read[language]}.`,
    jobs > 1 && ` The texts are those of the first job, and each fate is the least faithful among ${counted(jobs, "job")}.`);
  const notes = warnings.map((warning) => h("p.note", warning));
  if (!columns.length) return [reading, notes, h("p.note", "Tick a language above to see the job in it.")];
  if (!rows.length) return [reading, notes, [...new Set(columns.flatMap(({ errors }) => errors))].map(alarm)];
  return [
    reading,
    notes,
    runs_itself && h("div.card.bar", { id: "own-script" },
      h("p", "The job runs the script itself, so save it as ", h("code", name), " in your folder."), saver(name, text)),
    h("div.columns", columns.map((each) => column(each, `gridgate ${verb} ${quoted(name)} --to ${each.target}`))),
    fates(rows, columns.map(({ target }) => target).filter((target) => rows.some(({ cells }) => cells[target]))),
  ];
}

const quoted = (word) => (/^[\w.,+=:@%/][\w.,+=:@%/-]*$/.test(word) ? word : `'${word.replace(/^-/, "./-").replaceAll("'", "'\\''")}'`);

function column({ target, errors, documents }, command) {
  const file = ([name, , text], index) => {
    const whole = [h("div.line", h("span.mono.clip", name), saver(name, text)), code(text, name)];
    return index ? h("details", h("summary.mono", name), h("div.stack", whole)) : whole;
  };
  return h("section.card", { "data-key": target },
    h("div", h("h2", labelOf(target)), h("p.quiet.mono", command)), errors.map(alarm), documents.map(file));
}

function saver(name, text) {
  const save = () => {
    const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
    h("a", { href, download: name.split("/").at(-1) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return h("button", { onclick: save, "aria-label": `Save ${name}` }, "Save");
}

function fates(rows, targets) {
  const cell = (target, found) =>
    h("td", { "data-target": labelOf(target) }, found && h("div", badge(found.fate), h("p.quiet", found.reason)));
  const row = ({ line, command, cells }) =>
    h("tr", h("td.quiet", line ? String(line) : ""), h("td.mono", command), targets.map((target) => cell(target, cells[target])));
  const headings = ["Line", "Command", ...targets.map(labelOf)].map((text) => h("th", { scope: "col" }, text));
  return h("section.card.fate-table", h("h2", "What became of each command"),
    h("div.scroll", h("table", h("thead", h("tr", headings)), h("tbody", rows.map(row)))));
}
