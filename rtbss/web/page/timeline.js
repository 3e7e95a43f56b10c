// Who spoke when, over the last minute. The server keeps it; the page adds what earlier servers told it.

import { byId, clone, setText, showTalkers } from "./dom.js";

const SPAN_S = 60;

let latest; // the history that `stretches` came from
let stretches = []; // these and `earlier` are on the page's clock
let earlier = [];

export function showTimeline({ history, talkers, state }) {
  const clock = performance.now() / 1000;
  if (history !== latest) {
    if (history.run !== latest?.run) earlier = [...earlier, ...stretches].map((each) => ({ ...each, former: true }));
    stretches = history.stretches.map((each) => ({ ...each, start: clock + each.start, end: clock + each.end }));
    latest = history;
  }
  // A recording that has ended holds still, to be read.
  const now = state === "ended" && stretches.length ? Math.max(...stretches.map(({ end }) => end)) : clock;
  const from = now - SPAN_S;
  earlier = earlier.filter(({ end }) => end > from);
  const shown = [...earlier, ...stretches].filter(({ end }) => end > from);
  const bars = (wanted) => shown.filter(wanted).map(({ start, end }) => [Math.max(0, start - from), end - from]);

  const gone = new Set(shown.map(({ talker }) => talker).filter((id) => id !== null && !talkers.some((each) => each.id === id)));
  const rows = [...talkers, ...[...gone].map((id) => ({ id, name: "An earlier talker" }))];
  showTalkers(byId("timeline"), rows, () => clone("turn"), (row, { id, name }) => {
    const own = bars(({ talker, former }) => talker === id && !former);
    const seconds = Math.round(own.reduce((sum, [start, end]) => sum + end - start, 0));
    setText(row.querySelector("span"), name);
    setText(row.querySelector("small"), gone.has(id) ? "" : `${seconds} s`);
    row.querySelector("svg").ariaLabel = `${name} spoke for ${seconds} of the last ${SPAN_S} seconds`;
    draw(row.querySelector(".ran"), bars(({ talker }) => talker === null));
    draw(row.querySelector(".former"), bars(({ talker, former }) => talker === id && former));
    draw(row.querySelector(".spoke"), own);
  });
  byId("turns").hidden = rows.length === 0;
  byId("former-key").hidden = !shown.some(({ talker, former }) => talker !== null && former);
  setText(byId("now"), state === "ended" ? "the end" : "now");
}

function draw(path, bars) {
  path.setAttribute("d", bars.map(([start, end]) => `M${start.toFixed(2)} 0H${end.toFixed(2)}V1H${start.toFixed(2)}Z`).join(""));
}
