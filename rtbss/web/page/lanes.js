// A lane for the mixture and for each talker so far: what is heard, names, mutes, levels and pictures.

import { byId, clone, setMeter, setText, showTalkers } from "./dom.js";
import { Spectrograms } from "./spectrograms.js";
import { height } from "./spectrum.js";

export const MIXTURE = "mixture";
const LEVEL_FALL_DB_PER_S = 40;
const SILENT_DB = -90;
const ROOMY = 4; // with more talkers, the lanes are slim

export class Lanes {
  #container;
  #sampleRate;
  #actions;
  #spectrograms;
  #levels = new Map(); // these and the lanes' `data-talker` go by MIXTURE or a talker's id, as text

  /** `actions` are onChoose, onRename and onMute. */
  constructor(container, { samplerate, sources }, actions) {
    [this.#container, this.#sampleRate, this.#actions] = [container, samplerate, actions];
    this.#spectrograms = new Spectrograms(samplerate, sources + 1);
    container.replaceChildren();
  }

  show({ talkers, everyone_muted }, { flowing, connected }) {
    const isSilent = everyone_muted || talkers.some(({ muted }) => muted);
    const mixture = { id: MIXTURE, name: "Mixture", doing: isSilent ? "Silenced by a mute" : "One bare microphone" };
    const canvases = new Map();
    if (!flowing) {
      this.#levels.clear();
      this.#spectrograms.pause();
    }
    showTalkers(this.#container, [mixture, ...talkers], ({ id }) => this.#make(id), (lane, talker) => {
      const part = (selector) => lane.querySelector(selector);
      const level = this.#levels.get(lane.dataset.talker) ?? SILENT_DB;
      lane.classList.toggle("speaking", Boolean(talker.active));
      setText(part(".name"), talker.name);
      setText(part(".doing"), talker.doing ?? describe(talker, flowing));
      setText(part(".level span"), level > SILENT_DB ? `${Math.round(level)} dB`.replace("-", "−") : "silent");
      part(".listen").ariaLabel = `Listen to ${talker.name}`;
      part("canvas").ariaLabel = `Spectrogram of ${talker.name}`;
      canvases.set(talker.id, part("canvas"));
      if (talker === mixture) return;
      Object.assign(part(".rename"), { ariaLabel: `Rename ${talker.name}`, disabled: !connected });
      Object.assign(part(".mute"), { ariaLabel: `Mute ${talker.name}`, ariaPressed: talker.muted, disabled: !connected });
    });
    this.#container.classList.toggle("slim", talkers.length > ROOMY);
    byId("nobody").hidden = talkers.length > 0;
    this.#spectrograms.paintOn(canvases);
  }

  showChoice(chosen) {
    for (const lane of this.#container.children) {
      lane.querySelector(".listen").ariaPressed = lane.classList.toggle("heard", lane.dataset.talker === String(chosen));
    }
  }

  /** `holders` says whose each lane of `audio` is. */
  add(audio, holders) {
    this.#spectrograms.add(audio, holders);
    this.#levels = new Map(
      audio.map((samples, index) => {
        const who = String(holders[index]);
        const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
        const fallen = (this.#levels.get(who) ?? SILENT_DB) - (LEVEL_FALL_DB_PER_S * samples.length) / this.#sampleRate;
        return [who, Math.max(SILENT_DB, fallen, 10 * Math.log10(power))];
      }),
    );
  }

  paint() {
    this.#spectrograms.paint();
    for (const lane of this.#container.children) setMeter(lane, this.#levels.get(lane.dataset.talker) ?? SILENT_DB);
  }

  recolour() {
    this.#spectrograms.recolour();
  }

  #make(id) {
    const { onChoose, onRename, onMute } = this.#actions;
    const lane = clone("lane");
    const part = (selector) => lane.querySelector(selector);
    lane.onclick = ({ target }) => void (target.closest(".tools, .editor") || onChoose(id));
    part(".listen").ariaKeyShortcuts = part("kbd").textContent = id === MIXTURE ? "M" : id < 10 ? id : "";
    if (id === MIXTURE) {
      part(".tools").remove();
      const shown = [500, 2000, 5000].filter((hertz) => hertz < this.#sampleRate / 2);
      part(".picture").append(...shown.map((hertz) => tick(hertz, this.#sampleRate)));
    } else {
      part(".mute").onclick = () => onMute(id, part(".mute").ariaPressed !== "true");
      part(".rename").onclick = () => edit(part(".editor"), part(".name"), part(".rename"), (name) => onRename(id, name));
    }
    return lane;
  }
}

/** Enter, or leaving the field, saves the name; Escape keeps the old one. */
function edit(editor, label, button, save) {
  const before = (editor.value = label.textContent);
  editor.hidden = false;
  editor.focus();
  editor.select();
  editor.onkeydown = (event) => {
    if (event.isComposing || !["Escape", "Enter"].includes(event.key)) return;
    if (event.key === "Escape") editor.value = before;
    event.preventDefault();
    button.focus();
  };
  editor.onblur = () => {
    editor.hidden = true;
    if (editor.value !== before) save(editor.value.replace(/\p{Cc}+/gu, " ")); // a pasted tab, say
  };
}

function describe({ muted, active, output, direction }, flowing) {
  const doing = muted ? "Muted" : !flowing ? "No audio" : output === null ? "No output" : active ? "Speaking" : "Quiet";
  return direction === null ? doing : `${doing} · ${Math.round(direction) % 360}°`;
}

function tick(hertz, sampleRate) {
  const label = document.createElement("span");
  label.textContent = hertz < 1000 ? `${hertz} Hz` : `${hertz / 1000} kHz`;
  label.style.bottom = `${100 * height(hertz, sampleRate)}%`;
  return label;
}
