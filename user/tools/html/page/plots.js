// Metrics on the timeline's axis: a counter as its rate, and a level as it is.

const PLOT_HEIGHT = 64;
const PLOT_MARGIN = 8;
const PIXELS_PER_BIN = 3;
// More series than these become one: their sum, or for levels their mean and range.
const MOST_CURVES = 6;
const PLOTTED_AT_FIRST = 2;
const FAVOURITES = /^(MPI data|power::|process::rss|cycles$|instructions$|Files |block::|disk::.*bytes)/;

const unitOfPlot = (metric) => (metric.counts ? (metric.unit === "J" ? "W" : `${metric.unit}/s`) : metric.unit);

// Those of the chosen rows. While a search is for rows, also those whose metric or scope has its name.
function chosenSeries(metric) {
  const rows = view.isNarrowed && new Set(view.rows);
  const isOfNoRow = (scope) => !search.rows || search.matches(scope) || search.matches(metric.name);
  return metric.series.filter(({ row, scope }) => (row ? !rows || rows.has(row) : isOfNoRow(scope)));
}

// A counter's series are summed; of a level there is one. NaN where a level is not known.
function valuesOf(metric, series, axis) {
  const values = new Float64Array(axis.width);
  const binTime = (axis.to - axis.from) / axis.width;
  const binOf = (time) => clamp(Math.floor((time - axis.from) / binTime), 0, axis.width - 1);
  for (const { lanes } of series) for (const lane of lanes) lane.spread(axis, values);
  if (metric.counts) return values.map((change) => (change * 1e9) / binTime);
  const [{ lanes: [lane], rises, only }] = series;
  if (only) return values.map((_, x) => (only[0] >= axis.from && only[0] <= axis.to && x === binOf(only[0]) ? only[1] : NaN));
  rises.each(axis.from, axis.to, (i) => {
    for (let x = binOf(rises.start[i]); x <= binOf(rises.end[i]); x++)
      values[x] += integralOfRise(rises, i, axis.from + x * binTime, axis.from + (x + 1) * binTime);
  });
  const covered = new Float64Array(axis.width);
  lane.spread(axis, covered, null, (lane.lengths ??= lane.end.map((end, i) => end - lane.start[i])));
  return values.map((integral, x) => (covered[x] > 0 ? integral / covered[x] : NaN));
}

function averageCurve(metric, series, axis) {
  const [sum, count, least, most] = [0, 0, Infinity, -Infinity].map((first) => new Float64Array(axis.width).fill(first));
  for (const one of series) {
    valuesOf(metric, [one], axis).forEach((value, x) => {
      if (Number.isNaN(value)) return;
      sum[x] += value;
      count[x]++;
      least[x] = Math.min(least[x], value);
      most[x] = Math.max(most[x], value);
    });
  }
  return { name: `mean and range of ${formatCount(series.length)}`, values: sum.map((each, x) => each / count[x]), least, most };
}

class Plot {
  constructor(metric) {
    this.metric = metric;
    this.canvas = element("canvas", { role: "img", ariaLabel: metric.name });
    const remove = element("button", { className: "plain", ariaLabel: `Remove ${metric.name}`, onclick: () => plots.remove(this) }, "×");
    this.node = element("div", { className: "plot" }, this.canvas, remove);
    attachToAxis(this.canvas, (point) => this.describe(point));
  }

  measure(axis) {
    const { metric } = this;
    const series = chosenSeries(metric);
    if (series.length <= MOST_CURVES) return series.map((one) => ({ name: one.scope, values: valuesOf(metric, [one], axis) }));
    if (!metric.counts) return [averageCurve(metric, series, axis)];
    return [{ name: `sum of ${formatCount(series.length)}`, values: valuesOf(metric, series, axis) }];
  }

  drawCurve(context, { values, least, most }, colour, yOf) {
    const step = geometry.width / values.length;
    const shade = `${colour}${this.curves.length === 1 ? "44" : "18"}`;
    const xOf = (bin) => Math.round(geometry.left + bin * step);
    context.beginPath();
    values.forEach((value, bin) => {
      if (!Number.isFinite(value)) return;
      const [top, bottom] = [yOf(most?.[bin] ?? value), yOf(least?.[bin] ?? 0)];
      fillBox(context, shade, xOf(bin), top, xOf(bin + 1) - xOf(bin), bottom - top);
      context[Number.isFinite(values[bin - 1]) ? "lineTo" : "moveTo"](xOf(bin), yOf(value));
      context.lineTo(xOf(bin + 1), yOf(value));
    });
    context.strokeStyle = colour;
    context.lineWidth = 1.25;
    context.stroke();
  }

  draw() {
    const context = prepareCanvas(this.canvas, geometry.outerWidth, PLOT_HEIGHT);
    this.curves = this.measure(geometry.axis(1 / PIXELS_PER_BIN));
    const known = this.curves.flatMap(({ values, least = [], most = [] }) => [...values, ...least, ...most]).filter(Number.isFinite);
    const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
    const yOf = (value) => PLOT_HEIGHT - PLOT_MARGIN - ((value - low) / (high - low || 1)) * (PLOT_HEIGHT - 2 * PLOT_MARGIN);
    for (const time of geometry.ticks) fillBox(context, theme.grid, Math.round(geometry.xOf(time)), 0, 1, PLOT_HEIGHT);
    this.curves.forEach((curve, i) => this.drawCurve(context, curve, theme[HUE_NAMES[i]], yOf));

    const unit = unitOfPlot(this.metric);
    const room = geometry.left - NAME_LEFT - 8;
    const subject = this.curves.length === 1 ? this.curves[0].name : `${this.curves.length} series`;
    drawText(context, theme.muted, subject, NAME_LEFT, 31, room);
    const scale = low < 0 ? `${formatQuantity(low, unit)} to ` : "0 to ";
    drawText(context, theme.muted, scale + formatQuantity(high, unit), NAME_LEFT, 47, room);
    context.font = canvasFont(12);
    drawText(context, theme.text, this.metric.name, NAME_LEFT, 14, room);
  }

  describe({ x }) {
    const { name, description } = this.metric;
    const lineOf = (curve, i) => {
      const value = curve.values[Math.floor(((x - geometry.left) / geometry.width) * curve.values.length)];
      const figure = x < geometry.left ? "" : `${formatQuantity(value, unitOfPlot(this.metric))}  `;
      return tooltip.line(figure + curve.name, theme[HUE_NAMES[i]]);
    };
    return [tooltip.title(name), tooltip.aside(description), ...this.curves.map(lineOf)];
  }
}

const plots = {
  shown: [],

  add(metric) {
    if (this.shown.some((plot) => plot.metric === metric)) return;
    this.shown.push(new Plot(metric));
    byId("plots").append(this.shown.at(-1).node);
    changed("plots");
  },

  remove(plot) {
    this.shown.splice(this.shown.indexOf(plot), 1);
    plot.node.remove();
    changed("plots");
  },

  start() {
    const menu = byId("add-plot");
    menu.hidden = !model.metrics.length;
    menu.append(new Option("Plot a metric…"));
    for (const { name } of model.metrics) menu.append(new Option(name));
    menu.onchange = () => {
      this.add(model.metrics[menu.selectedIndex - 1]);
      menu.selectedIndex = 0;
    };
    const telling = model.metrics.filter(({ name, series }) => name !== "time_enabled" && series.some(({ lanes }) => lanes.some((lane) => lane.amount.some(Boolean))));
    telling.sort((a, b) => FAVOURITES.test(b.name) - FAVOURITES.test(a.name));
    for (const metric of telling.slice(0, PLOTTED_AT_FIRST)) this.add(metric);
    watch(["plots", "range", "selection", "theme", "size"], () => this.shown.forEach((plot) => plot.draw()));
  },
};
