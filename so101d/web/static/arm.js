import { byId, shape } from "./dom.js";
import { landmarks } from "./kinematics.js";

const AZIMUTH = -0.35;
const ELEVATION = 0.36;
const SCALE = 0.56;
const ORIGIN = [138, 232];
const AXIS_X = 38.8;
// The landmarks that each part joins, and its thickness in millimetres.
const PARTS = [
  [["pan", "lift"], 46],
  [["lift", "elbow"], 36],
  [["elbow", "wrist"], 32],
  [["wrist", "roll"], 30],
  [["hinge", "jaw"], 11],
  [["tip", "heel", "roll", "hinge"], 14],
];

function project([x, y, z]) {
  const across = (x - AXIS_X) * Math.cos(AZIMUTH) - y * Math.sin(AZIMUTH);
  const away = (x - AXIS_X) * Math.sin(AZIMUTH) + y * Math.cos(AZIMUTH);
  const up = z * Math.cos(ELEVATION) + away * Math.sin(ELEVATION);
  return `${(ORIGIN[0] + SCALE * across).toFixed(1)} ${(ORIGIN[1] - SCALE * up).toFixed(1)}`;
}

const stroke = (kind, points, width) =>
  shape("path", { class: kind, d: `M${points.map(project).join("L")}`, "stroke-width": width * SCALE });

function floor() {
  const at = (radius, degrees) => {
    const angle = (degrees * Math.PI) / 180;
    return [AXIS_X + radius * Math.cos(angle), radius * Math.sin(angle), 0];
  };
  const arc = (radius) => Array.from({ length: 61 }, (_, i) => at(radius, 4 * i - 120));
  const spokes = Array.from({ length: 9 }, (_, i) => [at(0, 0), at(400, 30 * i - 120)]);
  return [...[100, 200, 300, 400].map(arc), ...spokes].map((line) => stroke("floor", line, 1.6));
}

const FLOOR = floor();
const BASE = stroke("base", [[-10, 0, 14], [55, 0, 14], [AXIS_X, 0, 14], [AXIS_X, 0, 50]], 44);

export function showArm(pose, goal) {
  if (!pose) return byId("arm").replaceChildren(...FLOOR);
  const [at, wanted] = [landmarks(pose), landmarks(goal)];
  const parts = (marks) => PARTS.map(([names, width]) => [names.map((name) => marks[name]), width]);
  const layer = (kind, strokes) => {
    const group = shape("g", { class: kind });
    group.append(...strokes.map(([points, width]) => stroke("", points, width)));
    return group;
  };
  const hubs = [at.lift, at.elbow, at.wrist].map((point) => [point, point]);
  byId("arm").replaceChildren(
    ...FLOOR,
    layer("shadow", parts(at).map(([points, width]) => [points.map(([x, y]) => [x, y, 0]), width])),
    BASE,
    layer("ghost", parts(wanted)),
    ...parts(at).flatMap(([points, width]) => [stroke("edge", points, width + 4), stroke("link", points, width)]),
    ...hubs.flatMap((hub) => [stroke("hub", hub, 24), stroke("pin", hub, 7)]),
  );
}
