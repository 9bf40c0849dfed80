import numpy as np
from conftest import TEST, TRAIN, speech

import ulimi
from ulimi.recipes import Recipe


def test_an_effort_chooses_the_encoders_and_a_language_lies_toward_its_own_axis(whisper_folder, w2v_bert_folder):
    systems = [{"type": "encoder", "features": {"encoder": str(each)}} for each in (whisper_folder, w2v_bert_folder)]
    recipe = Recipe(systems=systems, efforts={"fast": (1,)}, telephone=False, folds=0)
    model = ulimi.train(TEST, recipe)
    fast, best = (ulimi.embed(TEST, model=model, effort=effort).vectors for effort in ("fast", "best"))
    assert fast.argmax(axis=1).tolist() == best.argmax(axis=1).tolist() == [0, 0, 1, 1, 2, 2]
    assert not np.allclose(fast, best, atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(model.embed(TRAIN / "en/m1/0.opus")), 1, rtol=1e-5)


def test_the_sides_of_a_call_are_never_blended(model):
    english, french = speech("en"), speech("fr")[:48_000]
    call = np.stack([np.pad(english, (0, len(french))), np.pad(french, (len(english), 0))])
    assert model.embed(call, 16000) @ model.embed(english, 16000) > 0.99
    assert model.embed(call, 16000, channel=1) @ model.embed(french, 16000) > 0.9
