"""An estimate is a real attack, whatever a model returns and however it hides its gradients."""

import copy
import types
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from problems import NORMS
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import blunt

DUAL = {"l1": np.inf, "l2": 2, "linf": 1}
ORDER = {"l1": 1, "l2": 2, "linf": np.inf}
RADII = {"l1": 0.5, "l2": 0.1, "linf": 0.03}


class Wrapped(torch.nn.Module):
    def __init__(self, inner, call):
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, x):
        return self.call(self.inner, x)


def linear_problem(norm="linf"):
    """Rows, labels, a budget, a linear network, and its true accuracy under attack."""
    torch.manual_seed(0)
    X, net = torch.rand(50, 24), torch.nn.Linear(24, 1)
    with torch.no_grad():
        net.bias -= net(X).mean()
        margins = net(X)[:, 0].numpy()
    reach = RADII[norm] * np.linalg.norm(net.weight.detach().numpy()[0], DUAL[norm])
    true = np.mean(np.abs(margins) > reach)
    assert 0.2 < true < 0.8
    return X.numpy(), (margins > 0) * 1, blunt.Budget(RADII[norm], norm=norm), net, true


def two(net, x, sharpness=1):
    return sharpness * torch.cat([-net(x), net(x)], 1)


def without_gradients(net, x):
    with torch.no_grad():
        return net(x)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda net, x: net((x * 4096).round() / 4096), "are 0 where it rounds"),
        (lambda net, x: net(x.detach()), "do not reach its input"),
        (without_gradients, "do not reach its input"),
        (lambda net, x: net(torch.from_numpy(x.numpy())), "could not be taken"),
        (lambda net, x: net(2 * x.detach() - x), "weaker attacks than a short search"),
        (lambda net, x: (1e5 * net(x)).tanh(), "are 0 around"),
    ],
)
def test_the_search_goes_on_where_gradients_fail(call, words, norm):
    X, y, budget, net, true = linear_problem(norm)
    result = blunt.robust_score(Wrapped(net, call), X, y, budget, ceiling=False, queries=600)
    assert result.score == pytest.approx(true, abs=0.021)
    assert (result.exact, result.certified) == (False, None)
    assert "so a search followed" in result.reason
    assert words in result.reason


@pytest.mark.parametrize(
    ("call", "output"),
    [
        (lambda net, x: net(x).squeeze(), "logits"),
        (lambda net, x: (net(x), x), "logits"),
        (lambda net, x: [net(x), x], "logits"),
        (lambda net, x: {"hidden": x, "logits": two(net, x)}, "logits"),
        (lambda net, x: types.SimpleNamespace(logits=two(net, x)), "logits"),
        (lambda net, x: net(x.sub_(1).add_(1)), "logits"),
        (lambda net, x: net(x).sigmoid(), "probabilities"),
        (lambda net, x: (1e5 * net(x)).sigmoid()[:, 0], "probabilities"),
        (lambda net, x: two(net, x, 1e5).softmax(1), "probabilities"),
        (lambda net, x: two(net, x).log_softmax(1), "log-probabilities"),
        (lambda net, x: torch.nn.functional.logsigmoid(net(x)), "log-probabilities"),
    ],
)
def test_every_kind_of_output(call, output):
    X, y, budget, net, true = linear_problem()
    module = Wrapped(net, call)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        result = blunt.robust_score(module, X, y, budget, ceiling=False)
    assert (result.score, result.output, result.method) == (true, output, "gradient")
    assert output in str(result)
    assert len(said) == (
        output != "logits" and np.size(call(net, torch.tensor(X)).detach().numpy()) == 50
    )
    function = blunt.robust_score(
        lambda rows: module(torch.tensor(rows)), X, y, budget, output=output, queries=600
    )
    assert function.score == pytest.approx(true, abs=0.021)


def test_probabilities_are_not_squashed_twice():
    X, y, budget, net, _ = linear_problem()
    scores = [
        blunt.robust_score(
            Wrapped(net, call), X, y, budget, scoring="neg_log_loss", output=kind
        ).score
        for call, kind in (
            (lambda net, x: net(x), "logits"),
            (lambda net, x: two(net, x, 0.5).softmax(1), None),
            (lambda net, x: net(x).sigmoid(), "probabilities"),
        )
    ]
    np.testing.assert_allclose(scores, scores[0], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:The model's outputs were taken")
def test_logits_that_only_looked_like_probabilities():
    X, budget = np.array([[0.1], [0.4], [0.9]]), blunt.Budget(0.2)
    result = blunt.robust_score(lambda rows: rows, X, [1, 1, 1], budget, scoring="neg_log_loss")
    assert result.output == "logits"
    assert result.score == pytest.approx(np.log(expit(X - 0.2)).mean())
    with pytest.raises(ValueError, match="not probabilities"):
        blunt.robust_score(lambda rows: rows - 1, X, [1, 1, 1], budget, output="probabilities")
    with pytest.raises(ValueError, match="leave it out"):
        blunt.robust_score(
            LogisticRegression().fit(X, [0, 1, 1]), X, [0, 1, 1], budget, output="logits"
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda net, x: torch.jit.freeze(torch.jit.script(net.eval())),
        lambda net, x: torch.jit.freeze(torch.jit.trace(net.double().eval(), x.double())),
        lambda net, x: torch.export.export(net, (x[:7],)),
        lambda net, x: torch.export.export(
            net, (x,), dynamic_shapes=[{0: torch.export.Dim("n")}]
        ).module(),
        lambda net, x: net.requires_grad_(False),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_frozen_and_exported_modules_in_inference_mode(convert):
    X, y, budget, net, true = linear_problem()
    module = convert(net, torch.tensor(X))
    with torch.inference_mode():
        result = blunt.robust_score(module, torch.tensor(X), y, budget)
    assert (result.score, result.method) == (true, "gradient")


def test_a_module_is_left_as_it_was():
    X, y, budget, net, _ = linear_problem()
    module = Wrapped(torch.nn.Sequential(torch.nn.BatchNorm1d(24), net), None)
    module.register_buffer("calls", torch.zeros(1))
    module.call = lambda inner, x: inner(x + 0 * module.calls.add_(1))
    before = copy.deepcopy(module.state_dict())
    blunt.robust_score(module, X, y, budget)
    assert all(torch.equal(value, before[key]) for key, value in module.state_dict().items())
    assert all(part.training for part in module.modules())


def test_a_hundred_classes_on_forty_rows():
    torch.manual_seed(0)
    X, net = torch.randn(40, 60), torch.nn.Linear(60, 100)
    y, weights = net(X).argmax(1).numpy(), net.weight.detach().numpy()
    scores = net(X).detach().numpy()
    leads = scores[np.arange(40), y, None] - scores
    true = (leads >= 0.1 * np.linalg.norm(weights[y][:, None] - weights, axis=2)).all(axis=1).mean()
    assert len(set(y)) > 30
    assert blunt.robust_score(net, X.numpy(), y, blunt.Budget(0.1)).score == true < 1
    loss = blunt.robust_score(net, X.numpy(), y, blunt.Budget(0), scoring="neg_log_loss")
    assert loss.score == pytest.approx(
        -torch.nn.functional.cross_entropy(net(X), torch.tensor(y)).item(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("norm", "radius", "flips"), [("l1", 2.5, 2), ("l2", 1.5, 2), ("l2", 1, 1)]
)
@pytest.mark.parametrize("kind", ["linear", "module", "function", "steps"])
def test_bits_are_flipped(kind, norm, radius, flips):
    rng = np.random.default_rng(0)
    X, w = (rng.random((40, 30)) < 0.3) * 1, rng.normal(size=30)
    bias = -np.median(X @ w) + 0.01
    y = (X @ w + bias > 0) * 1
    gains = np.sort(np.maximum((2 * y[:, None] - 1) * (2 * X - 1) * w, 0), axis=1)[:, -flips:].sum(
        axis=1
    )
    true = np.mean(np.abs(X @ w + bias) > gains)
    linear, module = LogisticRegression().fit(X, y), torch.nn.Linear(30, 1).double()
    linear.coef_[:], linear.intercept_[:] = w, bias
    module.weight.data, module.bias.data = torch.tensor(w[None]), torch.tensor([bias])
    model = {
        "linear": linear,
        "module": module,
        "function": linear.decision_function,
        "steps": lambda rows: np.floor(linear.decision_function(rows) * 4) + 0.5,
    }[kind]
    result = blunt.robust_score(
        model, X, y, blunt.Budget(radius, norm=norm, integer=True, bounds=(0, 1))
    )
    assert 0 < result.score == true < 1
    assert result.X.dtype == X.dtype
    assert np.abs(result.X - X).sum(axis=1).max() <= flips


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_rows_stay_within_the_budget_in_their_own_type(dtype, norm):
    X = (np.random.default_rng(0).normal(size=(30, 4)) + 20).astype(dtype)

    def model(rows):
        assert set(getattr(rows, "dtypes", [getattr(rows, "dtype", None)])) == {np.dtype(dtype)}
        return np.asarray(rows, dtype=float).sum(axis=1) - 80

    for given in (X, pd.DataFrame(X, columns=list("abcd"))):
        budget = blunt.Budget(0.3, norm=norm)
        result = blunt.robust_score(
            model, given, (model(X) > 0) * 1, budget, scoring="roc_auc", queries=60
        )
        lengths = np.linalg.norm(np.asarray(result.X, dtype=float) - X, ORDER[norm], axis=1)
        assert 0.25 < lengths.min() <= lengths.max() <= 0.3
        assert np.asarray(result.X).dtype == dtype


def test_a_model_that_needs_integers_gets_them():
    X = np.array([[0], [3], [250], [255]], dtype=np.uint8)
    table = np.arange(256.0) - 4.5
    with pytest.warns(UserWarning, match="needs integers"):
        result = blunt.robust_score(
            lambda rows: table[rows], X, [0, 0, 1, 1], blunt.Budget(2.5), queries=40
        )
    assert (result.score, result.X.dtype) == (0.75, np.uint8)


def test_a_random_model_is_warned_of():
    X, y, budget, net, _ = linear_problem()
    noisy = Wrapped(net, lambda net, x: net(torch.nn.functional.dropout(x, 0.2)))
    with pytest.warns(UserWarning, match="changes from call to call"):
        result = blunt.robust_score(noisy, X, y, budget, queries=20)
    assert (result.exact, result.certified) == (False, None)


@pytest.mark.filterwarnings("ignore:The model's outputs were taken")
@pytest.mark.parametrize("classes", [[0, 1], [1]])
def test_labels_alone_are_attacked_in_whole_steps(classes):
    rng = np.random.default_rng(0)
    X, w = rng.integers(20, 235, (60, 100), dtype=np.uint8), rng.normal(size=100)
    margins = (X - 127.5) @ w
    kept = np.isin(margins > 0, classes)
    budget = blunt.Budget(4, norm="linf", integer=True, bounds=(0, 255))
    result = blunt.robust_score(
        lambda rows: (rows - 127.5) @ w > 0, X[kept], margins[kept] > 0, budget
    )
    assert result.score == np.mean(np.abs(margins[kept]) > 4 * np.abs(w).sum())
