// Above the rows: how many threads were busy with what over the whole time, and the ruler of the range.

const OVERVIEW_HEIGHT = 52;
const RULER_HEIGHT = 24;

const overview = {
  raster: null,
  peak: 0,

  measure() {
    const axis = geometry.axis(devicePixelRatio, model);
    const mixture = new Mixture(axis);
    const busy = palette.ofLabel.map((slot) => (slot === SLOT.sleeping || slot === SLOT.idle ? -1 : slot));
    const rows = view.threads.length ? view.threads : view.rows;
    for (const row of rows) mixture.add(row.activity, busy);
    const totals = new Float64Array(axis.width);
    mixture.bins.forEach((amount, at) => (totals[at % axis.width] += amount));
    // A spike at start-up would flatten all the rest.
    this.peak = Math.max(1, Math.ceil(totals.sort()[Math.floor(axis.width * 0.97)] / mixture.binTime - 0.05));
    this.noun = rows[0]?.isCpu ? "CPUs" : "threads";
    this.raster = new Raster(axis.width, OVERVIEW_HEIGHT, SLOTS.map((name) => theme[name]));
    this.raster.paint(mixture, 8, OVERVIEW_HEIGHT - 12, this.peak);
  },

  draw() {
    const context = prepareCanvas(byId("overview"), geometry.outerWidth, OVERVIEW_HEIGHT);
    this.raster.copyTo(context);
    const room = geometry.left - 60;
    drawText(context, theme.muted, `whole ${formatDuration(model.to - model.from)}`, 12, 36, room);
    context.textAlign = "right";
    drawText(context, theme.muted, formatCount(this.peak), geometry.left - 8, 13);
    drawText(context, theme.muted, "0", geometry.left - 8, OVERVIEW_HEIGHT - 8);
    context.textAlign = "left";
    context.font = canvasFont(12);
    drawText(context, theme.text, `Busy ${this.noun}`, 12, 20, room);
    if (view.isWholeTime) return;
    const left = geometry.xOf(view.from, model);
    const right = Math.max(geometry.xOf(view.to, model), left + 1);
    fillBox(context, `${theme.panel}99`, geometry.left, 0, left - geometry.left, OVERVIEW_HEIGHT);
    fillBox(context, `${theme.panel}99`, right, 0, geometry.outerWidth, OVERVIEW_HEIGHT);
    context.strokeStyle = theme.accent;
    context.lineWidth = 2;
    context.strokeRect(left - 1, 5, right - left + 2, OVERVIEW_HEIGHT - 7);
  },

  drawRuler() {
    const context = prepareCanvas(byId("ruler"), geometry.outerWidth, RULER_HEIGHT);
    fillBox(context, theme.line, 0, 0, geometry.outerWidth, 1);
    fillBox(context, theme.line, 0, RULER_HEIGHT - 1, geometry.outerWidth, 1);
    for (const time of geometry.ticks) {
      const x = Math.round(geometry.xOf(time));
      const text = formatMoment(time, geometry.tickStep);
      fillBox(context, theme.line, x, 6, 1, RULER_HEIGHT);
      if (x + 4 + context.measureText(text).width < geometry.outerWidth) drawText(context, theme.muted, text, x + 4, 13);
    }
  },

  holds(x) {
    return !view.isWholeTime && x > geometry.xOf(view.from, model) - 4 && x < geometry.xOf(view.to, model) + 4;
  },

  // Inside the frame a drag moves it; outside it draws a new one, and a click puts it there.
  drag(down) {
    const canvas = byId("overview");
    const startX = pointIn(canvas, down).x;
    const anchor = geometry.timeAt(startX, model);
    const { from } = view;
    const slide = (x) => view.pan(from + geometry.timeAt(x, model) - anchor - view.from);
    const stretch = (x) => view.setRange(...[anchor, geometry.timeAt(x, model)].sort((a, b) => a - b), { isStep: true });
    if (down.button || startX < geometry.left) return;
    followDrag(canvas, down, {
      move: this.holds(startX) ? slide : stretch,
      click: () => view.setRange(anchor - view.span / 2, anchor + view.span / 2),
    });
  },

  start() {
    const canvas = byId("overview");
    canvas.onpointerdown = (event) => this.drag(event);
    canvas.onpointermove = (event) => (canvas.style.cursor = this.holds(pointIn(canvas, event).x) ? "grab" : "crosshair");
    canvas.ondblclick = () => view.reset();
    canvas.addEventListener("wheel", (event) => turnWheel(event, undefined, true), { passive: false });
    const describe = ({ x }) => [x >= geometry.left && tooltip.line(formatMoment(geometry.timeAt(x), view.span / geometry.width))];
    attachToAxis(byId("ruler"), describe, true);
    watch(["selection", "theme", "size"], () => this.measure());
    watch(["selection", "theme", "size", "range"], () => this.draw());
    watch(["theme", "size", "range"], () => this.drawRuler());
  },
};
