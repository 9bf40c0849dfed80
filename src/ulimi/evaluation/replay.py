"""Playing a corpus's clips to a model as live calls."""

from ulimi.audio.resample import WIDE_RATE, Resampler
from ulimi.corpus.clip import Clip
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.results import Verdict
from ulimi.inference.stopping import StoppingRule
from ulimi.inference.stream import Stream


def replay(recognizer: Recognizer, rule: StoppingRule, clip: Clip, channel: int) -> Verdict:
    """The final verdict of a call that carries one channel of `clip`."""
    with clip.open() as audio:
        blocks = Resampler(audio.rate, WIDE_RATE, 1).convert(
            block[[channel]] for block in audio.blocks(clip.start, clip.end)
        )
        stream = Stream(recognizer, WIDE_RATE, "s16le", rule, follow=False)
        *_, verdict = stream.listen(block[0] for block in blocks)
    return verdict
