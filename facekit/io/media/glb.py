"""The parts of binary glTF that trimesh would misread without a word."""

import json

from facekit.errors import InputError

_COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco",
    "EXT_meshopt_compression": "meshopt",
    "KHR_meshopt_compression": "meshopt",
}
_START = 20  # The file's header and that of its first chunk, which is the JSON.


def check_glb(data: bytes) -> None:
    """Refuse a surface whose positions are not stored as a plain array."""
    tree = json.loads(data[_START : _START + int.from_bytes(data[12:16], "little")])
    for name in sorted(_COMPRESSIONS.keys() & tree.get("extensionsRequired", [])):
        raise InputError(f"is compressed with {_COMPRESSIONS[name]} ({name}). Save it without compression, or as PLY.")
    parts = (part for mesh in tree.get("meshes", []) for part in mesh["primitives"])
    positions = (tree["accessors"][part["attributes"]["POSITION"]] for part in parts)
    if any("sparse" in one or "bufferView" not in one for one in positions):
        raise InputError("stores its positions sparsely or compressed. Save it as PLY.")
