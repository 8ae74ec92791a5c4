// Asking the server, and acting on jobs.

import { guard } from "aim";
import { byId, h, show } from "dom";
import { counted } from "words";

const TOKEN = new URLSearchParams(location.search).get("token");
const DONE = { hold: "Held", release: "Released", remove: "Removed", retry: "Retrying" };
export const GONE = "The server is not answering, or has a new token. Run gridgate serve, and open the address that it prints.";

/** With a body, it is a POST. An error has `status` if the server answered. */
export async function ask(path, body) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  const reply = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) }).catch(() => {
    throw new Error(GONE);
  });
  const content = await reply.json().catch(() => ({ error: "The server failed; its terminal says why." }));
  if (!reply.ok) throw Object.assign(new Error(reply.status === 401 ? GONE : content.error), { status: reply.status });
  return content;
}

/** A removal is asked about first, and so is any action with `warnings`. `what` names the jobs in that question. */
export async function act(action, what, path, body = {}, warnings = []) {
  const lines = action === "remove" ? [...warnings, "This can't be undone."] : warnings;
  if (lines.length && !(await confirmed(action[0].toUpperCase() + action.slice(1), what, lines))) return;
  tell("Working…");
  try {
    const { done, refused } = await ask(path, body);
    const reasons = Object.values(refused);
    const rest = reasons.length ? ` ${counted(reasons.length, "job")} unchanged: ${reasons[0]}.` : "";
    tell(done.length || rest ? `${DONE[action]} ${counted(done.length, "job")}.${rest}` : `Nothing was done, since ${what} changed meanwhile.`);
  } catch (error) {
    tell(error.status ? error.message : `${error.message} It then shows whether this was done.`);
  }
  dispatchEvent(new Event("stale"));
}

async function confirmed(verb, what, lines) {
  const dialog = byId("confirm");
  show(byId("question"), h("p", h("b", `${verb} ${what}?`)), lines.map((line) => h("p", line)));
  byId("yes").textContent = verb;
  dialog.returnValue = "";
  dialog.onclick = ({ target }) => target.matches("button") && dialog.close(target.value);
  dialog.showModal();
  guard(dialog.querySelectorAll("button")); // they may have opened under the finger
  await new Promise((resolve) => (dialog.onclose = resolve));
  guard(document.querySelectorAll("main [data-acts]")); // and so may one that the question has covered
  return dialog.returnValue === "yes";
}

let fading;

function tell(text) {
  byId("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (byId("toast").textContent = ""), 6000);
}
