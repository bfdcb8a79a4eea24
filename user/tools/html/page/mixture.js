// How much of each colour lies in each column of pixels, and the painting of that. The cost follows the
// pixels and the pieces in view, and needs no shape for each piece.

// Below this height in pixels, colours are blended and not stacked.
const LOWEST_STACK = 5;

class Mixture {
  constructor(axis) {
    this.axis = axis;
    this.bins = new Float32Array(SLOTS.length * axis.width);
    this.binTime = (axis.to - axis.from) / axis.width;
  }

  clear() {
    this.bins.fill(0);
    return this;
  }

  add(lane, slots) {
    lane.spread(this.axis, this.bins, slots);
    return this;
  }

  binsOf(slot) {
    return this.bins.subarray(slot * this.axis.width, (slot + 1) * this.axis.width);
  }

  usedSlots() {
    const used = [];
    for (let slot = 0, { bins } = this, { width } = this.axis; slot < SLOTS.length; slot++) {
      let at = slot * width;
      while (at < (slot + 1) * width && !bins[at]) at++;
      if (at < (slot + 1) * width) used.push(slot);
    }
    return used;
  }
}

// Pixels as wide as an axis, transparent at first. Its arguments are CSS pixels.
class Raster {
  constructor(width, height, colours) {
    this.image = new ImageData(width, Math.max(1, Math.round(height * devicePixelRatio)));
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.channels = colours.map(channels);
  }

  static pack(red, green, blue, alpha = 255) {
    return red | (green << 8) | (blue << 16) | (alpha << 24);
  }

  // The full height stands for `rowCount` rows being busy.
  paint(mixture, y, height, rowCount) {
    const top = Math.round(y * devicePixelRatio);
    const bottom = Math.round((y + height) * devicePixelRatio);
    const method = height < LOWEST_STACK ? this.blend : this.stack;
    method.call(this, mixture, top, bottom, rowCount * mixture.binTime);
  }

  stack(mixture, top, bottom, full) {
    const { pixels, image: { width, height } } = this;
    const reached = new Float32Array(width);
    const scale = (bottom - top) / full;
    for (const slot of mixture.usedSlots()) {
      const bins = mixture.binsOf(slot);
      const colour = Raster.pack(...this.channels[slot]);
      // A match must show however short it is.
      const least = slot === SLOT.match ? (bottom - top) / 4 : 0;
      for (let x = 0; x < width; x++) {
        if (!(bins[x] > 0)) continue;
        const lowest = Math.min(bottom - Math.round(reached[x]), height);
        reached[x] += Math.max(bins[x] * scale, least);
        for (let y = Math.max(bottom - Math.round(reached[x]), top, 0); y < lowest; y++) pixels[y * width + x] = colour;
      }
    }
  }

  blend(mixture, top, bottom, full) {
    const { pixels, image: { width, height } } = this;
    const slots = mixture.usedSlots();
    for (let x = 0; x < width; x++) {
      let red = 0, green = 0, blue = 0, sum = 0;
      for (const slot of slots) {
        const amount = Math.max(mixture.bins[slot * width + x], 0);
        const colour = this.channels[slot];
        red += colour[0] * amount;
        green += colour[1] * amount;
        blue += colour[2] * amount;
        sum += amount;
      }
      if (!sum) continue;
      const alpha = slots[0] === SLOT.match ? 255 : Math.round(255 * Math.min(1, sum / full));
      const colour = Raster.pack(red / sum, green / sum, blue / sum, alpha);
      for (let y = Math.max(top, 0); y < Math.min(bottom, height); y++) pixels[y * width + x] = colour;
    }
  }

  // Replaces what the canvas has there.
  copyTo(context) {
    context.putImageData(this.image, Math.round(geometry.left * devicePixelRatio), 0);
  }
}
