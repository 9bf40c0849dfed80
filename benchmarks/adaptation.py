"""What `adapt` gains on the stand-in sites, for speakers outside the heap, as means over random splits.

Each site is embedded once. A split is then a mask over its talkers, fitted by the code under `adapt`.
"""

import functools
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import ULIMI, empty_cache, measure, percent
from sites import SITES, general_model, site_clips

from ulimi.adaptation.adapt import site_languages, site_model
from ulimi.adaptation.heap import Heap, StageView, opening_evidence
from ulimi.adaptation.selection import Answer, Selector
from ulimi.adaptation.talkers import Talker
from ulimi.adaptation.validation import HeldOut, call_answers, file_answers
from ulimi.corpus.index import index_clips
from ulimi.dataset.evidence import with_cached_features
from ulimi.runtime.executor import open_executor
from ulimi.training.base_model import open_base_model

REPORTED = [name for name in SITES if name != "tuning"]
SPLITS = 20
TEST_SHARE = 0.25  # of each language's speakers


class Experiment:
    def __init__(self, name, effort="normal"):
        self.general = general = open_base_model(general_model(), effort)
        with open_executor(1) as executor:
            indexes = [each for each in index_clips(site_clips(name), general.recipe.speech, executor) if each.windows]
            self.talkers = sorted(map(Talker, indexes), key=lambda talker: talker.key)
            self.heap = Heap.of(self.talkers, general, executor)
        cached = with_cached_features(general.recognizer()).ensemble
        self.evidence = [opening_evidence(cached, talker.index) for talker in self.talkers]
        self.truth = np.array([talker.index.clip.language for talker in self.talkers])
        self.languages = sorted(set(self.truth.tolist()))
        self.known = [label for label in self.languages if label in general.languages]

    def split(self, seed):
        """Which talkers are in the heap, and a generator for the split's further choices."""
        rng, tested = np.random.default_rng(seed), []
        for language in self.languages:
            speakers = np.unique(self.heap.speakers[self.truth == language])
            tested += rng.choice(speakers, max(round(TEST_SHARE * len(speakers)), 1), replace=False).tolist()
        return ~np.isin(self.heap.speakers, tested), rng

    def labelled(self, numbers, labels=None):
        labels = dict(zip(numbers, self.truth[numbers].tolist() if labels is None else labels, strict=True))
        return [replace(each, label=labels.get(n), is_fair=n in labels) for n, each in enumerate(self.talkers)]

    def some_of_each(self, used, count, rng):
        own = (np.flatnonzero(used & (self.truth == label)) for label in self.languages)
        return [n for numbers in own for n in rng.permutation(numbers)[:count].tolist()]

    def adapted(self, used, talkers, named=None):
        languages = site_languages(named or self.known, talkers, self.general.languages)
        return site_model(self.general, self.heap, talkers, languages, used)

    def accuracy(self, model, tested, effort="normal"):
        evidence = list(itertools.compress(self.evidence, tested))
        best = model.ensemble.best_languages(evidence, model.recipe.stages(effort))
        return np.mean(np.array(model.languages)[best] == self.truth[tested])

    @functools.cache  # noqa: B019 - an experiment lasts as long as the run
    def general_answers(self, named):
        with open_executor(1) as executor:
            return np.array(file_answers(self.general, named, self.talkers, executor).languages)

    def general_accuracy(self, tested, named=None):
        return np.mean((self.general_answers(tuple(named or self.known)) == self.truth)[tested])

    def heap_of(self, used):
        """The heap as if it had been made of only these talkers."""
        heap, rows = self.heap, np.append(used, np.ones(len(self.heap.general_languages), bool))
        stages = {
            stage: StageView(
                view.general_logs[used],
                view.known_log_odds[used],
                view.products[np.ix_(rows, rows)],
                view.cross_products[np.ix_(rows, rows)],
            )
            for stage, view in heap.stages.items()
        }
        return replace(
            heap, seconds=heap.seconds[used], speakers=heap.speakers[used], stages=stages, slopes=heap.slopes[rows]
        )


experiment = functools.cache(Experiment)


def _one_split(site, seed):
    """Each row's name, with its accuracy in this split."""
    used, rng = site.split(seed)
    unlabelled = site.adapted(used, site.talkers)
    yield "Built in, given the site's languages", site.general_accuracy(~used)
    yield "Adapted with no labels", site.accuracy(unlabelled, ~used)
    yield (
        "Three labels a language",
        site.accuracy(site.adapted(used, site.labelled(site.some_of_each(used, 3, rng))), ~used),
    )
    numbers = site.some_of_each(used, 10, rng)
    ten = site.adapted(used, site.labelled(numbers))
    yield "Ten labels a language", site.accuracy(ten, ~used)
    yield "... at fast", site.accuracy(ten, ~used, "fast")
    wrong = [rng.choice(site.languages) if rng.random() < 0.1 else label for label in site.truth[numbers].tolist()]
    yield "... a tenth of them given at random", site.accuracy(site.adapted(used, site.labelled(numbers, wrong)), ~used)
    is_first = site.truth == site.known[seed % len(site.known)]
    yield (
        "No labels, and a language missing from the heap",
        site.accuracy(site.adapted(used & ~is_first, site.talkers), ~used),
    )
    others = rng.permutation(np.flatnonzero(used & ~is_first))[: max(np.sum(used & is_first) // 9, 1)]
    skewed = (used & is_first) | np.isin(np.arange(len(used)), others)
    yield "No labels, and a heap that is 90% one language", site.accuracy(site.adapted(skewed, site.talkers), ~used)
    everything = site.general.languages
    yield "Built in, with every language a candidate", site.general_accuracy(~used, everything)
    yield "... adapted with no labels", site.accuracy(site.adapted(used, site.talkers, everything), ~used)


def gains(names=REPORTED):
    yield "Accuracy", *(f"{name} ({len(experiment(name).talkers)} clips)" for name in names)
    by_site = [[dict(_one_split(experiment(name), seed)) for seed in range(SPLITS)] for name in names]
    for row in by_site[0][0]:
        yield row, *(percent([split[row] for split in splits]) for splits in by_site)


def _chosen_labels(site, used, count):
    """The talkers that `label` offers, in order, when a listener answers each rightly."""
    numbers, answers = np.flatnonzero(used), {}
    selector = Selector([site.talkers[n] for n in numbers], site.heap_of(used), site.languages)
    while len(answers) < count:
        offer = selector.next()
        answers[offer.number] = Answer(str(site.truth[numbers[offer.number]]), offer.chosen)
        selector.update(answers)
    return numbers[[*answers]].tolist()


def selection(names=REPORTED, counts=(20, 30, 40, 60), splits=SPLITS // 2):
    yield "Labels", *counts
    chosen, random = [], []
    for site, seed in itertools.product(map(experiment, names), range(splits)):
        used, rng = site.split(seed)
        orders = _chosen_labels(site, used, max(counts)), rng.permutation(np.flatnonzero(used)).tolist()
        for results, order in zip((chosen, random), orders, strict=True):
            results.append([site.accuracy(site.adapted(used, site.labelled(order[:n])), ~used) for n in counts])
    yield "Chosen by label", *map(percent, np.transpose(chosen))
    yield "Drawn at random", *map(percent, np.transpose(random))


def _bounded(site, seed, limits, executor, *, live):
    """For each limit: whether it was promised, and the numbers of test clips, of those named, and of those wrong."""
    used, _ = site.split(seed)
    numbers = np.flatnonzero(used).tolist()
    talkers, heap = list(itertools.compress(site.labelled(numbers), used)), site.heap_of(used)
    adapted = functools.partial(site_model, site.general, heap, talkers, site.languages)
    model, held_out = adapted(None), HeldOut(talkers, heap.speakers, adapted, executor)
    tested = list(itertools.compress(site.talkers, ~used))
    for limit in limits:
        threshold = held_out.call_threshold(limit) if live else held_out.file_threshold(limit)
        if live:
            answers = call_answers(model, tested, threshold.min_probability, executor)
        else:
            answers = file_answers(model, model.languages, tested, executor)
        named = answers.probabilities >= threshold.min_probability
        yield threshold.promised, len(named), named.sum(), np.sum(named & (answers.languages != site.truth[~used]))


def error_bound(names=REPORTED, limits=(0.05, 0.1)):
    yield "With the whole heap labelled", "Splits", "Promised", "Within the bound", "Named", "Of those, wrong"
    for kind, effort, splits in [("Files", "normal", SPLITS // 2), ("Live calls", "fast", SPLITS // 5)]:
        with open_executor(1) as executor:
            runs = itertools.product((experiment(name, effort) for name in names), range(splits))
            found = np.array([[*_bounded(site, seed, limits, executor, live=kind != "Files")] for site, seed in runs])
        for limit, (promised, clips, named, wrong) in zip(limits, found.transpose(1, 2, 0), strict=True):
            shares = promised, wrong <= limit * named, named.sum() / clips.sum(), wrong.sum() / max(named.sum(), 1)
            yield f"{kind} at {effort}, --max-error {limit}", len(found), *map(percent, shares)


def scale():
    """The command on one core, from an empty cache, on a tenth of all the sites' clips and on all of them."""
    yield "Clips, at fast", "First run: seconds, MB", "Again, with 80 new labels: seconds"
    every = [clip for name in SITES for clip in site_clips(name)]
    for clips in (every[::10], every):
        with tempfile.TemporaryDirectory() as name, empty_cache() as env:
            heap, labels = Path(name) / "heap.csv", Path(name) / "labels.csv"
            for table, rows in [(heap, clips), (labels, every[::10][:80])]:
                table.write_text("\n".join(["path,language", *(f"{clip.path},{clip.language}" for clip in rows)]))
            command = *ULIMI, "adapt", heap, "-o", Path(name) / "site.ulimi", "--force", "--effort", "fast", "-j", 1
            first, second = measure(*command, env=env), measure(*command, "--labels", labels, env=env)
        yield len(clips), f"{first.seconds:.0f}, {first.megabytes:.0f}", f"{second.seconds:.1f}"
