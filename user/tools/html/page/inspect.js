// What a tooltip says about a place on the timeline.

const MOST_LISTED = 5;

function describeStretch(start, end) {
  const step = Math.max(1, (end - start) / 100);
  return `${formatDuration(end - start)}, from ${formatMoment(start, step)} to ${formatMoment(end, step)}`;
}

// The index of a piece that covers the time, or -1.
function pieceAt(lane, time) {
  let found = -1;
  lane.each(time, time + 0.01, (i) => (found = i));
  return found;
}

const lanesOfLine = (line) => (line.lane ? [line.lane] : line.rows.map((row) => row.activity));

function describeShares(line, from, to) {
  const sums = [...sumByKey(lanesOfLine(line), from, to)].sort(([, a], [, b]) => b.amount - a.amount);
  const full = (to - from) * line.rows.length;
  const describe = ([key, { amount }]) =>
    tooltip.line(`${formatPercent(amount / full)}  ${model.labels[key].name}`, colourOfLabel(key));
  const isSummed = lanesOfLine(line).some((lane) => to - from < lane.grain);
  return [
    ...sums.slice(0, MOST_LISTED).map(describe),
    tooltip.aside(describeStretch(from, to)),
    isSummed && tooltip.aside("Shorter events are summed here; these are their shares."),
  ];
}

function describeSpan(lane, i) {
  const key = lane.key[i];
  return [tooltip.line(model.labels[key].name, colourOfLabel(key)), tooltip.aside(describeStretch(lane.start[i], lane.end[i]))];
}

function describeSample(row, time) {
  const bars = sampleBars(row);
  const i = pieceAt(bars, time);
  if (i < 0) return [];
  const frames = [];
  for (let node = bars.key[i]; node && frames.length < MOST_LISTED; node = model.tree.parent[node])
    frames.push(model.labels[model.tree.label[node]].name);
  return frames.map((name, depth) => (depth ? tooltip.aside(`← ${name}`) : tooltip.line(`Sampled in ${name}`)));
}

function describeFrame(row, time, level) {
  const { parent, depth, label } = model.tree;
  const bars = sampleBars(row);
  let node = bars.key[pieceAt(bars, time)] ?? 0;
  while (depth[node] > level) node = parent[node];
  if (depth[node] !== level) return [];
  const { name, binary } = model.labels[label[node]];
  return [tooltip.title(name), tooltip.aside(binary)];
}

function titleOfLine(line, time) {
  const [row] = line.rows;
  if (line.rows.length > 1) return `${line.title} (${counted(line.rows.length, row.isCpu ? "CPU" : "thread")})`;
  // Threads that never overlap may share a row.
  const i = row.threads.length > 1 ? pieceAt(row.threads, time) : -1;
  return i >= 0 && row.threads.isSpan(i) ? model.labels[row.threads.key[i]].name : row.title;
}

// For a name, and for the keyboard: the whole range.
function describeLine(line) {
  const [row] = line.rows;
  const place = [row.isCpu ? "" : row.group.title, row.host].filter(Boolean).join(" on ");
  return [tooltip.title(titleOfLine(line, -1)), tooltip.aside(place), ...describeShares(line, view.from, view.to)];
}

// `y` counts from the top of the line.
function describePlace(line, time, y) {
  const [row] = line.rows;
  if (line.kind === "heading") return [];
  if (line.kind === "stacks") return describeFrame(row, time, 1 + Math.floor((y - 2) / LINE_HEIGHT.frame));
  const pixel = view.span / geometry.width;
  const [lane] = lanesOfLine(line);
  const isAlone = line.rows.length === 1;
  const i = isAlone ? pieceAt(lane, time) : -1;
  const isPlain = i >= 0 && lane.isSpan(i) && lane.amount[i] >= pixel;
  const state = isPlain && lane !== row.states && !model.labels[lane.key[i]].category.isState ? pieceAt(row.states, time) : -1;
  return [
    tooltip.title(titleOfLine(line, time)),
    ...(isPlain ? describeSpan(lane, i) : describeShares(line, Math.max(time - pixel, view.from), Math.min(time + pixel, view.to))),
    ...(state >= 0 && row.states.isSpan(state) ? describeSpan(row.states, state).slice(0, 1) : []),
    ...(isAlone && !line.lane ? describeSample(row, time) : []),
    line.rows.some(({ gaps }) => pieceAt(gaps, time) >= 0) && tooltip.line("Records were lost here.", theme.caution),
  ];
}
