// The flame graph of the chosen range and rows, with the outermost frame on top and the widest on the left.

const FRAME_HEIGHT = 18;
const NARROWEST_FRAME = 0.7;

const flame = {
  root: 0, // the node that fills the width
  focus: null, // the node that the keyboard is on
  levels: [], // for each depth, the {node, x, width} that are wide enough to draw

  get frame() {
    return byId("flame-frame");
  },

  layOut() {
    const { total } = profile;
    const width = this.frame.clientWidth;
    if (!(total[this.root] > 0)) this.root = 0;
    this.levels = [];
    for (let node = this.root; total[0] > 0; node = model.tree.parent[node]) {
      this.levels.push([{ node, x: 0, width }]);
      if (!node) break;
    }
    this.levels.reverse();
    for (let level = this.levels.at(-1); level?.length; this.levels.push(level)) {
      level = level.flatMap(({ node, x }) =>
        profile.children(node).map((child) => {
          const box = { node: child, x, width: (total[child] / total[this.root]) * width };
          x += box.width;
          return box;
        }).filter((box) => box.width >= NARROWEST_FRAME));
    }
    byId("flame-extent").style.height = `${Math.max(this.levels.length - 1, 2) * FRAME_HEIGHT}px`;
    byId("flame-caption").textContent = this.caption();
  },

  caption() {
    const [all] = profile.total;
    if (!(all > 0)) return "";
    const parts = [`${formatWeight(all)} ${model.facts.event || "of CPU time"} in ${counted(profile.samples, "sample")}`];
    if (profile.isEstimate) parts.push("estimated");
    if (search.nodeSlots) {
      const matched = profile.self.reduce((sum, weight, node) => (search.nodeSlots[node] ? sum : sum + weight), 0);
      parts.push(`${formatPercent(matched / all)} match`);
    }
    return parts.join(" · ");
  },

  nameOf: (node) => (node ? model.labels[model.tree.label[node]].name : "all"),

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.frame;
    const context = prepareCanvas(byId("flame"), clientWidth, clientHeight);
    if (!this.levels.length)
      drawText(context, theme.muted, search.isBlurred ? "" : model.tree.samples ? "No samples in this range and these rows." : "Nothing was sampled.", 0, 10);
    const first = Math.floor(scrollTop / FRAME_HEIGHT);
    this.levels.slice(first, first + clientHeight / FRAME_HEIGHT + 2).forEach((level, i) => {
      const y = (first + i) * FRAME_HEIGHT - Math.round(scrollTop);
      for (const { node, x, width } of level) {
        const isAbove = !node || first + i < model.tree.depth[this.root];
        const colour = isAbove ? theme.sleeping : palette.frame(model.tree.label[node]);
        fillBox(context, colour, x, y, width > 3 ? width - 1 : width, FRAME_HEIGHT - 1);
        drawText(context, inkOn(colour), this.nameOf(node), x + 4, y + FRAME_HEIGHT / 2, width - 8);
        context.strokeStyle = theme.text;
        if (node === this.focus) context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), FRAME_HEIGHT - 2);
      }
    });
  },

  nodeAt(event) {
    const { x, y } = pointIn(byId("flame"), event);
    const level = this.levels[Math.floor((y + this.frame.scrollTop) / FRAME_HEIGHT)];
    return level?.find((box) => x >= box.x && x < box.x + box.width)?.node;
  },

  describe(node) {
    if (node === undefined) return [];
    const part = (weight) => `${profile.isEstimate ? "about " : ""}${formatWeight(weight)} (${formatPercent(weight / profile.total[0])})`;
    return [
      tooltip.title(this.nameOf(node)),
      tooltip.line(`Total ${part(profile.total[node])}, self ${part(profile.self[node])}`),
      node && tooltip.aside(model.labels[model.tree.label[node]].binary),
    ];
  },

  enlarge(node) {
    if (node === undefined) return;
    this.root = node;
    changed("flame");
  },

  // Returns whether the key was one of ours.
  press({ key }) {
    if (key === "Escape" && this.root) {
      this.enlarge(0);
      return true;
    }
    const { parent, depth } = model.tree;
    const boxOf = (node) => this.levels[depth[node]]?.find((box) => box.node === node);
    const node = boxOf(this.focus) ? this.focus : this.root;
    const level = this.levels[depth[node]] ?? [];
    const beside = (step) => level[level.indexOf(boxOf(node)) + step]?.node;
    const moves = {
      ArrowUp: () => parent[node],
      ArrowDown: () => this.levels[depth[node] + 1].find((box) => parent[box.node] === node)?.node,
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      Enter: () => this.enlarge(node),
    };
    if (!moves[key] || !level.length) return false;
    this.focus = moves[key]() ?? node;
    const y = depth[this.focus] * FRAME_HEIGHT;
    this.frame.scrollTop = clamp(this.frame.scrollTop, y + FRAME_HEIGHT - this.frame.clientHeight, y);
    const { left, top } = this.frame.getBoundingClientRect();
    tooltip.show(left + boxOf(this.focus).x, top + y - this.frame.scrollTop + 6, this.describe(this.focus));
    changed("flame-scroll");
    return true;
  },

  start() {
    const canvas = byId("flame");
    canvas.onpointermove = (event) => tooltip.show(event.clientX, event.clientY, this.describe(this.nodeAt(event)));
    canvas.onpointerleave = tooltip.hide;
    canvas.onclick = (event) => this.enlarge(this.nodeAt(event));
    this.frame.onscroll = () => changed("flame-scroll");
    this.frame.onblur = () => {
      this.focus = null;
      tooltip.hide();
      changed("flame-scroll");
    };
    const topics = ["range", "selection", "search", "size", "flame", "room"];
    watchSlowly(topics, () => this.layOut());
    watchSlowly([...topics, "theme", "flame-scroll"], () => this.draw());
  },
};
