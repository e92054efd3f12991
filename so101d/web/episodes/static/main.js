import { request } from "../api.js";
import { connectStop } from "../commands.js";
import { byId, write } from "../dom.js";
import { watchDaemon, withToken } from "../link.js";
import { connectActions, offerActions, say, showActions } from "./actions.js";
import { connectList, fillList, markChosen, showNoList, showRow } from "./list.js";
import { connectPlayer, load, pause, presentRow, refresh } from "./player.js";
import { showPlots } from "./plots.js";
import { cancelQuestion, connectQuestion } from "./question.js";
import { STALE, link, read, readEpisode, readListing } from "./server.js";
import { aboutOf, factsOf } from "./words.js";

const LOST = "No connection to so101d. Trying again…";
const address = new URL(location);
let listing;
let episode = Number(address.searchParams.get("episode")) || 0;
let listingWanted = new AbortController();
let episodeWanted = new AbortController();

function failed(error) {
  if (error.status === STALE) reload("The dataset has changed, so it was read again. Episodes may have new numbers.", "warn");
  else say(error.message, "bad");
}

async function choose(number, row = 0) {
  episodeWanted.abort();
  const { signal } = (episodeWanted = new AbortController());
  const summary = listing.episodes.find((each) => each.episode === number);
  address.search = new URLSearchParams({ dataset: listing.name, episode: (episode = number) });
  history.replaceState(null, "", address);
  byId("episode").hidden = false;
  write(byId("title"), `Episode ${number}`);
  byId("facts").replaceChildren(...factsOf(summary));
  markChosen(number);
  say("");
  showPlots(summary, listing.fps);
  offerActions(listing, summary, null);
  const asked = readEpisode(listing, number, signal);
  load(listing, summary, row, signal, failed);
  try {
    const detail = await asked;
    signal.throwIfAborted();
    summary.outcome = detail.outcome;
    relabelled(listing, summary);
    byId("facts").replaceChildren(...factsOf(detail));
    showPlots(detail, listing.fps);
    offerActions(listing, summary, detail);
    refresh();
  } catch (error) {
    if (!signal.aborted) failed(error);
  }
}

function showNothing(text, tone) {
  pause();
  episodeWanted.abort();
  byId("episode").hidden = true;
  if (text) showNoList(text, tone);
}

function showListing(row) {
  const shown = fillList(listing);
  return shown.length ? choose(shown.find((each) => each >= episode) ?? shown.at(-1), row) : showNothing();
}

async function reload(message = "", tone = "", row = presentRow()) {
  listingWanted.abort();
  episodeWanted.abort();
  cancelQuestion();
  say(message, tone);
  const { signal } = (listingWanted = new AbortController());
  try {
    listing = await readListing(byId("dataset").value, !listing && episode === 0, signal);
    write(byId("about"), aboutOf(listing));
    write(byId("units"), listing.units ? `Joints, in ${listing.units}` : "Joints");
    const shown = showListing(row);
    say(message, tone);
    if (!listing.complete) await completeListing(shown, signal);
  } catch (error) {
    if (!signal.aborted) showNothing(error.message, "bad");
  }
}

// The episode that is on screen goes on playing.
async function completeListing(shown, signal) {
  await shown;
  const whole = await readListing(listing.name, false, signal);
  if (whole.version !== listing.version) return failed({ status: STALE });
  Object.assign(listing, whole, { episodes: whole.episodes.map((each, at) => listing.episodes[at] ?? each) });
  write(byId("about"), aboutOf(listing));
  if (!byId("episode").hidden && fillList(listing).includes(episode)) markChosen(episode, false);
  else showListing(0);
}

function relabelled(from, summary) {
  if (from !== listing) return;
  showRow(summary, listing.fps);
  write(byId("about"), aboutOf(listing));
}

function open() {
  listing = null;
  write(byId("about"), "");
  showNothing("Reading the dataset…");
  byId("episode").style.minHeight = "";
  reload("", "", 0);
}

function lost() {
  // Only the question before a replay depends on what the arm is doing.
  if (!byId("replay-options").hidden) cancelQuestion();
  showActions();
}

link.addEventListener("change", ({ detail: state }) => {
  // Under a daemon the bar says it, along with what that means for the arm.
  if (document.body.dataset.daemon !== "true") write(byId("lost"), state === "lost" ? LOST : "", "warn");
});
connectStop(cancelQuestion);
connectList(choose);
connectPlayer();
connectQuestion();
connectActions({ reload, relabelled });
byId("filter").onchange = () => listing && showListing(0);
byId("dataset").onchange = () => open((episode = 0));

const { datasets, daemon } = await withToken(() => read("datasets"));
document.body.dataset.link = "live";
document.body.dataset.daemon = daemon;
byId("home").hidden = !daemon;
if (daemon) watchDaemon({ prepare: () => request("datasets", { signal: AbortSignal.timeout(5000) }), show: showActions, lost });
const named = address.searchParams.get("dataset");
byId("dataset").append(...[...new Set([...datasets, ...(named ? [named] : [])])].map((name) => new Option(name, name, false, name === named)));
if (byId("dataset").value) open();
else showNoList("There is no dataset yet. Record one from the dashboard, or add its folder to `web.datasets`.");
