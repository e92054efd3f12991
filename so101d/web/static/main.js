// The dashboard. Each status goes from here to the parts of the page.
import { request } from "./api.js";
import { addArms, showArms } from "./arm.js";
import { addCameras, showCameras } from "./cameras.js";
import { connectControls, isAsking, showControls, withdrawQuestion } from "./controls.js";
import { byId, isNew } from "./dom.js";
import { connectJog, letGo, showJog } from "./jog.js";
import { showJoints } from "./joints.js";
import { isTicking, watchDaemon } from "./link.js";
import { ageNotice } from "./notices.js";
import { connectRecording, showRecording } from "./recording.js";
import { connectSounds, playCues } from "./sounds.js";
import { connectTeaching, offerChoices, showTeaching } from "./teaching.js";
import { showTiming } from "./timing.js";
import { addWorkspace, showWorkspace } from "./workspace.js";

const RIG_REFRESH_MS = 3000;
const TIMING_MS = 500;
let rig, loadingRig, focusedWhenLost;
let rigAskedAt = 0;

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

// `recent` is null until the web process has seen a tick.
function show({ status, recent, fit }) {
  const [now, ticking] = [performance.now(), isTicking(status)];
  const arms = Object.fromEntries(Object.keys(rig.arms).map((name) => [name, (name ? recent?.arms[name] : recent) ?? {}]));
  const isKnown = (arm) => ticking && (status.arms?.[arm] ?? status).mode !== "disconnected";
  document.body.dataset.ticking = ticking;
  byId("cards").inert = isAsking();
  // An inert page drops the focus, and a keyboard user would have to find the button again.
  if (document.activeElement === document.body) focusedWhenLost?.focus({ preventScroll: true });
  focusedWhenLost = null;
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
  if (recent && isNew("timing", [Math.floor(now / TIMING_MS), ticking])) showTiming(status, recent, ticking);
  // There may be a new dataset or policy.
  if (!document.hidden && now - rigAskedAt > RIG_REFRESH_MS) {
    loadingRig ??= loadRig().catch(console.warn).finally(() => (loadingRig = null));
  }
}

function lost() {
  focusedWhenLost = document.activeElement;
  byId("cards").inert = true;
  letGo();
  withdrawQuestion();
}

for (const connect of [connectControls, connectRecording, connectTeaching, connectSounds]) connect();
await watchDaemon({ prepare: loadRig, show, lost });
