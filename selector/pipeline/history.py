"""What a `Selector` has been asked, as the commands that would do the same."""

from dataclasses import dataclass, replace
from typing import Any

from selector.corpus.corpus import Corpus
from selector.keywords import Options, pick
from selector.model.inputs import Inputs
from selector.options import FitCommand, LoadOptions, SelectCommand
from selector.pipeline.plan import by_option
from selector.pipeline.provenance import Provenance
from selector.pipeline.state import SelectorState

FITTED_MODEL = "fitted.model"  # what a command calls a model that is only in memory


@dataclass(frozen=True)
class History:
    """It holds words, and not the objects that were given, so a pickle has no text and no secret."""

    for_fits: Provenance  # the options of the constructor, or of `load`, that each fit gets
    for_selections: Provenance
    last_fit: Provenance | None = None

    @classmethod
    def begun(cls, options: Options) -> "History":
        unfixed = pick(options, LoadOptions) | ({"model": options["model"]} if "model" in options else {})
        return cls(Provenance(FitCommand).given(options), Provenance(SelectCommand).given(unfixed))

    def with_fit(self, options: Options, inputs: Inputs, state: SelectorState) -> "History":
        asked = self.for_fits.given(pick(options, FitCommand)).as_opened(inputs.pool, inputs.targets)
        files = {**state.settings.options, **options, "answers": inputs.answers}
        return replace(self, last_fit=asked.fitted_with(state.model.settings).reading(inputs.by_option, files))

    def of_model(self, state: SelectorState) -> dict[str, Any] | None:
        if self.last_fit:
            return self.last_fit.for_model()
        return state.fit.provenance if state.fit else None

    def of_selection(
        self, group: type, options: Options, pool: Corpus, others: Options, state: SelectorState
    ) -> Provenance:
        """`others` are the corpora that its stages have read."""
        asked = replace(self.for_selections, group=group).given(options, epochs=options.get("epochs"))
        asked = asked.as_opened(pool, []).reading({"pool": [pool], **by_option(others)}, options)
        if not self.last_fit:
            return asked.using(state.fit) if state.fit else asked
        fit = self.last_fit.given({}, output=FITTED_MODEL)
        return replace(asked.given({"model": FITTED_MODEL}), before=fit.command, model=fit.as_dict())
