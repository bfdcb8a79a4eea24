// Which lines the timeline has, from top to bottom. A line is one of:
//   heading  the title of an open group
//   bar      one row, or the mixture of several
//   calls    one depth of an open row's calls
//   stacks   an open row's sampled stacks

const LINE_HEIGHT = { heading: 22, bar: 22, roomyBar: 34, calls: 17, frame: 14, thinnest: 2 };
const DEEPEST_STACK = 64;
// With more rows than these, bars are slim, and groups start closed.
const FEW_ROWS = 8;
const MANY_ROWS = 48;

const lines = {
  all: [],
  height: 0,
  ofRow: new Map(), // the bar that shows it
  open: new Set(), // groups and rows

  chooseDefaults() {
    const quiet = model.rows.filter((row) => row.isQuiet).length;
    byId("quiet-option").hidden = !quiet;
    byId("quiet-text").textContent = `Quiet threads (${formatCount(quiet)})`;
    byId("quiet").checked = !model.ranks.length;
    const groups = this.shownGroups();
    const processes = groups.filter(([group]) => !group.isCpu);
    const isFew = processes.length === 1 || processes.flatMap(([, rows]) => rows).length <= MANY_ROWS;
    for (const [group, rows] of groups) if (group.isCpu ? rows.length <= FEW_ROWS : isFew) this.open.add(group);
  },

  shownGroups() {
    const withQuiet = byId("quiet").checked;
    const isShown = (row) => (search.rows ? search.rows.has(row) : withQuiet || !row.isQuiet);
    return model.groups.map((group) => [group, group.rows.filter(isShown)]).filter(([, rows]) => rows.length);
  },

  add(line) {
    line.y = this.height;
    this.height += line.height;
    this.all.push(line);
    if (line.kind === "bar") for (const row of line.rows) this.ofRow.set(row, line);
  },

  addRow(row, title, indent, height, note) {
    const rows = [row];
    const hasDetail = row.calls.length || row.samples.length;
    this.add({ kind: "bar", rows, title, note, indent, height, opens: hasDetail ? row : null });
    if (!this.open.has(row)) return;
    row.calls.forEach((lane, depth) =>
      this.add({ kind: "calls", rows, lane, note: depth ? "" : "calls", indent, height: LINE_HEIGHT.calls }));
    if (!row.samples.length) return;
    row.stackDepth ??= row.samples.key.reduce((most, node) => Math.max(most, model.tree.depth[node]), 0);
    const depth = Math.min(row.stackDepth, DEEPEST_STACK);
    this.add({ kind: "stacks", rows, depth, note: "sampled stacks", indent, height: depth * LINE_HEIGHT.frame + 6 });
  },

  addGroup(group, rows, height) {
    const host = model.hosts.size > 1 ? group.host : "";
    if (rows.length === 1 && !group.isCpu) return this.addRow(rows[0], rows[0].title, 0, height, host);
    const common = { rows, title: group.title, note: host || formatCount(rows.length), indent: 0, opens: group };
    const isOpen = this.open.has(group);
    this.add({ ...common, kind: isOpen ? "heading" : "bar", height: isOpen ? LINE_HEIGHT.heading : height });
    if (isOpen) for (const row of rows) this.addRow(row, row.name, 1, row.isCpu ? LINE_HEIGHT.bar : height);
  },

  // Neighbours share a line where there are more rows than pixels.
  squeeze(rows, room) {
    const perLine = Math.ceil((rows.length * LINE_HEIGHT.thinnest) / room);
    const height = Math.min(LINE_HEIGHT.bar, room / Math.ceil(rows.length / perLine));
    for (let i = 0; i < rows.length; i += perLine)
      this.add({ kind: "bar", rows: rows.slice(i, i + perLine), title: rows[i].title, indent: 0, height });
  },

  build(room) {
    Object.assign(this, { all: [], height: 0, ofRow: new Map() });
    const groups = this.shownGroups();
    const rows = groups.flatMap(([, each]) => each);
    if (byId("fit").checked) return this.squeeze(rows, room);
    const height = rows.length <= FEW_ROWS ? LINE_HEIGHT.roomyBar : LINE_HEIGHT.bar;
    for (const [group, each] of groups) this.addGroup(group, each, height);
  },

  // The index of the line at that height, or the number of lines below the last.
  indexAt(y) {
    let low = 0;
    for (let high = this.all.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.all[middle].y + this.all[middle].height <= y) low = middle + 1;
      else high = middle;
    }
    return low;
  },

  toggle({ opens }) {
    if (opens && !this.open.delete(opens)) this.open.add(opens);
    changed("lines");
  },
};
