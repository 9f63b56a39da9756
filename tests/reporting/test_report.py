import base64
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pages import cells, soup_of
from problems import blobs, digits
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression, RidgeClassifier

import blunt
from blunt.budgets.fitting import fit_budget
from blunt.reporting.columns import abilities
from blunt.reporting.intervals import share_interval
from blunt.reporting.pairs import close_pairs
from blunt.reporting.study import Study

HOSTILE = ['<img src="http://127.0.0.1:9/x" onerror=alert(1)>', "$\\frac{a$ 列", "_</svg>{{7*7}}"]
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
LABELS = ["<script>x</script>", "_$b$", "c & d"]


@pytest.fixture(scope="module")
def hostile():
    X, y = blobs(0, [40, 50, 30], apart=2.5)
    frame = pd.DataFrame(X, columns=HOSTILE).assign(word=np.where(X[:, 0] > 1, "<b>", "plain"))
    frame.iloc[::9, 1] = np.nan
    return blunt.report(frame, np.array(LABELS)[y], compare=True, title="<i>mine</i>")


def test_the_figures_of_a_table_are_true():
    X, y = blobs(1, [70, 90], apart=2.5)
    X *= [1, 50, 0.01]
    page = blunt.report(X, y)
    scaled = X / np.ptp(X, axis=0)
    meeting = np.abs(scaled[y == 0][:, None] - scaled[y == 1]).max(axis=2) / 2

    def ceiling(meets):
        return 1 - (maximum_bipartite_matching(csr_array(meets)) >= 0).sum() / len(y)

    np.testing.assert_allclose(page.ceiling, [ceiling(meeting <= r) for r in page.radii], atol=1e-4)
    assert page.ceiling[0] == 1 > page.ceiling[-1] + 0.25
    radius = page.floor.budget.radius
    shift, most = re.search(
        r"shift by ([\d.]+)% of its range.*more than ([\d.]+)%", page.verdict
    ).groups()
    assert float(shift) == pytest.approx(100 * radius)
    assert 0 <= float(most) - 100 * ceiling(meeting <= radius) < 0.11

    soup = soup_of(page.html)
    closest, meeting_at_first = ([], []), meeting.copy()
    for _ in range(8):
        i, j = np.unravel_index(meeting.argmin(), meeting.shape)
        closest[0].append(i), closest[1].append(j)
        meeting[i] = meeting[:, j] = np.inf
    expected = [[f"{np.flatnonzero(y == k)[i]} ({k})" for i in closest[k]] for k in (0, 1)]
    assert [row[0] for row in cells(soup, "pairs")] == list(map(" ".join, np.transpose(expected)))
    assert cells(soup, "attacker")[1][1] == f"shift it by ±{radius * np.ptp(X[:, 1]):.3g}"
    assert page.score_ceiling == pytest.approx(ceiling(meeting_at_first <= radius), abs=1e-4)
    assert page.model_score < page.hardened_score


def test_the_advice_ranks_columns_by_what_freezing_gains_the_model():
    X, y = blobs(8, [90, 90], apart=3)
    frame, budget = pd.DataFrame(X, columns=list("abc")), blunt.Budget(0.4, norm="linf")
    model = LogisticRegression().fit(frame, y)
    base, *rows = cells(soup_of(blunt.report(frame, y, budget, model=model).html), "columns")

    def kept(frozen):
        moves = 0.4 * np.abs(model.coef_[0])[frame.columns != frozen].sum()
        return np.mean((2 * y - 1) * model.decision_function(frame) > moves)

    assert base[1] == f"{kept(None):.1%}"
    assert [row[1] for row in rows] == [f"{kept(row[0]):.1%}" for row in rows]
    assert kept(rows[0][0]) == max(map(kept, "abc")) > kept(None)


def test_a_rare_class_is_judged_by_recall_on_all_its_rows():
    X, y = blobs(9, [1500, 60], apart=4)
    model = LogisticRegression().fit(X, y)
    page = blunt.report(X, y, blunt.Budget(0.3, norm="linf", movers=[1]), model=model)
    scores = model.decision_function(X)
    worst = scores[y == 1] - 0.3 * np.abs(model.coef_).sum()
    assert page.scoring == "recall"
    assert page.model_score == pytest.approx(np.mean(worst > np.sort(scores[y == 0])[-16]))
    assert page.model_score <= page.score_ceiling
    assert "recall of 1 at 1% false positives" in page.verdict
    assert "sample" not in page.verdict
    assert soup_of(page.html).select("#figure-roc")


def test_flags_are_counted_and_an_id_is_set_aside():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    flags = pd.DataFrame((rng.random((200, 8)) < 0.2 + 0.6 * y[:, None]) * 1).add_prefix("has")
    page = blunt.report(flags.assign(key=[f"k{k}" for k in range(200)]), y)
    assert (page.floor.budget.norm, list(page.floor.budget.ignore)) == ("l0", ["key"])
    assert "'key' looks like an id" in soup_of(page.html).text
    assert "A certified boosted model" in page.verdict


def test_a_saved_model_gets_the_score_of_blunt_score(run):
    X, y = blobs(11, [80, 80], apart=3)
    pd.DataFrame(X, columns=list("pqr")).assign(kind=y).to_csv("in.csv", index=False)
    data = "in.csv --label kind --norm linf --budget 0.3 --json"
    assert run(f"train {data} --learner certified -o m.txt").status == 0
    page = run(f"report {data} --model m.txt").json
    assert page["model_score"] == pytest.approx(run(f"score m.txt {data}").json["score"])
    assert page["verdict"].startswith("Your model")
    assert run(f"report {data} --trust").refused("--model")
    assert run(f"report {data} --baseline m.txt").refused("--model")


def test_the_papers_bound_is_that_of_the_best_attack():
    X, y = blobs(2, [40, 40], apart=3)
    page = blunt.report(X, y, blunt.Budget(0.5))
    smooth, place = page._findings.model_free.smooth, page.radii.tolist().index(0.5)
    paper = blunt.best_bound(
        [blunt.attack(X, y, blunt.Budget(0.5))], blunt.Lipschitz(smooth.lipschitz)
    )
    assert 0 < paper.lower - 1e-3 <= smooth.paper[place]
    assert (smooth.paper <= smooth.floor + 1e-4).all()


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
def test_a_given_model_is_measured(learner):
    X, y = blobs(3, [50, 60], apart=3)
    model = learner.fit(X, y)
    page = blunt.report(X, y, blunt.Budget(0.4), model=model, balanced=True)
    scores = [
        blunt.robust_score(model, X, y, blunt.Budget(r), scoring="balanced_accuracy").score
        for r in page.radii
    ]
    np.testing.assert_allclose(page.model_accuracy, scores)
    assert (page.model_accuracy <= page.ceiling + 1e-9).all()
    assert "Your model" in page.verdict
    assert "weighted equally" in page.verdict


def test_flat_images_are_drawn_as_images_and_embeddings_are_not():
    X, y = digits(40, 40)
    images = blunt.report(X, y)
    embedded = blunt.report(np.random.default_rng(0).normal(size=X.shape) + y[:, None] / 4, y)
    assert images.floor.budget.norm == embedded.floor.budget.norm == "l2"
    assert soup_of(images.html).select("#figure-images image")
    assert not soup_of(embedded.html).select("#figure-images")


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"x": [0.0, 1, 2, 3], "tell": list("aabb")}, "no two classes meet"),
        ({"word": list("abab")}, "more than 50%"),
        ({"x": [1.0] * 4}, "more than 50%"),
    ],
)
@pytest.mark.filterwarnings("ignore:What cannot move")
def test_tables_on_which_no_radius_matters(columns, words):
    page = blunt.report(pd.DataFrame(columns), [0, 0, 1, 1])
    assert words in soup_of(page.html).text


def test_the_classes_share_out_the_whole_floor(hostile):
    assert hostile._findings.ceilings.lost.sum() / 2 == pytest.approx(120 * hostile.floor.lower)


def test_users_text_stays_text(hostile):
    soup = soup_of(hostile.html)
    assert not soup.select("script, img, i, b")
    drawn = [text.get_text() for text in soup.select("svg text")]
    assert {LABELS[1], LABELS[2]} <= set(drawn)
    assert set(HOSTILE) <= {row[0] for row in cells(soup, "attacker")}
    assert soup.h1.text == "How fragile is <i>mine</i>?"
    assert len(cells(soup, "training")) == 3
    assert soup_of(hostile._repr_html_()).iframe["srcdoc"] == hostile.html


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_in_a_browser(hostile, tmp_path, width):
    from playwright.sync_api import sync_playwright

    hostile.save(path := tmp_path / "page.html")
    requests, complaints = [], []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.goto(path.as_uri())
        boxes = [figure.bounding_box() for figure in page.locator("figure svg").all()]
        overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
        with page.expect_download() as download:
            page.click("text=Save the proof")
        download.value.save_as(tmp_path / "proof.npz")
        browser.close()
    assert len(boxes) == 6
    assert all(box["width"] > 300 and box["height"] > 100 for box in boxes)
    assert ([url for url in requests if not url.startswith("data:")], complaints) == (
        [path.as_uri()],
        [],
    )
    assert overflow <= 0
    assert "pairs" in np.load(tmp_path / "proof.npz")


@pytest.mark.skipif(not FIREFOX, reason="there is no firefox on PATH")
@pytest.mark.filterwarnings("ignore:'telnetlib' is deprecated")
def test_firefox_saves_the_proof(hostile, tmp_path):
    from marionette_driver import By, Wait
    from marionette_driver.marionette import Marionette

    hostile.save(path := tmp_path / "page.html")
    saving = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    browser = Marionette(bin=FIREFOX, headless=True, prefs=saving, gecko_log=str(tmp_path / "log"))
    try:
        browser.start_session()
        browser.navigate(path.as_uri())
        link = browser.find_element(By.LINK_TEXT, "Save the proof")
        expected, proof = (
            base64.b64decode(link.get_attribute("href").split(",")[1]),
            tmp_path / "proof.npz",
        )
        link.click()
        Wait(browser, 30).until(lambda _: proof.exists() and proof.read_bytes() == expected)
    finally:
        browser.cleanup()
    assert "pairs" in np.load(proof)


def test_the_page_reproduces_itself_and_its_proof_holds(run):
    X, y = blobs(4, [30, 30, 30], apart=2)
    X[np.flatnonzero(y == 2)[3]] = X[np.flatnonzero(y == 1)[5]]
    pd.DataFrame(X, columns=list("pqr")).assign(kind=y).to_csv("in.csv", index=False)
    found = run(
        "report in.csv --label kind --classes 1,2 --increase-only p -o page.html --json"
    ).json
    first = Path("page.html").read_text("utf-8")
    soup = soup_of(first)
    twins = [f"{np.flatnonzero(y == k)[i]} ({k})" for k, i in ((1, 5), (2, 3))]
    assert cells(soup, "pairs")[0] == [" ".join(twins), "0%", "none"]
    Path("proof.npz").write_bytes(
        base64.b64decode(soup.find("a", download=True)["href"].split(",")[1])
    )
    again, check = (
        " ".join(shlex.split(soup.find(id=name).text)[1:]) for name in ("again", "check")
    )
    assert run(f"{check} --json").json["lower"] == pytest.approx(found["floor"]["lower"])
    Path("page.html").unlink()
    assert run(again).status == 0
    assert Path("page.html").read_text("utf-8") == first
    assert run("report in.csv --label kind -o page.pdf").refused(".html")


@pytest.mark.parametrize(
    ("stuck_in", "at"),
    [("blunt.reporting.report.find", "working"), ("shutil.copymode", "writing")],
)
def test_ctrl_c_stops_a_run_and_leaves_no_partial_file(tmp_path, stuck_in, at):
    X, y = blobs(5, [10, 10])
    np.savez(tmp_path / "in.npz", X=X, y=y)
    (tmp_path / "report.html").write_text("the old page")
    # The sum is one call that Python cannot interrupt, like a solver's.
    wait = "sum(range(10**13))" if at == "working" else "__import__('time').sleep(600)"
    program = (
        "import signal, unittest.mock, blunt.cli; signal.signal(2, signal.default_int_handler); "
        f"unittest.mock.patch({stuck_in!r}, lambda *_: (print(flush=True), {wait})).start(); "
        "blunt.cli.main()"
    )
    words = [sys.executable, "-c", program, "report", "in.npz"]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) in (130, -signal.SIGINT)
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "report.html"]
    assert (tmp_path / "report.html").read_text() == "the old page"


@pytest.mark.filterwarnings("ignore:What cannot move")
def test_results_plot_and_show_themselves(hostile):
    X, y = blobs(6, [30, 30])
    budgets = [blunt.Budget(radius) for radius in (0.4, 0.2)]
    curve = blunt.floor_curve(X, y, budgets)
    results = [blunt.attack(X, y, budgets[0]), curve, curve.floors[0], hostile]
    for result in [*results, blunt.compare(LogisticRegression(), X, y, budgets, cv=2)]:
        ax = Figure().add_subplot()
        assert result.plot(ax) is ax
        assert ax.has_data()
        assert all([ax.get_title(), ax.get_xlabel(), ax.get_ylabel()])
        assert result._repr_html_().startswith(("<table", "<iframe"))
    np.testing.assert_array_equal(
        curve.plot().lines[0].get_xydata().T, [[0.2, 0.4], curve.lower[::-1]]
    )
    named = blunt.floor(pd.DataFrame(X, columns=HOSTILE), y, blunt.Budget(1, frozen=HOSTILE[0]))
    assert not soup_of(named._repr_html_()).img


def test_a_free_column_is_in_the_verdict_and_not_in_the_clean_score():
    X, y = pd.DataFrame({"tell": [0, 1] * 20, "x": np.arange(40.0) // 2}), [0, 1] * 20
    budget = blunt.Budget(1, norm="linf", free="tell", movers=[1])
    page = blunt.report(X, y, budget, model=LogisticRegression().fit(X, y))
    assert "and column 'tell' can become anything, no model" in page.verdict
    assert "gets 100.0% of 40 rows right with no attack, and 50.0% under this one" in page.verdict


def test_a_sample_is_called_one_and_the_clean_score_has_all_rows():
    X, y = blobs(7, [600, 500], apart=4)
    model = LogisticRegression().fit(X, y)
    page = blunt.report(X, y, blunt.Budget(0.2, movers=[1]), model=model)
    assert f"gets {model.score(X, y):.1%} of 1,100 rows right with no attack" in page.verdict
    assert "on a sample of 1,100" not in page.verdict
    sampled = blunt.report(X, y, blunt.Budget(0.2), model=model)
    missed = np.sum(model.predict(X) != y)
    assert f"on a sample of {500 + missed} rows (95% interval" in sampled.verdict
    assert sampled.model_accuracy[0] == pytest.approx(model.score(X, y))
    assert "Classes that move: 1." in soup_of(page.html).text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_closest_pairs_are_those_of_a_greedy_matching(seed):
    rng = np.random.default_rng(seed)
    y, words = rng.integers(2 + seed % 2, size=150), rng.integers(1 + 9 * (seed % 3), size=150)
    X = rng.normal(size=(150, 2)) * np.where(rng.random((150, 1)) < 0.3, 1e-3, 1) + (
        y[:, None] > 0
    ) * (seed % 4)
    radii = np.abs(X[:, None] - X).max(axis=2) / 2
    radii[(y[:, None] >= y) | (words[:, None] != words)] = np.inf
    expected = []
    for _ in range(8):
        expected.append(pair := np.unravel_index(radii.argmin(), radii.shape))
        radii[list(pair)] = radii[:, list(pair)] = np.inf
    frame, budget = pd.DataFrame(X).assign(word=pd.Categorical(words)), blunt.Budget(1, norm="linf")
    study = Study(fit_budget(budget, frame, y), False, np.arange(150))
    assert [pair.rows for pair in close_pairs(study, study.problem("log").conflicts)] == expected


@pytest.mark.filterwarnings("ignore:What cannot move")
def test_the_verdict_names_the_limits_that_make_it_true():
    X, y = pd.DataFrame({"a": [0.0, 1] * 9, "b": 0.0, "word": "w"}), [0, 1] * 9
    verdict = blunt.report(X, y, blunt.Budget(2, frozen="a")).verdict
    assert "in l2 distance over its numeric columns (frozen: 'a'), no two classes meet" in verdict


def test_a_model_whose_false_positives_soar_does_not_hold():
    X, y = blobs(12, [100, 100], apart=2)
    model, budget = LogisticRegression().fit(X, y), blunt.Budget(3, movers=[0])
    first = blunt.report(X, y, budget, model=model, max_fpr=0.05, pos_label=1).verdict.split(". ")[
        0
    ]
    assert "fragile" in first
    scores = model.decision_function(X[y == 0])
    flagged = scores + 3 * np.linalg.norm(model.coef_) > np.sort(scores)[-6]
    assert f"false positives at {flagged.mean():.1%}" in first


def test_a_budget_without_a_floor_gets_a_page_without_a_ceiling():
    X, y = blobs(13, [30, 30], apart=3)
    frame = pd.DataFrame({"low": X[:, 0], "high": X[:, 0] + np.abs(X[:, 1])})
    budget = blunt.Budget(0.3, norm="linf", rules=["low <= high"])
    model = LogisticRegression().fit(frame, y)
    page = blunt.report(frame, y, budget, model=model)
    assert page.floor is page.score_ceiling is page.ceiling is page.loss_floor is None
    assert page.model_score == pytest.approx(blunt.robust_score(model, frame, y, budget).score)
    soup = soup_of(page.html)
    assert "There is no ceiling: a floor under rules needs a single class that moves" in soup.text
    assert not soup.select("#check, #pairs")
    assert page.plot(Figure().add_subplot()).has_data()


def test_costs_segments_and_a_baseline_agree_with_their_closed_forms():
    X, y = blobs(14, [100, 100], apart=3)
    model = LogisticRegression().fit(X, y)
    baseline = LogisticRegression().fit(X * [1, 0, 0], y)
    by = np.where(X[:, 2] > 0, "<north>", "south")
    budget = blunt.Budget(0.5, norm="linf")
    soup = soup_of(blunt.report(X, y, budget, model=model, baseline=baseline, by=by).html)

    def costs(linear):
        return (2 * y - 1) * linear.decision_function(X) / np.abs(linear.coef_).sum()

    own = costs(model)
    median = np.quantile(own[own > 0], 0.5, method="lower")
    assert float(soup.select_one("#cost strong").text) == pytest.approx(median, rel=0.015)
    segments = {name: (rows, evade) for name, rows, evade, *_ in cells(soup, "segments")}
    for name in ("<north>", "south"):
        at_stake = own[(own > 0) & (by == name)]
        assert segments[name] == (str(len(at_stake)), f"{np.mean(at_stake <= 0.5):.1%}")
    other = costs(baseline)
    only_other_loses = np.sum((other <= 0.5) & (own > 0.5))
    expected = [f"{np.mean(other > 0):.1%}", f"{np.mean(other > 0.5):.1%}", str(only_other_loses)]
    assert cells(soup, "baseline")[1][1:] == expected
    with pytest.raises(ValueError, match="one value for each of the 200 rows"):
        blunt.report(X, y, by="north")


def test_a_ceiling_that_rules_nothing_out_takes_one_line():
    X, y = blobs(15, [60, 60], apart=30)
    X[np.flatnonzero(y == 0)[0]] = X[np.flatnonzero(y == 1)[0]]
    soup = soup_of(blunt.report(X, y, blunt.Budget(0.1, norm="linf")).html)
    assert "the ceiling for any model (99.17%) rules almost nothing out" in soup.text
    assert "No model" not in soup.find(id="figure-three").text
    assert not soup.select("#ceiling")


def test_the_attackers_table_keeps_to_bounds_and_constant_columns():
    frame = pd.DataFrame({"flag": [0, 1] * 2, "same": 3, "count": [0, 50] * 2, "loose": [0, 1] * 2})
    budget = blunt.Budget(
        10,
        norm="cost",
        price={"flag": (0.5, None), "same": 1, "count": (1, 2), "loose": (0.5, None)},
        bounds={"flag": (0, 1), "same": (3, 3), "count": (0, None)},
    )
    fitted = fit_budget(budget, frame, [0, 1] * 2, for_model=True)
    table = abilities(Study(fitted, False, np.arange(4)), fitted)
    assert {row.column: (row.words, row.values) for row in table} == {
        "flag": ("lower it as far as 0", "0 to 1"),
        "same": ("nothing", "always 3"),
        "count": ("lower it by 10, but not past 0, or raise it by 5", "0 to 50"),
        "loose": ("lower it by 20 (no bound keeps it among its values)", "0 to 1"),
    }


@pytest.mark.parametrize("skew", [0, 1, 2])
@pytest.mark.parametrize("tilt", [-1, 0, 1])
def test_intervals_cover_the_truth_when_weights_are_amounts(skew, tilt):
    """`tilt` ties a row's outcome to its weight."""
    rng = np.random.default_rng(0)
    sizes = rng.normal(size=(1000, 200))
    weight = np.exp(skew * sizes)
    is_right = tilt * sizes + rng.normal(size=sizes.shape) > -0.8
    truth = np.average(is_right, weights=weight)
    low, high = np.transpose(list(map(share_interval, is_right, weight)))
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_an_interval_for_equal_weights_is_clopper_and_pearsons():
    for right in (0, 7, 20):
        interval = share_interval(np.arange(20) < right, np.full(20, 3.0))
        assert interval == pytest.approx(binomtest(right, 20).proportion_ci())
