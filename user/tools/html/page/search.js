// One search for the whole page: a piece of a name, in any letter case.

const OTHER_THREADS = "[other threads]";

const search = {
  query: "",
  labels: null, // these three are null unless a function, call or state matches; then 1 for each that does
  labelSlots: null, // for Lane.spread
  nodeSlots: null, // the same, for stacks that hold a match
  // Null unless the search is for processes, threads, ranks or hosts. Then a Map from their rows to null, or
  // where others share the row, to the [from, to] of their lives.
  rows: null,
  isBlurred: false, // threads that share a row are summed, so what was found cannot be told from the rest
  last: -Infinity,

  matches(text) {
    return text.toLowerCase().includes(this.query);
  },

  // For the name of a function, call or state, whatever else has that name.
  set(text) {
    byId("search").value = text;
    this.update({ findsRows: false });
  },

  // Of the threads for which isFound(process, thread, row) holds, each given as "name (id)".
  findRows(isFound) {
    const rows = new Map();
    this.isBlurred = false;
    for (const row of model.rows) {
      const { threads } = row;
      const hits = Array.from(threads.key, (key) => isFound(model.labels[key].process ?? row.process ?? "", model.labels[key].name, row));
      if (hits.length ? hits.every(Boolean) : isFound(row.process ?? "", row.name, row)) rows.set(row, null);
      if (rows.has(row)) continue;
      const found = [...hits.keys()].filter((i) => hits[i]);
      if (found.length) rows.set(row, found.map((i) => [threads.start[i], threads.end[i]]));
      this.isBlurred ||= threads.summed.some((isSum, i) => isSum && (hits[i] || model.labels[threads.key[i]].name === OTHER_THREADS));
    }
    return rows.size ? rows : null;
  },

  // A whole name or id, as for --process, --thread, --rank and --host. "rank 1" does not mean ranks 10 to 19.
  findNamed() {
    const rank = /^rank\s*(\d+)$/.exec(this.query)?.[1];
    if (rank) return this.findRows((process, thread, row) => row.rank === Number(rank));
    const isNamed = (title) => [title, ...(/^(.*) \((\d+)\)$/.exec(title) ?? [])].some((name) => name.toLowerCase() === this.query);
    return this.findRows((process) => isNamed(process)) ?? this.findRows((process, thread) => isNamed(thread)) ??
      this.findRows((process, thread, { host }) => model.hosts.size > 1 && isNamed(host));
  },

  findByPiece() {
    return this.findRows((process, thread, row) =>
      this.matches(process) || this.matches(thread) || this.matches(row.title) || (model.hosts.size > 1 && this.matches(row.host)));
  },

  update({ findsRows = true } = {}) {
    const hadRows = this.rows;
    this.query = byId("search").value.trim().toLowerCase();
    this.labels = this.labelSlots = this.nodeSlots = null;
    this.rows = this.query && findsRows ? this.findNamed() : null;
    this.last = -Infinity;
    if (this.query && !this.rows) {
      const found = Uint8Array.from(model.labels, ({ name }) => this.matches(name));
      const finds = (isKind) => found.some((hit, key) => hit && isKind(model.labels[key].category.name));
      if (findsRows && !finds((category) => category !== "task")) this.rows = this.findByPiece();
      if (!this.rows && finds((category) => category !== "file")) this.mark(found);
    }
    this.isBlurred &&= this.rows !== null;
    byId("next").disabled = byId("previous").disabled = !this.labels;
    if (hadRows || this.rows) changed("selection");
    changed("search");
  },

  mark(found) {
    const { size, parent, label } = model.tree;
    this.labels = found;
    this.labelSlots = Int8Array.from(found, (hit) => hit - 1);
    this.nodeSlots = new Int8Array(size).fill(-1);
    for (let node = 1; node < size; node++)
      if (found[label[node]] || this.nodeSlots[parent[node]] === 0) this.nodeSlots[node] = 0;
  },

  // [lane, slots] for all that may hold a match.
  lanesOf(row) {
    const spans = new Set([row.activity, row.states, ...row.calls]);
    return [...[...spans].map((lane) => [lane, this.labelSlots]), [sampleBars(row), this.nodeSlots]];
  },

  // The match that starts nearest after `time`, or before it for a direction of -1.
  nearest(time, direction) {
    let best = null;
    for (const row of view.rows) {
      for (const [lane, slots] of this.lanesOf(row)) {
        const first = Math.min(lane.firstReaching(time), lane.length - 1);
        for (let i = first; i >= 0 && i < lane.length; i += direction) {
          const distance = (lane.start[i] - time) * direction;
          if (distance >= best?.distance) break;
          if (distance > 0 && slots[lane.key[i]] === 0) best = { distance, row, start: lane.start[i], end: lane.end[i] };
        }
      }
    }
    return best;
  },

  jump(direction) {
    if (!this.labels) return;
    const [near, far] = direction > 0 ? [view.from - 1, model.from - 1] : [view.to, model.to + 1];
    const isInView = this.last >= view.from && this.last <= view.to;
    const match = this.nearest(isInView ? this.last : near, direction) ?? this.nearest(far, direction);
    if (!match) return;
    this.last = match.start;
    const length = Math.max(match.end - match.start, SHORTEST_RANGE);
    const span = clamp(view.span, 1.5 * length, 20 * length);
    const middle = (match.start + match.end) / 2;
    view.setRange(middle - span / 2, middle + span / 2);
    timeline.reveal(match.row);
  },

  start() {
    const input = byId("search");
    input.oninput = () => this.update();
    input.onkeydown = ({ key, shiftKey }) => {
      if (key === "Enter") this.jump(shiftKey ? -1 : 1);
      if (key === "Escape") {
        this.set("");
        input.blur();
      }
    };
    byId("next").onclick = () => this.jump(1);
    byId("previous").onclick = () => this.jump(-1);
  },
};
