// Draws a scan with the three.js that NiceGUI ships.

import { GLTFLoader, THREE } from "nicegui-scene";
import { along, minus } from "./camera.js";
import { Surface } from "./surface.js";

// Lights points whose colours hold their normals.
const LIT_CLOUD = {
  onBeforeCompile(shader) {
    shader.vertexShader = shader.vertexShader.replace("#include <color_vertex>", `$&
      vec3 facing = normalize(mat3(viewMatrix) * (2.0 * color.rgb - 1.0));
      float light = max(dot(facing * sign(facing.z), vec3(-0.3, 0.4, 0.87)), 0.0);
      vColor.rgb = vec3(0.84, 0.8, 0.75) * (0.28 + 0.72 * light);`);
  },
};

export async function loadParts(url) {
  const parts = [];
  (await new GLTFLoader().loadAsync(url)).scene.traverse((part) => part.geometry && parts.push(part));
  return parts;
}

export class Stage {
  lens = new THREE.OrthographicCamera();
  lamp = new THREE.DirectionalLight(0xffffff, 2.2);
  scene = new THREE.Scene().add(new THREE.AmbientLight(0xffffff, 0.9), this.lamp);
  materials = {};
  parts = [];

  constructor(canvas) {
    this.renderer = new THREE.WebGLRenderer({ canvas, alpha: true });
    // The file's colours are meant for the screen, so they pass through unconverted.
    this.renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
  }

  // `facts` are those of the server's `Media`.
  show(parts, facts) {
    for (const part of this.parts) {
      part.removeFromParent();
      part.geometry.dispose();
      part.material.map?.dispose();
    }
    parts.forEach((part, number) => {
      const { map } = part.material;
      const vertexColors = "color" in part.geometry.attributes;
      const flatShading = !facts.smooth;
      if (map) map.colorSpace = THREE.NoColorSpace;
      if (part.isMesh) part.geometry.computeVertexNormals();
      // Materials are kept, since each new one compiles its shaders again.
      part.material = this.materials[[number, part.type, !map, vertexColors, flatShading, facts.lit]] ??= part.isMesh
        ? new THREE.MeshLambertMaterial({ vertexColors, flatShading, side: THREE.DoubleSide })
        : Object.assign(new THREE.PointsMaterial({ vertexColors, sizeAttenuation: false }), facts.lit && LIT_CLOUD);
      part.material.map = map;
      part.material.color.setRGB(...(map || vertexColors ? [1, 1, 1] : [0.84, 0.8, 0.75]));
    });
    this.scene.add(...(this.parts = parts));
    const arrays = ({ geometry }) => ({ positions: geometry.attributes.position.array, triangles: geometry.index?.array });
    this.surface = new Surface(parts.map(arrays), facts);
  }

  render(camera) {
    const size = [...camera.size, devicePixelRatio];
    if (String(size) !== String(this.size)) this.renderer.setDrawingBufferSize(...(this.size = size));
    for (const part of this.parts) part.material.size = Math.max(2, 1.7 * this.surface.spacing * camera.scale);
    this.aim(camera);
    this.renderer.render(this.scene, this.lens);
  }

  // The first point of the scan under a place of the screen, if there is one.
  hit(at, camera) {
    const ray = new THREE.Raycaster();
    ray.params.Points.threshold = Math.max(this.surface.spacing, 3 / camera.scale);
    this.aim(camera);
    ray.setFromCamera(new THREE.Vector2(at[0] / camera.middle[0] - 1, 1 - at[1] / camera.middle[1]), this.lens);
    const [first] = ray.intersectObjects(this.parts, false);
    return first && along(first.point.toArray(), this.surface.origin, 1);
  }

  aim({ centre, axes, scale, middle }) {
    const { lens, lamp, surface } = this;
    const [right, down, out] = axes.map((axis) => new THREE.Vector3(...axis));
    const [x, y] = middle.map((length) => length / scale);
    const target = new THREE.Vector3(...minus(centre, surface.origin));
    const depth = surface.extent + target.length();
    Object.assign(lens, { left: -x, right: x, top: y, bottom: -y, near: 0, far: 2 * depth }).updateProjectionMatrix();
    lens.position.copy(target).addScaledVector(out, depth);
    lens.up.copy(down).negate();
    lens.lookAt(target);
    lens.updateMatrixWorld();
    lamp.position.copy(out).addScaledVector(right, -0.35).addScaledVector(down, -0.45);
  }
}
