import { byId, element, figure, percent, write } from "./dom.js";

const TORQUE = { null: "unknown", true: "on", false: "off" };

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
