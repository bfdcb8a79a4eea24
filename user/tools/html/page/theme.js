// Light and dark, and which colour each label has.

const HUES = 8;
const HUE_NAMES = Array.from({ length: HUES }, (_, i) => `hue${i}`);

// The colours of bars, in the order in which they are stacked from the bottom.
const SLOTS = [
  "match", "mpi", "openmp", "syscall", "function", "interrupt", ...HUE_NAMES, "other",
  "running", "alive", "runnable", "blocked", "idle", "sleeping",
];
const SLOT = Object.fromEntries(SLOTS.map((name, slot) => [name, slot]));

const theme = {};

const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

function blend(colour, ground, share) {
  const [top, bottom] = [channels(colour), channels(ground)];
  const mixed = top.map((value, i) => Math.round(value * share + bottom[i] * (1 - share)));
  return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

function inkOn(colour) {
  const [red, green, blue] = channels(colour);
  return 0.299 * red + 0.587 * green + 0.114 * blue > 143 ? "#14202b" : "#ffffff";
}

function applyTheme(name) {
  document.documentElement.dataset.theme = theme.name = name;
  byId("theme").textContent = name === "dark" ? "Light" : "Dark";
  const style = getComputedStyle(document.body);
  for (const colour of [...SLOTS, "panel", "line", "grid", "text", "muted", "accent", "chosen", "caution", "arrow"])
    theme[colour] = style.getPropertyValue(`--${colour}`).trim();
  theme.fontFamily = style.fontFamily;
  changed("theme");
}

const toggleTheme = () => applyTheme(theme.name === "dark" ? "light" : "dark");

function startTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => applyTheme(prefersDark.matches ? "dark" : "light");
  prefersDark.onchange();
  byId("theme").onclick = toggleTheme;
}

function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < Math.min(text.length, 200); i++) hash = (hash * 31 + text.charCodeAt(i)) >>> 0;
  return hash;
}

// Slots by label, and by node of the call tree.
const palette = {
  ofLabel: null, // as an activity
  ofFunction: null, // as a sampled function: the heaviest have hues of their own
  ofNode: null,
  heaviest: [],

  assign() {
    const { labels, tree } = model;
    const processes = model.groups.filter((group) => !group.isCpu);
    processes.forEach((group, i) => (group.hue = i % HUES));
    this.ofLabel = Int8Array.from(labels, ({ name, category }, key) => {
      if (category.name !== "task") return SLOT[category.name] ?? SLOT.other;
      return name.startsWith("[other") ? SLOT.other : SLOT.hue0 + (rowOfTask(key)?.group.hue ?? hashOf(name) % HUES);
    });
    const sampled = tree.functions.filter(({ self }) => self > 0);
    this.heaviest = sampled.sort((a, b) => b.self - a.self).slice(0, HUES).map(({ label }) => label);
    this.ofFunction = new Int8Array(labels.length).fill(SLOT.other);
    this.heaviest.forEach((label, i) => (this.ofFunction[label] = SLOT.hue0 + i));
    this.ofNode = new Int8Array(tree.size).map((_, node) => this.ofFunction[tree.label[node]]);
    this.binaries = new Map();
    for (const { label } of sampled)
      if (!this.binaries.has(labels[label].binary)) this.binaries.set(labels[label].binary, this.binaries.size);
  },

  // A frame has the hue of its binary, in a shade of its own.
  frame(key) {
    const { name, binary, category } = model.labels[key];
    if (search.labels?.[key]) return blend(theme.match, theme.panel, 0.75);
    const hue = HUE_NAMES[(this.binaries.get(binary) ?? hashOf(binary)) % HUES];
    const base = category.name !== "function" ? SLOTS[this.ofLabel[key]] : binary ? hue : "other";
    return blend(theme[base], theme.panel, search.labels ? 0.25 : 0.6 + (hashOf(name) % 5) * 0.06);
  },
};

const rowOfTask = (key) => model.rowOfThread.get(key);
const colourOfLabel = (key) => theme[SLOTS[palette.ofLabel[key]]];
