// The three steps: demonstrate, review and fit, try.
import { post, request } from "./api.js";
import { connect, latest, refusalOf } from "./commands.js";
import { operatorOf } from "./controls.js";
import { byId, fill, offer, write } from "./dom.js";
import { say } from "./notices.js";

const NO_FOLDER = "Name a folder under `web.datasets` in the configuration.";
const NO_DATASET = "There is no dataset yet. Record demonstrations first.";
const NO_POLICY = "There is no policy yet. Fit one, or name one under `web.policies` in the configuration.";
const FIT_STATES = { done: "Done", failed: "Failed", cancelled: "Cancelled" };
const [record, fitting, trying] = ["record", "fit", "policy"].map((id) => byId(id).elements);
// By field: the value that the daemon last suggested for it.
const suggested = new Map();
let rig;
let fit = null;

const plainName = (text) => text.trim().replace(/\s+/g, "-");
const driverName = (driver) => (driver === "dashboard" ? "jog buttons" : driver);
const switchTo = () => (record.driver.value === "dashboard" ? "jog" : "teleop");

function timers({ episodes, episode_seconds: length, reset_seconds: reset }) {
  const given = [episodes, length, reset].filter((field) => field.value !== "");
  return Object.fromEntries(given.map((field) => [field.name, field.valueAsNumber]));
}

function demonstrations() {
  const name = plainName(record.dataset.value);
  return name.includes("/") ? name : `${record.folder.value}/${name}`;
}

function trials() {
  const name = trying.name.value.split("/").pop().replace(/\.fitted$/, "").replace(/[^\p{L}\p{N}_.-]+/gu, "-");
  const folder = rig.local_folders.find((each) => trying.name.value.startsWith(`${each}/`)) ?? rig.local_folders[0];
  return `${folder}/trials-${name.slice(-50)}`;
}

// `record` alone would record whatever had the arm last, such as a policy.
function needsSwitch() {
  const status = latest();
  return status.policy || (status.source ?? operatorOf(status, rig)) !== record.driver.value;
}

async function demonstrate(send) {
  if (!byId("record").reportValidity()) return;
  const order = { dataset: demonstrations(), task: record.task.value.trim(), ...timers(record) };
  if (needsSwitch()) await send(switchTo());
  await send("record", order);
}

async function runTrials(send) {
  trying.task.required = true;
  const valid = byId("policy").reportValidity();
  trying.task.required = false;
  if (!valid) return;
  const order = { dataset: trials(), task: trying.task.value.trim(), ...timers(trying) };
  await send("policy", { name: trying.name.value, task: order.task, paused: true });
  await send("record", order);
}

export function connectTeaching() {
  const noFolder = () => !rig.local_folders.length && NO_FOLDER;
  const noDataset = () => !fitting.dataset.value && NO_DATASET;
  const noPolicy = () => (trying.name.value ? refusalOf("policy") : NO_POLICY);
  const choice = () => ({ name: trying.name.value, task: trying.task.value.trim() });
  const source = () => ({ dataset: fitting.dataset.value, units: fitting.units.value || null });
  const busy = () => latest().recording && refusalOf("record");
  connect(byId("demonstrate"), () => noFolder() || busy() || refusalOf(needsSwitch() ? switchTo() : "record"), demonstrate);
  connect(byId("replay"), () => noDataset() || refusalOf("replay"), (send) =>
    fitting.episode.reportValidity() && send("replay", { ...source(), episode: fitting.episode.valueAsNumber }),
  );
  connect(byId("start-fit"), () => noDataset() || (fit?.state === "running" && "A fit is under way."), (_, signal) =>
    post("fit", {}, { ...source(), kind: fitting.kind.value }, signal),
  );
  connect(byId("cancel-fit"), () => fit?.state !== "running" && "No fit is under way.", (_, signal) =>
    request("fit", { method: "DELETE", signal }),
  );
  connect(byId("preview"), noPolicy, (send) => send("policy", { ...choice(), dry_run: true }));
  connect(byId("run"), noPolicy, (send) => send("policy", choice()));
  connect(byId("trials"), () => noPolicy() || noFolder(), runTrials);
}

export function offerChoices(news) {
  rig = news;
  const listed = (names) => names.map((name) => [name]);
  fill(record.folder, listed(rig.local_folders));
  record.folder.parentElement.hidden = rig.local_folders.length < 2;
  fill(byId("existing"), listed(rig.datasets));
  fill(fitting.dataset, listed(rig.datasets));
  fill(fitting.kind, listed(Object.keys(rig.kinds)));
  fill(trying.name, listed([...rig.policies, ...rig.fitted]));
}

// Once for each new value, so that the user's own choice stands afterwards.
function suggest(field, reason, value) {
  if (!value || suggested.get(reason) === value) return;
  if (field.options && ![...field.options].some((option) => option.value === value)) return;
  suggested.set(reason, value);
  field.value = value;
}

function showFit() {
  const running = fit?.state === "running";
  const bar = byId("fit-progress");
  if (running && fit.share === null) bar.removeAttribute("value");
  else bar.value = running ? fit.share : Number(fit?.state === "done");
  write(byId("fit-stage"), !fit ? "No fit yet" : (FIT_STATES[fit.state] ?? fit.stage));
  write(byId("fit-share"), running && fit.share !== null ? `${Math.floor(100 * fit.share)} %` : "");
  const { dataset, kind, episode } = fitting;
  offer(byId("review"), dataset.value);
  if (dataset.value) byId("review").href = `episodes?${new URLSearchParams({ dataset: dataset.value })}`;
  else byId("review").removeAttribute("href");
  const own = fit?.dataset === dataset.value && fit.kind === kind.value;
  const usual = [`${kind.value}: ${rig.kinds[kind.value]}`, `Replay moves the arm through episode ${episode.value} of ${dataset.value}.`];
  const lines = dataset.value ? [...(own ? fit.lines : []), ...usual] : [NO_DATASET];
  say(byId("fit"), lines, own && fit.state === "failed" ? "bad" : "");
}

export function showTeaching(status, news) {
  fit = news;
  const drivers = [operatorOf(status, rig), "dashboard"].filter(Boolean);
  fill(record.driver, drivers.map((driver) => [driver, driverName(driver)]));
  const last = status.last_recording?.dataset.split("/").pop();
  if (!last?.startsWith("trials-")) suggest(fitting.dataset, "recorded", rig.datasets.find((name) => name.endsWith(`/${last}`)));
  suggest(trying.name, "loaded", status.policy?.name);
  suggest(trying.name, "fitted", fit?.state === "done" && fit.policy);
  if (!trying.task.value) suggest(trying.task, "task", status.policy?.task || status.recording?.task);
  const place = record.dataset.value.trim() && demonstrations();
  say(byId("record"), [
    rig.local_folders.length ? `Record moves the arm to follow the ${driverName(record.driver.value)}.` : NO_FOLDER,
    place && (rig.datasets.includes(place) ? `It adds episodes to ${place}.` : `It makes the dataset ${place}.`),
    "Lay the object somewhere else for each episode, and grasp it in the same way.",
  ]);
  showFit();
  const plans = [
    `Run lets ${trying.name.value} drive the arm.`,
    rig.local_folders.length && `Run trials also records it, in ${trials()}.`,
    "Preview moves nothing, and marks what it sees.",
  ];
  say(byId("policy"), trying.name.value ? plans : [NO_POLICY]);
}
