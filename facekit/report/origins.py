"""The section on whether clicked and estimated items differ in shape."""

from facekit.labels import LabelSet
from facekit.metrics.origins import compare_origins
from facekit.metrics.shape_statistics import PERMUTATIONS
from facekit.report.tables import Section, Table
from facekit.report.wording import item_noun, number

SIGNIFICANT = 0.05


def origins(labels: LabelSet) -> Section | None:
    if (test := compare_origins(labels)) is None:
        return None
    noun, figures = f"{item_noun(labels)}s", f"(R² {test.r_squared:.1%}, p = {test.p_value:.3f})"
    method = f"This is a Procrustes ANOVA of shape on the origin of most of the points, with {PERMUTATIONS} shuffles."
    if test.p_value < SIGNIFICANT:
        finding = f"The {noun} that a person labelled differ in shape from the estimated ones {figures}."
        text = (
            f"The cause is the way of labelling, or the choice of the {noun}. Before you compare groups, estimate all "
            "of them with one model, or put the origin into your analysis."
        )
    else:
        finding = ""
        text = (
            f"No difference in mean shape was found between the {noun} that a person labelled and the estimated ones "
            f"{figures}. With few {noun}, one can go unseen."
        )
    rows = [
        [name, f"{own.items:,}", number(own.variance), number(None if name == "estimated" else own.distance)]
        for name, own in test.origins.items()
    ]
    header = ["Most points are", noun.title(), "Procrustes variance", "Distance from the estimated mean"]
    return Section("Clicked against estimated", finding, f"{text} {method}", tables=[Table("", header, rows, 1)])
