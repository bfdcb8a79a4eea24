// Draws the lines of the timeline that are in view: their colours first, then names and edges over them.

const STATE_STRIP = 4;
const NARROWEST_EDGED = 6;

class BarPainter {
  constructor(context, height) {
    const axis = geometry.axis(devicePixelRatio);
    const fade = (name) => (search.labels && name !== "match" ? blend(theme[name], theme.panel, 0.3) : theme[name]);
    this.context = context;
    this.colours = SLOTS.map(fade);
    this.mixture = new Mixture(axis);
    this.raster = new Raster(axis.width, height, this.colours);
    this.showsFunctions = byId("colouring").value === "functions";
  }

  // Where the main bar of a line lies, and whether a strip of states lies below it.
  boxOf(line, y) {
    const margin = line.kind === "calls" ? 0.5 : line.height >= 12 ? Math.floor(line.height / 9) : Number(line.height >= 6) / 2;
    const [row] = line.rows;
    const hasStrip = line.kind === "bar" && line.rows.length === 1 && line.height >= 18 && row.states.length > 0 &&
      (this.showsFunctions || row.activity !== row.states);
    return { top: y + margin, height: line.height - 2 * margin - (hasStrip ? STATE_STRIP + 1 : 0), hasStrip };
  }

  paintMatches(line, { top, height }) {
    const best = new Float32Array(this.mixture.axis.width);
    const bins = this.mixture.clear().binsOf(SLOT.match);
    // A call and the samples inside it are the same time, so kinds of lane do not add up.
    const sources = line.rows.map((row) => (line.lane ? [[line.lane, search.labelSlots]] : search.lanesOf(row)));
    for (let kind = 0; sources.some((each) => kind < each.length); kind++) {
      for (const each of sources) if (kind < each.length) this.mixture.add(...each.at(-1 - kind));
      bins.forEach((amount, x) => (best[x] = Math.max(best[x], amount)));
      bins.fill(0);
    }
    bins.set(best);
    this.raster.paint(this.mixture, top, height, line.rows.length);
  }

  paint(line, y) {
    if (line.kind !== "bar" && line.kind !== "calls") return;
    const box = this.boxOf(line, y);
    this.mixture.clear();
    for (const row of line.rows) {
      if (!line.lane && this.showsFunctions && !row.isCpu) this.mixture.add(sampleBars(row), palette.ofNode);
      else this.mixture.add(line.lane ?? row.activity, palette.ofLabel);
    }
    this.raster.paint(this.mixture, box.top, box.height, line.rows.length);
    if (box.hasStrip)
      this.raster.paint(this.mixture.clear().add(line.rows[0].states, palette.ofLabel), box.top + box.height + 1, STATE_STRIP, 1);
    if (search.labels) this.paintMatches(line, box);
  }

  caption(text, colour, start, end, { top, height }) {
    const left = Math.max(geometry.xOf(start), geometry.left);
    const right = Math.min(geometry.xOf(end), geometry.left + geometry.width);
    if (right - left < NARROWEST_EDGED) return;
    if (end < view.to) fillBox(this.context, `${theme.panel}aa`, Math.round(right) - 1, top, 1, height);
    if (text && height >= 12) drawText(this.context, inkOn(colour), text, left + 4, top + height / 2 + 0.5, right - left - 7);
  }

  captionSpans(lane, box) {
    const shortest = (NARROWEST_EDGED * view.span) / geometry.width;
    lane.each(view.from, view.to, (i) => {
      if (lane.amount[i] < shortest || !lane.isSpan(i)) return;
      const key = lane.key[i];
      const { name, isState } = model.labels[key];
      if (isState) return;
      const text = rowOfTask(key)?.name === name ? rowOfTask(key).title : name;
      this.caption(text, this.colours[search.labels?.[key] ? SLOT.match : palette.ofLabel[key]], lane.start[i], lane.end[i], box);
    });
  }

  // The sampled node at each pixel; 0 for none.
  static sampledNodes(row) {
    const bars = sampleBars(row);
    const nodes = new Uint32Array(Math.ceil(geometry.width));
    bars.each(view.from, view.to, (i) => {
      const left = Math.max(0, Math.round(geometry.xOf(bars.start[i]) - geometry.left));
      nodes.fill(bars.key[i], left, Math.max(left + 1, Math.round(geometry.xOf(bars.end[i]) - geometry.left)));
    });
    return nodes;
  }

  // Calls visit(value, first, end) for each run of equal values but -1.
  static eachRun(values, visit) {
    for (let first = 0, x = 1; x <= values.length; x++) {
      if (values[x] === values[first]) continue;
      if (values[first] >= 0) visit(values[first], first, x);
      first = x;
    }
  }

  captionFunctions(row, box) {
    const labels = Int32Array.from(BarPainter.sampledNodes(row), (node) => (node ? model.tree.label[node] : -1));
    const timeAt = (x) => geometry.timeAt(geometry.left + x);
    BarPainter.eachRun(labels, (key, first, end) =>
      this.caption(model.labels[key].name, this.colours[palette.ofFunction[key]], timeAt(first), timeAt(end), box));
  }

  drawStacks(line, y) {
    const { parent, depth, label } = model.tree;
    const nodes = BarPainter.sampledNodes(line.rows[0]);
    const level = new Int32Array(nodes.length);
    const colours = new Map();
    for (let at = line.depth; at > 0; at--) {
      for (let x = 0; x < nodes.length; x++) {
        while (depth[nodes[x]] > at) nodes[x] = parent[nodes[x]];
        level[x] = depth[nodes[x]] === at ? nodes[x] : -1;
      }
      const box = { top: y + 2 + (at - 1) * LINE_HEIGHT.frame, height: LINE_HEIGHT.frame - 1 };
      BarPainter.eachRun(level, (node, first, end) => {
        const key = label[node];
        if (!colours.has(key)) colours.set(key, palette.frame(key));
        fillBox(this.context, colours.get(key), geometry.left + first, box.top, end - first, box.height);
        const [start, stop] = [first, end].map((x) => geometry.timeAt(geometry.left + x));
        this.caption(model.labels[key].name, colours.get(key), start, stop, box);
      });
    }
  }

  drawGaps(line, y) {
    const bins = this.mixture.clear().binsOf(0);
    for (const { gaps } of line.rows) gaps.spread(this.mixture.axis, bins);
    BarPainter.eachRun(bins.map((amount) => (amount ? 1 : -1)), (_, first, end) => {
      const [x, width] = [geometry.left + first / devicePixelRatio, (end - first) / devicePixelRatio];
      fillBox(this.context, `${theme.panel}88`, x, y, width, line.height);
      fillBox(this.context, theme.caution, x, y, width, 2);
    });
  }

  decorate(line, y) {
    const [row] = line.rows;
    const box = this.boxOf(line, y);
    if (line.kind === "stacks") this.drawStacks(line, y);
    else if (line.kind === "calls") this.captionSpans(line.lane, box);
    else if (line.kind === "bar" && line.rows.length === 1 && line.height >= 12) {
      if (this.showsFunctions && !row.isCpu) this.captionFunctions(row, box);
      else this.captionSpans(row.activity, box);
    }
    if (line.kind === "bar" && line.rows.some(({ gaps }) => gaps.length)) this.drawGaps(line, y);
  }
}
