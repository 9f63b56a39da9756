"""Made-up card payments, a model that flags the frauds among them, and a fraudster's budget."""

from importlib.resources import files
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from blunt._types import Flags

LABEL = "is_fraud"
NOT_FEATURES = ["txn_id", "ts", "card_id", LABEL]

Column = NDArray[Any]

_FRAUD_SHARE = 0.02
_MERCHANTS = 200
_RARE_DOMAINS = 37
_SECONDS = 180 * 24 * 3600  # the period that the payments cover
_BLANK_SHARES = {"device_age": 0.08, "email_age": 0.1, "ip_dist_km": 0.05, "ip_risk": 0.03}
_NEW_CUSTOMER_SHARE = 0.04  # a new customer's `cust_mean` and `cust_std` are missing


class _Simulation:
    """Draws the columns of the payments. They share one generator, so the order of calls matters.

    Each fraud is of one kind: testing a card with small sums, a stolen card, or a takeover.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(seed)
        self.is_fraud = self._chance(_FRAUD_SHARE)
        kind = self._rng.choice(["testing", "stolen", "takeover"], size)
        self._is_testing = self.is_fraud & (kind == "testing")
        self._is_stolen = self.is_fraud & (kind == "stolen")

    def _chance(self, share: Any) -> Flags:
        """For each payment, True with this probability."""
        return np.asarray(self._rng.random(self._size) < share)

    def _by_class(self, *, fraud: Any, honest: Any, telling: float = 1.0) -> Column:
        """`fraud` for a random `telling` share of the frauds, and `honest` for all other rows."""
        return np.asarray(np.where(self.is_fraud & self._chance(telling), fraud, honest))

    def _lognormal(self, median: float, sigma: float) -> Column:
        return self._rng.lognormal(np.log(median), sigma, self._size)

    def _exponential(self, mean: float) -> Column:
        return self._rng.exponential(mean, self._size)

    def _choice(self, values: list[str], weights: Any) -> Column:
        shares = np.divide(weights, np.sum(weights))
        return np.asarray(self._rng.choice(values, self._size, p=shares))

    def identifiers(self) -> dict[str, Any]:
        seconds = np.sort(self._rng.integers(0, _SECONDS, self._size))
        return {
            "txn_id": [f"T{number:08d}" for number in range(self._size)],
            "ts": np.datetime64("2026-01-01", "ms") + seconds.astype("timedelta64[s]"),
            "card_id": 1_000_000 + self._rng.integers(0, self._size // 5 + 1, self._size),
        }

    def amounts(self) -> dict[str, Column]:
        mean = self._lognormal(45, 0.6)
        spread = mean * self._rng.uniform(0.3, 1, self._size)
        greed = self._by_class(fraud=self._lognormal(3, 0.7), honest=1)
        amount = mean * self._lognormal(0.86, 0.6) * greed
        amount = np.where(self._is_testing, self._rng.uniform(1, 15, self._size), amount)
        is_new = self._chance(_NEW_CUSTOMER_SHARE)
        return {
            "amount": amount.round(2).clip(0.5),
            "cust_mean": np.where(is_new, np.nan, mean.round(2)),
            "cust_std": np.where(is_new, np.nan, spread.round(2)),
        }

    def counts(self) -> dict[str, Column]:
        hourly_rate = np.where(self._is_testing, 2.5, self._by_class(fraud=0.7, honest=0.15))
        n_1h = self._rng.poisson(hourly_rate)
        n_24h = n_1h + self._rng.poisson(self._by_class(fraud=2.2, honest=0.9))
        n_7d = n_24h + self._rng.poisson(self._by_class(fraud=4, honest=5))
        return {"n_1h": n_1h, "n_24h": n_24h, "n_7d": n_7d}

    def signals(self) -> dict[str, Column]:
        rng = self._rng
        size = self._size
        night = rng.integers(0, 6, size)
        daytime = rng.normal(14, 4.5, size).astype(np.int64) % 24
        is_young = self._is_stolen & self._chance(0.7)
        account_age = np.where(is_young, self._exponential(25), self._exponential(600))
        device_age = self._by_class(
            fraud=self._exponential(3), honest=self._exponential(150), telling=0.65
        )
        email_age = self._by_class(
            fraud=self._exponential(40), honest=self._exponential(1200), telling=0.45
        )
        risk = self._by_class(
            fraud=rng.beta(4, 3, size), honest=rng.beta(1.3, 6, size), telling=0.55
        )
        distance = self._by_class(
            fraud=self._lognormal(550, 1.2), honest=self._lognormal(16, 1.6), telling=0.5
        )
        session = self._by_class(
            fraud=self._lognormal(25, 0.7), honest=self._lognormal(120, 0.9), telling=0.5
        )
        columns = {
            "hour": self._by_class(fraud=night, honest=daytime, telling=0.3),
            "account_age": account_age.round(),
            "device_age": device_age.round(),
            "email_age": email_age.round(),
            "ip_risk": (100 * risk).round(1),
            "ip_dist_km": distance.round(1),
            "session_s": session.round(),
            "issuer_score": rng.normal(self._by_class(fraud=1.1, honest=0)).round(3),
            "avs_match": self._chance(self._by_class(fraud=0.6, honest=0.92)).astype(np.int64),
        }
        for name, share in _BLANK_SHARES.items():
            is_blank = self._chance(self._by_class(fraud=1.5 * share, honest=share))
            columns[name] = np.where(is_blank, np.nan, columns[name])
        return columns

    def categories(self) -> dict[str, Column]:
        merchants = [f"m{number}" for number in range(_MERCHANTS)]
        rare_domains = [f"d{number}.example" for number in range(_RARE_DOMAINS)]
        domains = ["gmail.com", "outlook.com", "yahoo.com", *rare_domains]
        domain_appeal = self._rng.lognormal(0, 1, len(domains))
        domain_appeal[-5:] *= 30  # throwaway mailboxes
        devices = ["ios", "android", "desktop", "emulator"]
        return {
            "merchant": self._popular(merchants, 1.0, self._rng.lognormal(0, 1.3, _MERCHANTS)),
            "email_domain": self._popular(domains, 1.6, domain_appeal),
            "device": self._by_class(
                fraud=self._choice(devices, [15, 30, 43, 12]),
                honest=self._choice(devices, [38, 32, 29.7, 0.3]),
            ),
            "channel": self._choice(["web", "app", "phone"], [55, 40, 5]),
            "country": self._choice(["US", "GB", "DE", "BR"], [60, 20, 12, 8]),
        }

    def _popular(self, values: list[str], exponent: float, appeal_to_fraud: Column) -> Column:
        """A value for each payment, whose popularity falls with its rank by Zipf's law.

        Among frauds, each value's popularity is multiplied by its `appeal_to_fraud`.
        """
        popularity = np.arange(1.0, len(values) + 1) ** -exponent
        return self._by_class(
            fraud=self._choice(values, popularity * appeal_to_fraud),
            honest=self._choice(values, popularity),
        )


def payments(size: int, seed: int = 0) -> pl.DataFrame:
    """Payments in time order, with five derived columns and the label `is_fraud`."""
    simulation = _Simulation(size, seed)
    columns = (
        simulation.identifiers()
        | simulation.amounts()
        | simulation.counts()
        | simulation.signals()
        | simulation.categories()
    )
    amount = columns["amount"]
    derived = {
        "log_amount": np.log1p(amount),
        "amt_ratio": amount / columns["cust_mean"],
        "amt_z": (amount - columns["cust_mean"]) / columns["cust_std"],
        "burst": columns["n_1h"] / (columns["n_24h"] + 1),
        "share_24h": columns["n_24h"] / (columns["n_7d"] + 1),
    }
    label = {LABEL: simulation.is_fraud.astype(np.int64)}
    return pl.DataFrame(columns | derived | label, nan_to_null=True)


def fit_model(rows: pl.DataFrame) -> Any:
    """A fitted pipeline of encoders and boosted trees, as a team might put in production."""
    by_fraud_rate = TargetEncoder(target_type="binary")
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoders = ColumnTransformer(
        [
            ("target", by_fraud_rate, ["merchant", "email_domain"]),
            ("one_hot", one_hot, ["device", "channel", "country"]),
        ],
        remainder="passthrough",
    )
    trees = HistGradientBoostingClassifier(
        max_iter=80, max_depth=4, l2_regularization=5, early_stopping=False, random_state=0
    )
    X = rows.drop(NOT_FEATURES)
    y = rows[LABEL].to_numpy()
    # Fraud rates from the trees' own rows would leak their labels, so older rows supply them.
    older = len(rows) // 4
    encoders.fit(X[:older], y[:older])
    trees.fit(encoders.transform(X[older:]), y[older:])
    return Pipeline([("encode", encoders), ("trees", trees)])


def budget_file() -> bytes:
    """The contents of the fraudster's budget file."""
    return files("blunt.demos").joinpath("payments.toml").read_bytes()
