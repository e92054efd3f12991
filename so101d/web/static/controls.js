import { Refusal, command, pause } from "./api.js";
import { byId, write } from "./dom.js";

const STOP_TRIES = 4;
const STOP_PATIENCE_MS = 1500;
const button = (name) => document.querySelector(`[data-command=${name}]`);
// A browser opens few connections to one host, so with one command at a time there is always one for a stop.
let busy = false;
let stops = 0;
let stamp = 0;

function report(message) {
  byId("problem").hidden = !message;
  write(byId("problem").firstChild, message);
}

async function stop() {
  stops += 1;
  byId("confirm").close();
  for (let tries = 0; tries < STOP_TRIES; tries += 1) {
    try {
      await command("hold", stamp, {}, AbortSignal.timeout(STOP_PATIENCE_MS));
      return report("");
    } catch (error) {
      const cause = error instanceof Refusal ? error.message : "The daemon does not answer.";
      report(`The stop is NOT confirmed. ${cause}`);
      if (error instanceof Refusal) return;
      await pause(300);
    }
  }
}

async function send(name, body) {
  const stopsBefore = stops;
  busy = true;
  report("");
  try {
    await command(name, stamp, body);
  } catch (error) {
    const message = error instanceof Refusal ? error.message : `The daemon did not answer "${name}".`;
    if (stops === stopsBefore) report(message);
  } finally {
    busy = false;
  }
}

function onSubmit(name, adapt = (fields) => fields) {
  byId(name).onsubmit = (event) => {
    event.preventDefault();
    const filled = [...event.target.elements].filter((field) => field.name && field.value !== "");
    const valueOf = (field) => (field.type === "number" ? field.valueAsNumber : field.value.trim());
    send(name, adapt(Object.fromEntries(filled.map((field) => [field.name, valueOf(field)]))));
  };
}

export function connectControls() {
  byId("stop").onclick = stop;
  addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stop());
  byId("problem").lastChild.onclick = () => report("");
  for (const each of document.querySelectorAll("[data-command]")) each.onclick = () => send(each.dataset.command);
  // Not modal, which would put the stop button out of reach.
  byId("release").onclick = () => byId("confirm").show();
  byId("keep").onclick = () => byId("confirm").close();
  byId("drop").onclick = () => {
    byId("confirm").close();
    send("release");
  };
  onSubmit("policy");
  onSubmit("replay");
  onSubmit("record", ({ folder, dataset, ...rest }) => ({ dataset: `${folder}/${dataset}`, ...rest }));
}

export function offerChoices(rig) {
  const lists = { policy: rig.policies, replay: rig.datasets, record: rig.dataset_folders };
  for (const [form, names] of Object.entries(lists)) {
    const select = byId(form).querySelector("select");
    if (names.join() === [...select.options].map((option) => option.value).join()) continue;
    const chosen = select.value;
    select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
}

function showRecording(recording) {
  write(byId("phase"), recording?.phase ?? "");
  byId("phase").className = recording?.phase ?? "";
  byId("recording").hidden = !recording;
  if (!recording) return;
  const { episodes_done: done, episodes_wanted: wanted, seconds, seconds_wanted: length } = recording;
  write(byId("episode"), `${done}${wanted ? ` of ${wanted}` : ""} episodes done`);
  write(byId("elapsed"), length ? `${Math.floor(seconds)} of ${length} s` : "");
  byId("progress").value = length ? seconds / length : 0;
  write(byId("task"), recording.task);
  const free = recording.phase === "starting" ? "" : `${(recording.free_bytes / 1e9).toFixed(1)} GB free`;
  const backlog = recording.backlog ? `${recording.backlog} to encode` : "";
  const facts = [recording.dataset.split("/").pop(), free, backlog, recording.verdict];
  write(byId("recording-facts"), facts.filter(Boolean).join(" · "));
  for (const outcome of ["success", "failure"]) button(outcome).ariaPressed = recording.outcome === outcome;
}

export function showControls(status, rig) {
  const { accepts, refusals, recording } = status;
  stamp = status.stamp;
  const operator = status.jog?.device ?? (rig.leader && "leader");
  const shown = {
    teleop: operator && !recording && (status.policy || status.source !== operator),
    takeover: operator && status.policy && !status.taken_over,
    handback: status.taken_over,
    clear: status.fault,
  };
  for (const [name, wanted] of Object.entries(shown)) button(name).hidden = !wanted;
  for (const each of byId("controls").querySelectorAll("button")) {
    const name = each.dataset.command ?? each.form?.id ?? each.id;
    each.disabled = busy || !accepts.includes(name);
    each.title = refusals[name] ?? "";
  }
  byId("policy").hidden = recording || !rig.policies.length;
  byId("replay").hidden = recording || !rig.datasets.length;
  byId("record").hidden = recording || !rig.dataset_folders.length;
  byId("no-folders").hidden = recording || rig.dataset_folders.length;
  showRecording(recording);
}
