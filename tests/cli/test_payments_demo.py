from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import blunt


def test_the_payments_demo_writes_a_problem_that_fits_together(run):
    assert run("demo --payments new/payments").status == 0
    rows = pl.read_parquet("new/payments/test.parquet")
    model = blunt.load_model("new/payments/model.skops")
    scores = model.predict_proba(rows.drop("txn_id", "ts", "card_id", "is_fraud"))[:, 1]
    assert roc_auc_score(rows["is_fraud"], scores) > 0.95
    assert ((rows["n_1h"] <= rows["n_24h"]) & (rows["n_24h"] <= rows["n_7d"])).all()
    np.testing.assert_allclose(rows["amt_ratio"], rows["amount"] / rows["cust_mean"])
    budget = blunt.Budget.from_toml("new/payments/budget.toml")
    assert list(budget.rules) == ["n_1h <= n_24h", "n_24h <= n_7d"]

    Path("new/payments/budget.toml").write_text("edited")
    assert run("demo --payments new/payments").refused("exists")
    assert Path("new/payments/budget.toml").read_text() == "edited"
    assert run("demo --payments other --report").refused("leave out --report")
