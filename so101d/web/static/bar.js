// The bar beside STOP: the mode, what the arm does, and why it has stopped.
import { byId, counted, element, isNew, nameOf, write } from "./dom.js";

const TONES = { active: "good", engaging: "good", hold: "warn", parking: "warn", fault: "bad", disconnected: "bad" };
const UNKNOWN = "The arm may still be moving. To stop it, run `so101d ctl hold`, or cut its power (it will fall).";
const POSTURES = { limp: "The arm is limp.", holding: "The arm holds its pose, with torque on." };

function showMode(mode, tone) {
  write(byId("mode"), mode, tone);
  if (document.title !== `${mode} · so101d`) document.title = `${mode} · so101d`;
}

function showFindings(findings) {
  const tones = new Map(findings.map((each) => [each.message, each.severity === "warn" ? "warn" : "bad"]));
  if (!isNew("findings", [...tones])) return;
  const items = [...tones].map(([message, tone]) => {
    const item = element("li", "");
    write(item, message, tone);
    return item;
  });
  byId("findings").replaceChildren(...items);
}

export function showBar(status, ticking, slow) {
  const { activity, policy, waiting_for: awaited, moves_in_s: seconds, episodes_being_saved: saving } = status;
  const findings = [status.fault, ...status.findings].filter(Boolean);
  const tone = TONES[status.mode] === "good" && (awaited || findings.length) ? "warn" : TONES[status.mode];
  showMode(ticking ? status.mode : "no ticks", ticking ? tone : "bad");
  write(byId("lost"), slow ? "The connection is slow, so what you see is delayed." : "", "warn");
  write(byId("countdown"), seconds === null ? "" : `The arm moves in ${Math.ceil(seconds)} s.`, "warn");
  const lines = [
    ticking && activity,
    seconds === null && awaited && !activity.includes(awaited) && `Waiting for ${awaited}.`,
    saving && `Saving ${counted(saving, "episode")}.`,
    policy?.task && !findings.length && `Task: ${policy.task}`,
  ];
  const paths = [policy?.spec, (status.recording ?? status.last_recording)?.dataset].filter((each) => each?.startsWith("/"));
  const doing = paths.reduce((text, path) => text.replaceAll(path, () => nameOf(path)), lines.filter(Boolean).join(" "));
  // A new cause must not be hidden by where the last one was scrolled to.
  if (doing !== byId("doing").textContent) byId("news").scrollTop = 0;
  write(byId("doing"), doing, status.fault ? "bad" : "");
  const others = findings.filter((each) => !doing.includes(each.message));
  showFindings(others);
  // A phone shows four lines. The cause of a stop comes first, and then any warning.
  const causeFirst = others.length < findings.length || status.stopped_by?.cause.endsWith("_failed");
  const [first, second] = (causeFirst ? ["doing", "findings"] : ["findings", "doing"]).map(byId);
  if (first.nextElementSibling !== second) first.after(second);
}

// `posture` is how the daemon said that it left the arm, if it has ended.
export function showNoLink(link, posture) {
  const ended = `The daemon has ended. ${POSTURES[posture] ?? "Check the arm: it may still have torque."}`;
  if (link !== "lost") showMode(link, "");
  else showMode(posture ? "ended" : "offline", posture ? "" : "bad");
  write(byId("lost"), link !== "lost" ? "" : posture ? ended : `Connection lost. ${UNKNOWN}`, posture ? "" : "warn");
  for (const id of ["countdown", "doing"]) write(byId(id), "");
  showFindings([]);
}
