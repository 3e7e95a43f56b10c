// Plays one lane. All of them arrive and run side by side, so a switch is only a short crossfade.
// Each packet is scheduled as a buffer, since a worklet would need HTTPS on any address but loopback.

const CROSSFADE_S = 0.006; // a time constant
const OVERLAP_S = 0.003;
// How long the promptest audio waits for its turn. It grows while the network is uneven.
const CUSHION_S = { least: 0.037, most: 0.2, rise: 0.005, fall: 0.0005 };
const SLACK_S = 0.012; // the wait may stray this far from the cushion, since each correction is a short gap
const FLOOD_S = 0.5;
const REVIEW_S = 0.5;
const CEILING = 0.9; // leaves room for the browser's resampling
const RECOVERY_DB_PER_S = 6;

export class Player {
  #context;
  #splitter;
  #gains;
  #volume = 1;
  #peaks; // each lane's recent highest sample
  #chosen = null;
  #overlap;
  #tails; // each lane's latest frames
  #unbroken = { from: 0, to: null }; // the stream's frames that have come without a gap
  #offset = null; // from the stream's frames to the browser's
  #nextTurn = 0;
  #cushion = CUSHION_S.least;
  #waits = [];
  #reviewed = 0;

  constructor(sampleRate, lanes) {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // or an iPhone's ring switch mutes it
    const context = (this.#context = new AudioContext({ sampleRate, latencyHint: "interactive" }));
    this.#overlap = Math.round(OVERLAP_S * sampleRate);
    this.#tails = Array.from({ length: lanes }, () => new Float32Array(this.#overlap));
    this.#splitter = new ChannelSplitterNode(context, { numberOfOutputs: lanes });
    this.#peaks = new Float32Array(lanes);
    const sum = new GainNode(context);
    sum.connect(context.destination);
    this.#gains = Array.from({ length: lanes }, (_, lane) => {
      const gain = new GainNode(context, { gain: 0 });
      this.#splitter.connect(gain, lane).connect(sum);
      return gain;
    });
  }

  /** Browsers allow sound only when this follows a click or a key. */
  wake() {
    this.#context.resume();
  }

  /** A lane's number, or null for silence. */
  choose(chosen) {
    if (chosen === this.#chosen) return;
    this.#chosen = chosen;
    const { currentTime } = this.#context;
    this.#gains.forEach(({ gain }, lane) => gain.setTargetAtTime(lane === chosen ? 1 : 0, currentTime, CROSSFADE_S));
  }

  setVolume(decibels) {
    this.#volume = 10 ** (decibels / 20);
  }

  /** Audio that misses its turn is dropped, so that a stall leaves a gap and no lasting delay. */
  play({ lanes, start }) {
    if (this.#context.state !== "running" || this.#chosen === null) return void (this.#offset = null);
    const frames = lanes[0].length;
    const buffer = this.#overlapping(lanes);
    this.#unbroken = { from: start === this.#unbroken.to ? this.#unbroken.from : start, to: start + frames };

    const { currentTime, sampleRate, baseLatency } = this.#context;
    const now = currentTime + baseLatency; // the browser renders this far ahead
    if (this.#offset === null) {
      this.#offset = Math.round((now + this.#cushion) * sampleRate) - start;
      [this.#waits, this.#reviewed] = [[], now];
    }
    const turn = start + this.#offset;
    const wait = turn / sampleRate - now;
    if (start - this.#overlap >= this.#unbroken.from && turn >= this.#nextTurn && wait > 0 && wait < FLOOD_S) {
      const source = new AudioBufferSourceNode(this.#context, { buffer });
      source.connect(this.#splitter);
      source.start(turn / sampleRate);
      this.#nextTurn = turn + frames;
    }
    this.#waits.push(wait);
    if (now > this.#reviewed + REVIEW_S) this.#review(now);
  }

  close() {
    this.#context.close();
  }

  /** Fades in over the packet before, and out at its own end: neighbours add up exactly, and a gap cannot click. */
  #overlapping(lanes) {
    const [overlap, frames, { sampleRate }] = [this.#overlap, lanes[0].length, this.#context];
    const buffer = new AudioBuffer({ length: overlap + frames, sampleRate, numberOfChannels: lanes.length });
    const ramp = (frame) => Math.min(1, Math.max(0, frame / overlap));
    lanes.forEach((samples, lane) => {
      const data = buffer.getChannelData(lane);
      data.set(this.#tails[lane]);
      data.set(samples, overlap);
      this.#tails[lane].set(data.subarray(frames));
      const gain = this.#safeGain(lane, data, frames / sampleRate);
      for (let frame = 0; frame < data.length; frame++) data[frame] *= gain * (ramp(frame) - ramp(frame - frames));
    });
    return buffer;
  }

  /** The volume, or less if that would overload. A packet is seen whole before it plays, so no peak gets by. */
  #safeGain(lane, samples, seconds) {
    const remembered = this.#peaks[lane] * 10 ** ((-RECOVERY_DB_PER_S * seconds) / 20);
    this.#peaks[lane] = samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), remembered);
    return Math.min(this.#volume, CEILING / this.#peaks[lane]);
  }

  /** Follows the network's unevenness, and the drift between the two clocks. */
  #review(now) {
    const { least, most, rise, fall } = CUSHION_S;
    const wasLate = Math.min(...this.#waits) <= 0;
    this.#cushion = wasLate ? Math.min(most, this.#cushion + rise) : Math.max(least, this.#cushion - fall);
    const surplus = Math.max(...this.#waits) - this.#cushion;
    if (Math.abs(surplus) > SLACK_S) this.#offset -= Math.round(surplus * this.#context.sampleRate);
    [this.#waits, this.#reviewed] = [[], now];
  }
}
