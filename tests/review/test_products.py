import os
from dataclasses import replace

import numpy as np

from facekit.io.export.write import export
from facekit.io.formats import read_labels
from facekit.io.run_folder import write_result
from facekit.options.export import ExportOptions
from facekit.review.products import rewrite_products
from facekit.review.session import Session
from tests.pages import photo_transfer


def test_an_export_follows_the_review_until_someone_edits_it(tmp_path, capsys):
    result = photo_transfer(tmp_path)
    export(result.labels, home := result.folder / "dlib", "dlib", ExportOptions(to="dlib"))
    write_result(replace(result, summary=result.summary | {"exports": {"dlib": {}}, "settings": {}}), result.folder)
    session = Session(result.folder)

    def exported_after_a_move_to(x):
        session.decide("move", 0, 1, np.array([x, 40.0]))
        rewrite_products(session.snapshot())
        return read_labels(home).points[0, 1, 0]

    assert [exported_after_a_move_to(30), exported_after_a_move_to(31)] == [30, 31]
    (edited := next(home.glob("*.xml"))).write_bytes(edited.read_bytes() + b"\n")
    os.utime(edited, (0, edited.stat().st_mtime + 1))
    assert exported_after_a_move_to(32) == 31 and "facekit convert" in capsys.readouterr().err
