import { byId, element, figure, percent, shape, write } from "./dom.js";

// That stage is only the tick's wait for an answer. The answer's own time has rows of its own.
const STAGE_NAMES = { policy: "wait for policy" };

function row(title, ...cells) {
  const heading = element("th", "", ...title);
  heading.scope = "row";
  const made = cells.map(([text, tone]) => {
    const cell = element("td", "");
    write(cell, text, tone);
    return cell;
  });
  return element("tr", "", heading, ...made);
}

function showCounts(status, { last_minute: minute, worst_tick_ms: worst }, period) {
  const errors = Object.values(status.joints).reduce((sum, each) => sum + each.lost_replies + each.corrupt_replies, 0);
  const count = (title, recent, total) =>
    row([title], [recent.toLocaleString("en"), recent ? "warn" : ""], [total.toLocaleString("en")]);
  const time = (title, recent, total, tone) => row([title], [figure(recent, 1, " ms"), tone], [figure(total, 1, " ms")]);
  const spread = (title, key) => [
    time(`${title}, median`, minute[key]?.p50, status[key]?.p50),
    time(`${title}, worst`, minute[key]?.worst, status[key]?.worst),
  ];
  const slowest = Math.max(...worst.filter((ms) => ms !== null));
  byId("counts").replaceChildren(
    count("overruns", minute.overruns, status.overruns),
    count("policy misses", minute.policy_misses, status.policy_misses),
    count("bus errors", minute.bus_errors, errors),
    time("worst tick", slowest, status.tick_ms.worst, slowest > period ? "warn" : ""),
    ...spread("policy call", "policy_ms"),
    ...spread("picture age", "picture_age_ms"),
  );
}

function showStages(status, recent, period) {
  const stages = Object.entries(recent.stages_ms);
  const used = stages.reduce((sum, [, ms]) => sum + ms, 0);
  write(byId("budget-used"), `${recent.rate_hz.toFixed(1)} Hz, ${used.toFixed(1)} of ${period.toFixed(1)} ms`);
  const segments = stages.map(([stage, ms]) => {
    const segment = element("i", stage);
    segment.style.width = percent(ms / period);
    return segment;
  });
  byId("budget").replaceChildren(...segments);
  const rows = stages.map(([stage, ms]) => {
    const { p99, worst } = status.stages_ms[stage];
    return row([element("i", `key ${stage}`), STAGE_NAMES[stage] ?? stage], ...[ms, p99, worst].map((each) => [figure(each, 2)]));
  });
  byId("stages").replaceChildren(...rows);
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

export function showTiming(status, recent, ticking) {
  const period = 1000 / status.target_rate_hz;
  write(byId("priority"), status.realtime ? "" : "No real-time priority.");
  showCounts(status, recent, period);
  showHistory(recent.worst_tick_ms, period);
  if (ticking) showStages(status, recent, period);
  else write(byId("budget-used"), "not live");
}
