// What the user has chosen, and who is told when it changes.

const SHORTEST_RANGE = 20;
// Steps of one gesture count as one for Back.
const GESTURE_MS = 600;
// Graph and tables wait for this pause, so that zooming stays smooth.
const SETTLE_MS = 90;

const view = {
  from: 0,
  to: 1,
  selected: new Set(), // of rows; none means all
  history: [],
  lastMove: -Infinity,

  get span() {
    return this.to - this.from;
  },

  get isWholeTime() {
    return this.from <= model.from && this.to >= model.to;
  },

  get rows() {
    const rows = this.selected.size ? [...this.selected] : model.rows;
    return search.rows ? rows.filter((row) => search.rows.has(row)) : rows;
  },

  // Whether a selection or a search leaves some rows out.
  get isNarrowed() {
    return this.selected.size > 0 || search.rows !== null;
  },

  // The range as [[from, to]]; on a row that others share, only the lives of the threads that were found.
  timesOf(row) {
    const lives = search.rows?.get(row);
    if (!lives) return [[this.from, this.to]];
    return lives.map(([from, to]) => [Math.max(from, this.from), Math.min(to, this.to)]).filter(([from, to]) => from < to);
  },

  get threads() {
    return this.rows.filter((row) => !row.isCpu);
  },

  setRange(from, to, { isStep = false, remember = true } = {}) {
    const span = Math.min(Math.max(Math.round(to - from), SHORTEST_RANGE), model.to - model.from);
    const start = clamp(Math.round(from), model.from, model.to - span);
    if (start === this.from && span === this.span) return;
    const continues = isStep && performance.now() - this.lastMove < GESTURE_MS;
    if (remember && !continues) this.history.push([this.from, this.to]);
    this.lastMove = isStep ? performance.now() : -Infinity;
    [this.from, this.to] = [start, start + span];
    changed("range");
  },

  zoom(factor, pivot = this.from + this.span / 2) {
    const kept = Math.max(factor, SHORTEST_RANGE / this.span);
    this.setRange(pivot - (pivot - this.from) * kept, pivot + (this.to - pivot) * kept, { isStep: true });
  },

  pan(time) {
    this.setRange(this.from + time, this.to + time, { isStep: true });
  },

  back() {
    if (this.history.length) this.setRange(...this.history.pop(), { remember: false });
  },

  reset() {
    this.setRange(model.from, model.to);
  },

  // Choosing what is already chosen undoes it.
  select(rows, adds = false) {
    const had = rows.every((row) => this.selected.has(row)) && (adds || rows.length === this.selected.size);
    if (!adds) this.selected.clear();
    for (const row of rows) this.selected[had ? "delete" : "add"](row);
    changed("selection");
  },
};

// Topics: range, selection (also of the rows that a search finds), search, theme, size, room, lines, scroll, plots, flame, flame-scroll, table.
const watchers = [];
let frameRequest = 0;
let settleTimer = 0;

const watch = (topics, update) => watchers.push({ topics, update, isSlow: false, isDue: true });
const watchSlowly = (topics, update) => watchers.push({ topics, update, isSlow: true, isDue: true });

// In the order of their registration, so that a watcher may rely on earlier ones.
function runWatchers(withSlow) {
  for (const watcher of watchers) {
    if (!watcher.isDue || (watcher.isSlow && !withSlow)) continue;
    watcher.isDue = false;
    watcher.update();
  }
  document.body.ariaBusy = watchers.some((watcher) => watcher.isDue);
}

function changed(topic) {
  document.body.ariaBusy = true;
  for (const watcher of watchers) watcher.isDue ||= watcher.topics.includes(topic);
  frameRequest ||= requestAnimationFrame(() => {
    frameRequest = 0;
    runWatchers(false);
  });
  clearTimeout(settleTimer);
  settleTimer = setTimeout(runWatchers, topic === "range" || topic === "search" ? SETTLE_MS : 0, true);
}

// The horizontal layout that overview, ruler, rows and plots share, in CSS pixels.
const geometry = {
  left: 0,
  width: 1,
  outerWidth: 1,

  xOf(time, range = view) {
    return this.left + ((time - range.from) / (range.to - range.from)) * this.width;
  },

  timeAt(x, range = view) {
    return range.from + clamp((x - this.left) / this.width, 0, 1) * (range.to - range.from);
  },

  axis(binsPerPixel, range = view) {
    return { from: range.from, to: range.to, width: Math.max(1, Math.round(this.width * binsPerPixel)) };
  },

  get tickStep() {
    const least = Math.max(1, (view.span * 110) / this.width);
    const power = 10 ** Math.floor(Math.log10(least));
    return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  },

  get ticks() {
    const step = this.tickStep;
    const first = Math.ceil(view.from / step);
    return Array.from({ length: Math.floor(view.to / step) - first + 1 }, (_, i) => (first + i) * step);
  },
};
