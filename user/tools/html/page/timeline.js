// The rows of the timeline: their size, names and scrolling, the legend, and the controls above them.

const INDENT = 14;
const NAME_LEFT = 26;
const NAME_SPACING = 14;
const PADDING = 4;

const timeline = {
  focus: -1, // the line that the keyboard is on
  ownHeight: 0, // what we last made the rows' frame; any other height is the user's

  get frame() {
    return byId("rows");
  },

  layOut() {
    const { frame } = this;
    const isUsers = this.ownHeight && frame.offsetHeight !== this.ownHeight;
    const room = isUsers ? frame.offsetHeight : Math.round(Math.max(220, innerHeight * 0.38));
    lines.build(room - 2 * PADDING);
    const needed = Math.floor(lines.height) + 2 * PADDING;
    byId("rows-extent").style.height = `${needed}px`;
    if (!isUsers) {
      frame.style.height = `${Math.min(needed, room)}px`;
      this.ownHeight = frame.offsetHeight;
    }
    this.focus = Math.min(this.focus, lines.all.length - 1);
    geometry.outerWidth = frame.clientWidth;
    geometry.left = Math.round(clamp(frame.clientWidth * 0.17, 110, 260));
    geometry.width = Math.max(1, frame.clientWidth - geometry.left - 4);
  },

  get scroll() {
    return Math.round(this.frame.scrollTop) - PADDING;
  },

  lineAt(y) {
    return lines.all[lines.indexAt(y + this.scroll)];
  },

  drawTriangle(context, x, y, isOpen) {
    const corners = isOpen ? [[-4, -2], [4, -2], [0, 3]] : [[-2, -4], [-2, 4], [3, 0]];
    context.beginPath();
    for (const [dx, dy] of corners) context.lineTo(x + dx, y + dy);
    context.fillStyle = theme.muted;
    context.fill();
  },

  drawName(context, line, y) {
    const x = NAME_LEFT + line.indent * INDENT;
    const middle = y + (line.kind === "stacks" ? 9 : line.height / 2) + 0.5;
    let room = geometry.left - x - 8;
    if (line.note) {
      context.font = canvasFont(11);
      context.textAlign = "right";
      const noteRoom = line.title ? Math.min(room / 2.5, context.measureText(line.note).width + 1) : room;
      drawText(context, theme.muted, line.note, geometry.left - 8, middle, Math.max(noteRoom, 22));
      context.textAlign = "left";
      room -= noteRoom + 6;
    }
    context.font = canvasFont(line.height < 16 ? 11 : 12, line.kind === "heading" ? 600 : 400);
    if (line.title) drawText(context, theme.text, line.title, x, middle, room);
    if (line.opens) this.drawTriangle(context, x - 10, middle, lines.open.has(line.opens));
  },

  drawNames(context, visible) {
    let free = -Infinity;
    for (const line of visible)
      if (line.title && line.rows.every((row) => view.selected.has(row)))
        fillBox(context, theme.chosen, 0, line.y - this.scroll, geometry.left - 2, line.height);
    for (const line of visible) {
      if (line.y < free) continue;
      this.drawName(context, line, line.y - this.scroll);
      free = line.y + NAME_SPACING;
    }
    const line = lines.all[this.focus];
    context.strokeStyle = theme.accent;
    if (line) context.strokeRect(2.5, line.y - this.scroll + 0.5, geometry.left - 6, Math.max(1, line.height - 1));
  },

  draw() {
    const { scroll } = this;
    const height = this.frame.clientHeight;
    const context = prepareCanvas(byId("bars"), geometry.outerWidth, height);
    const visible = lines.all.slice(lines.indexAt(scroll), lines.indexAt(scroll + height) + 1);
    const painter = new BarPainter(context, height);
    for (const line of visible) painter.paint(line, line.y - scroll);
    painter.raster.copyTo(context);
    context.globalCompositeOperation = "destination-over";
    for (const time of geometry.ticks) fillBox(context, theme.grid, Math.round(geometry.xOf(time)), 0, 1, height);
    context.globalCompositeOperation = "source-over";
    for (const line of visible) painter.decorate(line, line.y - scroll);
    arrows.draw(context, scroll, height);
    this.drawNames(context, visible);
    if (!visible.length) drawText(context, theme.muted, "No threads in this part of the archive.", 12, 20);
    byId("hint").textContent = this.hint(visible);
  },

  hint(visible) {
    const grain = coarsestGrain(visible.flatMap(lanesOfLine));
    if (search.rows) return `${counted(search.rows.size, "row")} of ${formatCount(model.rows.length)} found`;
    if (arrows.areTooMany) return "Zoom in to see the messages";
    if (grain > (3 * view.span) / geometry.width) return `Events under ${formatDuration(grain)} are summed`;
    return view.isWholeTime ? "Drag to zoom" : "";
  },

  drawLegend() {
    const entry = (colour, text) => element("span", { title: text }, swatch(colour), text.length > 28 ? `${text.slice(0, 27)}…` : text);
    if (!this.categories) {
      const isUsed = new Uint8Array(model.labels.length);
      for (const row of model.rows) for (const lane of new Set([row.activity, row.states])) for (const key of lane.key) isUsed[key] = 1;
      const used = new Set(model.labels.filter((_, key) => isUsed[key]).map(({ category }) => category));
      this.categories = CATEGORIES.filter((category) => used.has(category) && category.name in SLOT);
    }
    const entries = byId("colouring").value === "functions"
      ? [...palette.heaviest.map((key, i) => entry(theme[HUE_NAMES[i]], model.labels[key].name)), entry(theme.other, "Others")]
      : this.categories.map(({ name, title }) => entry(theme[name], title));
    if (hasAny("gaps")) entries.push(entry(theme.caution, "Lost records"));
    if (search.labels) entries.push(entry(theme.match, "Match"));
    byId("legend").replaceChildren(...entries);
  },

  showChoices() {
    const { size } = view.selected;
    for (const end of ["from", "to"]) {
      byId(end).value = formatMoment(view[end], view.span / 1000);
      byId(end).ariaInvalid = false;
    }
    byId("span").textContent = formatDuration(view.span);
    byId("back").disabled = !view.history.length;
    byId("reset").disabled = byId("zoom-out").disabled = view.isWholeTime;
    byId("selection").hidden = !size;
    byId("selection").textContent = `× ${size === 1 ? [...view.selected][0].title : counted(size, "row")}`;
  },

  typeRange(end) {
    const time = parseTime(byId(end).value);
    const isValid = end === "from" ? time < model.to : time > model.from;
    byId(end).ariaInvalid = !isValid;
    byId(end).title = isValid ? "" : "Give a time within the recording, such as 1.5 or 20ms.";
    if (!isValid) return;
    const inside = clamp(time, model.from, model.to);
    if (end === "from") view.setRange(inside, inside < view.to ? view.to : model.to);
    else view.setRange(inside > view.from ? view.from : model.from, inside);
  },

  moveFocus(index) {
    this.focus = clamp(index, 0, lines.all.length - 1);
    const line = lines.all[this.focus];
    if (!line) return;
    const { frame } = this;
    frame.scrollTop = Math.min(line.y, Math.max(frame.scrollTop, line.y + line.height + 2 * PADDING - frame.clientHeight));
    changed("scroll");
    return line;
  },

  reveal(row) {
    byId("quiet").checked ||= row.isQuiet;
    lines.open.add(row.group);
    this.layOut();
    this.moveFocus(lines.all.indexOf(lines.ofRow.get(row)));
    changed("lines");
  },

  // Returns whether the key was one of ours.
  press({ key }) {
    const page = lines.indexAt(this.scroll + this.frame.clientHeight) - lines.indexAt(this.scroll) - 1;
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[key];
    const line = step ? this.moveFocus(this.focus + step) : lines.all[this.focus];
    if (!line) return false;
    if (key === "Enter") lines.toggle(line);
    else if (key === " ") view.select(line.rows, true);
    else if (!step) return false;
    const box = this.frame.getBoundingClientRect();
    tooltip.show(box.left + geometry.left, box.top + line.y - this.scroll + 6, describeLine(line));
    return true;
  },

  describe(point) {
    const line = this.lineAt(point.y);
    if (point.x < geometry.left) return line?.title ? describeLine(line) : [];
    const arrow = arrows.near(point);
    if (arrow) return arrows.describe(arrow);
    return line ? describePlace(line, geometry.timeAt(point.x), point.y + this.scroll - line.y) : [];
  },

  click(event) {
    const { x, y } = pointIn(byId("bars"), event);
    const line = this.lineAt(y);
    // The click that ends a drag may lie over the names.
    if (!line || x >= geometry.left || !this.wasPressedOnNames) return;
    if (line.opens && x < NAME_LEFT + line.indent * INDENT) lines.toggle(line);
    else view.select(line.rows, event.ctrlKey || event.metaKey || event.shiftKey);
  },

  zoomToPiece(event) {
    const { x, y } = pointIn(byId("bars"), event);
    const line = this.lineAt(y);
    if (!line || x < geometry.left) return;
    const [lane] = lanesOfLine(line);
    const i = line.rows.length === 1 && line.kind !== "stacks" ? pieceAt(lane, geometry.timeAt(x)) : -1;
    if (i < 0) return view.zoom(0.25, geometry.timeAt(x));
    const margin = (lane.end[i] - lane.start[i]) / 10;
    view.setRange(lane.start[i] - margin, lane.end[i] + margin);
  },

  connectControls() {
    byId("zoom-in").onclick = () => view.zoom(0.5);
    byId("zoom-out").onclick = () => view.zoom(2);
    byId("back").onclick = () => view.back();
    byId("reset").onclick = () => view.reset();
    byId("selection").onclick = () => view.select([]);
    for (const end of ["from", "to"]) byId(end).onchange = () => this.typeRange(end);
    for (const id of ["colouring", "arrows", "quiet", "fit"]) byId(id).onchange = () => changed("lines");
    byId("arrows-option").hidden = !hasAny("messages");
    byId("colouring").hidden = !hasAny("samples");
    const showsNothing = model.threads.every((row) => !row.calls.length && row.running === 0);
    if (showsNothing && hasAny("samples")) byId("colouring").value = "functions";
  },

  start() {
    const canvas = byId("bars");
    lines.chooseDefaults();
    this.connectControls();
    attachToAxis(canvas, (point) => this.describe(point));
    canvas.addEventListener("pointerdown", (event) => (this.wasPressedOnNames = pointIn(canvas, event).x < geometry.left));
    canvas.onclick = (event) => this.click(event);
    canvas.ondblclick = (event) => this.zoomToPiece(event);
    this.frame.onscroll = () => changed("scroll");
    this.frame.onblur = () => {
      this.focus = -1;
      tooltip.hide();
      changed("scroll");
    };
    watch(["size", "lines", "search"], () => this.layOut());
    watch(["size", "lines", "search", "range", "selection", "theme", "scroll"], () => this.draw());
    watch(["lines", "search", "theme"], () => this.drawLegend());
    watch(["range", "selection"], () => this.showChoices());
  },
};
