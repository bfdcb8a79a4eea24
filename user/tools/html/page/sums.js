// Totals over the chosen range and rows.

// A number that lies between `low` and `high`. They differ only where the range cuts through summed events.
class Figure {
  constructor(value = 0, low = value, high = value) {
    Object.assign(this, { value, low, high });
  }

  // With the arguments that Lane.measure gives.
  add(amount, share, isCut) {
    this.value += amount * share;
    this.low += isCut ? Math.min(amount, 0) : amount * share;
    this.high += isCut ? Math.max(amount, 0) : amount * share;
  }

  // For time that one thread spent: no more of it fits into the range, or beside it, than there is room.
  addTime(amount, share, isCut, length) {
    if (!isCut || !(amount >= 0 && amount <= length)) return this.add(amount, share, isCut);
    this.value += amount * share;
    this.low += Math.max(0, amount - length * (1 - share));
    this.high += Math.min(amount, length * share);
  }

  plus(other) {
    return new Figure(this.value + other.value, this.low + other.low, this.high + other.high);
  }

  // By a number or Figure that is not negative. Without a divisor above zero, there is no quotient.
  over(divisor) {
    const { value, low, high } = divisor instanceof Figure ? divisor : new Figure(divisor);
    if (!(low > 0)) return new Figure(NaN);
    const bounds = [this.low / low, this.low / high, this.high / low, this.high / high];
    return new Figure(this.value / value, Math.min(...bounds), Math.max(...bounds));
  }

  valueOf() {
    return this.value;
  }
}

// Lane.measure over the chosen range, or over the times at which the threads that were found have the row.
function measureRow(row, lane, rule, visit) {
  if (lane.length) for (const [from, to] of view.timesOf(row)) lane.measure(from, to, rule, visit);
}

function entryOf(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// A Map from keys to the Figure of the time in them. `lanesOf` gives those of a row.
function sumTimes(rows, lanesOf) {
  const sums = new Map();
  for (const row of rows)
    for (const lane of lanesOf(row))
      measureRow(row, lane, COUNTS.byShare, (i, share, isCut) =>
        entryOf(sums, lane.key[i], () => new Figure()).addTime(lane.amount[i], share, isCut, lane.end[i] - lane.start[i]));
  return sums;
}

// A Map from keys to the Figures {amount, count}.
function sumWholes(rows, lanesOf, rule) {
  const sums = new Map();
  for (const row of rows) {
    for (const lane of lanesOf(row)) {
      measureRow(row, lane, rule, (i, share, isCut) => {
        const sum = entryOf(sums, lane.key[i], () => ({ amount: new Figure(), count: new Figure() }));
        sum.amount.add(lane.amount[i], share, isCut);
        sum.count.add(lane.count[i], share, isCut);
      });
    }
  }
  return sums;
}

// A Map from keys to {amount}: their shares of a stretch of time, for a tooltip.
function sumByKey(lanes, from = view.from, to = view.to) {
  const sums = new Map();
  for (const lane of lanes)
    lane.each(from, to, (i, share) => (entryOf(sums, lane.key[i], () => ({ amount: 0 })).amount += lane.amount[i] * share));
  return sums;
}

// [{sender, receiver, bytes, count}], between processes. A receiver that is not known is UNKNOWN_RANK.
const UNKNOWN_RANK = { rank: "?" };
function sumMessages() {
  const pairsOf = new Map();
  for (const row of view.threads) {
    const pairs = entryOf(pairsOf, row.group, () => new Map());
    for (const [location, { amount, count }] of sumWholes([row], () => [row.messages, row.unmatched], COUNTS.byStart)) {
      const receiver = model.rowOfLocation.get(location)?.group ?? UNKNOWN_RANK;
      const pair = entryOf(pairs, receiver.rank, () => ({ sender: row.group, receiver, bytes: new Figure(), count: new Figure() }));
      pair.bytes = pair.bytes.plus(amount);
      pair.count = pair.count.plus(count);
    }
  }
  return [...pairsOf.values()].flatMap((pairs) => [...pairs.values()]);
}

// As `--view calls`: a call that touches the range counts, with its whole length for the mean. Its time is
// the part in the range, unless it is within a call of the same function.
function sumCalls() {
  const calls = new Map();
  const callOf = (key) => {
    const { name, binary } = model.labels[key];
    const figures = ["count", "timed", "whole", "time", "filtered"].map((figure) => [figure, new Figure()]);
    return entryOf(calls, `${binary}\n${name}`, () => ({ key, ...Object.fromEntries(figures) }));
  };
  const add = (key, figures) => {
    const call = callOf(key);
    for (const name in figures) call[name] = call[name].plus(figures[name]);
  };
  const keptOf = (row) => [...row.calls, row.deepCalls];
  const is = (key, kind) => (model.labels[key].kind & kind) !== 0;
  for (const [key, { amount, count }] of sumWholes(view.threads, keptOf, COUNTS.byTouch))
    if (!is(key, CALL.CONTINUES) || limitOf(view.to) < Infinity) add(key, { count, timed: count, whole: amount });
  for (const [key, time] of sumTimes(view.threads, keptOf)) if (!is(key, CALL.RECURSIVE)) add(key, { time });
  for (const [key, { amount, count }] of sumWholes(view.threads, (row) => [row.tallies], COUNTS.byEnd)) {
    add(key, { count, filtered: count, whole: amount });
    if (!is(key, CALL.RECURSIVE)) add(key, { time: amount });
    if (!is(key, CALL.UNTIMED)) add(key, { timed: count });
  }
  return [...calls.values()];
}

// What a level's rise within piece i adds to its integral from `from` to `to`. Over all of the piece that is 0.
function integralOfRise(rises, i, from, to) {
  const [start, end] = [rises.start[i], rises.end[i]];
  const [left, right] = [Math.max(start, from), Math.min(end, to)];
  return rises.summed[i] ? 0 : (rises.amount[i] * (right - left) * (left + right - start - end)) / (2 * (end - start));
}

// As `--view metrics`: {mean, total}, or null without a reading in or around the range.
function sumSeries(metric, { row, lanes, rises, only }) {
  if (only) {
    const [time, value] = only;
    const isInside = view.timesOf(row).some(([from, to]) => time >= from && time < limitOf(to));
    return isInside ? { mean: metric.counts ? NaN : value, total: metric.counts ? 0 : NaN } : null;
  }
  const [amount, covered] = [new Figure(), new Figure()];
  let pieces = 0;
  for (const lane of lanes) {
    measureRow(row, lane, metric.counts ? metric.rule : COUNTS.byShare, (i, share, isCut) => {
      amount.add(lane.amount[i], share, isCut);
      covered.add(lane.end[i] - lane.start[i], share, false);
      pieces++;
    });
  }
  for (const [from, to] of view.timesOf(row)) rises.each(from, to, (i) => amount.add(integralOfRise(rises, i, from, to), 1, false));
  if (!pieces) return null;
  if (!metric.counts) return { mean: amount.over(covered), total: NaN };
  return { mean: amount.over((metric.isPolled ? covered.value : view.span) / 1e9), total: amount };
}

// The samples of the chosen range and rows, by node of the call tree.
const profile = {
  self: null,
  total: null,
  samples: 0,
  isWhole: true, // so it comes from the tree's own totals, which are exact
  isEstimate: false,

  link() {
    const { size, parent } = model.tree;
    this.firstChild = new Uint32Array(size);
    this.nextSibling = new Uint32Array(size);
    for (let node = size - 1; node > 0; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
  },

  update() {
    const { size, parent, weight, samples } = model.tree;
    this.isWhole = view.isWholeTime && !view.isNarrowed;
    this.self = this.isWhole ? weight : new Float64Array(size);
    this.selfVariance = new Float64Array(size);
    this.counts = new Float64Array(size);
    this.samples = this.isWhole ? samples : 0;
    this.isEstimate = false;
    for (const row of this.isWhole || search.isBlurred ? [] : view.rows) {
      const lane = row.samples;
      measureRow(row, lane, COUNTS.byShare, (i, share) => {
        this.self[lane.key[i]] += lane.amount[i] * share;
        this.counts[lane.key[i]] += lane.count[i] * share;
        this.samples += lane.count[i] * share;
        if (!lane.summed[i]) return;
        this.isEstimate = true;
        this.selfVariance[lane.key[i]] += (lane.amount[i] * share) ** 2;
      });
    }
    [this.total, this.totalVariance] = [this.self.slice(), this.selfVariance.slice()];
    for (let node = size - 1; node > 0; node--) {
      this.total[parent[node]] += this.total[node];
      this.totalVariance[parent[node]] += this.totalVariance[node];
    }
  },

  // A weight that rests on samples drawn by lot, within two standard deviations.
  figure(weight, variance = 0) {
    const doubt = 2 * Math.sqrt(variance);
    return new Figure(weight, Math.max(0, weight - doubt), Math.max(weight, Math.min(this.total[0], weight + doubt)));
  },

  children(node) {
    const found = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child])
      if (this.total[child] > 0) found.push(child);
    return found.sort((a, b) => this.total[b] - this.total[a]);
  },

  // [{label, self, total, samples}], for a part of the whole also with variances. Only a function's outermost frame adds to its total.
  functions() {
    if (this.isWhole) return model.tree.functions;
    const { label, parent } = model.tree;
    const sums = new Map();
    const next = this.firstChild.slice();
    for (let node = 0; node || next[0]; ) {
      const child = next[node];
      if (child) {
        next[node] = this.nextSibling[child];
        if (!(this.total[child] > 0)) continue;
        node = child;
        if (!sums.has(label[node])) sums.set(label[node], { label: label[node], self: 0, total: 0, selfVariance: 0, totalVariance: 0, samples: 0, open: 0 });
        sums.get(label[node]).open++;
        continue;
      }
      const sum = sums.get(label[node]);
      sum.self += this.self[node];
      sum.samples += this.counts[node];
      sum.selfVariance += this.selfVariance[node];
      if (--sum.open === 0) {
        sum.total += this.total[node];
        sum.totalVariance += this.totalVariance[node];
      }
      node = parent[node];
    }
    return [...sums.values()];
  },
};
