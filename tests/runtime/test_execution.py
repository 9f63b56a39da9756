"""Limits on time, threads and memory, and the scan on a cluster or a device."""

import itertools
import os
import signal
import threading
import tracemalloc

import joblib
import numpy as np
import oracles
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from problems import NORMS, blobs
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import blunt
from blunt._runtime import execution
from blunt._runtime.cluster import Cluster
from blunt.pairwise import scan
from blunt.pairwise.gaps import Gaps
from blunt.solvers.pricing import on_dask, on_threads, on_torch

X, Y = blobs(0, [500, 700], columns=6)
BUDGET, SPLIT = blunt.Budget(0.2), blunt.Monge(split=True)
OPTIMUM = oracles.transport_cost(X, Y, None, radius=0.2)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(scan, "_TILE_SIDE", 96)
    monkeypatch.setattr(on_torch, "_TILE_SIDE", 200)


def messy():
    rows, y = blobs(1, [150, 130, 120], columns=4)
    frame = pd.DataFrame(rows, columns=list("abcd")).assign(
        word=np.where(rows[:, 0] > 0.5, "p", "q")
    )
    frame.loc[::7, "b"] = np.nan
    return frame, y


@pytest.mark.parametrize("tol", [0.3, 0.03, 0.004])
def test_a_loose_tolerance_gives_a_true_bracket(tol):
    moved = blunt.attack(X, Y, BUDGET, adversary=blunt.Monge(split=True, tol=tol))
    reached = oracles.transport_cost(moved.X, moved.y, moved.weight, radius=0)
    assert (
        (1 - tol) * moved.cost <= moved.cost_bound <= OPTIMUM <= reached <= moved.cost * (1 + 1e-9)
    )
    assert moved.converged
    assert len(moved.y) < 2 * len(Y)
    assert np.linalg.norm(moved.X - X[moved.source], axis=1).max() <= 0.2 * (1 + 1e-9)


@pytest.fixture
def ticking(monkeypatch):
    """A clock that gains a second each time that it is read."""
    clock = type("Clock", (), {"now": itertools.count().__next__})
    monkeypatch.setattr(execution, "clock", clock)
    return clock


@pytest.mark.parametrize("split", [True, False])
def test_an_attack_out_of_time_keeps_its_promises(ticking, split):
    widths = []
    started = ticking.now()
    blunt.attack(X, Y, BUDGET, adversary=SPLIT, time_limit=10**6)
    needed = ticking.now() - started
    for limit in (0, needed // 2, *range(needed - 6, needed - 1), 10**6):
        moved = blunt.attack(X, Y, BUDGET, adversary=blunt.Monge(split=split), time_limit=limit)
        reached = oracles.transport_cost(moved.X, moved.y, moved.weight, radius=0)
        assert (
            moved.cost_bound * (1 - 1e-14)
            <= OPTIMUM
            <= reached * (1 + 1e-9)
            <= moved.cost * (1 + 1e-8)
        )
        assert np.linalg.norm(moved.X - X[moved.source], axis=1).max() <= 0.2 * (1 + 1e-9)
        widths.append((moved.converged, 1 - moved.cost_bound / moved.cost))
    assert (widths[0], widths[-1][0]) == ((False, 1), True)
    assert any(not converged and width < 0.2 for converged, width in widths)


@pytest.mark.parametrize("lipschitz", [None, 2])
def test_a_floor_out_of_time_still_has_a_proof(ticking, lipschitz, tmp_path):
    budget, brackets = blunt.Budget(0.6), []
    exact = blunt.floor(X, Y, budget, lipschitz=lipschitz)
    for limit in (0, 4, 8, 12, 16, 10**6):
        best = blunt.floor(X, Y, budget, lipschitz=lipschitz, time_limit=limit)
        best.save(tmp_path / "proof.npz")
        assert blunt.verify(tmp_path / "proof.npz", X, Y).lower == pytest.approx(best.lower)
        assert best.lower <= exact.upper
        assert exact.lower <= best.upper
        assert best.converged == (best.upper - best.lower <= 1e-4)
        brackets.append((best.converged, best.lower > 0))
    assert {(False, False), (False, True), (True, True)} == set(brackets)


def test_the_number_of_threads_is_honoured_and_changes_nothing(monkeypatch, small_tiles):
    seen, offer, results = set(), on_threads.price_tile, []
    monkeypatch.setattr(
        on_threads, "price_tile", lambda *a: (seen.add(threading.get_ident()), offer(*a))
    )
    for n_jobs in (1, 3):
        results.append(blunt.attack(X, Y, BUDGET, n_jobs=n_jobs).X)
        assert min(n_jobs, 2) <= len(seen) <= n_jobs
    np.testing.assert_array_equal(*results)


def peak_of(job):
    job()
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("verb", [blunt.attack, blunt.floor])
def test_the_memory_cap_is_honoured(verb):
    rows, y = blobs(2, [4500, 4500], columns=40)
    budget = blunt.Budget(3)
    _, capped = peak_of(lambda: verb(rows, y, budget, max_memory="75MB", n_jobs=1))
    assert capped < 75e6 < peak_of(lambda: verb(rows, y, budget, n_jobs=1))[1]
    with pytest.raises(ValueError, match=r"need up to \d+ MB"):
        verb(rows, y, budget, max_memory=10**6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_mapped_rows_are_not_copied(tmp_path, dtype, small_tiles):
    rows, y = blobs(3, [800, 800], columns=8000)
    np.save(tmp_path / "rows.npy", rows := rows.astype(dtype))
    mapped, budget = np.load(tmp_path / "rows.npy", mmap_mode="r"), blunt.Budget(61.5)
    best, peak = peak_of(lambda: blunt.floor(mapped, y, budget, n_jobs=1))
    assert peak < rows.size * 4 / 2
    assert best.lower == blunt.floor(rows, y, budget).lower > 0
    np.testing.assert_array_equal(mapped, rows)


@pytest.mark.parametrize("norm", NORMS)
def test_tiles_that_are_skipped_held_nothing(monkeypatch, small_tiles, norm):
    rows, y = blobs(4, [900, 800], columns=2)
    frame = pd.DataFrame(rows).assign(word=np.where(rows[:, 0] > 1, "p", "q"))
    frame.iloc[:3, 1] = np.nan
    calls, offer = [], on_threads.price_tile
    monkeypatch.setattr(on_threads, "price_tile", lambda *a: (calls.append(1), offer(*a)))

    def solved():
        calls.clear()
        budget = blunt.Budget(0.05, norm=norm, movers=[1])
        floors = [blunt.floor(frame, y, budget, lipschitz=K).lower for K in (None, 5)]
        return floors, blunt.attack(rows, y, budget, adversary=SPLIT).cost, len(calls)

    *indexed, fewer = solved()
    monkeypatch.setattr(Gaps, "least_in_tile", lambda *_: 0.0)
    *scanned, every = solved()
    assert indexed == scanned
    assert fewer < 0.9 * every


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.filterwarnings("ignore:What cannot move")
def test_a_device_gives_the_same_values(small_tiles, monkeypatch, norm):
    frame, y = messy()
    cases = [
        (X[:500], Y[:500], blunt.Budget(0.5, norm=norm)),
        (frame, y, blunt.Budget(0.4, norm=norm, frozen="c", movers=[0, 1])),
        (frame.drop(columns="b"), y, blunt.Budget(0.4, norm=norm)),
    ]
    here = [(blunt.attack(*case).cost_bound, blunt.floor(*case).lower) for case in cases]
    monkeypatch.delattr(on_threads, "price_here")
    for case, (bound, lower) in zip(cases, here, strict=True):
        assert blunt.attack(*case, device="cpu").cost_bound == pytest.approx(bound, rel=2e-6)
        assert blunt.floor(*case, device="cpu").lower == pytest.approx(lower, abs=1e-4)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, processes=True, **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def counting(monkeypatch, client, method):
    calls, original = [], getattr(client, method)
    monkeypatch.setattr(client, method, lambda *a, **k: (calls.append(a), original(*a, **k))[1])
    return calls


def test_a_cluster_gives_the_same_values_and_gets_the_rows_once(client, monkeypatch):
    sent, tasks = (counting(monkeypatch, client, method) for method in ("scatter", "submit"))
    there = blunt.attack(X, Y, BUDGET, adversary=SPLIT, client=client)
    here = blunt.attack(X, Y, BUDGET, adversary=SPLIT)
    assert (there.cost, there.cost_bound) == (here.cost, here.cost_bound)
    np.testing.assert_array_equal(there.X, here.X)
    assert len(sent) == 1 < len(tasks)


def test_a_curve_of_a_messy_table_on_a_cluster(client, small_tiles):
    budgets = [blunt.Budget(radius, norm="linf") for radius in (0.2, 0.5)]
    there, here = (
        blunt.floor_curve(*messy(), budgets, tol=1e-3, client=each) for each in (client, None)
    )
    np.testing.assert_allclose(there.lower, here.lower, atol=1e-3)
    assert there.touch_radius == here.touch_radius


@pytest.mark.parametrize("victims", [1, 2])
def test_workers_killed_in_a_scan_lose_nothing(client, monkeypatch, small_tiles, victims):
    client.wait_for_workers(2)
    doomed, merge = list(client.run(os.getpid).values())[:victims], on_dask._merge
    sent = counting(monkeypatch, client, "scatter")

    def killing(lists, *rest):
        while len(lists.threshold) == 500 and doomed:  # the first block of a full scan is back
            os.kill(doomed.pop(), signal.SIGKILL)
        merge(lists, *rest)

    monkeypatch.setattr(on_dask, "_merge", killing)
    there = blunt.attack(X, Y, BUDGET, adversary=SPLIT, client=client)
    assert not doomed
    assert len(sent) >= victims
    assert there.cost == blunt.attack(X, Y, BUDGET, adversary=SPLIT).cost


def test_both_workers_share_a_scan(client, small_tiles):
    client.wait_for_workers(2)
    with get_task_stream(client) as stream:
        blunt.attack(X, Y, BUDGET, adversary=SPLIT, client=client)
    assert len({task["worker"] for task in stream.data if "price" in str(task["key"])}) == 2


@pytest.mark.filterwarnings("ignore:Port 8787 is already in use")
def test_a_cluster_with_no_worker_yet(small_tiles):
    options = {"processes": False, "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=0, **options) as empty,
        Client(empty, set_as_default=False) as client,
    ):
        assert not blunt.floor(X, Y, BUDGET, client=client, time_limit=0.5).converged
        empty.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        assert blunt.floor(X, Y, BUDGET, client=client).lower == blunt.floor(X, Y, BUDGET).lower


@pytest.mark.parametrize(
    ("method", "answer", "words"),
    [
        ("run_on_scheduler", "0.0.1", "scheduler has blunt 0.0.1"),
        ("run", {"tcp://far": ModuleNotFoundError()}, "worker tcp://far has no blunt"),
    ],
)
def test_another_version_on_the_cluster_is_named(
    client, monkeypatch, small_tiles, method, answer, words
):
    monkeypatch.setattr(client, method, lambda *_, **__: answer)
    with pytest.raises(ValueError, match=words):
        blunt.floor(X, Y, BUDGET, client=client)


def same_results(there, here):
    for name, value in vars(here).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(vars(there)[name], value, check_exact=True)
        elif name != "budget":
            np.testing.assert_equal(vars(there)[name], value, err_msg=name)


@pytest.mark.parametrize(
    ("learner", "verb", "options"),
    [
        (LogisticRegression(), blunt.robust_score, {"scoring": "neg_log_loss"}),
        (DecisionTreeClassifier(max_depth=5), blunt.evasion_cost, {}),
        (GaussianNB(), blunt.robust_score, {"queries": 6}),
    ],
)
def test_workers_share_the_rows_of_a_score(client, monkeypatch, learner, verb, options):
    client.wait_for_workers(2)
    rows = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "a", "b"))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, learner).fit(rows, Y)
    budget = blunt.Budget(0.2, norm="linf", free=["kind"])
    tasks = counting(monkeypatch, client, "submit")
    there = verb(model, rows, Y, budget, client=client, **options)
    assert len(tasks) > 4
    same_results(there, verb(model, rows, Y, budget, **options))


def test_a_score_outlasts_the_loss_of_the_model_on_the_cluster(client, monkeypatch):
    model = LogisticRegression().fit(X, Y)
    scatter = client.scatter

    def lose_it_once(*arguments, **options):
        sent = scatter(*arguments, **options)
        client.cancel(sent)
        monkeypatch.undo()
        return sent

    monkeypatch.setattr(client, "scatter", lose_it_once)
    there = blunt.robust_score(model, X, Y, BUDGET, client=client)
    same_results(there, blunt.robust_score(model, X, Y, BUDGET))


def test_a_model_that_cannot_be_sent_is_refused(client):
    model = LogisticRegression().fit(X, Y)
    model.lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be pickled"):
        blunt.robust_score(model, X, Y, BUDGET, client=client)


@pytest.mark.parametrize("verb", ["score", "cost"])
def test_the_scheduler_flag_of_scores(run, client, monkeypatch, verb):
    np.savez("in.npz", X=X, y=Y)
    joblib.dump(LogisticRegression().fit(X, Y), "model.joblib")
    maps = counting(monkeypatch, Cluster, "map")
    command = f"{verb} model.joblib in.npz --trust --budget 0.2 --json"
    there = run(f"{command} --scheduler {client.scheduler.address}").json
    assert maps
    assert there == run(command).json


def test_the_flags(run, client, monkeypatch):
    np.savez("in.npz", X=X, y=Y)
    scans, price = [], on_dask.price_on_cluster
    monkeypatch.setattr(on_dask, "price_on_cluster", lambda *a: (scans.append(1), price(*a)))
    command = "attack in.npz --budget 0.2 --split --json"
    found = run(
        f"{command} --scheduler {client.scheduler.address} --n-jobs 1 --max-memory 1GB"
    ).json
    assert (found["cost"], found["converged"], bool(scans)) == (pytest.approx(OPTIMUM), True, True)
    late = run(f"{command} --time-limit 0").json
    assert (late["converged"], late["distance_before"]) == (False, None)
    for verb in ("attack", "floor"):
        assert "Not converged" in run(f"{verb} in.npz --budget 0.6 --time-limit 0").out
    assert run("curve in.npz --budgets 0.5 --device cpu --json").json["lower"][0] > 0
    assert run("floor in.npz --budget 1 --max-memory lots").refused("'2GB'")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time_limit": -1}, "time_limit"),
        ({"time_limit": 1, "adversary": blunt.Mixup()}, "only Monge"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"client": "an address"}, "Client"),
        ({"device": "abacus"}, "cannot use the device"),
        ({"device": "cuda:99"}, "cannot use the device"),
    ],
)
def test_bad_resources(options, words):
    with pytest.raises(ValueError, match=words):
        blunt.attack(X, Y, BUDGET, **options)


def test_distances_and_bounds_take_the_same_limits(client):
    moved, smooth = blunt.attack(X, Y, BUDGET), blunt.Lipschitz(0.5)
    limits = {"n_jobs": 1, "max_memory": "1GB", "client": client}
    assert blunt.wasserstein(X, Y, **limits) == blunt.wasserstein(X, Y)
    assert blunt.best_bound([moved], smooth, **limits) == (
        best := blunt.best_bound([moved], smooth)
    )
    late = blunt.best_bound([moved], smooth, time_limit=0)
    assert (late.converged, best.converged, late.lower < best.lower) == (False, True, True)
    with pytest.raises(blunt.ConvergenceError, match="time ran out"):
        blunt.wasserstein(X, Y, time_limit=0)
    with pytest.raises(ValueError, match="only a Lipschitz bound"):
        blunt.best_bound([moved], blunt.RKHSBall("rbf"), client=client)
