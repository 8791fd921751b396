"""The commands that compare.py runs. The files that they read are described in inputs.py.

A case is one command, or a tuple of commands that run in the same folder. A command that starts with `!` is meant to be
refused, and one that ends with `< FILE` gets that file through a pipe.
"""

Case = tuple[str, ...]
REFUSED = "! "
PIPED = " < "

LEXICAL = ["blend", "ce-diff", "ce", "classifier", "tvo", "wvv", "dsir", "js", "tfidf-cosine", "random"]
SIZES = ["-k 40", "--fraction 10%", "--tokens 500"]
GIVEN_BUDGETS = [*SIZES, "--threshold 0.1"]
BUDGETS = [*GIVEN_BUDGETS, ""]  # the last is the automatic cut-off

TEXT = "--target target.txt --pool pool.txt"
CHEAP = "--method ce-diff --target target.txt"
PLAIN = f"{CHEAP} --pool pool.txt"
FIELDS = f"{CHEAP} --pool pool.jsonl"
PAIRS = f"{PLAIN} --target-pair target.pair --pool-pair pool.pair"
SHARED = "--method ce-diff --target target.txt --target second.txt --share 2 --share 1"
SCORED = "--pool pool.jsonl --use-scores given.scores"
TINY = "--target tiny-target.txt --pool tiny-pool.txt"
FIT = f"fit {PLAIN} -o m.model"
CORPORA = "general.txt second.txt heldout.txt"
ADAPT = "adapt --method ce-diff --source pool.jsonl"
KNOWN = "--known general.txt 93 --known second.txt 84.5 --known heldout.txt 88"

SUMMARY = "--summary summary.json"
NUMBERS = f"--scores scores.txt {SUMMARY}"
EVERYTHING = f"--weights weights.txt {NUMBERS}"
FILTERS = "--dedup --exclude test.txt --min-tokens 6 --max-tokens 16"

METHODS = [
    *(f"select --method {method} {TEXT} -k 40 {EVERYTHING}" for method in LEXICAL),
    *(f"select --method {method} {TEXT} {EVERYTHING}" for method in LEXICAL if method != "random"),
    *(
        (
            f"fit --method {method} {TEXT} -o m.model {SUMMARY}",
            "score --model m.model --pool pool.txt -o scores.npy",
            "weights --model m.model --pool pool.txt",
        )
        for method in LEXICAL
    ),
    *(
        f"score {PLAIN} {settings}"
        for settings in [
            "--ngram-order 3 --min-count 1 --shrink 0",
            "--general-ratio 1 --sample-size 200 --seed 3",
            "--tokenizer char",
            "--tokenizer whitespace",
            "--tokenizer sentencepiece --pieces 200",
        ]
    ),
    f"score --method tvo {TEXT} --min-ratio 1.5",
    f"score --method dsir {TEXT} --pseudo-count 1",
    f"select {TEXT} --cover -k 30 {FILTERS} {EVERYTHING}",
]

CHOICES = [
    "",
    "--dedup",
    "--exclude test.txt",
    "--exclude test.txt --exclude-ngram 5",
    "--min-tokens 8 --max-tokens 14",
    FILTERS,
    "--order pool",
    "--order rank --dedup",
    "--annotate",
    "--min-ess 0.9",
    "--min-ess 0.1 --max-weight 2",
    "--general general.txt",
    "--sample",
    f"--sample --seed 1 --order pool {FILTERS}",
    "--sample --replace",
    "--sample --replace --dedup --annotate --min-ess 0.2",
    "--cover",
    "--cover --have owned.txt",
    f"--cover --order pool {FILTERS}",
    "--stratify kind",
    "--stratify kind --equal-strata",
    f"--stratify kind {FILTERS}",
    "--stratify kind --sample",
    "--stratify kind --equal-strata --sample --dedup",
    "--rerank tvo",
    "--rerank tvo --shortlist 100",
    f"--rerank js {FILTERS}",
    "--rerank tvo --cover",
    "--rerank tvo --sample",
    "--rerank tvo --stratify kind",
]
SHARED_CHOICES = ["", FILTERS, "--order pool --annotate", "--cover", "--sample", "--stratify kind", "--rerank tvo"]
SCORED_CHOICES = ["", "--dedup", FILTERS, "--order pool", "--stratify kind", "--target target.txt --method tvo --cover"]
CROSSINGS = [
    *(f"select {FIELDS} {budget} {choice} {EVERYTHING}" for choice in CHOICES for budget in BUDGETS),
    # Asking for weights or scores can change the way that a selection is made, so these ask for neither.
    *(f"select --method tvo --target target.txt --pool pool.jsonl -k 40 {choice}" for choice in CHOICES),
    *(f"select {SHARED} --pool pool.jsonl {size} {choice} {EVERYTHING}" for choice in SHARED_CHOICES for size in SIZES),
    *(f"select {SCORED} {budget} {choice} {NUMBERS}" for choice in SCORED_CHOICES for budget in GIVEN_BUDGETS),
    *(f"select {PLAIN} {budget} {choice}" for choice in ["", "--dedup"] for budget in BUDGETS),
    *(f"select {PLAIN} -k 5000 {choice} {EVERYTHING}" for choice in ["", "--cover", "--sample", "--sample --replace"]),
    f"select {PLAIN} --threshold 1000 {EVERYTHING}",
    f"select {PLAIN} --tokens 1 {EVERYTHING}",
    f"select {PLAIN} --fraction 100% -q --weights weights.npy --scores scores.npy",
    (f"score {PLAIN} -o scores.npy", "select --pool pool.txt --use-scores scores.npy -k 40"),
]

POOLS = ["pool.txt.gz", "pool.utf16", "pool.json", "pool.csv", "pool.tsv", "pool.parquet", "shards"]
READING_AND_WRITING = [
    *(f"select {CHEAP} --pool {pool} {budget} {NUMBERS}" for pool in POOLS for budget in ["-k 40", "--fraction 0.1"]),
    *(
        f"select {CHEAP} --pool pool.{suffix} -k 40 --stratify kind --annotate -o subset.{suffix}"
        for suffix in ["json", "csv", "tsv", "parquet"]
    ),
    f"select {PLAIN} -k 40 -o subset.txt.gz",
    f"select {FIELDS} -k 40 -o subset.jsonl.zst",
    f"select {CHEAP} --pool pool.csv --field 2 --header -k 40",
    f"select {FIELDS} --field text --field kind -k 40",
    "select --method ce-diff --target target.jsonl --pool pool.jsonl --pair-field other -k 40 --dedup",
    *(
        f"select {CHEAP} --pool bad.jsonl --on-error skip {choice} {EVERYTHING}"
        for choice in [*BUDGETS, "-k 40 --dedup", "-k 40 --cover", "-k 40 --stratify kind", "-k 40 --rerank tvo"]
    ),
    *(
        f"select {PAIRS} {choice} -o subset.txt --output-pair subset.pair {EVERYTHING}"
        for choice in [
            *BUDGETS,
            f"-k 40 {FILTERS}",
            "-k 40 --cover",
            "-k 40 --sample",
            "-k 40 --general general.txt --general-pair general.pair",
        ]
    ),
    *(
        f"select {CHEAP} {choice} {EVERYTHING} < pool.jsonl"
        for choice in [*BUDGETS, f"-k 40 {FILTERS}", "-k 40 --cover", "-k 40 --stratify kind", "-k 40 --rerank tvo"]
    ),
    f"select {CHEAP} --pool - -k 40 < pool.txt.gz",
    f"select {CHEAP} --general general.txt --threshold 0 < pool.txt",
    "select --method ce-diff --target - --pool pool.txt -k 40 < target.txt",
    "select --use-scores given.scores -k 40 < pool.txt",
    *(
        f"select {CHEAP} --pool shards {choice} -o out/ {EVERYTHING}"
        for choice in [*BUDGETS, f"-k 40 {FILTERS} --annotate", "-k 40 --cover", "-k 40 --sample --replace"]
    ),
    f"select {CHEAP} --pool pool.parquet -k 40 -o out/",
    (f"select {CHEAP} --pool shards -k 40 -o out/", f"select {CHEAP} --pool shards -k 5 -o out/"),
    *(
        f"select {CHEAP} --pool shards {choice} -o subset.jsonl --report report.html"
        for choice in ["", f"-k 40 {FILTERS} {EVERYTHING}", "--tokens 500 --cover", "-k 40 --rerank tvo --sample"]
    ),
    f"select {TEXT} -k 40 --report report.html",
    f"select {SHARED} --pool pool.txt -k 5 --report report.html",
    f"select {CHEAP} --threshold 0 --report report.html < pool.txt",
]

MODELS = [
    (FIT, *(f"select --model m.model --pool pool.txt {budget} {EVERYTHING}" for budget in BUDGETS)),
    (FIT, *(f"select --model m.model {budget} {EVERYTHING} < pool.txt" for budget in BUDGETS)),
    (
        FIT,
        f"select --model m.model --pool pool.jsonl -k 40 --cover {EVERYTHING}",
        f"select --model m.model --pool pool.jsonl -k 40 --sample --min-ess 0.2 {FILTERS} {EVERYTHING}",
        "select --model m.model --pool pool.jsonl -k 40 --stratify kind --annotate --report report.html",
        f"weights --model m.model --max-weight 2 {SUMMARY} < pool.txt",
        "score --model m.model < pool.txt",
        "schedule --model m.model --pool pool.txt --epochs 2 -o epochs",
        "explain --model m.model --text 'Stir in the salt, my lord.'",
    ),
    (
        FIT,
        *(f"score --model m.model --pool shards --shard {number}/2 {SUMMARY}" for number in (1, 2)),
        "weights --model m.model --pool large.jsonl --shard 2/3 -o weights.npy",
        f"select --model m.model --pool shards --shard 1/2 --threshold 0 {EVERYTHING}",
    ),
    (f"{FIT} --rerank tvo", f"select --model m.model --pool pool.txt -k 40 --shortlist 90 {EVERYTHING}"),
    (f"fit {SHARED} --pool pool.txt -o m.model", f"select --model m.model --pool pool.txt -k 40 {EVERYTHING}"),
    (f"fit {PAIRS} -o m.model --arpa lm", "score --model m.model --pool pool.txt --pool-pair pool.pair"),
    (f"{FIT} --arpa lm", f"score {PLAIN} --target-lm lm/target.arpa --pool-lm lm/pool.arpa"),
    f"fit {CHEAP} --general general.txt -o m.model",
    f"fit --method ce {TEXT} --ngram-order 3 -o m.model --arpa lm",
]

WORK_DIRECTORIES = [
    tuple(
        f"select {CHEAP} --pool shards --work-dir work {choice} {EVERYTHING}"
        for choice in [*BUDGETS, f"-k 40 {FILTERS}", "-k 40 --stratify kind", "-k 40 --cover", "-k 40 --sample -o out/"]
    ),
    tuple(f"select {PLAIN} --work-dir work -k 40 {choice} {EVERYTHING}" for choice in [FILTERS, "", "--dedup"]),
    tuple(f"select {PLAIN} --work-dir work --rerank tvo {budget} {EVERYTHING}" for budget in ["-k 40", "-k 90", ""]),
    tuple(f"select {SHARED} --pool pool.txt --work-dir work {size} {EVERYTHING}" for size in SIZES),
    tuple(f"{command} {CHEAP} --pool bad.jsonl --on-error skip --work-dir work" for command in ["score", "weights"]),
    (f"select {SCORED} -k 40 --work-dir work", f"select {SCORED} -k 40 --dedup --work-dir work"),
    (f"score {PLAIN} --work-dir work", f"schedule {PLAIN} --work-dir work --epochs 2 -o epochs"),
    (
        FIT,
        *(f"score --model m.model --pool shards --shard {number}/2 --work-dir work" for number in (1, 2)),
        f"select --model m.model --pool shards --work-dir work -k 40 {EVERYTHING}",
    ),
    (
        f"score {PLAIN} --work-dir work",
        f"! score {PLAIN} --work-dir work --seed 1",
        f"! score {FIELDS} --work-dir work",
    ),
]

WORKERS = [
    f"{command} {CHEAP} --pool large.jsonl --sample-size 2000 --workers {workers} {SUMMARY}"
    for workers in (1, 2, 12)
    for command in [
        "score -o scores.npy",
        "select -k 500 --weights weights.txt",
        f"select --fraction 30% {FILTERS}",
        "select --threshold 0",
        "select --tokens 20k --sample --stratify kind",
        "select -k 200 --cover",
        "select -k 500 --rerank tvo --work-dir work -o out/",
    ]
]

OTHER_COMMANDS = [
    *(
        f"{command} {inputs} {SUMMARY}"
        for command in ["score", "weights"]
        for inputs in [
            PLAIN,
            PAIRS,
            f"{PLAIN} --rerank tvo",
            f"{PLAIN} --rerank tvo --shortlist 50 -o out.npy",
            f"{SHARED} --pool pool.txt",
            f"{CHEAP} --pool bad.jsonl --on-error skip",
            f"{CHEAP} --pool shards --general general.txt -o out.txt",
        ]
    ),
    f"score {CHEAP} < pool.txt",
    f"weights {CHEAP} --min-ess 0.2 --max-weight 3 < pool.txt",
    *(
        f"schedule {inputs} --epochs 4 -o epochs {SUMMARY}"
        for inputs in [
            PLAIN,
            PAIRS,
            f"{FIELDS} --start 0.8 --decay 0.5 --every 1 --order pool {FILTERS}",
            f"{PLAIN} --strategy sample",
            f"{CHEAP} --pool pool.parquet --strategy sample --draw 0.1 --dedup --seed 2",
            f"{PLAIN} --rerank tvo",
        ]
    ),
    f"schedule {CHEAP} --epochs 2 -o epochs < pool.txt",
    f"explain {TEXT}",
    f"explain {PLAIN} --top 5 --json",
    f"explain {PLAIN} --text 'Stir in the salt, my lord.' --json",
    f"explain --method tvo {TEXT}",
    "evaluate --heldout heldout.txt --pool pool.txt --subset test.txt owned.txt",
    "evaluate --heldout heldout.txt --pool shards --subset few.jsonl --json --seed 1",
    f"compare {TEXT}",
    f"compare {PLAIN} --method tvo --tokens 500 --json --report report.html",
    f"{ADAPT} --target target.jsonl -o train.jsonl",
    f"{ADAPT} --target-labelled few.jsonl --test heldout.jsonl -o train.csv --json",
    f"{ADAPT} --target target.jsonl --target-labelled few.jsonl --use-beta yes --prune 10 --target-weight balanced "
    "--bootstrap balanced --rounds 2 --min-ess 0.8 -o train.parquet",
    f"divergence --target target.txt --source {CORPORA}",
    f"divergence --target target.txt --source {CORPORA} --measure js kl --json --heatmap map.svg",
    f"divergence --matrix --source {CORPORA} --measure js tvo --csv --heatmap map.png",
    f"predict-drop --source pool.txt --source-score 95 --target target.txt {KNOWN}",
    f"predict-drop --source pool.txt --target target.txt {KNOWN} --measure tvo --json",
    "cluster --lexical --pool pool.txt --target target.txt --vectors 150 --picture map.svg",
    f"cluster --lexical --source {CORPORA} --vectors 40 --json --picture map.png",
    "--help",
]

REFUSALS = [
    *(
        f"! select {FIELDS} {mistake}"
        for mistake in [
            "-k 5 --fraction 0.1",
            "-k 0",
            "--fraction 2",
            "--threshold nan",
            "-k 5 --cover --sample",
            "-k 5 --cover --stratify kind",
            "-k 5 --sample --replace --stratify kind",
            "-k 5 --replace",
            "-k 5 --have owned.txt",
            "-k 5 --equal-strata",
            "-k 5 --shortlist 10",
            "-k 5 --stratify absent",
            "-k 5 --min-tokens 9 --max-tokens 3",
            "-k 5 --min-ess 2",
            "-k 5 --min-ratio 2",
            "-k 5 --workers 0",
            "-k 5 --shard 1/2",
            "-k 5 -o pool.jsonl",
            "-k 5 --weights target.txt",
            "-k 5 --exclude test.txt -o test.txt",
            "-k 5 -o same.txt --scores same.txt",
            "-k 5 --output-pair subset.pair",
            "-k 5 -o shards/",
            "-k 5 --work-dir shards",
            "-k 5 --target-pair target.pair",
            "-k 5 --no-such-option",
        ]
    ),
    *(
        f"! select {SCORED} {mistake}"
        for mistake in [
            "",
            "-k 5 --sample",
            "-k 5 --cover",
            "-k 5 --weights weights.txt",
            "-k 5 --annotate",
            "-k 5 --report report.html",
            "-k 5 -o given.scores",
        ]
    ),
    *(
        f"! select {SHARED} --pool pool.txt {mistake}"
        for mistake in ["", "--threshold 0", "-k 5 --sample --replace", "-k 5 --share 1"]
    ),
    (
        FIT,
        f"! select --model m.model {TEXT} -k 5",
        "! select --model m.model --pool pool.txt -k 5 --ngram-order 3",
        "! select --model m.model --pool pool.txt -k 5 --shard 1/2",
        "! score --model m.model --pool pool.txt --shard 3/2",
        "! score --model m.model --pool pool.txt -o m.model",
        "! explain --model m.model",
    ),
    "! select --pool pool.txt -k 5",
    f"! select {CHEAP} -k 5",
    f"! select {CHEAP} --pool absent.txt -k 5",
    f"! select {CHEAP} --pool empty.txt -k 5",
    f"! select {CHEAP} --pool bad.jsonl -k 5 -o subset.jsonl {EVERYTHING}",
    f"! select {CHEAP} -k 5 --work-dir work < pool.txt",
    f"! select {CHEAP} -k 5 -o out/ < pool.txt",
    f"! select {PLAIN} -k 5 --stratify kind",
    f"! select {PLAIN} -k 5 --annotate",
    f"! select {PAIRS} -k 5",
    f"! select --method cediff {TEXT} -k 5",
    f"! select --method random {TEXT}",
    "! select --method ce-diff --target empty.txt --pool pool.txt -k 5",
    "! select --target - --pool - -k 5 < pool.txt",
    "! select --pool general.txt --use-scores given.scores -k 5",
    "! score --model pool.txt --pool general.txt",
    f"! fit --method tvo {TEXT} -o m.model --arpa lm",
    f"! schedule {PLAIN} --epochs 2 --strategy sample --draw 0.9 -o epochs",
    f"! compare {PLAIN} --tokens 0",
    f"! {ADAPT} -o train.jsonl",
    f"! divergence --source {CORPORA}",
]

NEURAL = [
    (
        f"select --method bert-cosine {TINY} -k 5 {EVERYTHING}",
        f"fit --method bert-cosine {TINY} -o m.model",
    ),
    f"select --method ce-diff {TINY} --rerank bert-classifier --shortlist 10 -k 5 {EVERYTHING}",
]

RAY = [
    f"select {CHEAP} --pool shards --ray local --workers 2 -k 40 {FILTERS} --stratify kind -o out/ {EVERYTHING}",
    f"select {CHEAP} --pool shards --ray local --workers 2 --rerank tvo --work-dir work {EVERYTHING}",
]

ALL = [
    *METHODS,
    *CROSSINGS,
    *READING_AND_WRITING,
    *MODELS,
    *WORK_DIRECTORIES,
    *WORKERS,
    *OTHER_COMMANDS,
    *REFUSALS,
    *NEURAL,
    *RAY,
]
CASES: list[Case] = [(case,) if isinstance(case, str) else case for case in ALL]
