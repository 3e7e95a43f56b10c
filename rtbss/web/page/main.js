// Joins the connection, the player and the panels.

import { showCompass } from "./compass.js";
import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { byId, count, setText } from "./dom.js";
import { showHealth } from "./health.js";
import { Lanes, MIXTURE } from "./lanes.js";
import { Player } from "./player.js";
import { showLost, showState } from "./state.js";
import { showTimeline } from "./timeline.js";

const connection = new Connection();
const controls = new Controls(connection);
const main = document.querySelector("main");
let status; // the latest that had audio to describe
let lanes, player;
let chosen = null; // MIXTURE, a talker's id, or null for silence
let holders = []; // who is on each of the audio's lanes

connection.addEventListener("status", ({ detail }) => {
  showState(detail);
  if (!detail.samplerate) return showStale(); // no device has appeared yet
  const reshaped = detail.samplerate !== status?.samplerate || detail.sources !== status.sources;
  status = detail;
  main.hidden = false;
  if (reshaped) build();
  if (chosen !== MIXTURE && !status.talkers.some(({ id }) => id === chosen)) choose(null);
  const { microphones, talkers, samplerate, input } = status;
  const source = `${count(microphones.length, "microphone")} at ${samplerate / 1000} kHz`;
  setText(byId("setup"), `${count(talkers.length, "talker")} from ${source} · ${input}`);
  show(status, true);
});

connection.addEventListener("audio", ({ detail }) => {
  if (detail.holders.length !== status?.sources) return; // a reload; its status is on the way
  holders = [MIXTURE, ...detail.holders];
  player?.choose(heardLane());
  player?.play(detail);
  lanes.add(detail.lanes, holders);
});

connection.addEventListener("lost", ({ detail }) => {
  showLost(detail);
  showStale();
});

connection.addEventListener("locked", ({ detail }) => {
  showLost("locked");
  choose(null);
  main.hidden = true;
  setText(byId("refused"), detail);
  byId("token").focus();
});

function show(status, connected) {
  const flowing = connected && status.state === "running";
  const now = flowing ? status : { ...status, talkers: status.talkers.map((each) => ({ ...each, active: false })) };
  main.classList.toggle("stale", !connected);
  lanes.show(now, { flowing, connected });
  lanes.showChoice(chosen);
  showTimeline(now);
  showCompass(now);
  showHealth(now, flowing);
  controls.show(now, connected && status.state !== "ended");
}

/** What was last known stays readable, and listening can still be stopped. */
function showStale() {
  if (status) show(status, false);
}

function build() {
  player?.close();
  [player, holders] = [null, []];
  lanes = new Lanes(byId("lanes"), status, {
    onChoose: (who) => choose(who === chosen ? null : who),
    onRename: (talker, name) => controls.act("name", { talker, name }),
    onMute: (talker, muted) => controls.act("mute", { talkers: [talker], muted }),
  });
  choose(chosen);
}

function choose(who) {
  chosen = who;
  if (who !== null) (player ??= new Player(status.samplerate, status.sources + 1)).wake();
  player?.setVolume(byId("volume").valueAsNumber);
  player?.choose(heardLane());
  lanes?.showChoice(who);
  const hint = who === null ? "Pick the mixture or a talker. Near the microphones, wear headphones." : "Pick another to compare, or the same again to stop.";
  setText(byId("hint"), hint);
}

/** A talker is followed from output to output, and is silent while they have none. */
function heardLane() {
  return holders.includes(chosen) ? holders.indexOf(chosen) : null;
}

byId("volume").oninput = ({ target }) => player?.setVolume(target.valueAsNumber);
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  connection.open(byId("token").value);
};

addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (main.hidden || ctrlKey || metaKey || altKey || target.matches(".editor, select")) return;
  if (key === "Escape") choose(null);
  else if (key.toLowerCase() === "m") choose(MIXTURE);
  else if (status.talkers.some(({ id }) => String(id) === key)) choose(Number(key));
});

matchMedia("(prefers-color-scheme: dark)").onchange = () => lanes?.recolour();

(onhashchange = () => connection.follow(location.href))();

(function paint() {
  lanes?.paint();
  requestAnimationFrame(paint);
})();
