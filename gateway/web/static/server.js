// Asking the server, and acting on jobs.

import { byId } from "dom";
import { counted } from "words";

const TOKEN = new URLSearchParams(location.search).get("token");
const DONE = { hold: "Held", release: "Released", remove: "Removed", retry: "Retrying" };

/** With a body, it is a POST. An error has `status` if the server answered. */
export async function ask(path, body) {
  const headers = { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" };
  const reply = await fetch(path, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
  const content = await reply.json().catch(() => ({ error: "The server failed; its terminal says why." }));
  if (!reply.ok) throw Object.assign(new Error(content.error), { status: reply.status });
  return content;
}

/** `what` names the jobs in the question that comes before a removal. */
export async function act(action, what, path, body = {}) {
  if (action === "remove" && !(await confirmed(`Remove ${what}? This can't be undone.`))) return;
  tell("Working…");
  try {
    const { done, refused } = await ask(path, body);
    const reasons = Object.values(refused);
    const rest = reasons.length ? ` ${counted(reasons.length, "job")} unchanged: ${reasons[0]}.` : "";
    tell(`${DONE[action]} ${counted(done.length, "job")}.${rest}`);
  } catch (error) {
    tell(error.message);
  }
  dispatchEvent(new Event("stale"));
}

function confirmed(question) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  dialog.returnValue = "";
  dialog.onclick = ({ target }) => target.matches("button") && dialog.close(target.value);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

let fading;

function tell(text) {
  byId("toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (byId("toast").textContent = ""), 6000);
}
