"""Stage 4: one estimate for each landmark, from all sources and the known points (section 3.5)."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from facekit.photos.voting.completion import complete_shapes
from facekit.photos.voting.reconstruction import reconstruction_residuals, similar_shapes
from facekit.photos.voting.search import Detections, ExemplarSearch

FEWEST_TARGETS = 20  # fewer estimated shapes say too little about how landmarks move together


@dataclass(frozen=True)
class Integration:
    """Builds eq. 2 for the faces of one block of targets.

    Attributes:
        known: (N, L + X, 2) in the frame; NaN elsewhere. The last X landmarks are the target's own.
        groups: (N,) source faces of the same group are left out.
    """

    search: ExemplarSearch
    detections: Detections
    known: Tensor
    groups: Tensor

    @cached_property
    def pools(self) -> list[tuple[Tensor, Tensor] | None]:
        """For each source: the landmarks of any L_ts, and all targets' shapes in them; None where they are not used."""
        fixed = self.known.isfinite().all(-1)
        shapes = pad(
            self.detections.shapes, (0, 0, 0, fixed.shape[1] - self.detections.shapes.shape[2]), value=torch.nan
        )
        merged = torch.where(fixed[..., None], self.known, shapes.nanmean(1))
        pools: list[tuple[Tensor, Tensor] | None] = []
        for number, source in enumerate(self.search.sources):
            used = merged.isfinite().all(-1).sum(0).ge(FEWEST_TARGETS) & fixed.any(0)
            columns = used.index_fill(0, source.columns.to(used.device), True).nonzero()[:, 0]
            needed = self.search.settings.shapes == "targets" or len(columns) > len(source.columns)
            if needed and len(fixed) >= FEWEST_TARGETS:
                pool = torch.where(shapes[:, number].isfinite(), shapes[:, number], merged)[:, columns]
                pools.append((columns, complete_shapes(pool, pool.nanmean(0))))
            else:
                pools.append(None)
        return pools

    def problem(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The candidates, costs and residuals of some faces, as `match_graph` takes them."""
        settings, device = self.search.settings, self.search.template.device
        known, groups = self.known[rows].to(device), self.groups[rows].to(device)
        fixed = known.isfinite().all(-1)
        extra = known.shape[1] - self.detections.costs.shape[1]
        candidates = pad(self.detections.candidates[rows].to(device), (0, 0, 0, 0, 0, extra))
        candidates = torch.where(fixed[..., None, None], known[:, :, None], candidates)
        costs = pad(self.detections.costs[rows].to(device), (0, 0, 0, extra)) * ~fixed[..., None]
        terms = []

        def add_term(columns: Tensor, shapes: Tensor, pool: Tensor, excluded: Tensor) -> None:
            examples = similar_shapes(shapes, pool, settings.neighbours, excluded)
            residuals, error = reconstruction_residuals(examples, shapes.isfinite().all(-1), settings.ridge)
            term = residuals.new_zeros(len(rows), known.shape[1], len(columns))
            terms.append(term.index_copy_(1, columns, residuals / error[:, None] if settings.whiten else residuals))

        for number, (source, pooled) in enumerate(zip(self.search.sources, self.pools, strict=True)):
            if settings.shapes == "sources" or pooled is None:
                shapes = self.detections.shapes[rows, number].to(device)[:, source.columns]
                add_term(source.columns, shapes, source.shapes, source.groups == groups[:, None])
            if pooled is not None:
                columns, pool = (part.to(device) for part in pooled)
                defined = fixed.index_fill(1, source.columns, True)[:, columns, None]
                itself = torch.arange(len(pool)) == rows[:, None]
                add_term(columns, torch.where(defined, pool[rows], torch.nan), pool, itself.to(device))
        return candidates, settings.appearance * costs, torch.cat(terms, -1)
