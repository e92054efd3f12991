// The link to the daemon. Each status goes from here to the parts of the page.
import { follow, hasToken, keepToken, pause, request } from "./api.js";
import { addArms, showArms } from "./arm.js";
import { showBar, showNoLink } from "./bar.js";
import { addCameras, showCameras } from "./cameras.js";
import { abandonCommands, showCommands } from "./commands.js";
import { connectControls, isAsking, showControls, withdrawQuestion } from "./controls.js";
import { byId, isNew } from "./dom.js";
import { connectJog, letGo, showJog } from "./jog.js";
import { showJoints } from "./joints.js";
import { ageNotice } from "./notices.js";
import { connectRecording, showRecording } from "./recording.js";
import { connectSounds, playCues } from "./sounds.js";
import { connectTeaching, offerChoices, showTeaching } from "./teaching.js";
import { showTiming } from "./timing.js";
import { addWorkspace, showWorkspace } from "./workspace.js";

const [SLOW_MS, LOST_MS] = [600, 2000];
const RIG_REFRESH_MS = 3000;
const TIMING_MS = 500;
const DAEMON_ENDED = 4000;
let rig, lostTimer, posture, loadingRig;
let [rigAskedAt, heardAt, lateAnswers] = [0, 0, 0];

function setLink(link) {
  const linked = ["live", "slow"].includes(link);
  document.body.dataset.link = link;
  byId("cards").inert = !linked || isAsking();
  clearTimeout(lostTimer);
  if (linked) {
    lostTimer = setTimeout(() => setLink("lost"), LOST_MS);
    return;
  }
  heardAt = 0;
  letGo();
  withdrawQuestion();
  showNoLink(link, posture);
}

async function loadRig() {
  const shapeOf = ({ cameras, arms, box }) => JSON.stringify([cameras, arms, box]);
  const before = rig;
  rig = await request("rig", { signal: AbortSignal.timeout(5000) });
  rigAskedAt = performance.now();
  // Another daemon has the address now.
  if (before && shapeOf(before) !== shapeOf(rig)) location.reload();
  if (!before) for (const add of [addCameras, addArms, addWorkspace, connectJog]) add(rig);
  offerChoices(rig);
}

function show({ status, recent, fit }) {
  if (!recent) return;
  const now = performance.now();
  lateAnswers = heardAt && now - heardAt > SLOW_MS ? lateAnswers + 1 : 0;
  // One late answer is only a hiccup.
  const slow = lateAnswers > 1;
  [heardAt, posture] = [now, null];
  setLink(slow ? "slow" : "live");
  const ticking = !status.findings.some((each) => each.condition === "no_ticks");
  const isKnown = (arm) => ticking && (status.arms?.[arm] ?? status).mode !== "disconnected";
  const arms = recent.arms ?? { "": recent };
  document.body.dataset.ticking = ticking;
  showBar(status, ticking, slow);
  showCommands(status);
  ageNotice(status);
  showControls(status, rig);
  showJog(status, arms, isKnown);
  showRecording(status);
  showTeaching(status, fit);
  playCues(status, rig.tunes);
  showCameras(status);
  const poses = Object.entries(arms).map(([name, arm]) => [arm.pose_degrees, arm.goal_degrees, isKnown(name)]);
  if (isNew("poses", [poses, status.workspace?.limiting])) {
    showArms(arms, isKnown);
    showWorkspace(status.workspace, arms, isKnown);
  }
  if (isNew("joints", status.joints)) showJoints(status, rig);
  if (isNew("timing", [Math.floor(now / TIMING_MS), ticking])) showTiming(status, recent, ticking);
  // There may be a new dataset or policy.
  if (!document.hidden && now - rigAskedAt > RIG_REFRESH_MS) {
    loadingRig ??= loadRig().catch(console.warn).finally(() => (loadingRig = null));
  }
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

for (const connect of [connectControls, connectRecording, connectTeaching, connectSounds]) connect();
for (;;) {
  try {
    await loadRig();
    const closed = await follow("live", (text) => show(JSON.parse(text)));
    if (closed?.code === DAEMON_ENDED) posture = closed.reason;
  } catch (error) {
    if (error.status === 401) {
      await askForToken();
      continue;
    }
  }
  setLink("lost");
  abandonCommands();
  await pause();
}
