// The three steps: demonstrate, review and fit, try.
import { post, request } from "./api.js";
import { connect, latest, refusalOf, refuseIfJustChanged } from "./commands.js";
import { operatorOf } from "./controls.js";
import { byId, fill, nameOf, offer, write } from "./dom.js";
import { say } from "./notices.js";

const NO_FOLDER = "There is no folder for datasets. Add one to `web.datasets` in the configuration.";
const NO_DATASET = "There is no dataset yet. Record demonstrations first.";
const NO_POLICY = "There is no policy yet. Fit one, or add one to `web.policies` in the configuration.";
const FIT_STATES = { done: "Done", failed: "Failed", cancelled: "Cancelled" };
const [record, fitting, trying] = ["record", "fit", "policy"].map((id) => byId(id).elements);
// By reason: the value that was last suggested. By field: when a suggestion last changed it.
const [suggested, suggestedAt] = [new Map(), new Map()];
let rig;
let fit = null;

// A name that the daemon accepts.
const plainName = (text) => [...text.normalize().replace(/[^\p{L}\p{N}_.-]+/gu, "-").replace(/^[.-]+|-+$/g, "")].slice(0, 60).join("");
const folderOf = (name) => rig.local_folders.find((each) => name.startsWith(`${each}/`));
const driverName = (driver) => (driver === "dashboard" ? "jog buttons" : driver);
const switchTo = () => (record.driver.value === "dashboard" ? "jog" : "teleop");

function timers({ episodes, episode_seconds: length, reset_seconds: reset }) {
  const given = [episodes, length, reset].filter((field) => field.value !== "");
  return Object.fromEntries(given.map((field) => [field.name, field.valueAsNumber]));
}

function demonstrations() {
  const typed = record.dataset.value.trim();
  const folder = folderOf(typed);
  const name = plainName(folder ? typed.slice(folder.length) : typed);
  return name && `${folder ?? record.folder.value}/${name}`;
}

function trials() {
  const name = nameOf(trying.name.value).replace(/\.fitted$/, "");
  return `${folderOf(trying.name.value) ?? rig.local_folders[0]}/${plainName(`trials-${name.slice(-50)}`)}`;
}

function chosenPolicy() {
  refuseIfJustChanged(suggestedAt.get(trying.name), "Another policy had just been selected");
  return { name: trying.name.value, task: trying.task.value.trim() };
}

function needsSwitch() {
  const status = latest();
  return status.policy || (status.source ?? operatorOf(status, rig)) !== record.driver.value;
}

async function demonstrate(send) {
  record.dataset.setCustomValidity(demonstrations() ? "" : "Give the dataset a name with letters or digits.");
  record.task.value = record.task.value.trim();
  if (!byId("record").reportValidity()) return;
  const order = { dataset: demonstrations(), task: record.task.value, ...timers(record) };
  // An arm that stands still must not move until the recording has passed its checks.
  if (latest().driver && needsSwitch()) await send(switchTo());
  await send("record", { ...order, driver: switchTo() });
}

async function runTrials(send) {
  trying.task.value = trying.task.value.trim();
  trying.task.required = true;
  const valid = byId("policy").reportValidity();
  trying.task.required = false;
  if (!valid) return;
  const order = { dataset: trials(), task: trying.task.value, ...timers(trying) };
  await send("policy", { ...chosenPolicy(), paused: true });
  await send("record", order);
}

export function connectTeaching() {
  const noFolder = () => !rig.local_folders.length && NO_FOLDER;
  const noDataset = () => !fitting.dataset.value && NO_DATASET;
  const noPolicy = () => (trying.name.value ? refusalOf("policy") : NO_POLICY);
  const busy = () => latest().recording && refusalOf("record");
  connect(byId("demonstrate"), () => noFolder() || busy() || refusalOf(needsSwitch() ? switchTo() : "record"), demonstrate);
  const unfinished = () => {
    const { recording, last_recording: last, episodes_being_saved: saving } = latest();
    const open = recording ?? (saving ? last : null);
    return open && fitting.dataset.value.endsWith(`/${nameOf(open.dataset)}`) && "This dataset is still being recorded or saved.";
  };
  connect(byId("start-fit"), () => noDataset() || unfinished() || (fit?.state === "running" && "A fit is already running."), (_, signal) =>
    post("fit", {}, { dataset: fitting.dataset.value, kind: fitting.kind.value, units: fitting.units.value || null }, signal),
  );
  connect(byId("cancel-fit"), () => fit?.state !== "running" && "No fit is running.", (_, signal) =>
    request("fit", { method: "DELETE", signal }),
  );
  connect(byId("preview"), noPolicy, (send) => send("policy", { ...chosenPolicy(), dry_run: true }));
  connect(byId("run"), noPolicy, (send) => send("policy", chosenPolicy()));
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
  if (field.value !== value) suggestedAt.set(field, performance.now());
  field.value = value;
}

function showFit() {
  const running = fit?.state === "running";
  const { dataset, kind } = fitting;
  const own = fit?.dataset === dataset.value && fit.kind === kind.value;
  const bar = byId("fit-progress");
  if (running && fit.share === null) bar.removeAttribute("value");
  else bar.value = running ? fit.share : Number(own && fit.state === "done");
  write(byId("fit-stage"), !own && !running ? "No fit yet" : (FIT_STATES[fit.state] ?? fit.stage));
  write(byId("fit-share"), running && fit.share !== null ? `${Math.floor(100 * fit.share)} %` : "");
  offer(byId("review"), dataset.value);
  if (dataset.value) byId("review").href = `episodes?${new URLSearchParams({ dataset: dataset.value })}`;
  else byId("review").removeAttribute("href");
  const lines = dataset.value ? [...(own ? fit.lines : []), `${kind.value}: ${rig.kinds[kind.value]}`] : [NO_DATASET];
  say(byId("fit"), lines, own && fit.state === "failed" ? "bad" : "");
}

export function showTeaching(status, news) {
  fit = news;
  const drivers = [operatorOf(status, rig), "dashboard"].filter(Boolean);
  fill(record.driver, drivers.map((driver) => [driver, driverName(driver)]));
  const last = status.last_recording && nameOf(status.last_recording.dataset);
  if (!last?.startsWith("trials-")) suggest(fitting.dataset, "recorded", rig.datasets.find((name) => name.endsWith(`/${last}`)));
  suggest(trying.name, "loaded", status.policy?.name);
  suggest(trying.name, "fitted", fit?.state === "done" && fit.policy);
  if (!trying.task.value) suggest(trying.task, "task", status.policy?.task || status.recording?.task);
  const place = demonstrations();
  say(byId("record"), [
    rig.local_folders.length ? `Record moves the arm to follow the ${driverName(record.driver.value)}.` : NO_FOLDER,
    place && (rig.datasets.includes(place) ? `It adds episodes to ${place}.` : `It creates the dataset ${place}.`),
    "Put the object in a new place for each episode. Always grasp it in the same way.",
  ]);
  showFit();
  const plans = [
    `Run lets ${trying.name.value} drive the arm.`,
    rig.local_folders.length && `Run trials also records it, in ${trials()}.`,
    "Preview does not move the arm. It marks on the camera picture what the policy sees.",
  ];
  say(byId("policy"), trying.name.value ? plans : [NO_POLICY]);
}
