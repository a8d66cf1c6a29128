import gc
import gzip
import importlib
import json
import os
import struct
import sys
import tracemalloc

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from facekit.errors import InputError
from facekit.io.export.write import export
from facekit.io.media.meshes import read_mesh, weld
from tests.label_files import bone, read, table

# Vertices after welding, and faces.
SAMPLES = {
    "obj/bunny.obj": (2503, 4968),
    "obj/james.obj": (6393, 12228),
    "off/a10_sas.off": (5128, 9999),
    "off/ballA.off": (1900, 3796),
    "ply/E1.ply": (4707, 9000),
    "ply/SCP1.ply": (15416, 31084),
    "ply/fuze.ply": (502, 1000),
    "ply/fuze_ascii.ply": (502, 1000),
    "stl/E2.stl": (4707, 9000),
    "stl/multibody.stl": (20, 32),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_real_meshes(data, name):
    mesh = read_mesh(data / "formats/scans" / name)
    assert (len(mesh.vertices), len(mesh.faces)) == SAMPLES[name]


@pytest.mark.parametrize("name", ["vtk/fran_cut.vtk", "vtp/cow.vtp", "vtp/Bunny.vtp", "wrl/teapot.wrl", "wrl/bot2.wrl"])
def test_vtk_and_vrml(data, name, pyvista):
    mesh = read_mesh(data / "formats/scans" / name)
    assert len(mesh.faces) > len(mesh.vertices) > 300


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "off", "glb"])
def test_every_format_gives_the_same_welded_surface(tmp_path, suffix):
    mesh = bone()[0]
    mesh.export(tmp_path / f"a.{suffix}")
    found = read_mesh(tmp_path / f"a.{suffix}")
    assert len(found.vertices) == len(mesh.vertices)
    np.testing.assert_allclose(found.vertices[found.faces], mesh.triangles, atol=1e-5)


def test_the_parts_of_a_scene_keep_their_places(tmp_path):
    scene = trimesh.Scene()
    for shift in (0, 500):
        scene.add_geometry(bone()[0], transform=trimesh.transformations.translation_matrix([shift, 0, 0]))
    scene.export(tmp_path / "a.glb")
    assert np.ptp(read_mesh(tmp_path / "a.glb").vertices[:, 0]) == pytest.approx(500 + bone()[0].extents[0])


@pytest.mark.parametrize("suffix", ["ply", "obj"])
def test_a_bare_cloud(tmp_path, suffix):
    trimesh.PointCloud(bone()[0].vertices).export(tmp_path / f"a.{suffix}")
    mesh = read_mesh(tmp_path / f"a.{suffix}")
    assert mesh.vertices.shape == (642, 3) and mesh.faces.shape == (0, 3)


@given(st.integers(0, 999))
def test_welding_keeps_exactly_the_sound_triangles(seed):
    rng = np.random.default_rng(seed)
    vertices, faces = rng.choice([0.0, 1.0, 2.0, np.nan], (20, 3), p=[0.3, 0.3, 0.3, 0.1]), rng.integers(0, 20, (30, 3))
    mesh = weld(vertices, faces)
    sound = [t for t in vertices[faces].tolist() if np.isfinite(t).all() and len(set(map(tuple, t))) == 3]
    assert mesh.vertices[mesh.faces].tolist() == sound
    assert list(map(tuple, mesh.vertices)) == list(dict.fromkeys(tuple(v) for v in vertices if np.isfinite(v).all()))


def test_a_missing_extra_is_named_with_a_command_that_does_not_fetch_the_strangers_facekit(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvista", None)
    (tmp_path / "a.vtk").write_text("# vtk")
    with pytest.raises(InputError, match=r'`vtk` extra. Run `pip install "pyvista'):
        read_mesh(tmp_path / "a.vtk")


def test_a_range_image(tmp_path):
    rows = ["2 rows", "3 columns", "pixels (flag X Y Z):", "1 1 0 1 1 1"]
    rows += ["0 1 -999999 0 1 2", "1 1 -999999 0 0 0", "5 6 -999999 7 8 9"]
    (tmp_path / "a.abs.gz").write_bytes(gzip.compress("\r\n".join(rows).encode()))
    mesh = read_mesh(tmp_path / "a.abs.gz")
    assert mesh.vertices[:, 2].tolist() == [5, 6, 7, 8, 9] and mesh.faces.tolist() == [[0, 2, 1], [1, 2, 3]]


@pytest.mark.parametrize(
    ("suffix", "more"), [("ply", {}), ("ply", {"encoding": "ascii"}), ("stl", {}), ("off", {}), ("glb", {})]
)
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_a_truncated_mesh_is_named(tmp_path, suffix, more, share):
    path = tmp_path / f"a.{suffix}"
    bone()[0].export(path, **more)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a.{suffix}: .*(empty|short)"):
        read_mesh(path)


def test_a_header_over_the_limit_is_refused_before_reading(tmp_path):
    (tmp_path / "a.ply").write_text("ply\nformat ascii 1.0\nelement vertex 99999999999\nend_header\n")
    with pytest.raises(InputError, match="over the limit"):
        read_mesh(tmp_path / "a.ply")


SAVED = {
    "bom.obj": lambda mesh: b"\xef\xbb\xbf" + mesh.export(file_type="obj", header=None).lstrip().encode(),
    "old mac.obj": lambda mesh: mesh.export(file_type="obj").replace("\n", "\r").encode(),
    "latin.obj": lambda mesh: b"# cr\xe2ne\r\n" + mesh.export(file_type="obj").encode(),
    "latin.off": lambda mesh: b"# cr\xe2ne\n" + mesh.export(file_type="off").encode(),
    "latin.stl": lambda mesh: mesh.export(file_type="stl_ascii").encode().replace(b"solid", b"solid cr\xe2ne", 1),
    "binary.stl": lambda mesh: b"solid cr\xe2ne".ljust(80) + mesh.export(file_type="stl")[80:],
    "latin.ply": lambda mesh: mesh.export(file_type="ply").replace(b"comment", b"comment cr\xe2ne", 1),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_as_other_programs_save_it(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name](mesh := bone()[0]))
    found = read_mesh(tmp_path / name)
    np.testing.assert_allclose(found.vertices[found.faces], mesh.triangles, atol=1e-5)


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb", "off"])
def test_reading_leaves_nothing_for_the_garbage_collector(suffix, tmp_path):
    path = tmp_path / f"ball.{suffix}"
    trimesh.creation.icosphere(5).export(path)
    size = read_mesh(path).faces.nbytes
    gc.disable()
    tracemalloc.start()
    try:
        read_mesh(path)
        assert tracemalloc.get_traced_memory()[0] < size / 4
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.fixture
def pyvista():
    return importlib.import_module("pyvista") if os.environ.get("CI") else pytest.importorskip("pyvista")


def test_relative_indices_count_back_from_their_own_line_as_in_vtk(tmp_path, pyvista):
    part = "v {0} 0 0\nv {0} 1 0\nv {0} 0 2\nvn 1 0 0\nf -3//-1 -2//-1 -1//-1\n"
    (tmp_path / "a.obj").write_text(part.format(0) + part.format(5) + "f 1//1 2//1 -1//2\n")
    mesh, theirs = read_mesh(tmp_path / "a.obj"), pyvista.read(tmp_path / "a.obj")
    assert sorted(mesh.vertices[mesh.faces].tolist()) == sorted(theirs.points[theirs.regular_faces].tolist())


@pytest.mark.parametrize("mode", ["Ascii", "Binary", "Appended"])
def test_slicers_tag_is_found_in_a_vtp_that_vtk_wrote(tmp_path, pyvista, mode):
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    surface, writer = pyvista.wrap(bone()[0]), vtkXMLPolyDataWriter()
    surface.field_data["SPACE"] = ["RAS"]
    writer.SetInputData(surface)
    writer.SetFileName(str(tmp_path / "a.vtp"))
    getattr(writer, f"SetDataModeTo{mode}")()
    writer.Write()
    export(read(table(tmp_path / "a.csv", bone()[1])), tmp_path / "out", "fcsv")
    assert "CoordinateSystem = RAS" in (tmp_path / "out/a.fcsv").read_text()


def glb(path, kind, values, normalized, required):
    """One triangle of integer positions, on a node that doubles and shifts it."""
    data = np.pad(np.array(values, kind), [(0, 0), (0, 1)]).tobytes()
    accessor = {"componentType": {"i2": 5122, "u1": 5121}[kind], "normalized": normalized, "count": 3, "type": "VEC3"}
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [2, 2, 2], "translation": [5, 0, 0]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "accessors": [accessor | {"bufferView": 0}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data), "byteStride": len(data) // 3}],
        "buffers": [{"byteLength": len(data)}],
        "extensionsRequired": [required],
    }
    text = json.dumps(tree).encode().ljust(600)
    body = struct.pack("<I", len(text)) + b"JSON" + text + struct.pack("<I", len(data)) + b"BIN\0" + data
    path.write_bytes(b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body)
    return path


@pytest.mark.parametrize(("kind", "one", "normalized"), [("i2", 32767, True), ("u1", 255, True), ("i2", 1, False)])
def test_quantized_positions_get_their_scale(tmp_path, kind, one, normalized):
    path = glb(tmp_path / "a.glb", kind, np.eye(3) * one, normalized, "KHR_mesh_quantization")
    np.testing.assert_allclose(read_mesh(path).vertices, 2 * np.eye(3) + (5, 0, 0))


@pytest.mark.parametrize("extension", ["KHR_draco_mesh_compression", "EXT_meshopt_compression"])
def test_a_compressed_surface_is_refused_by_name(tmp_path, extension):
    with pytest.raises(InputError, match=rf"a\.glb: is compressed.*{extension}"):
        read_mesh(glb(tmp_path / "a.glb", "i2", np.eye(3), False, extension))
