import { command, follow, pause } from "../api.js";
import { byId, write } from "../dom.js";

let latest = null;
export const latestStatus = () => latest;

export async function watchArm(changed) {
  byId("stop").onclick = () => command("hold", 0);
  for (;;) {
    await follow("live", (text) => {
      latest = JSON.parse(text).status;
      document.body.dataset.link = "live";
      write(byId("mode"), latest.mode);
      write(byId("doing"), latest.activity);
      changed();
    });
    latest = null;
    changed();
    await pause();
  }
}
