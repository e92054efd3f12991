import { follow, hasToken, keepToken, pause, request } from "./api.js";
import { showArms } from "./arm.js";
import { showCameras } from "./cameras.js";
import { connectControls, offerChoices, showControls } from "./controls.js";
import { byId, element, write } from "./dom.js";
import { showJoints, showTiming } from "./gauges.js";

const LOST_MS = 2000;
const RIG_REFRESH_MS = 3000;
const TONES = { active: "good", engaging: "good", hold: "warn", parking: "warn", fault: "bad", disconnected: "bad" };
let rig;
let lostTimer;
let rigAskedAt = 0;
let shownFindings = "";

function setLink(link) {
  document.body.dataset.link = link;
  document.querySelector("main").inert = link !== "live";
  if (link === "live") return;
  clearTimeout(lostTimer);
  byId("confirm").close();
  showMode(link === "lost" ? "offline" : link, link === "lost" ? "bad" : "");
}

function showMode(mode, tone) {
  write(byId("mode"), mode, tone);
  document.title = `${mode} · so101d`;
}

function expectNews() {
  clearTimeout(lostTimer);
  lostTimer = setTimeout(() => setLink("lost"), LOST_MS);
}

// The most urgent comes first, since a phone shows only three lines.
function showActivity({ activity, policy, waiting_for: awaited, moves_in_s: seconds, episodes_being_saved: saving }) {
  const lines = [
    seconds !== null && `The arm moves in ${Math.ceil(seconds)} s.`,
    activity,
    seconds === null && awaited && !activity.includes(awaited) && `Waiting for ${awaited}.`,
    saving && `Episodes being saved: ${saving}.`,
    policy?.task && `Task: ${policy.task}`,
  ];
  write(byId("doing"), lines.filter(Boolean).join(" "), seconds === null ? "" : "warn");
}

function showFindings(findings) {
  const tones = new Map(findings.map((each) => [each.message, each.severity === "warn" ? "warn" : "bad"]));
  if (shownFindings === (shownFindings = [...tones].join())) return;
  const items = [...tones].map(([message, tone]) => {
    const item = element("li", "");
    write(item, message, tone);
    return item;
  });
  byId("findings").replaceChildren(...items);
}

async function loadRig() {
  rigAskedAt = performance.now();
  rig = await request("rig", { signal: AbortSignal.timeout(5000) });
  offerChoices(rig);
}

function show({ status, recent }) {
  if (!recent) return;
  setLink("live");
  expectNews();
  const findings = [status.fault, ...status.findings].filter(Boolean);
  const ticking = !findings.some((each) => each.condition === "no_ticks");
  const tone = TONES[status.mode] === "good" && (status.waiting_for || findings.length) ? "warn" : TONES[status.mode];
  showMode(ticking ? status.mode : "no ticks", ticking ? tone : "bad");
  showActivity(status);
  showFindings(findings);
  showCameras(status.cameras);
  showArms(recent.arms ?? { "": recent });
  showJoints(status, rig);
  showTiming(status, recent);
  showControls(status, rig);
  // There may be a new dataset to replay.
  if (!document.hidden && performance.now() - rigAskedAt > RIG_REFRESH_MS) loadRig().catch(console.warn);
}

function askForToken() {
  setLink("locked");
  byId("wrong").hidden = !hasToken();
  return new Promise((given) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      keepToken(event.target.elements.token.value.trim());
      event.target.reset();
      given();
    };
  });
}

connectControls();
for (;;) {
  try {
    await loadRig();
    await follow("live", (text) => show(JSON.parse(text)));
  } catch (error) {
    if (error.status === 401) {
      await askForToken();
      continue;
    }
  }
  setLink("lost");
  await pause();
}
