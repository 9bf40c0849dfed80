"""Train the voice activity detector of the method "trained", starting from the weights of "trained-v1".

    python scripts/train_speech_detector.py CORPUS_FOLDER DEBIAN_FOLDER

CORPUS_FOLDER holds commonvoice-train.tsv, fleurs.tsv, more.tsv, rooms.tsv and sounds.tsv. DEBIAN_FOLDER holds the
unpacked Debian packages that docs/model-card.md lists. Needs PyTorch and espeak-ng, and runs on one thread.

Speech is model-labelled, before it is degraded: by an energy rule in clean clips, and by "trained-v1" in noisy ones.
Speech and other sound are degraded alike, so that no degradation tells them apart.

Rooms and sounds whose `speaker` starts with 0 to 4 are for testing, and are never read. Held out for validation are
the sounds that start with 5, the speakers that start with 0, and one in eight of the Debian music and sound files.
"""

import csv
import io
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
import soundfile
import torch
from scipy import ndimage, signal
from threadpoolctl import threadpool_limits

from ulimi.audio.resample import WIDE_RATE, resample
from ulimi.audio.simulation.telephone import simulate_line
from ulimi.vad import network
from ulimi.vad.detector import VARIANTS

INITIAL_WEIGHTS = network.load_weights(VARIANTS["trained-v1"].weights)
OUTPUT = Path(__file__).parents[1] / "src/ulimi/assets" / VARIANTS["trained"].weights
WIDTH, UPDATES, BATCH, SCENE_STEPS, MINING_INTERVAL = 96, 14000, 24, 200, 2000
UNLABELLED = -1.0
TEST_IDS = tuple("01234")
EFFECTS = [
    "tuxpaint/stamps/animals",
    "tuxpaint/stamps/household",
    "scratch/Media/Sounds/Animal",
    "scratch/Media/Sounds/Human",
    "scratch/Media/Sounds/Effects",
    "scratch/Media/Sounds/Electronic",
    "scratch/Media/Sounds/Instruments",
    "scratch/Media/Sounds/Music Loops",
]
rng = np.random.default_rng(0)


@dataclass
class Pools:
    """Band powers (steps, 2 * BANDS) to mix scenes from. Speech comes with labels (steps,)."""

    speech: list = field(default_factory=list)
    music: list = field(default_factory=list)
    sounds: list = field(default_factory=list)
    synthetic: list = field(default_factory=list)
    noises: list = field(default_factory=list)


def load(source, start=0.0, seconds=8.0):
    """Mono samples at 16 kHz."""
    with soundfile.SoundFile(source) as audio:
        if start:
            audio.seek(int(start * audio.samplerate))
        samples = audio.read(int(seconds * audio.samplerate), "float32", always_2d=True)[:, 0]
        return resample(np.ascontiguousarray(samples), audio.samplerate, WIDE_RATE)


def rows(table):
    return list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))


def at_speed(samples, speed):
    """Played faster or slower, which is another voice, or another key and tempo."""
    return resample(samples, round(WIDE_RATE * speed, -2), WIDE_RATE)


def powers(samples, line=0.0):
    """Band powers with their loud steps at 1; through a telephone line with probability `line`."""
    if rng.random() < line:
        samples = simulate_line(samples, WIDE_RATE, rng)
    whole = samples[: len(samples) // network.STEP * network.STEP].astype(np.float32)
    bands = network.band_powers(np.pad(whole, (network.FRAME - network.HOP, 0)))
    return bands / (np.quantile(bands.sum(axis=1), 0.97) + 1e-12)


def speech_labels(samples):
    """For each step: 1, 0 or UNLABELLED."""
    bands = powers(samples)
    padded = np.pad(bands, [(network.HISTORY_STEPS - network.DELAY_STEPS, network.DELAY_STEPS), (0, 0)])
    teacher = network.speech_logits(network.network_input(padded[None]), INITIAL_WEIGHTS)[0]
    level = 10 * np.log10(bands.sum(axis=1) + 1e-9)
    floor = np.quantile(level, 0.08)
    too_noisy = floor > -17
    loud = np.pad((teacher > 0) | (level > -6) if too_noisy else level > max(floor + 9, -32), 8)
    speech = ndimage.binary_opening(ndimage.binary_closing(loud, np.ones(6)), np.ones(5))[8:-8]
    doubtful = np.where(speech, (teacher < -2) & (level < -10), too_noisy)
    return np.where(doubtful, UNLABELLED, speech).astype(np.float32)


def room_response(rooms):
    """A measured response or decaying noise, which starts at the direct sound, heard from a random distance."""
    if rng.random() < 0.6:
        response = at_speed(rooms[rng.integers(len(rooms))], rng.uniform(0.8, 1.5))
        response = response[max(np.abs(response).argmax() - 16, 0) :].copy()
        response[48:] *= min(10 ** (rng.uniform(-12, 10) / 20), 1)
        return response
    time = np.linspace(0, 1, int(rng.uniform(0.15, 1.4) * WIDE_RATE))
    response = signal.lfilter([1], [1, -rng.uniform(0, 0.8)], rng.standard_normal(len(time))) * 1e-3**time
    response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(-10, 10) / 20)
    return response.astype(np.float32)


def degraded(samples, rooms):
    """Band powers after some of: a room, noise, clipping and a telephone line."""
    if rng.random() < 0.45:
        samples = signal.fftconvolve(samples, room_response(rooms))[: len(samples)]
    if rng.random() < 0.35:
        samples = samples / (np.abs(samples).max() + 1e-9)
        if rng.random() < 0.5:  # too much gain raises the background too
            hiss = signal.lfilter([1], [1, -rng.uniform(0.5, 0.99)], rng.standard_normal(len(samples)))
            samples = samples + hiss * (samples.std() / hiss.std() * 10 ** (rng.uniform(-40, -12) / 20))
        samples = samples * 10 ** (rng.uniform(6, 36) / 20)
        samples = samples.clip(-1, 1) if rng.random() < 0.8 else np.tanh(samples)
    return powers(samples.astype(np.float32), line=0.25)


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


def cry():
    """Wails and barks: a high voice with one vowel throughout."""
    parts, pitch, length = [], rng.uniform(330, 750), np.exp(rng.uniform(np.log(0.12), np.log(1.4)))
    formants = rng.uniform([600, 1300, 2600], [1400, 2600, 3900])
    while sum(map(len, parts)) < len(TIME):
        time = np.linspace(0, 1, int(length * rng.uniform(0.5, 1.5) * WIDE_RATE))
        arch = np.sin(np.pi * time ** rng.uniform(0.4, 1.3)).clip(0)
        tremor = np.interp(time, np.linspace(0, 1, len(time) // 300), rng.standard_normal(len(time) // 300))
        contour = (
            pitch * rng.uniform(0.9, 1.1) * (1 + rng.uniform(0.05, 0.4) * (arch - 0.7) + 0.03 * rng.random() * tremor)
        )
        voice = signal.sawtooth(2 * np.pi * np.cumsum(contour) / WIDE_RATE) + rng.normal(
            0, rng.random() ** 2, len(time)
        )
        voice = sum(signal.lfilter(*signal.iirpeak(f * rng.uniform(0.9, 1.1), 4, WIDE_RATE), voice) for f in formants)
        parts += [voice * arch ** rng.uniform(0.2, 1), np.zeros(int(rng.uniform(0.05, 0.7) * WIDE_RATE))]
    return np.concatenate(parts)[: len(TIME)]


def draw(pool):
    return pool[rng.integers(len(pool))]


def piece(pool):
    """SCENE_STEPS steps of a sound from `pool`."""
    sound = draw(pool)
    return sound[(rng.integers(len(sound)) + np.arange(SCENE_STEPS)) % len(sound)]


def remix(pool):
    """A piece of a sound as it is, or in another key and tempo, or under a second one."""
    part = piece(pool)
    if rng.random() < 0.5:
        bands = (np.arange(network.BANDS) * 2 ** rng.uniform(-0.4, 0.4)).round().astype(int).clip(0, network.BANDS - 1)
        spectra = part.reshape(-1, network.BANDS)
        times = (np.arange(len(spectra)) * 2 ** rng.uniform(-0.6, 0.6)).astype(int) % len(spectra)
        part = spectra[times][:, bands].reshape(part.shape)
    if rng.random() < 0.15:  # a swept filter, which moves much as a formant does
        centre = ndimage.gaussian_filter1d(rng.normal(0, 1, 2 * SCENE_STEPS), rng.uniform(2, 12))
        centre = rng.uniform(10, 45) + rng.uniform(2, 12) * centre / centre.std()
        peak = np.exp(-(((np.arange(network.BANDS) - centre[:, None]) / rng.uniform(3, 10)) ** 2))
        part = part * (peak + gain(-20, -5)).reshape(part.shape).astype(np.float32)
    return part + piece(pool) * gain(-20, 0) if rng.random() < 0.2 else part


def colour():
    """A random microphone: a smooth gain over the bands."""
    knots = rng.normal(0, 1.1, 6) + np.array([-rng.exponential(1.5), 0, 0, 0, 0, 0])
    return np.tile(np.exp(np.interp(np.linspace(0, 5, network.BANDS), np.arange(6), knots)), 2).astype(np.float32)


def gain(low, high):
    return np.float32(10 ** (rng.uniform(low, high) / 10))


def at_tempo(part, truth, tempo):
    """At most SCENE_STEPS steps of (powers, labels), faster or slower at the same pitch."""
    spectra = part.reshape(-1, network.BANDS)
    times = np.arange(2 * min(int(len(part) / tempo), SCENE_STEPS)) * tempo
    nearest = times.astype(int).clip(0, len(spectra) - 1)
    return spectra[nearest].reshape(-1, 2 * network.BANDS), truth[nearest[::2] // 2]


def word(pools):
    """(powers, labels) of up to a second of speech, from the end of one pause to the next or to a fade."""
    part, truth = draw(pools.speech)
    onsets = np.flatnonzero(np.diff(truth == 1, prepend=False) & (truth == 1))
    start = draw(onsets) if len(onsets) else 0
    stop = start + rng.integers(8, 22)
    part, truth = part[max(start - 1, 0) : stop].copy(), truth[max(start - 1, 0) : stop]
    part[-3:] *= np.float32([0.3, 0.05, 0.005])[-len(part) :, None]
    return at_tempo(part, truth, rng.uniform(0.6, 1))


def utterance(pools):
    """(powers, labels) of a clip or its end, at times over another talker, music or sounds."""
    part, truth = draw(pools.speech)
    skip = rng.integers(len(part) - 10) if rng.random() < 0.3 else 0
    part, truth = part[skip : skip + SCENE_STEPS], truth[skip : skip + SCENE_STEPS]
    if rng.random() < 0.2:
        part, truth = at_tempo(part, truth, rng.uniform(0.6, 1.1))
    if rng.random() < 0.15:  # without its pauses, as in edited video
        kept = (truth != 0) | (rng.random(len(truth)) < 0.1)
        part, truth = part[kept], truth[kept]
    if rng.random() < 0.15:
        part = part + piece([draw(pools.speech)[0]])[: len(part)] * gain(-35, -22)
    if rng.random() < 0.5:
        under = [pools.music, pools.music, pools.sounds, pools.sounds, pools.synthetic][rng.integers(5)]
        part = part + piece(under)[: len(part)] * gain(-20, 1)
    return part, truth


def scene(pools):
    """Speech, other sound or one after the other, over a background: network input and labels for each step."""
    mix, labels = np.zeros((SCENE_STEPS, 2 * network.BANDS), np.float32), np.zeros(SCENE_STEPS, np.float32)
    position, sparse = 0, rng.random() < 0.15
    while position < SCENE_STEPS:
        kind = rng.random()
        if sparse and kind < 0.75:
            part, truth = word(pools)
        elif sparse:
            part = piece(pools.sounds)[: rng.integers(20, 60)]
            truth = np.zeros(len(part))
        elif kind < 0.54:
            part, truth = utterance(pools)
        else:
            part = remix(pools.music if kind < 0.82 else pools.sounds if kind < 0.95 else pools.synthetic)
            part = part[: rng.integers(40, 2 * SCENE_STEPS)]
            truth = np.zeros(len(part))
        size = min(len(part), SCENE_STEPS - position)
        mix[position : position + size] = part[:size] * gain(-12, 0)
        labels[position : position + size] = truth[:size]
        position += size + (rng.integers(10, 70) if sparse else rng.integers(40) if rng.random() < 0.3 else 0)
    if rng.random() < 0.65:
        mix += piece(pools.noises) * (colour() * (gain(-55, -22) if rng.random() < 0.6 else gain(-24, -4)))
    if rng.random() < 0.25:  # a broadcaster's compressor, or a phone's gain control
        level = ndimage.uniform_filter1d(mix.sum(axis=1), rng.integers(1, 6)).clip(1e-3)
        mix /= level[:, None] ** np.float32(rng.uniform(0.2, 0.8))
    return network.network_input(mix * colour()), labels


class Network(torch.nn.Module):
    """`network.speech_logits` in PyTorch."""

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


def logits_of(model, inputs):
    """Log odds (scenes, steps - DELAY_STEPS) for `inputs`. Each scene follows silence, as a recording's start does."""
    inputs = np.pad(inputs, [(0, 0), (network.HISTORY_STEPS - network.DELAY_STEPS, 0), (0, 0)], constant_values=-1)
    with torch.autocast("cpu", torch.bfloat16):
        return model(torch.from_numpy(inputs)).float()


def labelled_logits(model, pools):
    """Log odds and labels of the labelled steps of a fresh batch."""
    inputs, labels = map(np.stack, zip(*(scene(pools) for _ in range(BATCH)), strict=True))
    labels = torch.from_numpy(labels[:, : -network.DELAY_STEPS])
    known = labels != UNLABELLED
    return logits_of(model, inputs)[known], labels[known]


@torch.no_grad()
def with_hard_negatives(model, pool):
    """`pool`, in which the sounds that `model` takes for speech come up to six times."""
    mined = []
    for first in range(0, len(pool), BATCH):
        sounds = pool[first : first + BATCH]
        logits = logits_of(model, np.stack([network.network_input(piece([sound])) for sound in sounds]))
        for sound, peak in zip(sounds, logits.topk(5).values.mean(dim=1).sigmoid().tolist(), strict=True):
            mined += [sound] * (1 + round(5 * peak))
    return mined


def add_speech(pool, samples, rooms, copies):
    """Copies of a clip at its own speed, then one at another."""
    for voice, count in (samples, copies), (at_speed(samples, rng.uniform(0.85, 1.35)), 1):
        if len(voice) > 20 * network.STEP:
            labels = speech_labels(voice)
            pool.extend((degraded(voice, rooms), labels) for _ in range(count))


def add_children(pool, corpus, rooms):
    """Voices raised to a child's pitch, at a child's tempo."""
    for row in rows(corpus / "commonvoice-train.tsv")[1::2]:
        if not row["speaker"].startswith("0"):
            speed = rng.uniform(1.25, 1.6)
            voice = at_speed(load(corpus / row["path"], seconds=6), speed)
            if len(voice) > 20 * network.STEP:
                pool.append(at_tempo(degraded(voice, rooms), speech_labels(voice), rng.uniform(0.75, 1.1) / speed))


def add_sound(pool, samples, rooms, copies):
    samples = np.pad(samples, (0, max(2 * WIDE_RATE - len(samples), 0)))
    pool.append(powers(samples))
    pool.extend(degraded(at_speed(samples, 2 ** rng.uniform(-0.5, 0.4)), rooms) for _ in range(copies))


def music_files(debian):
    files = sorted(debian.rglob("*"))
    return [p for p in files if p.suffix in (".ogg", ".mp3") and p.stat().st_size > 500_000 and "speech" not in p.parts]


def effect_files(debian):
    files = sorted(path for folder in EFFECTS for path in (debian / "usr/share" / folder).rglob("*"))
    return [p for p in files if p.suffix in (".ogg", ".mp3", ".wav") and "_desc" not in p.name]


def prepare(corpus, debian):
    """Pools for training and for validation."""
    pools = Pools(), Pools()
    rooms = [load(corpus / r["path"]) for r in rows(corpus / "rooms.tsv") if not r["speaker"].startswith(TEST_IDS)]
    for name, stride, copies in ("commonvoice-train", 1, 1), ("fleurs", 2, 1), ("more", 1, 2):
        for row in rows(corpus / f"{name}.tsv")[::stride]:
            add_speech(pools[row["speaker"].startswith("0")].speech, load(corpus / row["path"]), rooms, copies)
    add_children(pools[0].speech, corpus, rooms)
    for name in sorted(debian.rglob("*_desc_*.ogg"))[::10]:  # Tux Paint's spoken names of things
        add_speech(pools[0].speech, np.pad(load(name), 6000), rooms, 1)
    for _ in range(150):
        add_speech(pools[0].speech, synthetic_voice(), rooms, 1)

    for number, track in enumerate(music_files(debian)):
        if track.is_symlink():
            continue
        for start in np.linspace(0, soundfile.info(track).duration - 9, 9).clip(0):
            add_sound(pools[number % 8 == 0].music, load(track, start), rooms, 1)
    for row in rows(corpus / "sounds.tsv"):
        if not row["speaker"].startswith(TEST_IDS):
            add_sound(pools[row["speaker"].startswith("5")].sounds, load(corpus / row["path"]), rooms, 16)
    for number, effect in enumerate(effect_files(debian)):
        add_sound(pools[number % 8 == 0].sounds, load(effect), rooms, 4)

    makers = [call_tone, call_tone, keypad, melody, hum, sweep, noise, cry, cry]
    made = [make().astype(np.float32) for make in makers for _ in range(60)]
    synthetic = [powers(sound, line=0.3) for sound in made] + [degraded(sound, rooms) for sound in made]
    noises = [powers(noise(), line=0.2) for _ in range(200)]
    for each in pools:
        each.synthetic, each.noises = synthetic, noises
    return pools


def train(training, validation):
    rng.bit_generator.state = np.random.default_rng(1).bit_generator.state
    model = Network()
    model.layers.load_state_dict({name: torch.from_numpy(array.T.copy()) for name, array in INITIAL_WEIGHTS.items()})
    matrices, others = ([p for p in model.parameters() if (p.numel() > WIDTH) == large] for large in (True, False))
    optimisers = [
        torch.optim.Muon(matrices, 2e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 2e-3, weight_decay=0),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda update: min((update + 1) / 100, 1 - update / UPDATES))
        for each in optimisers
    ]
    mined = Pools(**vars(training))
    for update in range(1, UPDATES + 1):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(*labelled_logits(model, mined))
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for each in optimisers + schedules:
            each.step()
        if update % MINING_INTERVAL == 0:
            mined.music = with_hard_negatives(model, training.music)
            mined.sounds = with_hard_negatives(model, training.sounds)
            with torch.no_grad():
                judged = [labelled_logits(model, validation) for _ in range(40)]
            logits, labels = (torch.cat(part) for part in zip(*judged, strict=True))
            missed, false = (logits[labels == 1] < 0).float().mean(), (logits[labels == 0] > 0).float().mean()
            print(f"update {update}: held-out steps missed {missed:.1%}, false {false:.1%}", flush=True)
            weights = model.layers.state_dict().items()
            stored = {name: np.ascontiguousarray(value.numpy().T, np.float16) for name, value in weights}
            OUTPUT.write_bytes(safetensors.numpy.save(stored))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        train(*prepare(*map(Path, sys.argv[1:])))
