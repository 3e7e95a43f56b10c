// The array from above, and each talker's direction. 0° is the x axis, to the right, and 90° is up.

import { byId, setAttributes, setText, shape, showEach, showTalkers } from "./dom.js";

const RADIUS = 88;
const TALKER_RADIUS = 77;
const ARRAY_RADIUS = 18;
const BEAM_DEGREES = 12;
const TRAIL_MS = 5000;
const TAG = { height: 19, padding: 7, gap: 2, widestText: 112 };

const compass = byId("compass");
const box = compass.viewBox.baseVal;
compass.append(shape("circle", { class: "dial", r: RADIUS }), shape("circle", { class: "ring", r: 30 }));
for (let degrees = 0; degrees < 360; degrees += 10) {
  const x1 = RADIUS - (degrees % 30 ? 3 : 7);
  compass.append(shape("line", { class: "tick", x1, x2: RADIUS, transform: `rotate(${degrees})` }));
}
for (const degrees of [0, 90, 180, 270]) {
  const [x, y] = at(degrees, 54);
  compass.append(Object.assign(shape("text", { x, y }), { textContent: `${degrees}°` }));
}
const [bearings, dots, tags] = [0, 1, 2].map(() => compass.appendChild(shape("g")));
const trails = new WeakMap();

export function showCompass({ talkers, microphones, finds_directions }) {
  const placed = microphones.filter(({ position_mm }) => position_mm);
  const found = talkers.filter(({ direction }) => direction !== null);
  byId("directions").classList.toggle("blank", !placed.length);
  showArray(placed);
  showTalkers(bearings, found, makeBearing, showBearing);
  const taken = [];
  showTalkers(tags, found, makeTag, (tag, talker) => taken.push(showTag(tag, talker, taken)));

  compass.ariaLabel = found.map(({ name, direction }) => `${name} at ${Math.round(direction)} degrees`).join(", ") || "No directions";
  let note = "The array, seen from above";
  if (!placed.length) note = "Directions need the array’s shape: give --array, or array in the settings.";
  else if (!finds_directions) note = "This method learns no directions; room does.";
  else if (!found.length) note = "Waiting for someone to speak";
  else if (found[0].mirror_direction !== null) note = "A line of microphones cannot tell front from back.";
  setText(byId("compass-note"), note);
}

function showArray(microphones) {
  const places = microphones.map(({ position_mm }) => position_mm);
  const centre = [0, 1].map((axis) => places.reduce((sum, place) => sum + place[axis], 0) / places.length);
  const scale = ARRAY_RADIUS / Math.max(1, ...places.map(([x, y]) => Math.hypot(x - centre[0], y - centre[1])));
  showEach(dots, microphones, () => shape("circle", { r: 2.5 }), (dot, { fault, position_mm: [x, y] }) => {
    setAttributes(dot, { class: fault ? "microphone faulty" : "microphone", cx: scale * (x - centre[0]), cy: -scale * (y - centre[1]) });
  });
}

function makeBearing() {
  const bearing = shape("g", { class: "bearing" });
  bearing.append(...["beam mirror", "beam", "trail", "leader"].map((part) => shape("path", { class: part })), shape("circle", { r: 5 }));
  return bearing;
}

function showBearing(bearing, { direction, mirror_direction, active }) {
  const [mirror, beam, trail, , dot] = bearing.children;
  const now = performance.now();
  const past = [...(trails.get(bearing) ?? []).filter(({ time }) => time > now - TRAIL_MS), { time: now, direction }];
  const [cx, cy] = at(direction, TALKER_RADIUS);
  const wedge = (degrees) => `M0 0L${at(degrees - BEAM_DEGREES, RADIUS)}${arc(degrees - BEAM_DEGREES, degrees + BEAM_DEGREES, RADIUS)}z`;
  const steps = past.slice(1).map((step, index) => arc(past[index].direction, step.direction, TALKER_RADIUS));
  trails.set(bearing, past);
  bearing.classList.toggle("speaking", active);
  beam.setAttribute("d", wedge(direction));
  mirror.setAttribute("d", mirror_direction === null ? "" : wedge(mirror_direction));
  trail.setAttribute("d", `M${at(past[0].direction, TALKER_RADIUS)}${steps.join("")}`);
  setAttributes(dot, { cx, cy });
}

function makeTag() {
  const tag = shape("g", { class: "tag" });
  tag.append(shape("rect", { y: -TAG.height / 2, height: TAG.height, rx: TAG.height / 2 }), shape("text"));
  return tag;
}

/** Puts a name beside its talker or, if that place is taken, in the nearest that is free. Returns the place. */
function showTag(tag, { id, name, direction, active }, taken) {
  const [pill, label] = tag.children;
  if (tag.dataset.name !== name) fit(label, (tag.dataset.name = name));
  const width = label.getComputedTextLength() + 2 * TAG.padding;
  const [outX, outY] = at(direction, 1);
  const [x, y] = [outX * (RADIUS + 4 + width / 2), outY * (RADIUS + 4 + TAG.height / 2)];
  const isFree = (place) =>
    taken.every((other) => Math.abs(place.y - other.y) >= TAG.height + TAG.gap || Math.abs(place.x - other.x) >= (width + other.width) / 2 + TAG.gap);
  // A name on the dial hides beams and trails, so that counts as a long way off.
  const cost = (place) => Math.hypot(place.x - x, place.y - y) + 2 * Math.max(0, RADIUS - clearance(place));
  const choices = placesAround(x, y, width);
  const place = choices.filter(isFree).reduce((best, each) => (best && cost(best) <= cost(each) ? best : each), null) ?? choices[0];

  setAttributes(pill, { x: -width / 2, width });
  tag.style.transform = `translate(${place.x}px, ${place.y}px)`;
  tag.classList.toggle("speaking", active);
  const leader = bearings.querySelector(`[data-talker="${id}"] .leader`);
  leader.setAttribute("d", `M${at(direction, TALKER_RADIUS)}L${place.x} ${place.y}`);
  return place;
}

function fit(label, name) {
  const letters = [...name];
  label.textContent = name;
  while (label.getComputedTextLength() > TAG.widestText && letters.pop()) label.textContent = `${letters.join("")}…`;
}

/** A grid of places through (x, y), moved inside the picture. */
function placesAround(x, y, width) {
  const inside = (value, half) => Math.max(-half, Math.min(half, value));
  const offsets = Array.from({ length: 41 }, (_, step) => step - 20);
  return offsets.flatMap((across) =>
    offsets.map((down) => ({ x: inside(x + 14 * across, (box.width - width) / 2), y: inside(y + 11 * down, (box.height - TAG.height) / 2), width })),
  );
}

/** From the array's centre to the nearest point of a name. */
function clearance({ x, y, width }) {
  return Math.hypot(Math.max(0, Math.abs(x) - width / 2), Math.max(0, Math.abs(y) - TAG.height / 2));
}

function at(degrees, radius) {
  return [radius * Math.cos((degrees * Math.PI) / 180), -radius * Math.sin((degrees * Math.PI) / 180)];
}

/** The short way round. */
function arc(from, to, radius) {
  return `A${radius} ${radius} 0 0 ${Math.sin(((to - from) * Math.PI) / 180) < 0 ? 1 : 0} ${at(to, radius)}`;
}
