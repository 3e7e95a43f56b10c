// Load, delay, dropouts, echo, and each microphone's level.

import { byId, clone, count, setMeter, setText, showEach } from "./dom.js";

export function showHealth(status, flowing) {
  const { load, delay_ms, dropouts, echo_removed_db, lost_frames, clipped_samples, samplerate, microphones } = status;
  setText(byId("load"), (100 * load).toFixed(load < 0.1 ? 1 : 0));
  setText(byId("delay"), Math.round(delay_ms));
  setText(byId("dropouts"), dropouts);
  byId("dropouts").classList.toggle("bad", dropouts > 0);
  byId("echo-row").hidden = typeof echo_removed_db !== "number";
  setText(byId("echo"), Math.round(echo_removed_db));

  showEach(byId("microphones"), microphones, () => clone("microphone"), (item, { channel, level_db, fault }) => {
    setText(item.firstElementChild, `Mic ${channel}`);
    setMeter(item, flowing ? level_db : -Infinity);
    item.classList.toggle("faulty", Boolean(fault));
  });

  const losses = [
    lost_frames && `${Math.ceil((1000 * lost_frames) / samplerate)} ms of input lost`,
    clipped_samples && `${count(clipped_samples, "input sample")} clipped`,
  ].filter(Boolean);
  setText(byId("losses"), losses.length ? `So far: ${losses.join(", ")}` : "");
}
