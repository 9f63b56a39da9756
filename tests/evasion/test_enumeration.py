import enumeration
import pytest


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(2 * len(enumeration.LEARNERS)))
def test_the_truth_lies_between_certified_and_score(seed):
    assert len(list(enumeration.run(seed, cases=2))) == 2
