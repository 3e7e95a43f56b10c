// Small helpers. Text only ever reaches the page as text.

const METER_FLOOR_DB = -70;
const VOICES = 12; // in colours.css

export const byId = (id) => document.getElementById(id);
export const clone = (template) => byId(template).content.firstElementChild.cloneNode(true);
export const capital = (text) => text.replace(/^[a-z]+(?= |$)/, (word) => word[0].toUpperCase() + word.slice(1)); // never a file's name
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Leaves unchanged text alone, so that a screen reader does not repeat it and a selection survives. */
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

export function setMeter(parent, decibels) {
  const share = Math.min(1, Math.max(0, 1 - decibels / METER_FLOOR_DB));
  parent.querySelector(".meter div").style.transform = `scaleX(${share})`;
}

/** Gives `parent` one child for each item, and shows the item in it. */
export function showEach(parent, items, make, show) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  items.forEach((item, index) => show(parent.children[index] ?? parent.appendChild(make()), item, index));
}

/** Keeps one child of `parent` for each talker, in their order. A child stays its talker's, with any focus in it. */
export function showTalkers(parent, talkers, make, show) {
  const children = new Map([...parent.children].map((child) => [child.dataset.talker, child]));
  for (const [key, child] of children) if (!talkers.some(({ id }) => String(id) === key)) child.remove();
  talkers.forEach((talker, index) => {
    const child = children.get(String(talker.id)) ?? make(talker);
    if (child !== parent.children[index]) {
      Object.assign(child.dataset, { talker: talker.id, voice: talker.id % VOICES });
      parent.insertBefore(child, parent.children[index] ?? null);
    }
    show(child, talker);
  });
}

export function shape(name, attributes = {}) {
  return setAttributes(document.createElementNS("http://www.w3.org/2000/svg", name), attributes);
}

export function setAttributes(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}
