"""The parts of binary glTF that trimesh would misread without a word."""

import json
import struct
from typing import Any

from facekit.errors import InputError

_COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco",
    "EXT_meshopt_compression": "meshopt",
    "KHR_meshopt_compression": "meshopt",
}
_LARGEST = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # Of each integer componentType.
_START = 20  # The file's header and that of its first chunk, which is the JSON.


def plain_glb(data: bytes) -> bytes:
    """Refuse compressed surfaces, and give normalised integer positions (KHR_mesh_quantization) their scale."""
    end = _START + int.from_bytes(data[12:16], "little")
    tree = json.loads(data[_START:end])
    for name in sorted(_COMPRESSIONS.keys() & tree.get("extensionsRequired", [])):
        raise InputError(f"is compressed with {_COMPRESSIONS[name]} ({name}). Save it without compression, or as PLY.")
    divisors = [_divisor(mesh, tree) for mesh in tree.get("meshes", [])]
    if set(divisors) <= {1}:
        return data
    nodes = tree["nodes"]
    for node in [node for node in nodes if "mesh" in node]:
        # A child holds the scale, since the node's own would also act on its other children.
        node.setdefault("children", []).append(len(nodes))
        nodes.append({"scale": [1 / divisors[node["mesh"]]] * 3, "mesh": node.pop("mesh")})
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    return data[:8] + struct.pack("<II", len(data) - end + _START + len(text), len(text)) + b"JSON" + text + data[end:]


def _divisor(mesh: dict[str, Any], tree: dict[str, Any]) -> int:
    """The stored number that stands for 1 in a mesh's positions."""
    positions = [tree["accessors"][part["attributes"]["POSITION"]] for part in mesh["primitives"]]
    divisors = {_LARGEST[one["componentType"]] if one.get("normalized") else 1 for one in positions}
    if len(divisors) > 1 or any("sparse" in one or "bufferView" not in one for one in positions):
        raise InputError("stores its positions sparsely, compressed or in mixed types. Save it as PLY.")
    return divisors.pop()
