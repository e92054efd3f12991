import { byId, element, shape, write } from "./dom.js";

const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;
const TORQUE = { null: "unknown", true: "on", false: "off" };
const figure = (value, digits, sign = "") => (value === null ? "–" : value.toFixed(digits) + sign);

function jointRow(name, joint, rig, units) {
  const [low, high] = rig.limits[name];
  const sign = units === "degrees" && !name.endsWith("gripper") ? "°" : "%";
  const marker = (kind, value) => {
    const made = element("i", kind);
    made.hidden = value === null;
    made.style.left = percent((value - low) / (high - low));
    return made;
  };
  const heat = element("span", "heat");
  const tone = joint.celsius >= rig.hot_celsius ? "bad" : joint.celsius >= rig.warm_celsius ? "warn" : "";
  write(heat, figure(joint.celsius, 0, " °C"), tone);
  const track = element("div", "track", marker("mark", joint.goal), marker("dot", joint.position));
  const [from, to] = [low, high].map((end) => element("span", "", figure(end, 0, sign)));
  return element(
    "div",
    "joint",
    element("span", "name", name),
    element("span", "measured", figure(joint.position, 1, sign)),
    element("span", "goal", joint.goal === null ? TORQUE[joint.torque] : figure(joint.goal, 1, sign)),
    heat,
    element("div", "range", from, track, to),
  );
}

export function showJoints(status, rig) {
  const rows = Object.entries(status.joints).map(([name, joint]) => jointRow(name, joint, rig, status.units));
  byId("joints").replaceChildren(...rows);
}

function showStages(status, recent, period) {
  const stages = Object.entries(recent.stages_ms);
  const used = stages.reduce((sum, [, ms]) => sum + ms, 0);
  write(byId("budget-used"), `${used.toFixed(1)} of ${period.toFixed(1)} ms`);
  const segments = stages.map(([stage, ms]) => {
    const segment = element("i", stage);
    segment.style.width = percent(ms / period);
    return segment;
  });
  byId("budget").replaceChildren(...segments);
  const rows = stages.map(([stage, ms]) => {
    const { p99, worst } = status.stages_ms[stage];
    const cells = [ms, p99, worst].map((value) => element("td", "", figure(value, 2)));
    return element("tr", "", element("td", "", element("i", `key ${stage}`), stage), ...cells);
  });
  const titles = ["stage, ms", "now", "p99", "worst"].map((title) => element("th", "", title));
  byId("stages").replaceChildren(element("tr", "", ...titles), ...rows);
}

function showHistory(worst, period) {
  const [top, deadline] = [40, 32];
  const bars = worst.map((ms, second) => {
    const height = Math.min((ms / period) * deadline, top);
    const tone = ms > period ? "bad" : "";
    return shape("rect", { x: second + 0.12, y: top - height, width: 0.76, height, "data-tone": tone });
  });
  const line = shape("line", { x1: 0, x2: worst.length, y1: top - deadline, y2: top - deadline });
  byId("history").replaceChildren(...bars, line);
}

export function showTiming(status, recent) {
  const period = 1000 / status.target_rate_hz;
  const errors = Object.values(status.joints).reduce((sum, each) => sum + each.lost_replies + each.corrupt_replies, 0);
  write(byId("rate"), figure(recent.rate_hz, 1), recent.rate_hz < 0.9 * status.target_rate_hz ? "warn" : "");
  for (const [id, count] of [["overruns", status.overruns], ["misses", status.policy_misses], ["bus", errors]]) {
    write(byId(id), count.toLocaleString("en"), count ? "warn" : "");
  }
  write(byId("priority"), status.realtime ? "" : "No real-time priority");
  showStages(status, recent, period);
  showHistory(recent.worst_tick_ms, period);
}
