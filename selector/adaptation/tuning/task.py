"""What a user asks `tune` to do: the corpora, the objective and the budget."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from selector import storage
from selector.adaptation.labelled import Labelled
from selector.adaptation.tuning.features import DEFAULT_FEATURES, feature_names
from selector.adaptation.tuning.objectives import Accuracy, Objective, OwnCommand
from selector.amounts import read_count
from selector.corpus.corpus import Corpus
from selector.corpus.excerpt import Excerpt
from selector.errors import DataError, UsageError, check_range, flag
from selector.keywords import Options, pick
from selector.methods.registry import name_of
from selector.options import FilterOptions, StrataOptions
from selector.pipeline.plan import Plan, open_corpora

REQUIRES = {"test_command": "command", "minimize": "command", "label_field": "target_labelled"}
ALSO_DEFINING = ("minimize", "label_field", "shortlist")  # of a search, beside its filters and strata


@dataclass(frozen=True)
class Task:
    options: Options
    features: list[str]
    pool: Corpus
    corpora: dict[str, Any]  # the others, by their options' names
    plan: Plan
    seed: int

    @classmethod
    def asked(cls, options: Options) -> "Task":
        """Check the options and open the corpora, but read nothing yet."""
        _check(options)
        pool = Corpus.of(options["pool"], options)
        if "work_dir" in options and not pool.is_files:
            raise UsageError("--work-dir needs a pool of files, which can be checked for changes; save the pool first")
        corpora = open_corpora(options, options)
        for name in ("target", "target_labelled"):
            if name in options:
                corpora[name] = Corpus.of_target(options[name], options, alone=False)
        for corpus in (pool, *corpora.values()):
            corpus.keep = True
        features = feature_names(options.get("features", DEFAULT_FEATURES))
        return cls(options, features, pool, corpora, Plan.asked({**options, **corpora}), options.get("seed", 0))

    def objective(self) -> Objective | None:
        """Return the objective, unless it is perplexity, which takes a part of the target once that is prepared."""
        if "command" in self.options:
            better = "lower" if "minimize" in self.options else "higher"
            return OwnCommand(self.options["command"], self.options.get("test_command"), self.pool, better)
        if "target_labelled" not in self.corpora:
            return None
        field = str(self.options.get("label_field", "label"))
        labelled = Labelled.read(self.corpora["target_labelled"], "labelled target", field)
        return Accuracy.of(labelled, self.pool, field, self.seed)

    def target(self, objective: Objective | None) -> Excerpt:
        """Without a --target, the labelled texts that the search sees stand in for one. The others stay unseen."""
        if not isinstance(objective, Accuracy):
            return Excerpt.read(self.corpora["target"], "target", self.seed)
        target = Excerpt.read(self.corpora.get("target") or Corpus.of(objective.seen_texts()), "target", self.seed)
        is_unseen = np.isin(target.sides[0].fingerprints, objective.text.fingerprints[objective.is_unseen])
        if is_unseen.all():
            raise DataError("the target has only texts that are kept to judge the result; leave out --target")
        return target.take(np.flatnonzero(~is_unseen))

    def facts(self, objective: Objective | None, target: Excerpt) -> dict[str, Any]:
        """Return what the trials in a work directory depend on."""
        given = pick(self.options, FilterOptions) | pick(self.options, StrataOptions)
        given |= {name: self.options.get(name) for name in ALSO_DEFINING} | {"seed": self.seed}
        given["features"] = self.features if "features" in self.options else None
        given["command"] = name_of(self.options["command"]) if "command" in self.options else None
        if "exclude" in self.corpora:
            given["exclude"] = self.corpora["exclude"].items.digest()
        if isinstance(objective, Accuracy):
            given["target_labelled"] = storage.digest([objective.text.strings.data, objective.labels.tolist()])
        facts = {"the target": target.digest(), "the budget": asdict(self.plan.budget)} | self.pool.versions()
        return {flag(name): value for name, value in given.items()} | facts

    def earlier_facts(self) -> dict[str, Any]:
        """Read the texts again. 0.1.0 read a test set as it read a target."""
        objective = self.objective()
        facts = self.facts(objective, self.target(objective))
        if "exclude" in self.corpora:
            facts["--exclude"] = Excerpt.read(self.corpora["exclude"].corpora[0][0], "test set", self.seed).digest()
        return facts


def _check(options: Options) -> None:
    if "pool" not in options or not options.keys() & {"target", "target_labelled"}:
        raise UsageError("give a --pool, and a --target or a --target-labelled")
    if "command" in options and "target_labelled" in options:
        raise UsageError("--command and --target-labelled are two objectives; give one")
    for name, required in REQUIRES.items():
        if name in options and required not in options:
            raise UsageError(f"{flag(name)} needs {flag(required)}")
    if "command" in options and options["command"] == options.get("test_command"):
        raise UsageError("--test-command is the same as --command; make it judge on other data")
    command = options.get("command")
    if "work_dir" in options and callable(command) and getattr(command, "__name__", "<lambda>") == "<lambda>":
        raise UsageError("a work directory knows a function by its name, and `command` has none; define it with def")
    if "pair_field" in options or "clean_pairs" in options:
        raise UsageError("tune is for one language; leave out --pair-field and --clean-pairs")
    check_range("trials", options.get("trials"), 2, 5000)
    check_range("shortlist", read_count(options.get("shortlist", 2)), 2)
