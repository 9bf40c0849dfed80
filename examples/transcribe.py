"""Transcribe a recording of several languages with faster-whisper, each turn in its own language.

python examples/transcribe.py interview.wav --languages en,fr
"""

import argparse
from collections.abc import Iterator

from faster_whisper import WhisperModel, decode_audio

import ulimi

RATE = 16000  # Hz, which Whisper needs


def transcribe(
    path: str, model: ulimi.Model, whisper: WhisperModel, languages: str | None = None, **decoding: object
) -> Iterator[tuple[float, float, str, str]]:
    """Yield the start and the end in seconds, the language and the text of each phrase."""
    samples = decode_audio(path, RATE)
    # Whisper needs a language for every turn, so even an unsure one gets its likeliest.
    for turn in model.segment(samples, RATE, languages=languages, codes="whisper", min_probability=0):
        speech = samples[round(turn.start * RATE) : round(turn.end * RATE)]
        phrases, _ = whisper.transcribe(speech, language=turn.language, **decoding)
        for phrase in phrases:
            start, end = (min(turn.start + time, turn.end) for time in (phrase.start, phrase.end))
            yield start, end, turn.label, phrase.text.strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio")
    parser.add_argument("--languages", help="the only candidates, such as en,fr")
    parser.add_argument("--model", help="a model file of Ulimi's, in place of the built-in one")
    parser.add_argument("--whisper", default="base", help="a size, or the folder of a converted model")
    given = parser.parse_args()
    whisper = WhisperModel(given.whisper, compute_type="int8")
    for start, end, language, text in transcribe(given.audio, ulimi.load(given.model), whisper, given.languages):
        print(f"{start:.2f}\t{end:.2f}\t{language}\t{text}")
