"""A pool that has an index."""

import os
from typing import Any

from selector.corpus.corpus import Corpus
from selector.corpus.passages import as_kind
from selector.corpus.side import as_paths
from selector.errors import DataError, UsageError, flag
from selector.formats.reading import Reading
from selector.indexes.store import Index
from selector.keywords import Options
from selector.scan.piecewise import Layout

NOT_WITH_INDEX = ("pool_pair", "pair_field", "passages", "keep", "use_scores")


class IndexedPool(Corpus):
    """Its records are scored from their stored vectors, and read only when they are sampled or chosen."""

    index: Index

    @classmethod
    def open(cls, data: Any, options: Options) -> "IndexedPool":
        """Open the pool that `data` names, or else the one that the index was made from, and read it as it was then."""
        for other in NOT_WITH_INDEX:
            if other in options:
                raise UsageError(f"--index and {flag(other)} cannot be combined")
        index = Index.open(options["index"])
        if not index.is_complete:
            raise DataError(f"{index.name} is unfinished; run `selector index` again")
        reading = index.manifest["reading"] | dict(options)
        try:
            corpus = Corpus.of(Corpus(index.manifest["paths"]) if data is None else data, reading)
        except (DataError, FileNotFoundError) as error:
            if data is not None:
                raise
            raise DataError(f"the pool of {index.name} cannot be opened ({error}); give its place as --pool") from error
        if not corpus.is_files:
            raise UsageError(f"--index is for the files that it was made from, not for {corpus.name}")
        if corpus.reading.sides != Reading(**index.manifest["reading"]).sides:
            raise UsageError(f"{index.name} was made from another --field; for the target's, give --target-field")
        index.check_pool(corpus.versions())
        pool = as_kind(cls, corpus)
        pool.index = index
        return pool

    def is_named_by(self, data: Any) -> bool:
        """Whether these are paths to its files, however they are spelt."""
        if not (isinstance(data, Corpus) or as_paths(data)):
            return False
        theirs = Corpus.of(data).files
        return len(theirs) == len(self.files) > 0 and all(map(os.path.samestat, theirs, self.files))

    def layout(self) -> Layout:
        layout = Layout(as_kind(Corpus, self).pieces())
        layout.sizes = self.index.manifest["pieces"]
        return layout
