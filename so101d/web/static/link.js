// The link to the daemon, for both pages: the token, the stream of statuses, and the bar that shows them.
import { follow, hasToken, keepToken, pause } from "./api.js";
import { showBar, showNoLink } from "./bar.js";
import { abandonCommands, showCommands } from "./commands.js";
import { byId } from "./dom.js";

const [SLOW_MS, LOST_MS] = [600, 2000];
const DAEMON_ENDED = 4000;
let linked = new AbortController();

export const isLinked = () => ["live", "slow"].includes(document.body.dataset.link);
export const isTicking = (status) => !status.findings.some((each) => each.condition === "no_ticks");
// Ends with the connection, so that a command cannot go out long after it was asked for.
export const whileLinked = () => linked.signal;

function askForToken() {
  document.body.dataset.link = "locked";
  showNoLink("locked");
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

// Gives what `ask` gives, once its token is accepted.
export async function withToken(ask) {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (error.status !== 401) throw error;
      await askForToken();
    }
  }
}

// Never ends. `prepare` runs before each connection, `show` gets each message, and `lost` is called when they cease.
export async function watchDaemon({ prepare, show, lost }) {
  let [heardAt, lateAnswers, posture, timer] = [0, 0, null, undefined];
  const lose = () => {
    clearTimeout(timer);
    const already = document.body.dataset.link === "lost";
    [heardAt, document.body.dataset.link] = [0, "lost"];
    showNoLink("lost", posture);
    if (!already) lost();
  };
  const take = (text) => {
    const [news, now] = [JSON.parse(text), performance.now()];
    lateAnswers = heardAt && now - heardAt > SLOW_MS ? lateAnswers + 1 : 0;
    // One late answer is only a hiccup.
    const slow = lateAnswers > 1;
    [heardAt, posture] = [now, null];
    clearTimeout(timer);
    // In two steps, so that a page which was itself busy first reads the message that waits for it.
    timer = setTimeout(() => (timer = setTimeout(lose, LOST_MS / 2)), LOST_MS / 2);
    document.body.dataset.link = slow ? "slow" : "live";
    showBar(news.status, isTicking(news.status), slow);
    showCommands(news.status);
    show(news);
  };
  for (;;) {
    try {
      await withToken(prepare);
      const closed = await follow("live", take);
      if (closed?.code === DAEMON_ENDED) posture = closed.reason;
    } catch (error) {
      console.warn(error);
    }
    lose();
    abandonCommands();
    linked.abort();
    linked = new AbortController();
    await pause();
  }
}
