"""Give numbered points the names of a scheme, and rename landmarks by a map. The mean shape checks both."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.labels.alignment import align
from facekit.labels.label_set import LabelSet
from facekit.labels.scheme import Scheme
from facekit.labels.scheme_file import builtin_names, corners, describe, load_scheme, read_yaml

# Schemes with enough mirror pairs for a mean shape to confirm them, and with no common rival of the same length.
RECOGNISED = {68: "ibug68", 98: "wflw98", 189: "frl189", 194: "helen194"}
MOST_ITEMS = 200
TYPICAL_GAP = 0.12  # Gaps between mirrored partners, in RMS radii of the shape.
WIDEST_GAP = 0.2


def is_numbered(names: Sequence[str]) -> bool:
    """Whether the names are just a count from 0 or 1."""
    numbers = [int(name) if name.isdecimal() and len(name) < 10 else -1 for name in names]
    return bool(names) and numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(names)))


def renamed(labels: LabelSet, names: Mapping[str, str]) -> LabelSet:
    """The same set, which has one class, under other landmark names."""
    classes = tuple(
        replace(kind, skeleton=tuple((names.get(a, a), names.get(b, b)) for a, b in kind.skeleton))
        for kind in labels.classes
    )
    return replace(labels, scheme=labels.scheme.renamed(names), classes=classes)


def with_scheme(labels: LabelSet, wanted: Sequence[str] = (), trust: bool = False, guess: bool = True) -> LabelSet:
    """Name numbered points after the scheme in `wanted` that has as many, and add known mirror pairs and curves.

    Args:
        guess: With nothing wanted, take a scheme in `RECOGNISED` if the mean shape has its symmetry.
    """
    schemes = [load_scheme(name) for name in wanted if name != "none"]
    names, fitting = labels.scheme.names, [scheme for scheme in schemes if len(scheme) == len(labels.scheme)]
    if is_numbered(names) and not any(set(names) <= set(scheme.names) for scheme in schemes):
        if len(fitting) > 1 or (schemes and not fitting and "none" not in wanted):
            lengths = ", ".join(f"{scheme.name} has {len(scheme)}" for scheme in schemes)
            raise InputError(
                f"{labels.title} has {len(names)} numbered points, but {lengths}. "
                "Name just one scheme of that length, or add --scheme none to keep the numbers."
            )
        if fitting:
            labels = renamed(labels, dict(zip(names, fitting[0].names, strict=True)))
            _check_symmetry(labels, fitting, f"--scheme {fitting[0].name}", trust, TYPICAL_GAP)
        elif guess and not wanted and labels.dimension == 2:
            labels = _recognised(labels)
    return replace(labels, scheme=describe(labels.scheme, schemes))


def with_map(labels: LabelSet, source: str, wanted: Sequence[str] = (), trust: bool = False) -> LabelSet:
    """Rename landmarks by a YAML file of `old: new`, or the corners of built-in schemes after the one named."""
    if source in builtin_names():
        if not corners(source):
            raise InputError(f"--rename {source}: that scheme has no eye and mouth corners to share.")
        names = {o: n for other in builtin_names() for o, n in zip(corners(other), corners(source), strict=False)}
    else:
        names = read_yaml(Path(source))
        if not all(isinstance(name, str) and name for name in names.values()):
            raise InputError(f"{source}: each line needs one old name and one new name, as in `nasion: n`.")
    if not (names := {old: new for old, new in names.items() if old in labels.scheme.index and old != new}):
        return labels
    try:
        labels = renamed(labels, names)
    except InputError as error:
        raise InputError(f"{labels.title}, after --rename {source}: {error}") from error
    schemes = [load_scheme(name) for name in [*wanted, *builtin_names()] if name != "none"]
    _check_symmetry(labels, schemes, f"--rename {source}", trust)
    return replace(labels, scheme=describe(labels.scheme, schemes))


def asymmetry(labels: LabelSet, scheme: Scheme) -> dict[str, float]:
    """For the landmarks that `scheme` pairs, how far each one's mirror image typically lies from its partner."""
    index = labels.scheme.index
    partner = {a: b for pair in scheme.mirror for a, b in (pair, pair[::-1]) if a in index and b in index}
    shapes = labels.points[:, [index[name] for name in partner]]
    shapes = shapes[np.isfinite(shapes).all((1, 2))]
    if not len(shapes) or len(partner) < labels.dimension + 2:
        return {}
    shapes = shapes[:: -(-len(shapes) // MOST_ITEMS)]
    shapes = shapes - shapes.mean(1, keepdims=True)
    shapes /= np.sqrt((shapes**2).sum(-1).mean(-1)).clip(1e-300)[:, None, None]
    position = {name: at for at, name in enumerate(partner)}
    mean = np.median(align(shapes, shapes[0]).moved, 0)
    swapped = mean[[position[name] for name in partner.values()]]
    # A face seen from the side is its own mirror image only under an affine map.
    gaps = np.linalg.norm(mean @ np.linalg.lstsq(mean, swapped)[0] - swapped, axis=-1)
    gaps /= 1 + 1.6 / np.sqrt(len(shapes))  # The poses of a few faces do not average out.
    return dict(zip(partner, gaps.tolist(), strict=True))


def _check_symmetry(labels: LabelSet, schemes: Sequence[Scheme], cause: str, trust: bool, typical: float = 0) -> None:
    """Refuse names under which the mean shape is not symmetric. With `typical`, only most points have to be."""
    for scheme in () if trust else schemes:
        gaps = asymmetry(labels, scheme)
        wrong = sorted((name for name, gap in gaps.items() if gap > WIDEST_GAP), key=lambda name: -gaps[name])
        if wrong and np.median(list(gaps.values())) > typical:
            raise InputError(
                f"{labels.title}: with {cause}, the mean shape does not have the mirror pairs of {scheme.name}, "
                f"worst at {', '.join(wrong[:6])}. Check the order of the points, or give --trust-names."
            )


def _recognised(labels: LabelSet) -> LabelSet:
    total = len(labels.scheme)
    if total in RECOGNISED:
        scheme = load_scheme(RECOGNISED[total])
        named = renamed(labels, dict(zip(labels.scheme.names, scheme.names, strict=True)))
        if (gaps := asymmetry(named, scheme)) and np.median(list(gaps.values())) < TYPICAL_GAP:
            note = (
                f"its {total} points have the symmetry of {scheme.name}, and got its names (--scheme none undoes it)."
            )
            return replace(named, warnings=(*labels.warnings, f"{Path(labels.title).name}: {note}"))
    if likely := [name for name in builtin_names() if len(load_scheme(name)) == total]:
        note = f"its {total} points keep their numbers. If they follow {' or '.join(likely)}, say so with --scheme."
        return replace(labels, warnings=(*labels.warnings, f"{Path(labels.title).name}: {note}"))
    return labels
