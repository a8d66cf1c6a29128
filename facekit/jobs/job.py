"""What audit, correct and transfer share: from options to a learnt locator, and from findings to a run folder."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from facekit.errors import InputError
from facekit.io.digests import file_digest, key_of
from facekit.io.run_folder import result_files, write_result
from facekit.io.runs.result import Result, Suspects
from facekit.jobs.exports import Exports, files_of
from facekit.jobs.inputs import KIND, as_own_source, fit_to_learn_from, learning_sets, read_input
from facekit.jobs.reporting import Reporting
from facekit.jobs.run import Run
from facekit.labels import LabelSet
from facekit.labels.name_conflicts import check_names
from facekit.locator.results import Findings
from facekit.metrics.replicates import replicate_discrepancy
from facekit.options.jobs import JobOptions
from facekit.options.methods import DEFAULT_METHOD
from facekit.options.plain import as_config

if TYPE_CHECKING:
    from pandas import DataFrame

    from facekit.locator.base import Locator

NOT_IN_KEY = ("out", "overwrite", "progress", "truth", "anonymous", "decisions")


class Job(Run):
    """Entering it locks the output folder, and reads and checks the inputs. Only then is torch imported."""

    options: JobOptions

    def __init__(self, name: str, data: str, out: str, options: JobOptions) -> None:
        self.locator: Locator | None = None
        if options.model and options.source:
            raise InputError("A model stands in for its sources. Give --model or --source, not both.")
        if options.model and not Path(options.model).is_file():
            raise InputError(f"{options.model}: no such file. Give the model.ckpt of a finished run.")
        if not (radius := getattr(options, "radius", None) or 0) >= 0:
            raise InputError(f"--radius is a length in the input's units, and cannot be {radius}.")
        paths = [
            Path(path)
            for path in (data, *options.source, options.model, options.truth, getattr(options, "compare", None))
            if path
        ]
        super().__init__(name, Path(out), options, paths)
        self._path = Path(data)

    def __enter__(self) -> Self:
        with ExitStack() as entered:
            entered.push(super().__enter__())
            self._read()
            entered.pop_all()
        return self

    def _read(self) -> None:
        options = self.options
        with self.timed("read"):
            self.data = read_input(self._path, options, options.progress)
            self.sources = [read_input(path, options, options.progress) for path in options.source]
        for source in self.sources:
            self._check_kind(source.labels.title, source.labels.dimension)
        sets = [one.labels for one in (self.data, *self.sources)]
        if not options.trust_names:
            check_names(sets)
        self.exports = Exports(self.data.labels, options)
        self.output.reserve(
            [*result_files(self.name, self.data.labels.dimension), *self.exports.formats], files_of(sets)
        )
        own_source = self.name == "transfer" and not options.source and not options.model
        self.learning_sets = learning_sets(
            [as_own_source(self.data)] if own_source else self.sources, options.include_test
        )
        self.reporting = Reporting(self.data.labels, self._path, self.output.folder, options)
        self.key = self._key()

    def learn(self, method: str | None) -> Locator:
        """Load the model, or learn the method from the sources and the data."""
        self.data.require_media()
        runtime = self.runtime
        import torch

        from facekit.jobs.methods import locator_class, new_locator, settings_among
        from facekit.locator.checkpoint import load_locator

        torch.manual_seed(runtime.seed)
        radius = getattr(self.options, "radius", None)
        if self.options.model:
            locator = load_locator(Path(self.options.model), locator_class)
            self._check_kind(self.options.model, locator.dimension)
            if method not in (None, locator.method) or radius is not None:
                raise InputError(
                    f"{self.options.model} fixes the method, {locator.method}. Leave out --method, --radius."
                )
            locator.adopt(settings_among(self.options, type(locator)))
        else:
            kind = locator_class(method or DEFAULT_METHOD[self.data.labels.dimension])
            self._check_kind(f"--method {kind.method}", kind.dimension)
            locator = new_locator(kind, self.options)
            target = fit_to_learn_from(self.data.usable, self.options.include_test)
            if not self.learning_sets and not target.placed.any():
                raise InputError(
                    f"{target.title} has only estimates and test items, which teach nothing. "
                    "Give --source or --model, or learn from the test split with --include-test."
                )
            with self.timed("learn"):
                locator.learn(self.learning_sets, runtime, target if len(target) else None)
        self.locator = locator
        return locator

    def finish(
        self,
        labels: LabelSet,
        findings: Findings,
        suspects: Suspects | None = None,
        tables: Mapping[str, DataFrame] | None = None,
        entries: Mapping[str, Any] | None = None,
    ) -> Result:
        """Write the run folder. `findings.flags` count rows of `labels`; `entries` go into the summary."""
        from facekit.locator.checkpoint import save_locator

        summary = self._summary(labels, findings, suspects) | dict(entries or {})
        old_points = self.data.labels.in_scheme(labels.scheme).points
        result = Result(self.output.folder, labels, old_points, summary, suspects, tables or {})
        with self.publishing(summary["settings"]) as draft:
            if draft is None:
                return result
            settings = {"method": summary["method"]}
            with self.timed("write"):
                if self.locator is not None:
                    save_locator(self.locator, draft / "model.ckpt")
                    settings |= asdict(self.locator.settings)
            self.log(settings, {**summary["counts"]["points"], **summary["statistics"]})
            self.close()
            result = self.exports.write(self.reporting.with_decisions(result, draft), draft)
            self.reporting.write_report(result, draft)
            write_result(result, draft)
        return result

    def _summary(self, labels: LabelSet, findings: Findings, suspects: Suspects | None) -> dict[str, Any]:
        inputs = [self.data, *self.sources]
        skipped = [
            {"set": one.labels.title, "item": item, "reason": reason}
            for one in inputs
            if one.readable.any()
            for item, reason in one.skipped.items()
        ]
        warnings = [*(warning for one in inputs for warning in one.labels.warnings), *findings.warnings]
        if skipped:
            warnings.append(
                f"{len(skipped)} items were skipped, and their labels kept. The first: {skipped[0]['reason']}"
            )
        counts = {"items": len(labels), "landmarks": len(labels.scheme), "skipped": len(skipped)}
        if suspects is not None:
            counts |= {"suspects": int(suspects.wrong.sum()), "unchecked": int(suspects.unchecked.sum())}
        discrepancy = replicate_discrepancy(self.data.labels)
        return {
            "job": self.name,
            "method": self.locator.method if self.locator is not None else "shape",
            "kind": KIND[labels.dimension],
            "counts": counts | {"points": labels.count_statuses()},
            "warnings": list(dict.fromkeys(warnings)),
            "flagged": [{"item": labels.items[row].id, "reason": why} for row, why in sorted(findings.flags.items())],
            "skipped": skipped,
            **({} if discrepancy is None else {"replicate_discrepancy": discrepancy}),
            "statistics": dict(findings.statistics),
            "timings": self.timings,
            "versions": {package: version(package) for package in ("facekit", "torch", "lightning")},
            "settings": as_config(self.options) | {"overwrite": False},
        }

    def _check_kind(self, what: str, dimension: int) -> None:
        data = self.data.labels
        if dimension != data.dimension:
            raise InputError(f"{what} is for {KIND[dimension]}, but {data.title} holds {KIND[data.dimension]}.")

    def _key(self) -> str:
        settings = {name: value for name, value in asdict(self.options).items() if name not in NOT_IN_KEY}
        model = self.options.model and file_digest(Path(self.options.model))
        return key_of(self.name, settings, model, [one.digest for one in (self.data, *self.sources)])
