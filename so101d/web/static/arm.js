import { shape } from "./dom.js";
import { addView, caption } from "./views.js";

const AZIMUTH = -0.35;
const ELEVATION = 0.36;
const SCALE = 0.56;
const ORIGIN = [138, 232];
// The points that each part joins, and its thickness in millimetres.
export const PARTS = [
  [["pan", "lift"], 46],
  [["lift", "elbow"], 36],
  [["elbow", "wrist"], 32],
  [["wrist", "roll"], 30],
  [["hinge", "jaw"], 11],
  [["tip", "heel", "roll", "hinge"], 14],
];

// Millimetres from the foot of the pan axis.
function project([x, y, z]) {
  const across = x * Math.cos(AZIMUTH) - y * Math.sin(AZIMUTH);
  const away = x * Math.sin(AZIMUTH) + y * Math.cos(AZIMUTH);
  const up = z * Math.cos(ELEVATION) + away * Math.sin(ELEVATION);
  return `${(ORIGIN[0] + SCALE * across).toFixed(1)} ${(ORIGIN[1] - SCALE * up).toFixed(1)}`;
}

const stroke = (kind, points, width) =>
  shape("path", { class: kind, d: `M${points.map(project).join("L")}`, "stroke-width": width * SCALE });

function floor(height) {
  const at = (radius, degrees) => {
    const angle = (degrees * Math.PI) / 180;
    return [radius * Math.cos(angle), radius * Math.sin(angle), height];
  };
  const arc = (radius) => Array.from({ length: 61 }, (_, i) => at(radius, 4 * i - 120));
  const spokes = Array.from({ length: 9 }, (_, i) => [at(0, 0), at(400, 30 * i - 120)]);
  return [...[100, 200, 300, 400].map(arc), ...spokes].map((line) => stroke("floor", line, 1.6));
}

const BASE = [[-49, 0, 14], [16, 0, 14], [0, 0, 14], [0, 0, 50]];
const drawings = new Map();

export function addArms(rig) {
  for (const [name, { base, floor_mm: height }] of Object.entries(rig.arms)) {
    const title = name ? `${name} arm` : "pose";
    const picture = shape("svg", { class: "arm", viewBox: "0 0 400 300", role: "img", "aria-label": `Drawing: ${title}` });
    const [ground, moving] = [shape("g", {}), shape("g", {})];
    ground.append(...floor(height === null ? 0 : height - (base?.z_mm ?? 0)));
    picture.append(ground, moving);
    drawings.set(name, { moving, view: addView(title, picture) });
  }
}

export function showArms(arms, isKnown) {
  for (const [name, { pose_points: pose, goal_points: goal }] of Object.entries(arms)) {
    const { moving, view } = drawings.get(name);
    moving.replaceChildren(...(pose ? drawn(pose, goal) : []));
    caption(view, isKnown(name) ? "goal in blue" : "not live", !isKnown(name));
  }
}

function drawn(pose, goal) {
  const centred = ([x, y, z]) => [x - pose.pan[0], y, z];
  const parts = (points) => PARTS.map(([names, width]) => [names.map((name) => centred(points[name])), width]);
  const layer = (kind, strokes) => {
    const group = shape("g", { class: kind });
    group.append(...strokes.map(([points, width]) => stroke("", points, width)));
    return group;
  };
  const hubs = [pose.lift, pose.elbow, pose.wrist].map(centred).map((point) => [point, point]);
  return [
    layer("shadow", parts(pose).map(([points, width]) => [points.map(([x, y]) => [x, y, 0]), width])),
    stroke("base", BASE, 44),
    layer("ghost", parts(goal)),
    ...parts(pose).flatMap(([points, width]) => [stroke("edge", points, width + 4), stroke("link", points, width)]),
    ...hubs.flatMap((hub) => [stroke("hub", hub, 24), stroke("pin", hub, 7)]),
  ];
}
