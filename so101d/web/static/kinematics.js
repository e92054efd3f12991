// The SO-101 with every joint at zero, in millimetres: x forward, z up. Each joint is a point and an axis.
const JOINTS = [
  [[38.8, 0, 62.4], [0, 0, -1]],
  [[69.2, 0, 116.6], [0, 1, 0]],
  [[97.2, 0, 229.2], [0, 1, 0]],
  [[232.1, 0, 234.4], [0, 1, 0]],
  [[293.2, -0.2, 234.4], [-1, 0, 0]],
  [[316.6, 0, 255.5], [0, -1, 0]],
];
const JAW_DEGREES_PER_PERCENT = 1.1;

function turn(point, [origin, axis], degrees) {
  const [cos, sin] = [Math.cos, Math.sin].map((each) => each((degrees * Math.PI) / 180));
  const arm = point.map((value, i) => value - origin[i]);
  const along = arm.reduce((sum, value, i) => sum + value * axis[i], 0);
  return arm.map((value, i) => {
    const [j, k] = [(i + 1) % 3, (i + 2) % 3];
    return origin[i] + value * cos + (axis[j] * arm[k] - axis[k] * arm[j]) * sin + axis[i] * along * (1 - cos);
  });
}

// Where the arm's landmarks are, for five angles in degrees and the gripper in percent.
export function landmarks(pose) {
  const angles = [...pose.slice(0, 5), pose[5] * JAW_DEGREES_PER_PERCENT];
  const place = (point, joints) =>
    JOINTS.slice(0, joints).reduceRight((moved, joint, i) => turn(moved, joint, angles[i]), point);
  const [pan, lift, elbow, wrist, roll, hinge] = JOINTS.map(([point], i) => place(point, i));
  return {
    pan, lift, elbow, wrist, roll, hinge,
    heel: place([320, 0, 217], 5),
    tip: place([391.4, 0, 226.5], 5),
    jaw: place([391.4, 0, 234], 6),
  };
}
