import json
import struct

import catboost
import lightgbm
import numpy as np
import pytest
import torch
import xgboost

import blunt

X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X[:, 0] > 0).astype(int)


@pytest.fixture(scope="module")
def booster():
    return xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(X, Y).get_booster()


def refusal(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=path.name) as caught:
        blunt.load_model(path)
    return str(caught.value)


def test_dumps_are_named_with_the_call_that_saves_the_model(tmp_path, booster):
    path = tmp_path / "model"
    for style in ("text", "json"):
        booster.dump_model(path, dump_format=style)
        assert "dump of XGBoost's trees" in refusal(path)
    dump = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1).fit(X, Y).booster_.dump_model()
    assert "save_model('model.txt')" in refusal(path, json.dumps(dump).encode())
    model = catboost.CatBoostClassifier(2, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(X, Y).save_model(str(path), format="json")
    assert "save_model('model.cbm')" in refusal(path)


@pytest.mark.parametrize("start", [b"", b"binf"])
def test_xgboosts_old_binary_format_is_named(tmp_path, start):
    parameters = struct.pack("<fI128x", 0.5, 2)
    names = b"".join(struct.pack("<Q", len(n)) + n for n in (b"binary:logistic", b"gbtree"))
    assert "old binary format" in refusal(tmp_path / "model", start + parameters + names)


def test_pmml_is_named(tmp_path):
    text = b'<?xml version="1.0"?>\n<PMML xmlns="http://www.dmg.org/PMML-4_4"></PMML>'
    assert "is a PMML model" in refusal(tmp_path / "model", text)


def test_the_old_format_of_torch_opens_with_trust(tmp_path):
    layer = torch.nn.Linear(2, 1)
    torch.save(layer, tmp_path / "model", _use_new_zipfile_serialization=False)
    assert "is a torch file" in refusal(tmp_path / "model")
    assert blunt.load_model(tmp_path / "model", trust=True).weight.equal(layer.weight)


@pytest.mark.parametrize("style", ["ubj", "json"])
def test_an_xgboost_file_that_is_cut_anywhere_is_refused(tmp_path, booster, style):
    content = bytes(booster.save_raw(style))
    path = tmp_path / "model"
    for size in [*range(20, len(content), 37), len(content) - 1]:
        assert "save or copy it again" in refusal(path, content[:size])
    path.write_bytes(content)
    assert blunt.load_model(path).num_boosted_rounds() == 2
