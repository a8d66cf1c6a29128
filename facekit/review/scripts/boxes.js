// A box is [left, top, width, height], in pixels of the photo.

export const corners = ([x, y, width, height]) => [[x, y], [x + width, y], [x + width, y + height], [x, y + height]];

// The part of a photo of this size that lies between two opposite corners.
export function boxBetween(one, other, size) {
  const inside = (value, axis) => Math.min(Math.max(value, 0), size[axis]);
  const [from, to] = [one.map(inside), other.map(inside)];
  return [...from.map((value, i) => Math.min(value, to[i])), ...from.map((value, i) => Math.abs(value - to[i]))];
}
