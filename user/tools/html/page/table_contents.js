// What each table holds for the chosen range and rows.
// A column is [heading, format]; one without a format holds text, and any other numbers or Figures.
// A row has `cells`, and may have a `colour`
// and an `action`, which a click on its first cell takes. Rows are at first sorted by the column `sortBy`.

const sumOf = (items, valueOf) => items.reduce((sum, item) => sum + valueOf(item), 0);
const formatBytes = (bytes) => formatQuantity(Math.round(bytes), "B");
const namedRow = (key, colour, ...cells) => ({
  cells: [model.labels[key].name, ...cells], colour, action: () => search.set(model.labels[key].name),
});
const worksForRank = (row) => !row.isQuiet && row.group.rank >= 0;
const callLanes = (row) => [...row.calls, row.deepCalls, row.tallies];

const summaryTable = {
  name: "Summary",
  isOffered: () => hasAny("activity"),
  columns: () => [["State or call"], ["Time", formatDuration], ["Share", formatPercent]],
  sortBy: 1,
  // The launcher and MPI's own threads would fill it with their sleep.
  get isOfRanks() {
    return !view.isNarrowed && model.threads.some(worksForRank);
  },
  get caption() {
    const filtered = hasAny("tallies") ? " Filtered calls count for what is around them." : "";
    return `${this.isOfRanks ? "Time of the ranks, without quiet threads," : "Thread time"} by innermost call, or by state outside calls.${filtered}`;
  },
  rows() {
    const rows = this.isOfRanks ? model.threads.filter(worksForRank) : view.threads.length ? view.threads : view.rows;
    const sums = [...sumTimes(rows, (row) => [row.activity])];
    const all = sumOf(sums, ([, time]) => time.value);
    return sums.map(([key, time]) => namedRow(key, colourOfLabel(key), time, time.over(all)));
  },
};

const functionsTable = {
  name: "Functions",
  isOffered: () => model.tree.samples > 0,
  columns: () => [["Function"], ["Self", formatWeight], ["Share", formatPercent], ["Total", formatWeight], ["Binary"]],
  sortBy: 1,
  get caption() {
    const estimate = profile.isEstimate ? " Estimated from a share of the samples, with 95% intervals." : "";
    return `Sampled ${model.facts.event || "CPU time"} in the function itself, and with all that it calls.${estimate}`;
  },
  rows: () => profile.functions().map(({ label, self, total, selfVariance, totalVariance }) => {
    const own = profile.figure(self, selfVariance);
    const cells = [own, own.over(profile.total[0]), profile.figure(total, totalVariance), baseName(model.labels[label].binary)];
    return namedRow(label, theme[SLOTS[palette.ofFunction[label]]], ...cells);
  }),
};

const callsTable = {
  name: "Calls",
  isOffered: () => model.threads.some((row) => callLanes(row).some((lane) => lane.length)),
  columns: () => [["Call"], ["Calls", formatCount], ["Time", formatDuration], ["Mean", formatDuration], ["Filtered", formatCount]],
  sortBy: 2,
  caption: "Time is within the range, with the calls inside; the mean is of whole calls. Filtered calls were counted, but are not on the timeline.",
  rows: () => sumCalls().map(({ key, count, time, whole, timed, filtered }) =>
    namedRow(key, colourOfLabel(key), count, time, whole.over(timed), filtered)),
};

const threadsTable = {
  name: "Threads",
  isOffered: () => hasAny("states"),
  columns() {
    const mpi = model.ranks.length ? [["In MPI", formatDuration]] : [];
    return [["Thread"], ...["Running", "Runnable", "Sleeping", "Blocked"].map((name) => [name, formatDuration]), ...mpi];
  },
  sortBy: 1,
  caption: "From the scheduler's events. Running is the kernel's own count for a thread whose whole life is in the range.",
  rows: () => view.threads.flatMap((row) => {
    const times = {};
    const add = (name, time) => (times[name] = time.plus(times[name] ?? new Figure()));
    const categoryOf = (key) => model.labels[key].category.name;
    for (const [key, time] of sumTimes([row], () => [row.states])) add(categoryOf(key), time);
    if (!Object.keys(times).length) return [];
    for (const { amount } of sumWholes([row], () => [row.cpuExcess], COUNTS.byWhole).values()) add("running", amount);
    if (model.ranks.length) {
      for (const [key, time] of sumTimes([row], () => [row.activity])) if (categoryOf(key) === "mpi") add("mpi", time);
      for (const [key, { amount }] of sumWholes([row], () => [row.tallies], COUNTS.byEnd)) if (categoryOf(key) === "mpi") add("mpi", amount);
    }
    const unknown = times.alive ? ["running", "runnable", "sleeping", "blocked"] : model.facts.lacksWaitKinds ? ["runnable", "blocked"] : [];
    const cells = ["running", "runnable", "sleeping", "blocked", "mpi"].map((name) => (unknown.includes(name) ? NaN : (times[name] ?? 0)));
    const action = () => {
      view.select([row]);
      timeline.reveal(row);
    };
    return { cells: [row.title, ...cells], action };
  }),
};

const messagesTable = {
  name: "Messages",
  isOffered: () => hasAny("messages") || hasAny("unmatched"),
  columns: () => [["Sender → receiver"], ["Messages", formatCount], ["Data", formatBytes], ["Mean size", formatBytes]],
  sortBy: 2,
  caption: "Point-to-point messages that were sent in the range.",
  rows() {
    this.pairs = sumMessages();
    return this.pairs.map(({ sender, receiver, count, bytes }) => ({
      cells: [`rank ${sender.rank} → rank ${receiver.rank}`, count, bytes, bytes.over(count)],
    }));
  },
  figure() {
    return model.ranks.length > 2 && drawMatrix(this.pairs.filter(({ receiver }) => receiver !== UNKNOWN_RANK));
  },
};

const filesTable = {
  name: "Files",
  isOffered: () => hasAny("reads") || hasAny("writes"),
  columns: () => [["File"], ["Moved", formatBytes], ["Read", formatBytes], ["Reads", formatCount], ["Written", formatBytes], ["Writes", formatCount]],
  sortBy: 1,
  caption: "Reads and writes that ended in the range.",
  rows() {
    const [reads, writes] = ["reads", "writes"].map((lane) => sumWholes(view.threads, (row) => [row[lane]], COUNTS.byEnd));
    return [...new Set([...reads.keys(), ...writes.keys()])].map((key) => {
      const [read, written] = [reads, writes].map((sums) => sums.get(key) ?? { amount: new Figure(), count: new Figure() });
      return { cells: [model.labels[key].name, read.amount.plus(written.amount), read.amount, read.count, written.amount, written.count] };
    });
  },
};

const metricsTable = {
  name: "Metrics",
  isOffered: () => model.metrics.length > 0,
  columns() {
    const inUnit = (unitOf) => (value, { metric }) => formatQuantity(value, unitOf(metric));
    return [["Metric"], ["Of"], ["Mean", inUnit(unitOfPlot)], ["Total", inUnit(({ unit }) => unit)]];
  },
  sortBy: 0,
  caption: "A level's mean, or a counter's rate, over the part of the range that its readings cover. Choose a name to plot it.",
  rows: () => model.metrics.flatMap((metric) => chosenSeries(metric).flatMap((series) => {
    const figures = sumSeries(metric, series);
    return figures ? { cells: [metric.name, series.scope, figures.mean, figures.total], metric, action: () => plots.add(metric) } : [];
  })),
};

const TABLES = [functionsTable, summaryTable, callsTable, threadsTable, messagesTable, filesTable, metricsTable];
