// Reads the block that encode_numbers.c writes.

const FORM = { SPAN: 0, FULL: 1, SAME_TIME: 2, SAME_SIZE: 3 };

function bytesOfBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

class Decoder {
  static async open(base64) {
    const stream = new DecompressionStream("deflate");
    const writer = stream.writable.getWriter();
    const [buffer] = await Promise.all([
      new Response(stream.readable).arrayBuffer(),
      writer.write(bytesOfBase64(base64)),
      writer.close(),
    ]);
    return new Decoder(buffer);
  }

  constructor(buffer) {
    this.bytes = new Uint8Array(buffer);
    this.doubles = new DataView(buffer);
    this.at = 0;
  }

  number() {
    let byte = this.bytes[this.at++];
    let value = byte & 127;
    for (let scale = 128; byte > 127; scale *= 128) {
      byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
    }
    return value;
  }

  signed() {
    const isNegative = this.bytes[this.at] & 1;
    return isNegative ? -(this.number() + 1) / 2 : this.number() / 2;
  }

  amount() {
    const doubled = this.number();
    if (doubled !== 1) return doubled % 2 ? (1 - doubled) / 2 : doubled / 2;
    this.at += 8;
    return this.doubles.getFloat64(this.at - 8, true);
  }

  lane() {
    const length = this.number();
    if (!length) return NO_LANE;
    const lane = new Lane(length, this.number());
    let start = 0, end = 0, amount = 0, counted = 0;
    for (let i = 0; i < length; i++) {
      const head = this.number();
      const form = head & 3;
      if (form !== FORM.SAME_TIME) {
        start = end + this.signed();
        end = start + this.number();
      }
      if (form === FORM.SPAN) {
        amount = end - start;
        counted = 2;
      } else if (form !== FORM.SAME_SIZE) {
        amount = this.amount();
        counted = this.number();
      }
      lane.start[i] = start;
      lane.end[i] = end;
      lane.amount[i] = amount;
      lane.key[i] = head >>> 2;
      lane.count[i] = counted >>> 1;
      lane.summed[i] = counted & 1;
    }
    return lane;
  }

  tree() {
    const size = this.number();
    const [parent, label, depth] = [0, 0, 0].map(() => new Uint32Array(size));
    const weight = new Float64Array(size);
    let samples = 0;
    for (let node = 1; node < size; node++) {
      parent[node] = node - this.number();
      depth[node] = depth[parent[node]] + 1;
      label[node] = this.number();
      weight[node] = this.amount();
      samples += this.number();
    }
    const functions = Array.from({ length: this.number() }, () => ({
      label: this.number(), self: this.amount(), total: this.amount(), samples: this.number(),
    }));
    return { size, parent, label, depth, weight, samples, functions };
  }
}
