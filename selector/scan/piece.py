"""The one loop over a pool: a piece's batches in, and its rows, likely records, counts and warnings out."""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from selector.corpus.batch import Batch
from selector.corpus.corpus import Corpus
from selector.errors import DataError
from selector.files.spool import Spool
from selector.formats import lines
from selector.formats.chunk import Chunk, Format
from selector.formats.strings import Strings
from selector.model.languages import FIRST_LANGUAGE_ONLY
from selector.model.ranker import Joint, Ranking
from selector.progress import progress
from selector.scan.budget import Budget, Floor, Histogram
from selector.scan.counts import COPIES, Cause, Counts
from selector.scan.rows import Rows, concat_column, matched, record_hashes
from selector.scan.saved_rows import Checkpoint, RowStore
from selector.scan.stages import Needs, RecordFilter, Records
from selector.text.markup import warn_of_markup
from selector.text.sweeping import Sweeper
from selector.text.table import Table
from selector.text.text import Text, has_tokens
from selector.text.tokens import WORDS, Rules
from selector.threads import Map

BUNDLED_BATCHES = 256
SWEPT_STRIDE, FEW_SUMS = 3, 32


@dataclass(frozen=True)
class ScanPlan:
    """What to do with every piece. With several targets the ranker is a `Joint`, and each has its own column."""

    ranker: Ranking | None = None  # without one, records with tokens score 0
    needs: Needs = Needs()
    budgets: Sequence[Budget] = ()  # one for each target. Without any, rows are only counted
    filters: Sequence[RecordFilter] = ()
    copies: Sequence[Table] = ()  # the hashes of all the targets' records; with several, then those of each
    lists_dropped: bool = False
    keeps_records: bool = False  # those above a floor
    guesses: Sequence[Budget] = ()  # at those records, to set the floors by where the budgets cannot rule out any row
    store: RowStore | None = None  # of the ranker's rows
    start: tuple[int, int] = (0, 0)  # of the first piece; see `Corpus.start`
    finish: Callable[[Rows], Rows] | None = None  # of rows without a budget, so that the workers do it
    result_bytes: int = 0  # results are joined to this size

    def keys(self, rows: Rows) -> list[np.ndarray]:
        """Return what each target ranks the rows by."""
        if isinstance(self.ranker, Joint):
            return [rows[f"score{number}"] for number in range(len(self.budgets))]
        return [rows["key"]]

    def sweeper(self, language: int, least_exact: list[float]) -> Sweeper | None:
        if not self.ranker or self.needs.words:
            return None
        if isinstance(self.ranker, Joint):
            return self.ranker.sweeper_above(language, least_exact)
        return self.ranker.sweeper(language, least_exact[0])

    @property
    def stride(self) -> int:
        """A swept batch takes little memory, and each costs some milliseconds with the GIL held, so they are larger."""
        sweeper = self.sweeper(0, self.least_exact([]))
        return SWEPT_STRIDE if sweeper and len(sweeper.weights) <= FEW_SUMS and not self.needs.columns else 1

    def least_exact(self, floors: list[float]) -> list[float]:
        """Nobody looks at a score below its floor, unless it is saved or listed as that of a dropped record."""
        if not floors or self.guesses or self.store or (self.lists_dropped and self.filters):
            return [-np.inf] * (len(self.ranker.rankings) if isinstance(self.ranker, Joint) else 1)
        return floors


class News(NamedTuple):
    """What the user is to be told of a piece so far."""

    warnings: dict[str, str]
    position: int  # the bytes that have been read


class PieceReader:
    """Reads a piece on a worker, which shows neither warnings nor progress itself."""

    def __init__(self, piece: Corpus) -> None:
        self.piece, self._position = piece.quiet(), 0

    def batches(self, whole_records: bool) -> Iterator[Batch]:
        self._position = 0
        yield from self.piece.batches(None, whole_records=whole_records, advance=self._advance)

    def _advance(self, nbytes: int) -> None:
        self._position += nbytes

    def news(self, is_done: bool = False) -> News:
        return News(self.piece.reading.warnings, (self.piece.size or 0) if is_done else self._position)


@contextlib.contextmanager
def telling(pool: Corpus, label: str | None, nbytes: int | None) -> Iterator[Callable[[int, News], None]]:
    """Yield what shows the news of a piece, which it knows by a number."""
    positions = Counter[int]()

    def tell(number: int, news: News) -> None:
        pool.reading.repeat(news.warnings)
        advance(max(news.position - positions[number], 0))
        positions[number] = max(news.position, positions[number])

    with progress(label, nbytes) as advance:
        yield tell


@dataclass(frozen=True)
class PieceResult:
    """What some more of a piece has given. Records are numbered from the piece's start."""

    rows: list[Rows] = field(default_factory=list)
    records: list[Batch] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    histograms: list[list[Histogram]] = field(default_factory=list)  # to raise the floors by: one for each target
    formats: list[list[Format]] = field(default_factory=list)
    news: News = News({}, 0)

    @property
    def nbytes(self) -> int:
        held: list[Rows | Batch | Spool[Rows]] = [*self.rows, *self.records, *self.counts.dropped.values()]
        return sum(each.nbytes for each in held)

    def above(self, plan: ScanPlan, floors: list[float]) -> "PieceResult":
        """Leave out what the floors have passed since it was made, as most of a first piece from another process."""
        if not (self.rows and plan.budgets):
            return self
        (rows,) = self.rows
        is_likely = np.any([key >= np.float32(floor) for key, floor in zip(plan.keys(rows), floors)], axis=0)
        if is_likely.all():
            return self
        records = _taken(
            self.records, [is_likely[np.searchsorted(rows["index"], each.indices)] for each in self.records]
        )
        return replace(self, rows=[rows if plan.guesses else rows.where(is_likely)], records=records)


class Floors:
    """For each target, the lowest key that its budget can still take."""

    def __init__(self, plan: ScanPlan) -> None:
        self._each = list(map(Floor, plan.guesses or plan.budgets))
        self.keys = [floor.key for floor in self._each]  # it stays one list, so that threads see it rise

    def see(self, result: PieceResult) -> None:
        for histograms in result.histograms:
            for number, histogram in enumerate(histograms):
                self._each[number].see(histogram)
                self.keys[number] = self._each[number].key


def scan_piece(plan: ScanPlan, piece: Corpus, floors: list[float], map: Map = map) -> Iterator[PieceResult]:
    """Score, count and filter a piece's records. It changes nothing shared; see `Executor.run` for the `map`.

    The `floors` are those of the pieces before it. Its own rows may raise them further.
    """
    if piece.can_read_ahead and not piece.passages:
        piece = piece.replaced(reading=replace(piece.reading, stride=plan.stride))
    reader, own_floors = PieceReader(piece), Floors(plan)
    checkpoint = Checkpoint(plan.store, reader.piece) if plan.store else None

    def work(step: _Step) -> _Done:
        return _done(step, plan, [max(both) for both in zip(floors, own_floors.keys)])

    def in_order(steps: Iterator[_Done]) -> Iterator[PieceResult]:
        waiting, nbytes = [], 0
        for done in steps:
            if checkpoint and done.to_save:
                checkpoint.add(done.to_save)
            own_floors.see(done.result)
            waiting.append(done.result)
            nbytes += done.result.nbytes
            if nbytes >= plan.result_bytes:
                yield _joined(waiting, reader.news())
                waiting, nbytes = [], 0
        if checkpoint:
            checkpoint.finish()
        yield _joined(waiting, reader.news(is_done=True))

    return in_order(map(work, _steps(plan, reader, checkpoint)))


class _Step(NamedTuple):
    batches: list[Batch]
    saved: Rows | None = None  # their rows, if those need not be scored


class _Done(NamedTuple):
    result: PieceResult
    to_save: Rows | None

    @property
    def nbytes(self) -> int:
        return self.result.nbytes + (self.to_save.nbytes if self.to_save else 0)


def _steps(plan: ScanPlan, reader: PieceReader, checkpoint: Checkpoint | None) -> Iterator[_Step]:
    """Only scores are saved, so any filter can be applied later, by reading the piece again."""
    piece, read = reader.piece, functools.partial(reader.batches, plan.needs.all_fields or plan.keeps_records)
    batches = read()
    if checkpoint:
        if plan.needs.columns:
            yield from (_Step([batch], rows) for rows, batch in matched(checkpoint.restore(), read(), piece.name))
        else:
            yield from (_Step([], rows) for rows in checkpoint.restore())
        batches = checkpoint.unsaved(batches)
    elif plan.ranker and piece.start == plan.start:
        batches = _with_first_checked(batches, piece, plan.ranker)
    least = lines.CHUNK_BYTES * piece.reading.stride // 2 if piece.can_read_ahead else 0
    yield from map(_Step, _bundled(batches, least))


def _with_first_checked(batches: Iterator[Batch], piece: Corpus, ranker: Ranking) -> Iterator[Batch]:
    """Look at the pool's first batch on its way, since a saved model has not seen this pool."""
    for batch in itertools.islice(batches, 1):
        sides = batch.texts()
        warn_of_markup(piece.reading, sides)
        if piece.is_one_shot and FIRST_LANGUAGE_ONLY not in piece.reading.warned and len(sides) > ranker.languages:
            raise DataError(f"{piece.name} has pairs but the model has one language; add --format tmx")
        yield batch
    yield from batches


def _bundled(batches: Iterable[Batch], least_bytes: int) -> Iterator[list[Batch]]:
    """Put the batches of small files together, since scoring has a fixed cost for each call."""
    bundle, nbytes = list[Batch](), 0
    for batch in batches:
        if bundle and not bundle[-1].is_laid_out_as(batch):
            yield bundle
            bundle, nbytes = [], 0
        bundle.append(batch)
        nbytes += batch.nbytes
        if nbytes >= least_bytes or len(bundle) == BUNDLED_BATCHES:
            yield bundle
            bundle, nbytes = [], 0
    if bundle:
        yield bundle


def _done(step: _Step, plan: ScanPlan, floors: list[float]) -> _Done:
    rules = plan.ranker.rules if plan.ranker else WORDS
    rows, sides = (step.saved, []) if step.saved else _scored(step.batches, plan, rules, plan.least_exact(floors))
    to_save = rows if plan.store and not step.saved else None
    if plan.needs.columns and len(step.batches) == 1:
        rows = with_columns(plan.needs, rows, Records(step.batches[0], rules, sides))
    elif plan.needs.columns:
        ends = np.cumsum([len(batch) for batch in step.batches])
        own = (rows.take(np.arange(end - len(batch), end)) for batch, end in zip(step.batches, ends))
        records = (Records(batch, rules) for batch in step.batches)
        rows = Rows.concat([with_columns(plan.needs, *both) for both in zip(own, records)])
    return _Done(sifted(rows, step.batches, plan, floors), to_save)


def _scored(batches: list[Batch], plan: ScanPlan, rules: Rules, least_exact: list[float]) -> tuple[Rows, list[Text]]:
    """Score batches that are laid out alike as one. Scores below `least_exact` may come out too high, up to it."""
    ranker, languages = plan.ranker, zip(*(batch.languages() for batch in batches))
    masks = [batch.chunks[0].unmet for batch in batches if batch.chunks[0].unmet is not None]
    unmet = np.concatenate(masks) if masks else None
    kept, places = (None, None) if unmet is None else _standing_for_all(unmet)
    sides = [
        _joined_text(parts, kept, rules, plan.sweeper(number, least_exact)) for number, parts in enumerate(languages)
    ]
    if isinstance(ranker, Joint):
        scores = ranker.columns_above(sides, least_exact)
    elif ranker:
        scores = ranker.columns_from(sides, least_exact[0])
    else:
        scores = {"score": np.where(has_tokens(sides), np.float32(0), np.float32(-np.inf))}
    rows = Rows(
        index=np.concatenate([batch.indices for batch in batches]),
        file=np.concatenate([np.full(len(batch), batch.file, np.int32) for batch in batches]),
        skipped=np.concatenate([batch.skipped() for batch in batches]),
    )
    tokens, hashes = sides[0].counts.astype(np.int32), record_hashes(sides)
    of_texts = Rows(tokens=tokens, first_hash=sides[0].fingerprints, hash=hashes, **scores)
    if places is None:
        return rows.plus(**of_texts.columns), sides
    return rows.plus(**of_texts.take(places).columns, unmet=unmet), []


def _standing_for_all(unmet: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to score, and each row's place among them. One blank row stands for all that fail --where."""
    kept = np.append(np.flatnonzero(~unmet), np.flatnonzero(unmet)[:1])
    return kept, np.where(unmet, len(kept) - 1, np.cumsum(~unmet) - 1)


def _joined_text(
    parts: Sequence[tuple[Chunk, list[str]]], kept: np.ndarray | None, rules: Rules, sweeper: Sweeper | None
) -> Text:
    stored = Strings.concat([chunk.scored_text(fields) for chunk, fields in parts])
    text, not_utf8 = Text.of_stored(stored if kept is None else stored.take(kept), rules, sweeper)
    not_utf8 = not_utf8 if kept is None else kept[not_utf8]
    for chunk, _ in parts if len(not_utf8) else ():
        chunk.warn_of_encoding(not_utf8[(not_utf8 >= 0) & (not_utf8 < len(chunk))])
        not_utf8 = not_utf8 - len(chunk)
    return text


def with_columns(needs: Needs, rows: Rows, records: Records) -> Rows:
    rows = rows.plus(**{name: column(records) for name, column in needs.columns.items()})
    bad = records.batch.skipped()  # a column may have found more
    return rows.plus(
        skipped=rows["skipped"] | bad, score=np.where(bad, -np.inf, rows["score"]), tokens=rows["tokens"] * ~bad
    )


def sifted(rows: Rows, batches: list[Batch], plan: ScanPlan, floors: list[float]) -> PieceResult:
    """Count the rows, filter them, and pick those that reach a floor. The batches hold their records, if any."""
    counts, formats = Counts(plan.lists_dropped), [batch.formats for batch in batches]
    counts.read(rows)
    if not plan.budgets:
        rows = plan.finish(rows) if plan.finish else rows
        return PieceResult([rows], batches if plan.keeps_records else [], counts, formats=formats)

    is_left = _passes_filters(rows, plan, counts)
    spent = (name for each in plan.filters for name in each.needs.columns)
    rows = rows.without("skipped", "unmet", "first_hash", *spent).plus(key=rows["score"])
    keys = plan.keys(rows)
    are_above = [is_left & (key >= np.float32(floor)) for key, floor in zip(keys, floors)]
    is_likely = functools.reduce(np.logical_or, are_above)
    histograms = [
        Histogram.of(rows.only("index", "tokens").plus(key=key).where(is_above), bool(budget.tokens))
        for key, is_above, budget in zip(keys, are_above, plan.guesses or plan.budgets)
        if budget.k or budget.tokens
    ]
    records = []
    if plan.keeps_records:
        records = _taken(batches, np.split(is_likely, np.cumsum([len(batch) for batch in batches[:-1]], dtype=int)))
    return PieceResult([rows.where(is_left if plan.guesses else is_likely)], records, counts, [histograms], formats)


def _taken(batches: list[Batch], masks: list[np.ndarray]) -> list[Batch]:
    return [batch.take(np.flatnonzero(mask)) for batch, mask in zip(batches, masks) if mask.any()]


def _passes_filters(rows: Rows, plan: ScanPlan, counts: Counts) -> np.ndarray:
    """The filters judge a record once for all targets. Only their copies are counted apart."""
    is_left = rows["score"] > -np.inf
    for number, each in enumerate(plan.filters):
        for reason, rejected in each.verdicts(rows).items():
            counts.drop(rows, is_left & rejected, Cause(reason, number))
            is_left &= ~rejected
    if plan.copies:
        hashes = rows["first_hash"][is_left & plan.copies[0].contains(rows["first_hash"])]
        counts.totals[COPIES] += len(hashes)
        for number, table in enumerate(plan.copies[1:] if len(hashes) else ()):
            counts.copies[number] += int(np.count_nonzero(table.contains(hashes)))
    return is_left


def _joined(results: list[PieceResult], news: News) -> PieceResult:
    """Whoever takes the results has a fixed cost for each block of rows or records."""
    if len(results) == 1:
        return replace(results[0], news=news)
    counts = Counts()
    for result in results:
        counts.merge(result.counts)
    blocks = [block for result in results for block in result.rows]
    records = itertools.groupby((batch for result in results for batch in result.records), lambda batch: batch.formats)
    return PieceResult(
        [Rows.concat(blocks)] if blocks else [],
        [_as_one(list(alike)) for _, alike in records],
        counts,
        [histograms for result in results for histograms in result.histograms],
        [formats for formats, _ in itertools.groupby(each for result in results for each in result.formats)],
        news,
    )


def _as_one(batches: list[Batch]) -> Batch:
    chunks = (
        Chunk(
            side[0].format,
            concat_column([each.records for each in side]),
            np.concatenate([each.lines for each in side]),
        )
        for side in zip(*(batch.chunks for batch in batches))
    )
    return Batch(tuple(chunks), batches[0].file, np.concatenate([batch.indices for batch in batches]))
