"""Train the speech detector that ships as src/ulimi/assets/speech.safetensors.

    python scripts/train_speech_detector.py CORPUS_FOLDER MUSIC_FOLDER

CORPUS_FOLDER holds commonvoice-train.tsv and fleurs.tsv. MUSIC_FOLDER holds the unpacked Debian packages
that docs/model-card.md lists. Needs PyTorch and espeak-ng. Speech is model-labelled: an energy rule marks it in
the clean clips, before noise and music are mixed in. One music file in eight, and the speakers whose ids start
with 0, are held out for the printed check.
"""

import io
import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from scipy import ndimage, signal

from ulimi.audio.decode import open_audio
from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.audio.telephone import simulate_line
from ulimi.common.errors import AudioError
from ulimi.corpus.layouts import read_corpus
from ulimi.vad import network

OUTPUT = Path(__file__).parents[1] / "src/ulimi/assets/speech.safetensors"
WIDTH, UPDATES, BATCH, SCENE_STEPS = 96, 9000, 32, 160
rng = np.random.default_rng(0)


def load(source, start=0.0, seconds=15.0):
    with open_audio(source) as audio:
        samples = np.concatenate(list(audio.blocks(start, start + seconds)), axis=1)[0]
        return resample(samples, audio.rate, WIDE_RATE)


def powers(samples, line=0.0):
    """Band powers with their loud steps at 1; through a telephone line with probability `line`."""
    if rng.random() < line:
        samples = simulate_line(samples, WIDE_RATE, rng)
    whole = samples[: len(samples) // network.STEP * network.STEP].astype(np.float32)
    bands = network.band_powers(np.pad(whole, (network.FRAME - network.HOP, 0)))
    return bands / (np.quantile(bands.sum(axis=1), 0.97) + 1e-12)


def labelled(samples):
    """(powers, labels) of a clip of speech, or None where it is too noisy for the energy rule."""
    level = 10 * np.log10(powers(samples).sum(axis=1) + 1e-9)
    floor = np.quantile(level, 0.08)
    if floor > -17 or len(level) < 20:
        return None
    loud = np.pad(level > max(floor + 9, -32), 8)
    speech = ndimage.binary_opening(ndimage.binary_closing(loud, np.ones(6)), np.ones(5))[8:-8]
    return powers(samples, line=0.3), speech.astype(np.float32)


def synthetic_voice():
    syllables = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
    text = " ".join("".join(rng.choice(syllables, rng.integers(1, 4))) for _ in range(rng.integers(3, 12)))
    voice = rng.choice(["en", "fr", "de", "sw", "hi", "ru", "es", "tr"]) + rng.choice(["+m1", "+m3", "+f1", "+f4", ""])
    options = ["-v", voice, "-s", str(rng.integers(120, 200)), "-p", str(rng.integers(25, 75))]
    wave = subprocess.run(["espeak-ng", "--stdout", *options, text], capture_output=True, check=True).stdout
    return np.pad(load(io.BytesIO(wave)), 4000)


TIME = np.arange(8 * WIDE_RATE) / WIDE_RATE


def chord(frequencies, fall=0.0):
    return sum(np.sin(2 * np.pi * f * TIME + rng.uniform(0, 6)) / (1 + n) ** fall for n, f in enumerate(frequencies))


def cadence():
    on, off = np.exp(rng.uniform(np.log(0.06), np.log([2.5, 4.0])))
    return (TIME + rng.uniform(0, 3)) % (on + off) < on


def call_tone():
    usual = [[425], [400, 450], [440, 480], [480, 620], [350, 440], [400], [1000], [1100], [2100], [375, 400, 425]]
    tone = chord(usual[rng.integers(len(usual))] if rng.random() < 0.6 else rng.uniform(200, 3000, rng.integers(1, 4)))
    return tone * (cadence() if rng.random() < 0.85 else 1)


def notes(pitches, decay):
    """A run of short sounds, each of the frequencies that `pitches` draws."""
    parts = []
    while sum(map(len, parts)) < len(TIME):
        time = TIME[: int(rng.uniform(0.05, 0.5) * WIDE_RATE)]
        parts.append(sum(rng.uniform(0.3, 1) * np.sin(2 * np.pi * f * time) for f in pitches()) * np.exp(-decay * time))
        parts.append(np.zeros(int(rng.uniform(0, 0.3) ** 2 * 4 * WIDE_RATE)))
    return np.concatenate(parts)[: len(TIME)]


def keypad():
    return notes(lambda: [rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477, 1633])], 0)


def melody():
    harmonics = np.arange(1, rng.integers(2, 9))
    return notes(lambda: harmonics * 110 * 2 ** (rng.integers(0, 36) / 12), rng.uniform(0, 10))


def hum():
    return chord(rng.choice([50, 60, 100, 120]) * np.arange(1, rng.integers(2, 30)), rng.uniform(0, 2))


def sweep():
    pitch = rng.uniform(300, 1800) * (
        1 + rng.uniform(0.1, 0.9) * signal.sawtooth(TIME * rng.uniform(0.5, 20), rng.random())
    )
    return np.sin(2 * np.pi * np.cumsum(pitch) / WIDE_RATE)


def noise():
    coloured = signal.lfilter([1], [1, -rng.choice([0, 0.7, 0.95, 0.995])], rng.standard_normal(len(TIME)))
    knocks = signal.lfilter([1], [1, -rng.uniform(0.98, 0.9995)], rng.random(len(TIME)) < rng.uniform(1, 8) / WIDE_RATE)
    swell = 1 + rng.random() * np.sin(TIME * rng.uniform(0.5, 30))
    return coloured * [1, 1, cadence(), knocks, swell][rng.integers(5)]


def piece(pool):
    """SCENE_STEPS steps of a sound from `pool`."""
    sound = pool[rng.integers(len(pool))]
    return sound[(rng.integers(len(sound)) + np.arange(SCENE_STEPS)) % len(sound)]


def remix(music):
    """A piece of music as it is, or in another key and tempo, or under a second one."""
    part = piece(music)
    if rng.random() < 0.5:
        bands = (np.arange(network.BANDS) * 2 ** rng.uniform(-0.4, 0.4)).round().astype(int).clip(0, network.BANDS - 1)
        spectra = part.reshape(-1, network.BANDS)
        times = (np.arange(len(spectra)) * 2 ** rng.uniform(-0.6, 0.6)).astype(int) % len(spectra)
        part = spectra[times][:, bands].reshape(part.shape)
    if rng.random() < 0.25:  # a swept filter, which moves much as a formant does
        centre = ndimage.gaussian_filter1d(rng.normal(0, 1, 2 * SCENE_STEPS), rng.uniform(2, 12))
        centre = rng.uniform(10, 45) + rng.uniform(2, 12) * centre / centre.std()
        peak = np.exp(-(((np.arange(network.BANDS) - centre[:, None]) / rng.uniform(3, 10)) ** 2))
        part = part * (peak + gain(-20, -5)).reshape(part.shape).astype(np.float32)
    return part + piece(music) * gain(-20, 0) if rng.random() < 0.2 else part


def colour():
    """A random microphone: a smooth gain over the bands."""
    knots = rng.normal(0, 1.1, 6) + np.array([-rng.exponential(1.5), 0, 0, 0, 0, 0])
    return np.tile(np.exp(np.interp(np.linspace(0, 5, network.BANDS), np.arange(6), knots)), 2).astype(np.float32)


def gain(low, high):
    return np.float32(10 ** (rng.uniform(low, high) / 10))


def scene(speech, music, sounds, noises):
    """Speech, other sound or one after the other, over a background."""
    mix, labels = np.zeros((SCENE_STEPS, 2 * network.BANDS), np.float32), np.zeros(SCENE_STEPS, np.float32)
    position = 0
    while position < SCENE_STEPS:
        kind = rng.random()
        if kind < 0.47:
            part, truth = speech[rng.integers(len(speech))]
            skip = rng.integers(len(part) - 10) if rng.random() < 0.3 else 0
            part, truth = part[skip:], truth[skip:]
            if rng.random() < 0.15:  # another talker, further off
                part = part + np.resize(speech[rng.integers(len(speech))][0], part.shape) * gain(-35, -22)
            if rng.random() < 0.35:
                part = part + piece(music if rng.random() < 0.7 else sounds)[np.arange(len(part)) % SCENE_STEPS] * gain(
                    -24, -3
                )
        else:
            part = (remix(music) if kind < 0.9 else piece(sounds))[: rng.integers(40, 2 * SCENE_STEPS)]
            truth = np.zeros(len(part))
        size = min(len(part), SCENE_STEPS - position)
        mix[position : position + size] = part[:size] * gain(-12, 0)
        labels[position : position + size] = truth[:size]
        position += size + (rng.integers(30) if rng.random() < 0.3 else 0)
    if rng.random() < 0.4:  # a room
        decay = rng.uniform(0.2, 0.8)
        echo = signal.lfilter([0, rng.uniform(0.03, 1.2) * (1 - decay)], [1, -decay], mix, axis=0)
        mix = mix + (echo * rng.gamma(2, 0.5, mix.shape)).astype(np.float32)
    if rng.random() < 0.7:
        mix = mix + piece(noises) * colour() * (gain(-55, -22) if rng.random() < 0.6 else gain(-24, -9))
    if rng.random() < 0.25:  # a broadcaster's compressor, or a phone's gain control
        level = ndimage.uniform_filter1d(mix.sum(axis=1), rng.integers(1, 6)).clip(1e-3)
        mix = mix / level[:, None] ** np.float32(rng.uniform(0.2, 0.7))
    return network.network_input(mix * colour()), labels


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"input": (2 * network.BANDS, WIDTH), "output": (WIDTH, 1)}
        sizes |= {str(layer): (3 * WIDTH, WIDTH) for layer in range(len(network.DILATIONS))}
        self.layers = torch.nn.ModuleDict({name: torch.nn.Linear(*size) for name, size in sizes.items()})

    def forward(self, inputs):
        hidden = self.layers["input"](inputs).relu()
        for layer, gap in enumerate(network.DILATIONS):
            taps = torch.cat([hidden[:, : -2 * gap], hidden[:, gap:-gap], hidden[:, 2 * gap :]], dim=-1)
            hidden = hidden[:, 2 * gap :] + self.layers[str(layer)](taps).relu()
        return self.layers["output"](hidden)[..., 0]


def batch(pools):
    """Fresh inputs and labels. Each scene follows silence, as a recording's start does."""
    inputs, labels = map(np.stack, zip(*(scene(*pools) for _ in range(BATCH)), strict=True))
    inputs = np.pad(inputs, [(0, 0), (network.HISTORY_STEPS - network.DELAY_STEPS, 0), (0, 0)], constant_values=-1)
    return torch.from_numpy(inputs), torch.from_numpy(labels[:, : -network.DELAY_STEPS].copy())


def judge(detector, inputs, labels):
    with torch.autocast("cpu", torch.bfloat16):
        return detector(inputs).float(), labels


def speech_from(number, path):
    """Every other clip is played at another speed, which is another voice."""
    reseed(number)
    speed = rng.uniform(0.85, 1.35) if number % 2 else 1
    return labelled(resample(load(path), round(WIDE_RATE * speed, -2), WIDE_RATE))


def music_from(number, track):
    reseed(number)
    pieces = []
    for start in range(3, 200, 20):
        try:
            samples = load(track, start, 12)
        except AudioError:
            break
        if len(samples) > 4 * WIDE_RATE:
            for speed in (1, 2 ** rng.uniform(-0.8, 0.8)):  # another key and tempo
                pieces.append(powers(resample(samples, round(WIDE_RATE * speed, -2), WIDE_RATE), 0.4))
    return pieces


def reseed(number):
    """So that the result does not depend on which process did the work."""
    rng.bit_generator.state = np.random.default_rng(number).bit_generator.state


def main(corpus, music_folder):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    speech, music = ([], []), ([], [])  # training, held out
    clips = read_corpus(corpus / "commonvoice-train.tsv").clips + read_corpus(corpus / "fleurs.tsv").clips[::2]
    tracks = [p for p in sorted(music_folder.rglob("*")) if p.suffix in (".ogg", ".mp3") and p.stat().st_size > 500_000]
    with multiprocessing.Pool() as pool:
        for clip, found in zip(clips, pool.starmap(speech_from, enumerate(c.path for c in clips), 16), strict=True):
            speech[(clip.speaker or "").startswith("0")].extend([found] if found else [])
        for number, pieces in enumerate(pool.starmap(music_from, enumerate(tracks), 1)):
            music[number % 8 == 0].extend(pieces)
    speech[0].extend(filter(None, (labelled(synthetic_voice()) for _ in range(200))))
    makers = [call_tone, call_tone, keypad, melody, hum, sweep, noise]
    noises = [powers(noise(), line=0.2) for _ in range(300)]
    sounds = [powers(make().astype(np.float32), line=0.4) for make in makers for _ in range(150)]
    print(f"{len(speech[0])} clips of speech, {len(music[0])} pieces of music", flush=True)

    detector = Detector()
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=UPDATES, pct_start=0.1)
    pools = speech[0], music[0], sounds, noises
    batches = torch.utils.data.DataLoader(range(UPDATES), None, num_workers=1, collate_fn=lambda _: batch(pools))
    for update, (inputs, labels) in enumerate(batches, 1):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(*judge(detector, inputs, labels))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if update % 1000 == 0:
            with torch.no_grad():
                judged = [judge(detector, *batch((speech[1], music[1], sounds, noises))) for _ in range(20)]
            logits, labels = (torch.cat(part) for part in zip(*judged, strict=True))
            missed, false = (logits[labels == 1] < 0).float().mean(), (logits[labels == 0] > 0).float().mean()
            print(f"update {update}: held-out steps missed {missed:.1%}, false {false:.1%}", flush=True)
    weights = {
        name: np.ascontiguousarray(value.numpy().T, np.float16) for name, value in detector.layers.state_dict().items()
    }
    OUTPUT.write_bytes(safetensors.numpy.save(weights))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
