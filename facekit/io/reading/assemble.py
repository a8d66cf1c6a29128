"""From the markups of one or many files to one set."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from facekit.errors import InputError
from facekit.io.export.carried import restore
from facekit.io.label_formats.format import Format, Markup, Reading, composed, few
from facekit.io.media.meshes import LARGEST
from facekit.io.reading.empty_photos import without_empty_photos
from facekit.io.reading.frames import into_photos, into_scans
from facekit.io.reading.pairing import media_stem, pair
from facekit.io.reading.pixel_origin import settle_origin
from facekit.io.reading.placeholders import find_placeholders
from facekit.io.reading.point_lists import join_lists
from facekit.io.reading.point_names import settle_names
from facekit.labels import Item, LabelSet, ObjectClass, Scheme, Status, Visibility
from facekit.labels.classes import with_absent
from facekit.labels.splits import split_name, splits_of_paths


def read_files(form: Format, files: Sequence[Path], reading: Reading) -> LabelSet:
    """Read files of one format as one set, with its media found and its points in their frame."""
    markups: list[Markup] = []
    for file in files:
        with reading.at(file):
            for markup in form.read(file, reading):
                _compose_accents(markup)
                markup.file = file if markup.file == Path() else markup.file
                markups.append(markup)
    if all(markup.empty for markup in markups):
        reading.stop_on_problems()
        others = f" (only {few(reading.ignored)})" if reading.ignored else ""
        raise InputError(f"{reading.path} holds no landmarks and no boxes{others}.")
    if reading.ignored:
        reading.warn(f"passed over {', '.join(f'{total} {what}' for what, total in reading.ignored.items())}.")
    dimension = _dimension(markups, reading)
    if reading.carried:
        restore(markups, form, reading)
    pair(markups, form, dimension, reading)
    if any(markup.lists for markup in markups):
        markups = join_lists(markups, reading)
    _settle_splits(markups, reading)
    markups = without_empty_photos(markups, reading)
    _settle_ids(markups, form, dimension, reading)
    scheme = _settle_classes(markups, form, reading)
    reading.stop_on_problems()
    points = _gathered(markups, scheme, "points", np.nan, (dimension,))
    if not reading.carried and (not form.flagged or reading.options.missing != "auto"):
        on_photos = dimension == 2 and (form.dimensions == (2,) or any(markup.found for markup in markups))
        marked = find_placeholders(points, reading.options.missing, on_photos)
        if marked.any():
            points[marked] = np.nan
            places = (f"{scheme.names[column]} of {markups[row].id}" for row, column in np.argwhere(marked))
            reading.warn(
                f"{marked.sum()} points hold a placeholder, such as 0 or -1 on every axis, and count as missing: "
                f"{few(places)}. If they are positions, give --missing none."
            )
    for markup, row in zip(markups, points, strict=True):
        markup.points = row
    if dimension == 2:
        into_photos(markups, form, reading)
        settle_origin(markups, form, reading)
    else:
        into_scans(markups, reading)
    reading.stop_on_problems()
    labels = LabelSet.build(
        scheme,
        [_item(markup) for markup in markups],
        np.stack([markup.points for markup in markups]),
        _gathered(markups, scheme, "visibility", Visibility.VISIBLE.value),
        status=_gathered(markups, scheme, "status", Status.GIVEN.value),
        radius90=_gathered(markups, scheme, "radius90", np.nan),
        point_extra=_point_extra(markups, scheme),
        extra=reading.extra,
        origin=reading.path,
        format=form.name,
        warnings=tuple(reading.warnings),
        classes=tuple(reading.classes.values()),
    )
    return with_absent(labels)


def _settle_classes(markups: Sequence[Markup], form: Format, reading: Reading) -> Scheme:
    """Name the points class by class, and return the scheme of them all."""
    groups = defaultdict(list)
    for markup in markups:
        groups[markup.fields.get("object_class", "")].append(markup)
    named = [name for name, group in groups.items() if name and any(len(markup.points) for markup in group)]
    if len(named) == 1 and "" not in reading.classes:  # Such as points with no box to name their class.
        for markup in groups.pop("", ()):
            markup.fields["object_class"] = named[0]
            groups[named[0]].append(markup)
    several, schemes = len(groups.keys() | reading.classes.keys()) > 1, []
    for name, group in groups.items():
        stated = reading.classes.get(name, ObjectClass(name))
        found = ObjectClass(name, settle_names(group, form, reading))
        kind = found.union(stated).only(found.scheme.names or stated.scheme.names)
        schemes.append(kind.scheme)
        if several:  # A table gives each item the landmarks of every class.
            used = {n for m in group for n, x in zip(m.names or (), m.points[:, 0].tolist(), strict=False) if x == x}
            own = [n for n in (*stated.scheme.names, *kind.scheme.names) if n in used or n in stated.scheme.index]
            kind = kind.only(list(dict.fromkeys(own)))
        reading.classes[name] = kind
    return Scheme.union([*(kind.scheme for kind in reading.classes.values()), *schemes])


def _compose_accents(markup: Markup) -> None:
    markup.id, markup.fields = composed(markup.id), {key: composed(text) for key, text in markup.fields.items()}
    if markup.names and not "".join(markup.names).isascii():
        markup.names = tuple(map(composed, markup.names))


def _item(markup: Markup) -> Item:
    extra = markup.extra | ({"_media": markup.media} if markup.media and not markup.found else {})
    return Item(
        markup.id,
        markup.found,
        markup.box,
        markup.size,
        markup.stored_frame,
        **markup.fields,
        extra=extra,
        crowd=markup.crowd,
    )


def _dimension(markups: Sequence[Markup], reading: Reading) -> int:
    counts = Counter(markup.points.shape[1] for markup in markups if len(markup.points))
    dimension = counts.most_common(1)[0][0] if counts else markups[0].points.shape[1]
    for markup in markups:
        if not len(markup.points):
            markup.points = np.empty((0, dimension))
        elif markup.points.shape[1] != dimension:
            reading.problems.append(f"{markup.file}: {markup.id} is not in {dimension}D, as the others are.")
        elif problem := _impossible(markup, reading.options.missing):
            reading.problems.append(f"{markup.file}: {problem}")
            markup.points = np.full_like(markup.points, np.nan)
        elif (gaps := np.isnan(markup.points)).any() and (halves := gaps.any(1) & ~gaps.all(1)).any():
            reading.problems.append(
                f"{markup.file}: point {halves.argmax() + 1} of {markup.id} has only some of its coordinates. "
                "Give all of them, or none."
            )
    return dimension


def _impossible(markup: Markup, missing: str) -> str:
    """What to say of a value that no measurement could have, unless it is the user's mark for a missing point."""
    if markup.box and not all(abs(value) < LARGEST for value in markup.box):
        return f"the box of {markup.id} is {markup.box}, which no photo could hold. Mend or remove it."
    if not (huge := np.abs(markup.points) >= LARGEST).any():
        return ""
    with suppress(ValueError):
        huge &= ~(markup.points == float(missing)).all(1, keepdims=True)
    for row, axis in np.argwhere(huge):
        name, value = (markup.names and markup.names[row]) or f"point {row + 1}", markup.points[row, axis]
        cure = (
            f"If it marks a missing point, give --missing={value}."
            if huge[row].all()
            else "Mend it, or leave it empty."
        )
        return f"{name} of {markup.id} has {'xyz'[axis]} = {value:g}, which no measurement could have. {cure}"
    return ""


def _settle_splits(markups: Sequence[Markup], reading: Reading) -> None:
    root = reading.path if reading.path.is_dir() else reading.path.parent
    files = [file for file in {m.file for m in markups if "split" not in m.fields} if file.is_relative_to(root)]
    splits = splits_of_paths([file.relative_to(root) for file in files], reading.options.splits_by_name)
    named = dict(zip(files, splits, strict=True))
    for markup in markups:
        if "split" in markup.fields:
            markup.fields["split"] = split_name(markup.fields["split"])
        elif split := named.get(markup.file):
            markup.fields["split"] = split
    if any(splits) and reading.options.splits_by_name is None and not reading.carried:
        found = ", ".join(sorted(set(splits) - {""}))
        reading.warn(f"the splits {found} were taken from its names (--splits-by-name false undoes it).")


def _settle_ids(markups: Sequence[Markup], form: Format, dimension: int, reading: Reading) -> None:
    """Give every markup a key of its own, or refuse where two files may be rival versions of one markup."""
    if form.unit == "item" and not reading.carried:
        for markup in markups:
            markup.extra["_stem"] = markup.id
            if (
                dimension == 3
                and markup.found
                and markup.found.is_file()
                and not (markup.lists and markup.lists.in_scene)
            ):
                markup.id = media_stem(markup.found.name, dimension)
    groups = defaultdict(list)
    for markup in markups:
        groups[markup.id, markup.fields.get("rater", ""), markup.fields.get("trial", "")].append(markup)
    taken, renamed = {markup.id for markup in markups}, []
    for (name, _, _), group in groups.items():
        if len(group) == 1:
            continue
        files = defaultdict(set)
        for markup in group:
            place = markup.found or markup.media or (markup.file.parent, markup.fields.get("split"))
            files[place, markup.fields.get("object_class", "")].add(markup.file)
        rivals = next((sorted(rival) for rival in files.values() if len(rival) > 1), None)
        if rivals and reading.options.replicates:
            for trial, markup in enumerate(group, 1):
                markup.fields["trial"] = str(trial)
        elif rivals:
            reading.problems.append(
                f"{few(rivals)} each hold labels of {name if form.unit != 'set' else 'the same items'}. "
                "Keep or name one of them, or give --replicates to take them as trials."
            )
        else:
            for markup in group:
                markup.id = unused(name, taken, "#", first=1)
            renamed += [name] * (not form.by_photo)
    if renamed:
        reading.warn(f"ids that are used more than once got #1, #2 and so on: {few(renamed)}.")


def unused(name: str, taken: set[str], between: str, first: int = 2) -> str:
    """`name` with the lowest number that makes it new. It is added to `taken`."""
    while (numbered := f"{name}{between}{first}") in taken:
        first += 1
    taken.add(numbered)
    return numbered


def _columns(markup: Markup, scheme: Scheme) -> slice | list[int]:
    return slice(None) if markup.names == scheme.names else [scheme.index[name] for name in markup.names or ()]


def _gathered(
    markups: Sequence[Markup], scheme: Scheme, name: str, fill: float, tail: tuple[int, ...] = ()
) -> np.ndarray:
    values = np.full((len(markups), len(scheme), *tail), fill)
    for row, markup in enumerate(markups):
        if (own := getattr(markup, name)) is not None and len(own):
            values[row, _columns(markup, scheme)] = own
    return values


def _point_extra(markups: Sequence[Markup], scheme: Scheme) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full((len(markups), len(scheme)), None))
    for row, markup in enumerate(markups):
        for name, values in markup.point_extra.items():
            if any(value not in (None, "") for value in values):
                cells = (None if value == "" else value for value in values)
                columns[name][row, _columns(markup, scheme)] = np.fromiter(cells, object)
    return dict(columns)
