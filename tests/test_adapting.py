import csv
import json

import numpy as np
import pandas as pd
import pytest
from samples import FEW, HELD, NEW, OLD, read_objects, snapshot, write_lines, write_objects
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from selector import DataError, Selector, UsageError, adapt
from selector.adaptation.text_classifier import classifier
from selector.integrations import InstanceWeighting, target_folds

PLAIN = {"use_beta": False, "target_weight": 1, "prune": 0, "bootstrap": "none"}
RNG = np.random.default_rng(0)
ORIGIN = np.repeat(["source", "target", "unlabelled"], [200, 40, 100])
SOURCE, TARGET, UNLABELLED = (name == ORIGIN for name in ("source", "target", "unlabelled"))
X = RNG.normal(size=(340, 2))
X[:, 0] += np.sign(X[:, 0])
Y = (X[:, 0] > 0).astype(int)


def fit(y=Y, data=None, estimator=None, **settings):
    return InstanceWeighting(estimator or LogisticRegression(), **PLAIN | settings).fit(X, y, ORIGIN, **data or {})


def shares(model):
    weights = model.examples_["weight"]
    return [weights[mask].sum() / weights.sum() for mask in (SOURCE, TARGET, UNLABELLED)]


def test_the_fitted_model_maximises_the_papers_objective():
    alpha, beta, gamma, lambdas = RNG.random(340), RNG.random(340), RNG.random((340, 2)), (0.5, 0.3, 0.2)
    y = np.where(RNG.random(340) < 0.2, 1 - Y, Y)

    def objective(theta):
        margins = X @ theta[:2] + theta[2]
        logs = -np.logaddexp(0, np.column_stack([margins, -margins]))
        own = logs[np.arange(340), y]
        terms = [
            np.average(own[SOURCE], weights=(alpha * beta)[SOURCE]),
            own[TARGET].mean(),
            np.average(logs[UNLABELLED], weights=gamma[UNLABELLED]),
        ]
        return -np.dot(lambdas, terms) * 340 + theta[:2] @ theta[:2] / 2

    data = {"alpha": alpha, "beta": beta, "gamma": gamma}
    model = fit(y, data, LogisticRegression(tol=1e-9), use_beta=True, lambdas=lambdas).estimator_
    assert [*model.coef_[0], *model.intercept_] == pytest.approx(minimize(objective, np.zeros(3)).x, abs=1e-4)


def test_without_heuristics_it_pools():
    pooled = LogisticRegression().fit(X[~UNLABELLED], Y[~UNLABELLED])
    assert fit().estimator_.coef_ == pytest.approx(pooled.coef_)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"target_weight": 10}, [200, 400, 0]),
        ({"target_weight": "balanced"}, [200, 200, 0]),
        ({"bootstrap": "standard", "bootstrap_share": 0.5, "quotas": False}, [200, 40, 50]),
        ({"bootstrap": "balanced"}, [200, 40, 200]),
    ],
)
def test_each_origin_gets_its_share(settings, expected):
    assert shares(fit(**settings)) == pytest.approx(np.array(expected) / sum(expected))


def test_pruning_drops_contradicted_source_rows_surest_first():
    y = np.append(1 - Y[:30], Y[30:])
    assert np.flatnonzero(fit(y, prune="all").examples_["alpha"] == 0).tolist() == list(range(30))
    sureness = abs(LogisticRegression(class_weight="balanced").fit(X[TARGET], Y[TARGET]).decision_function(X[:30]))
    assert set(np.flatnonzero(fit(y, prune=5).examples_["weight"][SOURCE] == 0)) == set(np.argsort(-sureness)[:5])


def test_pruning_never_wipes_out_a_class():
    assert fit(np.where(SOURCE, 1 - Y, Y), prune="all").examples_["alpha"].all()
    assert fit(np.append([2] * 30, Y[30:]), prune="all").examples_["alpha"].all()


def test_quotas_lie_between_labelled_and_predicted_shares_and_hidden_labels_are_never_read():
    y, model = (X[:, 1] > 0.8).astype(int), LogisticRegression(C=0.001)  # so weak that it predicts only 0
    first, second = (
        fit(np.where(UNLABELLED, hidden, y), None, model, bootstrap="standard", rounds=1).examples_
        for hidden in (-1, 7)
    )
    assert all((first[name] == second[name]).all() for name in first)
    labelled = (y[TARGET].sum() + 10 * y[SOURCE].mean()) / 50
    assert first["label"][UNLABELLED & (first["gamma"] > 0)].mean() == pytest.approx(labelled / 2, abs=0.01)


def test_cross_validation_takes_a_heuristic_only_where_it_helps():
    model = InstanceWeighting(LogisticRegression())
    assert model.fit(X, np.where(TARGET & (np.arange(340) % 3 == 0), 1 - Y, Y), ORIGIN).chosen_["bootstrap"] == "none"
    assert model.fit(X, np.where(SOURCE, 1 - Y, Y), ORIGIN).score(X, Y) > 0.95 > 0.05 > model.trials_[0]["accuracy"]


@pytest.mark.parametrize("estimator", [LinearSVC(), make_pipeline(StandardScaler(), LogisticRegression())])
def test_any_classifier_with_weights_will_do(estimator):
    names = np.array(["no", "yes"], object)[Y]
    model = fit(np.where(UNLABELLED, None, names), None, estimator, bootstrap="balanced", prune="all")
    assert (model.examples_["label"] == names).mean() > 0.97 and model.score(X, names) > 0.97


def test_it_passes_scikit_learns_checks():
    results = check_estimator(InstanceWeighting(LogisticRegression()), on_fail=None)
    assert not [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"]


def test_folds_test_each_labelled_target_row_once_and_nothing_else():
    folds = target_folds(ORIGIN, 4)
    assert sorted(np.concatenate([test for _, test in folds])) == np.flatnonzero(TARGET).tolist()
    assert all(sorted([*train, *test]) == list(range(340)) for train, test in folds)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "takes no sample_weight"),
        ({"data": {"beta": np.ones(200)}}, "beta has 200 rows but y has 340"),
        ({"data": {"beta": -np.ones(340)}}, "not negative"),
        ({"quotas": "no"}, "True or False"),
        ({"prune": 0.5}, "--prune must be"),
        ({"target_weight": "heavy"}, "--target-weight must be"),
        ({"lambdas": (0, 0, 1)}, "no example has any weight"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        fit(**arguments)


@pytest.fixture
def labelled(folder):
    for name, objects in {"old": OLD, "few": FEW, "new": NEW, "held": HELD}.items():
        write_objects(f"{name}.jsonl", [each | {"id": f"{name}{n}"} for n, each in enumerate(objects)])


def test_bootstrapping_learns_the_targets_own_cues(cli, labelled):
    summary = json.loads(cli("adapt --source old.jsonl --target new.jsonl --test held.jsonl -o t.jsonl --json").out)
    accuracy = {each["training"]: each["accuracy"] for each in summary["test"]}
    assert accuracy["balanced bootstrap"] > accuracy["source only"] + 0.1
    rows = read_objects("t.jsonl")
    assert [row["id"] for row in rows] == [f"old{n}" for n in range(300)] + [f"new{n}" for n in range(300)]
    assert [{"text": row["text"], "label": row["label"]} for row in rows[:300]] == OLD
    old, new = ([each["text"] for each in part] for part in (OLD, NEW))
    assert [row["beta"] for row in rows[:300]] == pytest.approx(Selector().fit(new, old).weights(old), rel=1e-5)
    assert np.mean([row["weight"] for row in rows if row["weight"]]) == pytest.approx(1)


def test_a_spreadsheet_gives_what_json_gives(cli, labelled):
    with open("few.csv", "w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows([["Label ", "Body"], *([r["label"] * 1.0, r["text"]] for r in FEW)])
    command = "adapt --source old.jsonl --prune all --target-weight 5 --use-beta no --target-labelled"
    cli(command, "few.jsonl", "-o", "a.parquet")
    cli(command, "few.csv", "--target-field", "body", "-o", "b.csv")
    columns = ["text", "label", "origin", "alpha", "beta", "weight"]
    pd.testing.assert_frame_equal(pd.read_parquet("a.parquet")[columns], pd.read_csv("b.csv")[columns])
    rows = adapt(pd.DataFrame(OLD), FEW, prune="all", target_weight=5, use_beta=False).rows
    pd.testing.assert_frame_equal(pd.DataFrame(rows)[columns], pd.read_csv("b.csv")[columns])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"text": "a"}, "bad.jsonl, line 1: there is no field 'label' (it has: text); name one with --label-field"),
        ({"text": "a", "label": None}, "must hold one label"),
        ({"text": "a", "label": "positive"}, "the source has the labels ['0', '1'] but the target ['positive']"),
        ({"text": "a", "label": 1, "weight": 2}, "already have a field 'weight'"),
    ],
)
def test_bad_labelled_data_is_named_and_nothing_is_written(cli, labelled, bad, message):
    write_objects("bad.jsonl", [bad])
    before = snapshot()
    assert message in cli("adapt --source old.jsonl --target-labelled bad.jsonl -o t.jsonl", status=1).err
    assert snapshot() == before


def test_skipped_records_leave_the_rest_aligned(cli, labelled):
    write_lines("bad.jsonl", ["{", json.dumps(FEW[0]), '{"text": "no label"}', json.dumps(FEW[1])])
    outcome = cli("adapt --source old.jsonl --target-labelled bad.jsonl --on-error skip -o t.jsonl")
    assert "left out 2 bad records" in outcome.err
    assert [{"text": row["text"], "label": row["label"]} for row in read_objects("t.jsonl")[300:]] == FEW[:2]


def test_the_text_and_label_written_are_those_used_and_no_field_is_lost():
    source = [{"d": each, "text": "title", "label": "keep"} for each in OLD]
    target = [{"body": each["text"], "text": "title"} for each in NEW]
    rows = adapt(source, target=target, field="d.text", label_field="d.label", target_field="body").rows
    assert [row["text"] for row in rows] == [each["text"] for each in OLD + NEW]
    assert [(row["label"], row["original_label"]) for row in rows[:300]] == [(each["label"], "keep") for each in OLD]
    assert {row["original_text"] for row in rows} == {"title"}


def test_records_without_tokens_weigh_nothing_and_get_no_pseudo_label():
    rows = adapt([{"text": " ", "label": 1}, *OLD], target=[{"text": None}, *NEW]).rows
    assert [(row["label"], row["weight"]) for row in (rows[0], rows[301])] == [(1, 0), (None, 0)]
    assert [row["text"] for row in rows[302:]] == [each["text"] for each in NEW]


@pytest.mark.parametrize("heavy", [1, 100])
def test_the_classifier_for_many_classes_finds_scikit_learn_s_optimum(heavy):
    rng = np.random.default_rng(0)
    labels = rng.choice(12, 900, p=np.arange(1, 13) / 78)
    counts = rng.poisson(rng.gamma(0.1, 0.5, (12, 300))[labels] + 0.05)
    features, weights = normalize(csr_matrix(counts, dtype=float)), np.where(np.arange(600) < 10, heavy, 1.0)
    weights[-50:] = 0
    own, reference = (
        model.fit(features[:600], labels[:600], sample_weight=weights / weights.mean()).predict_proba(features[600:])
        for model in (classifier(12, 0), LogisticRegression(C=10, tol=1e-8, max_iter=2000))
    )
    assert np.abs(own - reference).sum(axis=1).mean() < 0.04
    assert (own.argmax(axis=1) == reference.argmax(axis=1)).mean() > 0.98


def test_test_records_that_were_trained_on_do_not_count():
    def table(test):
        return adapt(OLD, FEW, test=test, **PLAIN).summary["test"]

    assert table(HELD + FEW + OLD[:50]) == table(HELD)
    with pytest.raises(DataError, match="every text of the test set"):
        table(FEW)
