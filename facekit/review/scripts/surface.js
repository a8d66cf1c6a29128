// Moving a point along a scan, and telling which points the scan hides. A part is { positions, triangles }, both flat
// arrays; a cloud has no triangles.

import { THREE } from "nicegui-scene";
import { along, distance, dot, minus } from "./camera.js";

const STEP_PIXELS = 2;
const PATCH_STEPS = 12;
const MOST_STEPS = 1500;

export class Surface {
  // Positions count from `origin`. `spacing` is the usual gap between a cloud's points.
  constructor(parts, { origin, extent, spacing }) {
    Object.assign(this, { parts, origin, extent, spacing, patch: null });
  }

  // Move by so many pixels' length. The point keeps its height above the surface, so it never jumps onto it.
  nudge(point, pixels, camera) {
    const [foot, length] = [this.closest(point, camera), Math.hypot(...pixels) / camera.scale];
    const tangent = minus(this.closest(camera.lift(along(camera.project(foot), pixels, 1), foot), camera), foot);
    const gained = Math.hypot(...tangent);
    if (gained < length / 10) return point; // at an edge, or seen edge-on
    return along(point, minus(this.closest(along(foot, tangent, length / gained), camera), foot), 1);
  }

  // Walk towards a place of the screen in small steps, each ending on the surface, until that comes no nearer.
  walk(point, at, camera) {
    let here = this.closest(point, camera);
    for (let steps = 0; steps < MOST_STEPS; steps++) {
      const [from, left] = [camera.project(here), distance(camera.project(here), at)];
      const next = this.closest(camera.lift(along(from, minus(at, from), Math.min(1, STEP_PIXELS / left)), here), camera);
      if (!(distance(camera.project(next), at) < left - 0.01)) break;
      here = next;
    }
    return here;
  }

  // The nearest point of the surface. Only a patch is searched, and gathered anew when it may not hold the answer.
  closest(point, camera) {
    const local = minus(point, this.origin);
    for (let reach = (PATCH_STEPS * STEP_PIXELS) / camera.scale + 3 * this.spacing; ; reach *= 4) {
      const usable = this.patch && this.patch.reach <= 4 * reach;
      const found = usable && this.closestInPatch(local, camera.axes[2]);
      if (found && distance(found, local) + distance(local, this.patch.centre) + 2 * this.spacing <= this.patch.reach) {
        return along(found, this.origin, 1);
      }
      if (!Number.isFinite(reach)) return point;
      this.gather(local, reach);
    }
  }

  gather(centre, reach) {
    const patch = (this.patch = { centre, reach, triangles: [], points: [] });
    for (const { positions, triangles } of this.parts) {
      const vertex = (index) => new THREE.Vector3().fromArray(positions, 3 * index);
      // One bit for each side of the patch's box that the vertex lies beyond.
      const beyond = new Uint8Array(positions.length / 3);
      for (let k = 0; k < positions.length; k++) {
        const offset = positions[k] - centre[k % 3];
        if (Math.abs(offset) > reach) beyond[Math.floor(k / 3)] |= (offset > 0 ? 8 : 1) << k % 3;
      }
      if (!triangles) beyond.forEach((sides, index) => sides || patch.points.push(vertex(index).toArray()));
      for (let k = 0; k < triangles?.length; k += 3) {
        const a = triangles[k], b = triangles[k + 1], c = triangles[k + 2];
        if (!(beyond[a] & beyond[b] & beyond[c])) patch.triangles.push(new THREE.Triangle(vertex(a), vertex(b), vertex(c)));
      }
    }
  }

  closestInPatch(local, out) {
    if (this.patch.points.length) return this.onCloud(local, out);
    const [point, tried] = [new THREE.Vector3(...local), new THREE.Vector3()];
    let [best, least] = [null, Infinity];
    for (const triangle of this.patch.triangles) {
      const gap = triangle.closestPointToPoint(point, tried).distanceToSquared(point);
      if (gap < least) [best, least] = [tried.toArray(), gap];
    }
    return best;
  }

  // Between a cloud's points, the surface is as deep as those nearby, weighted by their nearness.
  onCloud(local, out) {
    const gaps = this.patch.points.map((point) => distance(point, local));
    const least = gaps.reduce((a, b) => Math.min(a, b));
    if (!(least < 1.5 * this.spacing)) return this.patch.points[gaps.indexOf(least)];
    const weights = gaps.map((gap) => Math.exp(-((gap / this.spacing) ** 2)));
    const depths = this.patch.points.map((point) => dot(minus(point, local), out));
    return along(local, out, dot(weights, depths) / weights.reduce((a, b) => a + b));
  }

  // For each point, whether the surface lies in front of it. One pass over the scan serves them all.
  hides(points, axes) {
    const seen = points.map((point, index) => point && [...axes.map((axis) => dot(minus(point, this.origin), axis)), index]);
    const marks = seen.filter(Boolean).sort((a, b) => a[0] - b[0]);
    const [hidden, margin] = [points.map(() => false), this.extent / 100 + 2 * this.spacing];
    const rim = 0.7 * this.spacing;
    for (const { positions, triangles } of this.parts) {
      const [x, y, z] = axes.map((axis) => coordinates(positions, axis));
      const [count, stride] = triangles ? [triangles.length, 3] : [x.length, 1];
      for (let k = 0; k < count; k += stride) {
        const a = triangles ? triangles[k] : k, b = triangles ? triangles[k + 1] : k, c = triangles ? triangles[k + 2] : k;
        const right = Math.max(x[a], x[b], x[c]) + rim;
        for (let m = firstFrom(marks, Math.min(x[a], x[b], x[c]) - rim); m < marks.length && marks[m][0] <= right; m++) {
          const mark = marks[m];
          if (mark[1] < Math.min(y[a], y[b], y[c]) - rim || mark[1] > Math.max(y[a], y[b], y[c]) + rim) continue;
          const depth = triangles ? depthAt(mark, ...[a, b, c].map((i) => new THREE.Vector3(x[i], y[i], z[i]))) : z[a];
          if (depth > mark[2] + margin) hidden[mark[3]] = true;
        }
      }
    }
    return hidden;
  }
}

function coordinates(positions, [x, y, z]) {
  const values = new Float32Array(positions.length / 3);
  for (let k = 0; k < values.length; k++) values[k] = x * positions[3 * k] + y * positions[3 * k + 1] + z * positions[3 * k + 2];
  return values;
}

// The index of the first mark whose x is at least this.
function firstFrom(marks, x) {
  let low = 0, high = marks.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (marks[middle][0] < x) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The z of a triangle on the line of sight through a mark, if that meets it at or in front of the mark.
function depthAt([x, y, z], a, b, c) {
  const ray = new THREE.Ray(new THREE.Vector3(x, y, z), new THREE.Vector3(0, 0, 1));
  return ray.intersectTriangle(a, b, c, false, new THREE.Vector3())?.z;
}
