"""One scheme for markups that name their points differently, or not at all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from facekit.io.label_formats.format import Format, Markup, Reading, few
from facekit.labels import Scheme
from facekit.labels.matching import is_series
from facekit.labels.scheme_file import MOST_LANDMARKS

MOST_POINTS = 50_000_000
RARE = 0.2  # A name on at most this share of the markups, or on just one, may be a slip of the pen.


def settle_names(markups: Sequence[Markup], form: Format, reading: Reading) -> Scheme:
    """Name the points that have only an order, and return the scheme of all names."""
    unnamed = {markup.id for markup in markups if not all(markup.names or ())}
    _fill_blanks(markups, reading)
    _unify_spelling(markups, reading)
    if not reading.carried:
        _match_by_order(markups, form, reading)
    layouts = Counter(markup.names for markup in markups if markup.names)
    if not reading.carried:
        _warn_of_typos(layouts, reading)
    names = tuple(dict.fromkeys(name for layout, _ in layouts.most_common() for name in layout))
    if form.name != "coco" and all(re.fullmatch(r"\d{1,9}", name) for name in names) and not reading.carried:
        names = tuple(sorted(names, key=int))
    ordered = [markup for markup in markups if markup.names is None and len(markup.points)]
    if ordered and not names:
        total = Counter(len(markup.points) for markup in ordered).most_common(1)[0][0]
        names = tuple(str(number + form.first) for number in range(total))
    for markup in markups:
        if markup.names is None and len(markup.points) not in (0, len(names)):
            reading.problems.append(
                f"{markup.file}: {markup.id} has {len(markup.points)} points where the others have {len(names)}, "
                "and no names to match them by. Complete it, or move it to a set of its own."
                + " If labels such as T-1 are names, give --match name."
                * bool(markup.lists)
            )
        elif markup.names and layouts.pop(markup.names, 0) and len(set(markup.names)) < len(markup.names):
            repeated = (name for name, total in Counter(markup.names).items() if total > 1)
            reading.problems.append(f"{markup.file}: {markup.id} has two points named {few(repeated)}. Rename one.")
        markup.names = names[: len(markup.points)] if markup.names is None else markup.names
    reading.extra["_by_order"] = sorted(unnamed | {m.id for m in ordered if form.unit == "item" and m.space})
    if len(names) > MOST_LANDMARKS or len(names) * len(markups) > MOST_POINTS:
        reading.problems.append(
            f"{reading.path}: {len(markups):,} items with {len(names):,} landmarks are over the limits of "
            f"{MOST_LANDMARKS:,} landmarks and {MOST_POINTS:,} points. Do all items use the same names?"
        )
    known = set(names)
    curves = dict.fromkeys(curve for markup in markups for curve in markup.curves)
    on_surface = set() if reading.carried else _semilandmarks(markups) - {n for curve in curves for n in curve.points}
    return Scheme(
        names,
        tuple(dict.fromkeys(pair for pair in reading.mirror if set(pair) <= known)),
        tuple(curve for curve in curves if set(curve.points) <= known),
        surface_sliding=tuple(name for name in names if name in on_surface),
    )


def _semilandmarks(markups: Sequence[Markup]) -> set[str]:
    """The points of patches, and those that SlicerMorph describes as Semi more often than as Fixed."""
    votes: Counter[str] = Counter()
    for markup in markups:
        votes.update(markup.surface_sliding)
        notes = markup.point_extra.get("description", ()) if markup.points.shape[1] == 3 else ()
        for name, note in zip(markup.names or (), notes, strict=False):
            votes[name] += {"semi": 1, "fixed": -1}.get(str(note).strip().lower(), 0)
    return set(+votes)


def _fill_blanks(markups: Sequence[Markup], reading: Reading) -> None:
    """Among names, a point that has none takes the one that the other markups have in its place, or else its number."""
    layouts = Counter(markup.names for markup in markups if markup.names)
    whole = [layout for layout, _ in layouts.most_common() if all(layout)]
    filled, numbered = {}, {}
    for layout in (layout for layout, _ in layouts.most_common() if not all(layout)):
        like = (other for other in whole if len(other) == len(layout))
        if other := next((o for o in like if all(a in ("", b) for a, b in zip(layout, o, strict=True))), None):
            filled[layout] = other
        else:
            filled[layout] = tuple(name or str(place) for place, name in enumerate(layout, 1))
            numbered[layout] = [place for place, name in enumerate(layout, 1) if not name]
    usual = next((places for layout, places in numbered.items() if any(layout)), [])
    for markup in markups:
        places = numbered.get(markup.names or (), usual)
        if places != usual and not any(markup.names or ()):
            markup.names = None
        elif places != usual:
            reading.problems.append(
                f"{markup.file}: {markup.id} has {len(places)} points with no names, in other places than the "
                f"{len(usual)} of the others. Complete it or, if labels such as T-1 are names, give --match name."
            )
        markup.names = filled.get(markup.names or (), markup.names)


def _match_by_order(markups: Sequence[Markup], form: Format, reading: Reading) -> None:
    """Drop the names that the user sets aside, and those that would make each specimen's points new landmarks."""
    layouts = Counter(markup.names for markup in markups if markup.names)
    if len(layouts) < 2 or reading.options.match == "name":
        return
    usual = layouts.most_common(1)[0][0]
    own_files = form.unit == "item" and markups[0].points.shape[1] == 3
    for markup in (markup for markup in markups if markup.names and markup.names != usual):
        pairs = [pair for pair in zip(markup.names or (), usual, strict=False) if pair[0] != pair[1]]
        own, replaced = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        foreign = own_files and len(markup.points) == len(usual) and set(own).isdisjoint(usual)
        if reading.options.match or (foreign and len(own) > 2 and (is_series(own) or is_series(replaced))):
            markup.names = None
        elif foreign and 2 * len(own) > len(usual):
            reading.problems.append(
                f"{markup.file}: {markup.id} has as many points as the others, under other names. Give "
                "--match order if they are the same points, or --match name if they are other landmarks."
            )


def _unify_spelling(markups: Sequence[Markup], reading: Reading) -> None:
    """Names that differ only in letter case or width, or by a full stop, are one name, unless some markup has both."""
    layouts = Counter(markup.names for markup in markups if markup.names)
    if len(layouts) < 2:
        return
    spellings: Counter[str] = Counter()
    distinct = set()
    for layout, total in layouts.items():
        spellings.update(dict.fromkeys(layout, total))
        distinct |= {name for name, times in Counter(map(_plain, layout)).items() if times > 1}
    usual = {_plain(name): name for name, _ in spellings.most_common()[::-1] if _plain(name) not in distinct}
    if rare := {name: usual[_plain(name)] for name in spellings if usual.get(_plain(name), name) != name}:
        reading.warn(f"took {few(f'{old} for {new}' for old, new in rare.items())}.")
        for markup in markups:
            markup.names = markup.names and tuple(rare.get(name, name) for name in markup.names)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def _warn_of_typos(layouts: Counter[tuple[str, ...]], reading: Reading) -> None:
    """A rare name that stands in for a usual, similar one would become a landmark of its own."""
    uses: Counter[str] = Counter()
    for layout, total in layouts.items():
        uses.update(dict.fromkeys(layout, total))
    rare = {name for name, total in uses.items() if total <= max(1, RARE * layouts.total())}
    usual = {name for name, total in uses.items() if total > layouts.total() / 2} - rare
    suspects = {}
    for layout in layouts if len(rare) <= len(usual) else ():
        for name in rare.intersection(layout):
            suspects[name] = get_close_matches(name, usual.difference(layout), 1)
    if pairs := [f"{name} for {like[0]}" for name, like in sorted(suspects.items()) if like]:
        reading.warn(f"some names look misspelt, and count as landmarks of their own until mended: {few(pairs)}.")
