"""Every option, declared once: as a Python keyword, its type, and the flag of the same name.

A function takes a group of them through `Unpack`, and its command takes the same group. Defaults and ranges stand where
an option is used. This module must stay quick to import, since --help reads it.
"""

import os
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from types import NoneType
from typing import (
    IO,
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Protocol,
    SupportsFloat,
    SupportsIndex,
    TypedDict,
    Union,
    runtime_checkable,
)

from selector.keywords import (
    CORPUS,
    INTEGER,
    PATH,
    Bool,
    Count,
    File,
    Flag,
    Fraction,
    Integer,
    Kind,
    LocalFile,
    Name,
    Number,
    Switch,
    number_or_word,
    read_fraction,
    section,
)

if TYPE_CHECKING:
    from selector.corpus.corpus import Corpus

ScoringFunction = Callable[[list[str]], Any]


class OwnMethod(Protocol):
    """A user's method that learns."""

    def fit(self, target: list[str], pool: list[str], /) -> ScoringFunction:
        """Learn from these texts, and return a function that gives each text a score."""


@runtime_checkable
class Writable(Protocol):
    def write(self, data: bytes, /) -> Any: ...


COMMAND = Kind("a shell command or a function", (str, Callable), "COMMAND")  # type: ignore[arg-type]
METHOD = Kind("a method's name, a function or an object with `fit`", (object,), "NAME")
FIELDS = Kind("a field's name or number, or a list of them", (SupportsIndex, Iterable), "NAME", repeats=True)
QUERIES = Kind("a text, or a list of them", (Iterable,), "TEXT", repeats=True)
SHARES = Kind("a list of numbers", (Iterable,), "W", read_fraction, repeats=True)
AMOUNT = Kind("a count such as 500 or '10k'", (SupportsFloat, str), "N")
YES_OR_NO = Kind("True or False", (bool, SupportsFloat, str), "yes|no")
NUMBER_OR_WORD = Kind("a number or a word", (SupportsFloat, str), "N", number_or_word)
CAP = Kind("a number", (SupportsFloat, NoneType), "W", float, absent=())  # None lifts the cap of a saved model
DESTINATION = Kind("a path or a file that is open for bytes", (*PATH, Writable), "FILE", absent=(None, False))
SCORES = Kind("a path or an array", (*PATH, Sized), "FILE")

# Sections of --help that gather flags from several groups.
BUDGET = "Budget (one at most; with none, the automatic cut-off)"
PAIRS, TARGETS, SCORED = "Sentence pairs", "Several targets", "Scores from elsewhere"
GUIDING = "Guiding it with labels or a judge"

AnyMethod = str | ScoringFunction | OwnMethod
Texts = Annotated[Union[str, os.PathLike[str], Iterable[Any], "Corpus", None], CORPUS]  # noqa: UP007
Fields = Annotated[str | int | Sequence[str | int] | None, FIELDS]
Output = Annotated[str | os.PathLike[str] | IO[bytes], replace(DESTINATION, absent=())]
OptionalOutput = Annotated[str | os.PathLike[str] | IO[bytes] | None, DESTINATION]
FieldName = Annotated[str | int | None, Kind("a field's name or number", (str, SupportsIndex), "NAME")]
Command = Annotated[str | Callable[[str], float] | None, COMMAND]
Amount = Annotated[float | str | None, AMOUNT]
Epochs = Annotated[int, replace(INTEGER, absent=())]
Scores = Annotated[str | os.PathLike[str] | Sized | None, SCORES]


@section("Reading")
class ReadingOptions(TypedDict, total=False):
    field: Annotated[
        Fields, Flag("The JSON key (dotted) or column (name, or number) with the text. May repeat. [default: text]")
    ]
    pair_field: Annotated[Fields, Flag("The field with the other language.", section=PAIRS)]
    format: Annotated[
        Name,
        Flag("text, paragraphs, jsonl, json, csv, tsv, parquet, arrow, wet, tmx, conllu or wiki. [default: detected]"),
    ]
    encoding: Annotated[Name, Flag("[default: UTF-8, UTF-16 or UTF-32, as detected]")]
    on_error: Annotated[Literal["stop", "skip"], Flag("What to do at a bad record: stop, or skip it. [default: stop]")]
    max_record_size: Annotated[Count, Flag("The longest record allowed. [default: 64MiB]", "BYTES")]
    header: Annotated[Bool, Flag("With numbered columns: the first row is a header.")]


@section("Reading")
class TargetReadingOptions(ReadingOptions, total=False):
    target_field: Annotated[Fields, Flag("As --field, for the target, if it differs.")]
    target_format: Annotated[Name, Flag("Likewise, as --format.")]
    target_encoding: Annotated[Name, Flag("Likewise, as --encoding.")]


@section("Long documents")
class PassageOptions(TypedDict, total=False):
    passages: Annotated[Count, Flag("Cut each document into passages of about N tokens, and score those.")]
    keep: Annotated[
        Literal["passages", "documents"],
        Flag("With --passages: what a record is. A document scores as its best passage. [default: passages]"),
    ]


class ScannedPoolOptions(ReadingOptions, PassageOptions, total=False):
    pool_pair: Annotated[Texts, Flag("The pool's other language, line by line.", section=PAIRS)]


@section(SCORED)
class PoolOptions(ScannedPoolOptions, total=False):
    index: Annotated[File, Flag("From `selector index`: search its vectors, and do not embed the pool.", "DIR")]
    where: Annotated[
        Name, Flag("Take only the records whose fields meet this SQL: language = 'en'.", "CONDITION", "Cleaning")
    ]


class PairOptions(ScannedPoolOptions, TargetReadingOptions, total=False):
    target_pair: Annotated[Texts, Flag("The target's other language, line by line.", section=PAIRS)]


@section(GUIDING)
class GuidanceOptions(TypedDict, total=False):
    query: Annotated[
        str | Sequence[str] | None,
        QUERIES,
        Flag("What you want, in words: in place of a target, or beside one. One for each subject.", section="Input"),
    ]
    labelled: Annotated[
        Texts, Flag("Records with yes or no, or grades: to correct a target or query, or to learn alone.")
    ]
    label_field: Annotated[FieldName, Flag("With --labelled: the field with the label. [default: label]")]


@section("Method")
class FitOptions(PairOptions, PoolOptions, GuidanceOptions, total=False):
    share: Annotated[
        Sequence[float] | None,
        SHARES,
        Flag("One per --target: they stay separate, and split the budget.", section=TARGETS),
    ]
    avoid: Annotated[
        Texts, Flag("Examples of what you do not want, however like the target it looks.", section=GUIDING)
    ]
    general: Annotated[Texts, Flag("Train on this text in place of the pool sample.")]
    general_pair: Annotated[Texts, Flag("The other language of --general.", section=PAIRS)]


@section(TARGETS)
class EachOptions(TypedDict, total=False):
    each: Annotated[Switch, Flag("Every --target file is a target of its own, with its own column or subset.")]


@section("Language models (ce-diff, ce)")
class LanguageModelOptions(TypedDict, total=False):
    ngram_order: Annotated[Integer, Flag("From 1 to 6. [default: 2]")]
    min_count: Annotated[Integer, Flag("Target words rarer than this count as unknown. [default: 2]")]
    general_ratio: Annotated[Number, Flag("Train the pool's model on R times the target's tokens.", "R")]
    shrink: Annotated[Number, Flag("Pull short records toward the pool's mean, by N tokens. [default: 3]")]
    tokenizer: Annotated[
        LocalFile, Flag("default, whitespace, char, sentencepiece, or a SentencePiece .model file.", "NAME")
    ]
    pieces: Annotated[Count, Flag("Vocabulary size for --tokenizer sentencepiece. [default: 8000]")]
    target_lm: Annotated[LocalFile, Flag("Your own ARPA or KenLM binary model of the target.")]
    pool_lm: Annotated[LocalFile, Flag("Your own model of the pool.")]
    unknown_word: Annotated[Name, Flag("The placeholder that your models were trained with for rare words.", "WORD")]


@section("Neural methods")
class DeviceOptions(TypedDict, total=False):
    device: Annotated[
        Any, Kind("a device", (object,), "NAME"), Flag("cpu, cuda, cuda:1, mps. [default: the best there is]")
    ]
    cache: Annotated[File, Flag("Keep vectors in this folder, so that no text is embedded twice.", "DIR")]
    batch_size: Annotated[Integer, Flag("Texts at a time; halved if memory runs out. [default: by their length]")]


@section("Neural methods")
class EncoderOptions(DeviceOptions, total=False):
    encoder: Annotated[
        LocalFile, Flag("A Hugging Face name or folder. [default: all-MiniLM-L6-v2; distilgpt2 as an LM]", "NAME")
    ]
    prompt: Annotated[Name, Flag("Put this before every text that is embedded. [default: the encoder's own]", "TEXT")]
    layers: Annotated[
        Literal["all", "last"], Flag("Of the encoder: last sees the subject, all the style too. [default: by method]")
    ]


@section("Neural methods")
class NeuralOptions(EncoderOptions, total=False):
    neighbours: Annotated[Integer, Flag("bert-cosine: average over N. [default: 5% of the target, 20 to 100]")]
    centroid: Annotated[Bool, Flag("bert-cosine: plain cosine to the target's mean instead.")]
    negatives: Annotated[Fraction, Flag("bert-classifier: the farthest share of the sample. [default: 0.95]")]
    finetune: Annotated[Bool, Flag("bert-classifier: train the encoder too.")]
    finetune_epochs: Annotated[Integer, Flag("[default: 1]")]


@section("Other methods")
class MethodOptions(LanguageModelOptions, NeuralOptions, total=False):
    """Each goes to the methods that have a field of its name."""

    word_vectors: Annotated[
        LocalFile, Flag("blend: a static model, by Hugging Face name or folder. [default: wordllama]", "NAME", "Method")
    ]
    min_ratio: Annotated[Number, Flag("tvo: count words N times as frequent in the target. [default: 2]")]
    pseudo_count: Annotated[Number, Flag("dsir: added to every bucket. [default: 0]")]


@section("Running")
class SeedOptions(TypedDict, total=False):
    seed: Annotated[Integer, Flag("Seeds everything that is random. [default: 0]")]


@section("Running")
class RunningOptions(SeedOptions, total=False):
    workers: Annotated[Integer, Flag("Threads, or processes. [default: the usable cores]")]


@section("Running")
class ScalingOptions(TypedDict, total=False):
    work_dir: Annotated[File, Flag("Keep the model and scores here, to resume from or to cut again.", "DIR")]
    ray: Annotated[Name, Flag("Run on a Ray cluster: local starts one.", "ADDRESS")]
    shard: Annotated[Name, Flag("With --model: score only the I-th of N parts of the pool, from 1.", "I/N")]


@section("Method")
class TuningOptions(MethodOptions, RunningOptions, total=False):
    sample_size: Annotated[Count, Flag("Pool records to sample for fitting. [default: by method]")]


@section("Method")
class ShortlistOptions(TypedDict, total=False):
    shortlist: Annotated[Count, Flag("With --rerank: how many to score again. [default: twice the budget or cut-off]")]


@section("Method")
class RecipeOptions(TuningOptions, ShortlistOptions, total=False):
    rerank: Annotated[
        AnyMethod | None, METHOD, Flag("Score the best records again with a slower method, and mix the two scores.")
    ]
    teacher: Annotated[
        AnyMethod | None,
        METHOD,
        Flag("Have a slower method score a sample, and teach the fast one from that.", section=GUIDING),
    ]
    teacher_budget: Annotated[
        Count, Flag("The most records to ask the teacher or the judge about. [default: 10k; 1k]", section=GUIDING)
    ]


@section(GUIDING)
class JudgeOptions(TypedDict, total=False):
    judge: Annotated[
        Name, Flag("Grades records: a command that reads JSON Lines, or an OpenAI-compatible server.", "COMMAND|URL")
    ]
    judge_model: Annotated[Name, Flag("With --judge URL: the model, which grades against the --query.")]


@section("Weights")
class FlatteningOptions(TypedDict, total=False):
    min_ess: Annotated[Fraction, Flag("Flatten until this share of the records is effective. [default: by the gain]")]
    max_weight: Annotated[float | None, CAP, Flag("Then clip them, so that none is above W while their mean stays 1.")]


@section("Weights")
class ScaleOptions(TypedDict, total=False):
    scale: Annotated[
        Literal["records", "sample"],
        Flag("Mean 1 over the records written, or over the fitted sample. [default: records; with --model, sample]"),
    ]


@section(BUDGET)
class SizeOptions(TypedDict, total=False):
    top_k: Annotated[Amount, Flag("Keep N records: 500, 10k, 2M.")]
    fraction: Annotated[Fraction, Flag("Keep this share of the pool's records: 0.05, 5%.")]
    tokens: Annotated[Count, Flag("Keep as many records as fit in N tokens.")]


@section(BUDGET)
class BudgetOptions(SizeOptions, total=False):
    threshold: Annotated[Number, Flag("Keep the records that score at least S.", "S")]


@section("Cleaning")
class FilterOptions(TypedDict, total=False):
    min_tokens: Annotated[Count, Flag("Pass over shorter records.")]
    max_tokens: Annotated[Count, Flag("Pass over longer records.")]
    count_with: Annotated[
        LocalFile,
        Flag("Count tokens with this Hugging Face tokeniser or SentencePiece model.", "TOKENIZER", BUDGET),
    ]
    dedup: Annotated[Switch, Flag("Pass over repeats, whatever their case and spacing.")]
    dedup_near: Annotated[Fraction, Flag("Keep only the best of records whose word 5-grams are this similar.", "J")]
    clean_pairs: Annotated[Switch, Flag("Pass over pairs that are not translations of each other.", section=PAIRS)]
    exclude: Annotated[
        Texts, Flag("Pass over records that hold an item of these test sets, or a long run of its words.")
    ]
    exclude_field: Annotated[
        Fields, Flag("Look for this field of the test sets alone. May repeat. [default: all text]")
    ]
    exclude_ngram: Annotated[Integer, Flag("The words in a long run. [default: 13]")]


@section("Output")
class OrderOptions(TypedDict, total=False):
    order: Annotated[Literal["rank", "pool"], Flag("[default: rank, best first; with --threshold, pool]")]


@section("Choosing")
class StrataOptions(TypedDict, total=False):
    stratify: Annotated[FieldName, Flag("Keep the pool's shares of the labels in this field.", "FIELD")]
    equal_strata: Annotated[Switch, Flag("With --stratify: equal shares instead.")]


@section("Choosing")
class SelectOptions(
    PoolOptions,
    TargetReadingOptions,
    BudgetOptions,
    FilterOptions,
    StrataOptions,
    OrderOptions,
    ScaleOptions,
    total=False,
):
    cover: Annotated[Switch, Flag("Choose for coverage of the target, rather than by score alone.")]
    have: Annotated[Texts, Flag("With --cover: data that you already own.")]
    per_example: Annotated[
        Switch, Flag("With --index: the target's records take their nearest neighbours in turn.", section=SCORED)
    ]
    sample: Annotated[Switch, Flag("Draw at random by the weights; the smaller the budget, the more sharply.")]
    replace: Annotated[Switch, Flag("With --sample: a record may come again, and the budget may exceed the pool.")]
    max_epochs: Annotated[
        Integer, Flag("With --replace: how often a record may come. [default: 4, or what the budget needs]")
    ]
    use_scores: Annotated[Scores, Flag("Cut by these scores, one per pool record, without scoring.", section=SCORED)]


@section("Schedule")
class EpochOptions(TypedDict, total=False):
    strategy: Annotated[
        Literal["gradual", "sample"], Flag("An ever smaller top, or a fresh draw for each epoch. [default: gradual]")
    ]
    start: Annotated[Fraction, Flag("The best share of the pool, to start with or draw from. [default: 0.5]")]
    decay: Annotated[Fraction, Flag("gradual: what each step keeps. [default: 0.7]")]
    every: Annotated[Integer, Flag("gradual: epochs per step. [default: 2]")]
    draw: Annotated[Fraction, Flag("sample: each epoch's share of the pool. [default: 0.2]")]


@section("Output")
class ReportOptions(TypedDict, total=False):
    report: Annotated[OptionalOutput, Flag("Write a page of charts and examples.", "FILE.html")]
    command_line: Name  # shown at the foot of the report


@section("Output")
class AnnotationOptions(TypedDict, total=False):
    origin: Annotated[Switch, Flag("Add each record's file and line as fields and, with --share, its target.")]
    annotate: Annotated[Switch, Flag("Add score and weight fields to the records written.")]
    score_field: Annotated[Name, Flag("With --annotate: the score's name. [default: score]")]
    weight_field: Annotated[Name, Flag("With --annotate: the weight's name. [default: weight]")]


@section("Output")
class WriteOptions(ReportOptions, AnnotationOptions, total=False):
    sizes: Annotated[Switch, Flag("Table other sizes, with thresholds and held-out perplexity, as --report does.")]
    output_pair: Annotated[OptionalOutput, Flag("The subset's other language.", section=PAIRS)]
    weights: Annotated[OptionalOutput, Flag("One weight per selected record, in the subset's order.")]
    scores: Annotated[OptionalOutput, Flag("One score per selected record, likewise.")]
    dropped: Annotated[OptionalOutput, Flag("List each record that a filter dropped, and why, as JSON Lines.")]


class SelectorOptions(RecipeOptions, JudgeOptions, ReadingOptions, PassageOptions, FlatteningOptions, ScalingOptions):
    """Of `Selector(...)`."""


class LoadOptions(
    ReadingOptions, PassageOptions, FlatteningOptions, RunningOptions, ScalingOptions, ShortlistOptions, DeviceOptions
):
    """Of `Selector.load`: those that the fit has not fixed."""


class FitMethodOptions(FitOptions, EachOptions):
    """Of `Selector.fit`."""


class WeightsOptions(PoolOptions, ScaleOptions):
    """Of `Selector.weights`."""


class ScheduleOptions(PoolOptions, TargetReadingOptions, EpochOptions, FilterOptions, OrderOptions):
    """Of `Selector.schedule`."""


# The commands. Each group is what the command and the function of its name take.


@section("Method")
class MethodChoice(RecipeOptions, total=False):
    method: Annotated[AnyMethod, METHOD, Flag("{methods}. [default: blend]")]


@section("Input")
class JobOptions(MethodChoice, JudgeOptions, FitOptions, ScalingOptions, total=False):
    target: Annotated[Texts, Flag("A sample of the text you want: files, folders, globs or URLs.")]
    pool: Annotated[Texts, Flag("The text to choose from. '-' is standard input, the default when that is a pipe.")]
    summary: Annotated[OptionalOutput, Flag("Write the run's summary as JSON.", section="Running")]


@section("Input")
class ModelJobOptions(JobOptions, total=False):
    model: Annotated[File, Flag("A model from `selector fit`, in place of --target.")]


@section("Output")
class ScoreCommand(ModelJobOptions, EachOptions, total=False):
    id_field: Annotated[Fields, Flag("Write this field of each record beside its number, to join by. May repeat.")]


class SelectCommand(ModelJobOptions, EachOptions, SelectOptions, WriteOptions, FlatteningOptions, total=False):
    k: Amount  # short for top_k


class WeightsCommand(ScoreCommand, FlatteningOptions, ScaleOptions):
    pass


class ScheduleCommand(ModelJobOptions, ScheduleOptions):
    pass


@section("Output")
class FitCommand(JobOptions, EachOptions, FlatteningOptions, total=False):
    arpa: Annotated[File, Flag("Also write the language models of ce-diff or ce to this folder.", "DIR")]


@section("Input")
class ReviewCommand(GuidanceOptions, TargetReadingOptions, PassageOptions, RunningOptions, total=False):
    target: Annotated[Texts, Flag("A sample of the text you want: files, folders, globs or URLs.")]
    pool: Annotated[Texts, Flag("The text to choose from. '-' is standard input, the default when that is a pipe.")]


@section("Output")
class ExplainCommand(ModelJobOptions, total=False):
    text: Annotated[Name, Flag("Explain this text's score instead.", "TEXT")]
    top: Annotated[Integer, Flag("How many n-grams to list on each side. [default: 20]")]


@section("Input")
class IndexCommand(ReadingOptions, EncoderOptions, total=False):
    pool: Annotated[Texts, Flag("The text to embed: files, folders, globs or URLs.")]
    vector_field: Annotated[Name, Flag("Take each record's vector from this field, and embed nothing.")]
    workers: Annotated[Integer, Flag("Threads. [default: the usable cores]", section="Running")]
    ray: Annotated[Name, Flag("Run on a Ray cluster: local starts one.", "ADDRESS", "Running")]
    summary: Annotated[OptionalOutput, Flag("Write the run's summary as JSON.", section="Running")]


class EvaluateCommand(TargetReadingOptions, SeedOptions):
    pass


@section("Method")
class CompareCommand(PairOptions, TuningOptions, ReportOptions, total=False):
    tokens: Annotated[Count, Flag("Compare at this size. [default: the first method's best]")]


@section("Heuristics (by default chosen by cross-validation on --target-labelled)")
class HeuristicOptions(TypedDict, total=False):
    use_beta: Annotated[
        bool | str, YES_OR_NO, Flag("Weigh the source by β, from --method; --min-ess and --max-weight shape β alone.")
    ]
    target_weight: Annotated[float | str, NUMBER_OR_WORD, Flag("Count a labelled target record N times.", "N|balanced")]
    prune: Annotated[int | str, NUMBER_OR_WORD, Flag("Drop source records that the target contradicts.", "N|all")]
    bootstrap: Annotated[Literal["auto", "none", "standard", "balanced"], Flag("Give the target pseudo-labels.")]
    rounds: Annotated[Integer, Flag("Of bootstrapping. [default: 10]")]
    bootstrap_share: Annotated[Fraction, Flag("How much of the target to label. [default: 0.8]")]
    quotas: Annotated[bool, YES_OR_NO, Flag("Keep pseudo-labels near the labelled class shares. [default: yes]")]
    lambdas: Annotated[
        Sequence[float] | None,
        Kind("three numbers", (Iterable,), "S T U", float),
        Flag("Set the three origins' shares of the weight yourself."),
    ]


@section("Input")
class AdaptCommand(MethodChoice, TargetReadingOptions, FlatteningOptions, HeuristicOptions, total=False):
    label_field: Annotated[FieldName, Flag("The field with the label. [default: label]")]
    test: Annotated[Texts, Flag("Held-out labelled target records, to table each heuristic's results on.")]
    output: OptionalOutput


@section("Objective (by default, the perplexity of held-out target text)")
class ObjectiveOptions(TypedDict, total=False):
    target_labelled: Annotated[Texts, Flag("Labelled target records: the accuracy of a classifier of the subset.")]
    label_field: Annotated[
        FieldName, Flag("With --target-labelled: where it and the pool have labels. [default: label]")
    ]
    command: Annotated[Command, Flag("Run this with a subset's path, at {{}} or at the end. It prints a number.")]
    test_command: Annotated[Command, Flag("The same on other data, which judges the result.")]
    minimize: Annotated[Switch, Flag("With --command: a lower number is better.")]


@section("Search")
class TuneCommand(
    TargetReadingOptions, ObjectiveOptions, SizeOptions, FilterOptions, StrataOptions, RunningOptions, total=False
):
    target: Annotated[
        Texts, Flag("A sample of the text you want. [default: half of --target-labelled]", section="Input")
    ]
    pool: Texts
    k: Amount  # short for top_k
    features: Annotated[Sequence[str] | str | None, Kind("a list of names", (Iterable,), "NAME")]
    trials: Annotated[Integer, Flag("How many subsets to try, with those in the work directory. [default: 200]")]
    shortlist: Annotated[Count, Flag("Choose among the N records that blend puts first. [default: ten budgets]")]
    work_dir: Annotated[File, Flag("Keep the trials here, to resume from or to add to.", "DIR")]


@section("Measures")
class CorporaOptions(TargetReadingOptions, EncoderOptions, RunningOptions, total=False):
    vectors: Annotated[
        Count, Flag("Embed at most N records of each corpus. [default: 500; of a pool to cluster, 2000]")
    ]


@section("Measures")
class MeasureOptions(CorporaOptions, total=False):
    tokens: Annotated[Count, Flag("Compare at most this many of each corpus. [default: 50k]")]
    vocabulary: Annotated[Count, Flag("Count only this many of the most frequent words. [default: 10k]")]
    keep_stop_words: Annotated[Switch, Flag("Count English stop words and punctuation too.")]
    smoothing: Annotated[Number, Flag("kl, renyi: added to each of the source's counts. [default: 0.1]")]


@section("Output")
class DivergenceCommand(MeasureOptions, total=False):
    heatmap: Annotated[OptionalOutput, Flag("Draw a .png, .svg or .pdf.")]


class DivergenceTableCommand(DivergenceCommand, EachOptions):
    pass


@section("Measures")
class PredictDropCommand(MeasureOptions, total=False):
    source_score: Annotated[Number, Flag("The model's score on held-out text of the source.", "SCORE", "Input")]
    measure: Annotated[Name, Flag("{measures}. [default: js]")]


@section("Output")
class MixCommand(TargetReadingOptions, MethodChoice, total=False):
    tokens: Annotated[Count, Flag("Write a mixture of N tokens, with the best records of each source by --method.")]
    max_epochs: Annotated[Integer, Flag("How often a record may be in it. [default: 1]")]
    output: File


@section("Clustering")
class ClusterCommand(CorporaOptions, total=False):
    clusters: Annotated[Integer, Flag("How many. [default: the best silhouette from 2 to 12]", "K")]
    lexical: Annotated[Switch, Flag("Make vectors from tf-idf, which needs no encoder.")]
    picture: Annotated[OptionalOutput, Flag("Draw a t-SNE map as .png, .svg or .pdf.", section="Output")]
    pick: Annotated[
        int | Sequence[int] | None,
        Kind("a cluster's number, or a list of them", (SupportsIndex, Iterable), "N", int, repeats=True),
        Flag("Write all the pool's records in the cluster of this number. May repeat.", section="Output"),
    ]
    output: Annotated[OptionalOutput, Flag("With --pick: where they go, in the pool's format.", section="Output")]
    with_map: Switch  # add each group's t-SNE points to the result
