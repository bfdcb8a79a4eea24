// The recording: labels, the call tree, rows in their groups, and metrics. Nothing here changes after loading.

// In the order of `enum category`. A name is also that of a colour.
const CATEGORIES = [
  ["running", "Running"], ["runnable", "Waiting for a CPU"], ["sleeping", "Sleeping"], ["blocked", "Blocked"],
  ["alive", "State not recorded"], ["mpi", "MPI"], ["openmp", "OpenMP"], ["syscall", "System call"],
  ["function", "Probed function"], ["task", "Thread"], ["idle", "Idle state"], ["interrupt", "Interrupt"],
  ["file", "File"],
].map(([name, title], index) => ({ name, title, isState: index <= 4 }));

// In the order of `enum row_lane`. The lanes of calls follow.
const ROW_LANES = [
  "messages", "unmatched", "cpuExcess", "samples", "states", "activity", "threads", "tallies", "deepCalls", "reads", "writes", "gaps",
];

// The bits of `enum call_kind`.
const CALL = { PLAIN: 0, RECURSIVE: 1, UNTIMED: 2, CONTINUES: 4 };

const QUIET_SHARE = 0.01;

const model = {};

// `extra` is a thread's process, or a call's kind.
function readLabel([name, binary, index, extra], binaries) {
  const category = CATEGORIES[index];
  const isState = category.isState && name === `[${category.name}]`;
  const details = category.name === "task" ? { process: extra } : { kind: extra ?? CALL.PLAIN };
  return { name: isState ? category.title : name, isState, binary: binaries[binary], category, ...details };
}

function readRow(fact, decoder) {
  const lanes = Array.from({ length: decoder.number() }, () => decoder.lane());
  const row = { ...fact, isCpu: "cpu" in fact, calls: lanes.slice(ROW_LANES.length), lanes };
  ROW_LANES.forEach((name, i) => (row[name] = lanes[i]));
  if (!row.activity.length) row.activity = row.states;
  if (row.isCpu) row.name = `CPU ${row.cpu}`;
  row.title = "rank" in row ? `rank ${row.rank} · ${row.name}` : row.name;
  return row;
}

function groupRows(rows) {
  const groups = new Map();
  for (const row of rows) {
    const key = row.isCpu ? `CPUs of ${row.host}` : row.group;
    const title = row.isCpu ? "CPUs" : "rank" in row ? `rank ${row.rank} · ${row.process}` : row.process;
    if (!groups.has(key)) groups.set(key, { title, host: row.host, rank: row.rank, isCpu: row.isCpu, rows: [] });
    row.group = groups.get(key);
    row.group.rows.push(row);
  }
  const place = (group) => (group.isCpu ? -1 : (group.rank ?? Number.MAX_VALUE));
  const ordered = [...groups.values()].sort((a, b) => place(a) - place(b) || a.host.localeCompare(b.host));
  for (const group of ordered) if (group.isCpu) group.rows.sort((a, b) => a.cpu - b.cpu);
  return ordered;
}

function markQuietRows(rows) {
  const isRunning = model.labels.map(({ category }) => category.name === "running");
  let busiest = 0;
  for (const row of rows) {
    const { states } = row;
    row.running = 0;
    for (let i = 0; i < states.length; i++) if (isRunning[states.key[i]]) row.running += states.amount[i];
    busiest = Math.max(busiest, row.running);
  }
  const callsMpi = (row) => row.activity.key.some((key) => model.labels[key].category.name === "mpi");
  for (const row of rows) row.isQuiet = row.running < busiest * QUIET_SHARE && !callsMpi(row);
}

// A metric has a series for each scope. Bytes of messages and files are plotted like any other.
// `rule` is how a counter's pieces count for a range: a polled one grows evenly between its readings.
function readMetrics(facts, decoder) {
  const metrics = facts.members.map((member) => ({ ...member, rule: member.isPolled ? COUNTS.byShare : COUNTS.byEnd, series: [] }));
  for (const [member, scope, ...rest] of facts.series) {
    const row = model.rowOfLocation.get(scope);
    const [host, only] = typeof scope === "string" ? rest : [null, ...rest];
    const name = row?.title ?? (model.hosts.size > 1 && scope !== host ? `${scope} on ${host}` : `${scope}`);
    metrics[member].series.push({ scope: name, row, only, lanes: [decoder.lane()], rises: decoder.lane() });
  }
  const ofRows = (name, description, rule, ...lanes) => ({
    name, unit: "B", counts: true, description, rule,
    series: model.threads.map((row) => ({ scope: row.title, row, lanes: lanes.map((lane) => row[lane]), rises: NO_LANE })),
  });
  metrics.sort((a, b) => a.name.localeCompare(b.name));
  metrics.unshift(
    ofRows("MPI data sent", "Each message over the time from its send to its arrival.", COUNTS.byStart, "messages", "unmatched"),
    ofRows("Files read", "Each call's bytes over the time that it took.", COUNTS.byEnd, "reads"),
    ofRows("Files written", "Each call's bytes over the time that it took.", COUNTS.byEnd, "writes"));
  for (const metric of metrics) {
    metric.series = metric.series.filter(({ lanes, only }) => only || lanes.some((lane) => lane.length));
    metric.unit = metric.unit === "#" ? "" : metric.unit;
  }
  return metrics.filter(({ series }) => series.length);
}

async function loadModel() {
  const facts = JSON.parse(byId("facts").textContent);
  const decoder = await Decoder.open(byId("numbers").textContent);
  byId("numbers").remove();
  Object.assign(model, { facts, from: facts.from, to: Math.max(facts.to, facts.from + 1), tree: decoder.tree() });
  model.labels = facts.labels.map((label) => readLabel(label, facts.binaries));
  const rows = facts.rows.map((fact) => readRow(fact, decoder));
  model.rowOfLocation = new Map(rows.map((row) => [row.location, row]));
  // A rank that was not selected has an empty row, and shows only as the receiver of messages.
  const groups = groupRows(rows);
  for (const group of groups) group.rows = group.rows.filter((row) => row.lanes.some((lane) => lane.length && lane !== row.gaps));
  model.groups = groups.filter((group) => group.rows.length);
  model.rows = model.groups.flatMap((group) => group.rows);
  model.threads = model.rows.filter((row) => !row.isCpu);
  model.hosts = new Set(rows.map((row) => row.host));
  model.ranks = groups.filter((group) => group.rank !== undefined);
  model.rowOfThread = new Map();
  for (const row of model.threads) for (const key of row.threads.key) model.rowOfThread.set(key, row);
  markQuietRows(model.threads);
  model.metrics = readMetrics(facts, decoder);
}

const hasAny = (lane) => model.rows.some((row) => row[lane].length);
const coarsestGrain = (lanes) => lanes.reduce((most, lane) => Math.max(most, lane.grain), 0);
const formatWeight = (weight) => (model.facts.event ? formatQuantity(weight) : formatDuration(weight));

// Each sample as the stretch of time before it that it stands for.
function sampleBars(row) {
  const { samples } = row;
  if (row.sampleBars || !samples.length) return row.sampleBars ?? NO_LANE;
  const bars = new Lane(samples.length, samples.grain);
  const gaps = samples.end.map((end, i) => (end - (samples.end[i - 1] ?? end - 1e6)) / samples.count[i]);
  const usualGap = model.facts.event ? gaps.sort()[gaps.length >> 1] : 0;
  for (let i = 0, before = model.from; i < samples.length; before = samples.end[i++]) {
    const period = usualGap || samples.amount[i] / samples.count[i];
    const follows = samples.start[i] - before < 1.5 * period;
    bars.start[i] = follows ? before : samples.start[i] - period;
    bars.end[i] = samples.end[i];
    const length = bars.end[i] - bars.start[i];
    bars.amount[i] = samples.count[i] > 1 ? Math.min(length, period * samples.count[i]) : length;
  }
  bars.key = samples.key;
  bars.count = samples.count;
  bars.summed = samples.summed;
  return (row.sampleBars = bars);
}
