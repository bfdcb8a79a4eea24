// Pieces in the order of their starts, as in lanes.h. A sum counts as spread evenly over its time.

// As in `report`, the end of a range is outside it, unless it is the end of the archive.
const limitOf = (to) => (to >= model.facts.length ? Infinity : to);

// Which of a piece's occurrences count for a range. Each rule is that of a view of `report`.
const COUNTS = {
  // The part that lies in it.
  byShare: (start, end, from, to) => (end > start ? (Math.min(end, to) - Math.max(start, from)) / (end - start) : 1),
  // All of one that touches it, begins in it, ends in it, or lies wholly in it.
  byTouch: () => 1,
  byStart: (start, end, from) => Number(start >= from),
  byEnd: (start, end, from, to) => Number(end < to),
  byWhole: (start, end, from, to) => Number(start >= from && end <= to),
};

class Lane {
  constructor(length, grain) {
    this.length = length;
    this.grain = grain;
    // One buffer, since there may be 100,000 lanes.
    const buffer = new ArrayBuffer(length * 33);
    this.start = new Float64Array(buffer, 0, length);
    this.end = new Float64Array(buffer, length * 8, length);
    this.amount = new Float64Array(buffer, length * 16, length);
    this.key = new Uint32Array(buffer, length * 24, length);
    this.count = new Uint32Array(buffer, length * 28, length);
    this.summed = new Uint8Array(buffer, length * 32, length);
    this.reach = null;
  }

  // Pieces may overlap, so this searches the furthest end up to each.
  firstReaching(time) {
    if (time <= 0) return 0;
    if (!this.reach) {
      const reach = (this.reach = this.end.slice());
      for (let i = 1; i < this.length; i++) reach[i] = Math.max(reach[i], reach[i - 1]);
    }
    let low = 0;
    for (let high = this.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if (this.reach[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // Whether it is one occurrence with its true start and end.
  isSpan(i) {
    return this.count[i] === 1 && !this.summed[i] && this.amount[i] === this.end[i] - this.start[i];
  }

  // Calls visit(index, share that counts, isCut) for the pieces that count for the range by one of COUNTS.
  // Where the range cuts through a sum, any part of it may be inside, and the share is an estimate.
  measure(from, to, rule, visit) {
    const { start, end, summed } = this;
    const limit = limitOf(to);
    for (let i = this.firstReaching(from); i < this.length && start[i] < limit; i++) {
      if (end[i] < from) continue;
      const isCut = summed[i] === 1 && (start[i] < from || end[i] >= limit);
      const share = (isCut ? COUNTS.byShare : rule)(start[i], end[i], from, limit);
      if (share > 0 || isCut) visit(i, share, isCut);
    }
  }

  // Calls visit(index, share of the piece that lies in the range).
  each(from, to, visit) {
    const { start, end } = this;
    const limit = limitOf(to);
    for (let i = this.firstReaching(from); i < this.length && start[i] < limit; i++) {
      const length = end[i] - start[i];
      const inside = Math.min(end[i], to) - Math.max(start[i], from);
      if (length ? inside > 0 : start[i] >= from) visit(i, length ? inside / length : 1);
    }
  }

  // Adds `amounts` to the axis's bins. With `slots`, a piece goes to the slots[key]-th run of bins, or
  // nowhere if that is negative.
  spread(axis, bins, slots = null, amounts = this.amount) {
    const { from, to, width } = axis;
    const { start, end, key } = this;
    const scale = width / (to - from);
    for (let i = this.firstReaching(from); i < this.length && start[i] <= to; i++) {
      const offset = slots ? slots[key[i]] * width : 0;
      if (offset < 0 || end[i] < from) continue;
      const left = (start[i] - from) * scale;
      const right = (end[i] - from) * scale;
      const first = Math.min(Math.floor(Math.max(left, 0)), width - 1);
      if (left >= 0 && right <= first + 1.000001) {
        bins[offset + first] += amounts[i];
        continue;
      }
      const density = amounts[i] / (right - left);
      const stop = Math.min(right, width);
      for (let x = first; x < stop; x++) bins[offset + x] += density * (Math.min(right, x + 1) - Math.max(left, x));
    }
  }
}

const NO_LANE = new Lane(0, 0);
