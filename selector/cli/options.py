"""Options that several commands share."""

from selector.cli.parsing import COUNT, FRACTION, option, paths, section

METHOD_NAMES = (
    "blend, ce-diff, ce, classifier, tvo, wvv, dsir, js, tfidf-cosine, bert-cosine, bert-classifier, neural-ce-diff "
    "or random"
)

INPUT = section(
    "Input",
    paths("--target", "A sample of the text you want: files, folders, globs or URLs."),
    paths("--pool", "The text to choose from. '-' is standard input, the default when that is a pipe."),
    paths("--target-pair", "The target's other language, line by line."),
    paths("--pool-pair", "The pool's other language, line by line."),
)
MODEL = section("Input", option("--model", "A model from `selector fit`, in place of --target.", "FILE"))
READING = section(
    "Reading",
    option(
        "--field",
        "The JSON key (dotted) or column (name, or number) with the text. May repeat. [default: text]",
        "NAME",
        multiple=True,
    ),
    option("--target-field", "The same for the target, if it differs.", "NAME", multiple=True),
    option("--pair-field", "The field with the other language.", "NAME", multiple=True),
    option("--format", "text, jsonl, json, csv, tsv or parquet. [default: from name and content]", "NAME"),
    option("--encoding", "[default: UTF-8, UTF-16 or UTF-32, as detected]", "NAME"),
    option("--header", "With numbered columns: the first row is a header."),
    option("--no-header", "With numbered columns: the first row is a record."),
    option("--on-error", "What to do at a bad record: stop, or skip it. [default: stop]", "stop|skip"),
    option("--max-record-size", "The longest record allowed. [default: 64MiB]", "BYTES", type=COUNT),
)
METHOD = section(
    "Method",
    option("--method", f"{METHOD_NAMES}. [default: blend]", "NAME"),
    option("--rerank", "Score the best records again with a slower method, and mix the two scores.", "METHOD"),
    option("--shortlist", "How many to score again. [default: twice the budget or cut-off]", "N", type=COUNT),
)
SAMPLE_SIZE = section(
    "Method", option("--sample-size", "Pool records to sample for fitting. [default: by method]", "N", type=COUNT)
)
FITTING = SAMPLE_SIZE + section(
    "Method",
    option(
        "--share", "One per --target: they stay separate, and split the budget so.", "W", type=FRACTION, multiple=True
    ),
    paths("--general", "Train on this text in place of the pool sample."),
    paths("--general-pair", "Its other language."),
)
WORD_VECTORS = section(
    "Method",
    option("--word-vectors", "blend: a static model, by Hugging Face name or folder. [default: wordllama]", "NAME"),
)
LANGUAGE_MODELS = section(
    "Language models (ce-diff, ce)",
    option("--ngram-order", "From 1 to 6. [default: 2]", "N", type=int),
    option("--min-count", "Target words rarer than this count as unknown. [default: 2]", "N", type=int),
    option("--general-ratio", "Train the pool's model on R times the target's tokens.", "R", type=float),
    option("--shrink", "Pull short records toward the pool's mean, by N tokens. [default: 3]", "N", type=float),
    option("--tokenizer", "default, whitespace, char, sentencepiece, or a SentencePiece .model file.", "NAME"),
    option("--pieces", "Vocabulary size for --tokenizer sentencepiece. [default: 8000]", "N", type=COUNT),
    option("--target-lm", "Your own ARPA or KenLM binary model of the target.", "FILE"),
    option("--pool-lm", "Your own model of the pool.", "FILE"),
    option("--unknown-word", "The placeholder that your models were trained with for rare words.", "WORD"),
)
LEXICAL = section(
    "Other lexical methods",
    option("--min-ratio", "tvo: count words this many times as frequent in the target. [default: 2]", "R", type=float),
    option("--pseudo-count", "dsir: added to every bucket. [default: 0]", "N", type=float),
)
ENCODING = section(
    "Neural methods",
    option("--encoder", "A Hugging Face name or folder. [default: all-MiniLM-L6-v2; distilgpt2 as an LM]", "NAME"),
    option("--device", "cpu, cuda, cuda:1, mps. [default: the best there is]", "NAME"),
    option("--cache", "Keep vectors in this folder, so that no text is embedded twice.", "DIR"),
)
NEURAL = section(
    "Neural methods",
    option(
        "--neighbours", "bert-cosine: average over this many. [default: 5% of the target, 20 to 100]", "K", type=int
    ),
    option("--centroid", "bert-cosine: plain cosine to the target's mean instead."),
    option("--negatives", "bert-classifier: the farthest share of the sample. [default: 0.95]", "F", type=FRACTION),
    option("--finetune", "bert-classifier: train the encoder too."),
    option("--finetune-epochs", "[default: 1]", "N", type=int),
)
MEASURE_NAMES = (
    "Over words: js, kl, renyi, bhattacharyya, tvo, wvv, perplexity, pad. Over vectors: cosine, euclidean, manhattan, "
    "wasserstein, mmd-gaussian, mmd-laplacian, mmd-rq, mmd-energy, coral, cmd, pad-vectors"
)
COMPARING = ENCODING + section(
    "Measures",
    option("--tokens", "Compare at most this many of each corpus. [default: 50k]", "N", type=COUNT),
    option("--vectors", "Likewise, for measures over vectors. [default: 500]", "N", type=COUNT),
    option("--vocabulary", "Count only this many of the most frequent words. [default: 10k]", "N", type=COUNT),
    option("--keep-stop-words", "Count English stop words and punctuation too."),
    option("--smoothing", "kl, renyi: added to each of the source's counts. [default: 0.1]", "N", type=float),
)

TUNING = [*SAMPLE_SIZE, *WORD_VECTORS, *LANGUAGE_MODELS, *LEXICAL, *ENCODING, *NEURAL]
METHOD_OPTIONS = [*FITTING, *WORD_VECTORS, *LANGUAGE_MODELS, *LEXICAL, *ENCODING, *NEURAL]
BUDGET = section(
    "Budget (one at most; with none, the automatic cut-off)",
    option("-k --top-k", "Keep N records: 500, 10k, 2M.", "N"),
    option("--fraction", "Keep this share of the pool's records: 0.05, 5%.", "F", type=FRACTION),
    option("--tokens", "Keep as many records as fit in N tokens.", "N", type=COUNT),
    option("--threshold", "Keep the records that score at least S.", "S", type=float),
)
FILTERS = section(
    "Choosing",
    option("--min-tokens", "Pass over shorter records.", "N", type=COUNT),
    option("--max-tokens", "Pass over longer records.", "N", type=COUNT),
    option("--dedup", "Pass over repeats, whatever their case and spacing."),
    paths("--exclude", "Pass over records that equal, or share a long n-gram with, one of this test set."),
    option("--exclude-ngram", "How long. [default: 13]", "N", type=int),
)
WEIGHTING = section(
    "Weights",
    option(
        "--min-ess", "Flatten weights until this share of the records is effective. [default: 0.5]", "R", type=FRACTION
    ),
    option("--max-weight", "Then clip them, so that none is above W while their mean stays 1.", "W", type=float),
)
SEED = section("Running", option("--seed", "Seeds everything that is random. [default: 0]", "N", type=int))
QUIET = section("Running", option("-q --quiet", "Print only warnings and errors."))
RUNNING = [
    *section("Running", option("--workers", "Threads. [default: the usable cores]", "N", type=int)),
    *SEED,
    *QUIET,
]
SCALING = section(
    "Running",
    option("--work-dir", "Keep the model and scores here, to resume from or to cut again.", "DIR"),
    option("--ray", "Run on a Ray cluster: local starts one.", "ADDRESS"),
    option("--shard", "With --model: score only the I-th of N parts of the pool, from 1.", "I/N"),
)
SUMMARY = section("Running", option("--summary", "Write the run's summary as JSON.", "FILE"))
JSON = section("Output", option("--json", "Print JSON."))
REPORT = section("Output", option("--report", "Write a page of charts and examples.", "FILE.html"))
ORDER = section("Output", option("--order", "[default: rank, best first; with --threshold, pool]", "rank|pool"))
NUMBERS_OUTPUT = section("Output", option("-o --output", "A text or .npy file. [default: standard output]", "FILE"))
SCORING = [*METHOD, *METHOD_OPTIONS, *READING, *RUNNING, *SCALING, *SUMMARY]
