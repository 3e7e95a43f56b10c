// The state in the page's corner, which is green only while all is well, and a notice for each reason why not.

import { byId, capital, setText, showEach } from "./dom.js";

const HEAVY_LOAD = 0.8;
const RECENT_MS = 10_000;
const STALLED_MS = 3000;
const RESTING = ["starting", "ready", "ended"];

const counters = new Map();

export function showState(status) {
  const { state, input, waiting_for, everyone_muted, talkers } = status;
  const isAllMuted = everyone_muted && talkers.every(({ muted }) => muted);
  const silenced = status.silenced ?? (isAllMuted ? "Everyone is muted." : null);
  const found = status.samplerate ? troubles(status) : [];
  const notices = found.map(([, cause]) => capital(cause));
  if (state === "waiting for device") notices.unshift(`Waiting for ${input}: ${waiting_for ?? "it has gone"}`);
  if (state !== "running") show(state, RESTING.includes(state) ? "resting" : "bad", notices);
  else if (silenced) show("silenced", "warning", notices);
  else show(found[0]?.[0] ?? state, found.length ? "warning" : "good", notices);
  byId("ended").hidden = state !== "ended";
  byId("again").hidden = !status.can_replay;
  byId("silenced").hidden = !silenced;
  setText(byId("silenced").firstElementChild, capital(silenced ?? ""));
}

export function showLost(why) {
  show(why, "bad", why === "reconnecting" ? ["rtbss does not answer. The page goes on when it is back."] : []);
  byId("ended").hidden = byId("silenced").hidden = true;
}

function show(state, tone, notices) {
  setText(byId("state"), capital(state));
  byId("state").dataset.tone = byId("troubles").dataset.tone = tone;
  byId("unlock").hidden = state !== "locked";
  showEach(byId("troubles"), notices, () => document.createElement("li"), setText);
}

/** Each as a word or two for the corner, and its cause. The worst come first. */
function troubles(status) {
  const { outputs, microphones, advice, load, state } = status;
  const lately = (counter) => unchangedFor(counter, status[counter], -Infinity) < RECENT_MS;
  const isStalled = unchangedFor("frames", state === "running" ? status.frames : NaN, performance.now()) > STALLED_MS;
  return [
    isStalled && ["stalled", "No audio is coming from the input"],
    ...outputs.map(({ name, error, problem, connected }) => !connected && ["output down", error ?? problem ?? `Waiting for ${name}`]),
    status.reference_away && ["reference away", "The reference device is away, so echo is not removed"],
    advice && ["needs attention", advice],
    lately("clipped_samples") && ["clipping", "The input is clipping: lower the microphones’ gain"],
    lately("lost_frames") && ["losing input", "Some input was lost, and is silence in every output"],
    lately("dropouts") && outputs.every(({ connected }) => connected) && ["dropouts", "An output had a gap: it, or this machine, is not keeping up"],
    lately("learner_restarts") && ["relearning", "The learner failed, and has begun again: the log says why"],
    state === "running" && load > HEAVY_LOAD && ["overloaded", "Separating takes nearly all the time there is: use fewer channels or a lower rate"],
    ...microphones.map(({ channel, fault }) => fault && ["faulty mic", `Mic ${channel}: ${fault}`]),
  ].filter(Boolean);
}

/** In ms. A counter that is new to the page, or has started afresh, is taken to have last risen at `assumed`. */
function unchangedFor(counter, value, assumed) {
  const before = counters.get(counter);
  const at = value === before?.value ? before.at : value > before?.value ? performance.now() : assumed;
  counters.set(counter, { value, at });
  return performance.now() - at;
}
