import json

import numpy as np
import pytest
from conftest import TEST, run

from ulimi.common.errors import UsageError
from ulimi.decision.candidates import Candidates, Posterior
from ulimi.decision.regions import region_weights

LABELS = ["de", "hi", "ur", "zu"]


def test_a_countrys_languages_gain_by_their_speakers_and_a_visitors_keeps_its_place():
    german, hindi, urdu, zulu = region_weights("pk", LABELS)
    assert urdu == 9 > hindi >= german == zulu == 1
    np.testing.assert_array_equal(region_weights("UK", LABELS), region_weights("GB", LABELS))


def test_the_region_divides_what_the_prior_leaves():
    shares = np.exp(Candidates.choose(LABELS, "de,ur,zu", "zu=0.5", False, "PK").log_priors)
    np.testing.assert_allclose(shares, [0.05, 0.45, 0.5])


@pytest.mark.parametrize("region", ["South Africa", "QQ", "", "é1"])
def test_a_region_that_is_no_country_code_is_refused(region):
    with pytest.raises(UsageError, match="such as ZA"):
        region_weights(region, LABELS)


def test_the_command_and_python_give_the_same_answer_under_a_region(model, model_file):
    clip = TEST / "fr/m3/0.opus"
    printed = json.loads(run("identify", clip, "-m", model_file, "--region", "TZ", "--format", "json").stdout)
    plain, regional = (model.identify(clip, region=region).probabilities for region in (None, "TZ"))
    assert printed["probabilities"] == regional
    assert regional["sw"] / regional["fr"] == pytest.approx(9 * plain["sw"] / plain["fr"], rel=1e-4)


def test_info_lists_a_countrys_languages_and_those_that_the_model_lacks():
    rows = {line.split()[0]: line for line in run("info", "--region", "ZA").stdout.splitlines() if line}
    assert rows["ts"].endswith("not in the model") and rows["nso"].endswith("not measured") and "% of " in rows["en"]


@pytest.mark.parametrize(
    ("probabilities", "odds", "shortlist"),
    [
        ([0.45, 0.05, 0.5], 20, ["sw", "en"]),
        ([0.4, 0.25, 0.35], 20, ["en", "sw", "fr"]),
        ([0.45, 0.05, 0.5], 1, None),
        ([0.7, 0.05, 0.25], 20, None),
    ],
    ids=["two", "three", "perhaps another language", "named"],
)
def test_an_uncertain_result_has_a_shortlist_only_when_it_is_sure_of_that(model, probabilities, odds, shortlist):
    result = model.recognizer().decide(Posterior(np.log(probabilities), odds), 3)
    assert result.to_dict().get("shortlist") == shortlist
