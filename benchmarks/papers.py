"""The papers' experiments. Their cells are kept in the cache, so a part that was stopped carries on."""

import functools
import tempfile
from pathlib import Path

import kaldi
import numpy as np
from common import CORPUS, derived, percent, work_folder

import ulimi
from ulimi.common.arrays import log_softmax, unnest
from ulimi.corpus.index import index_clips
from ulimi.dataset.examples import load_features
from ulimi.dataset.sampling import opening_examples
from ulimi.runtime.executor import open_executor
from ulimi.stats.mixture import unpack
from ulimi.studies.findings import detail_rows, grid_rows, judge
from ulimi.studies.plans import load_plan

# For each plan's corpora, how the names of the tables to run begin. An empty prefix runs all.
RUNS = {
    "thesis": {"vox14": "", "cv21": "", "telephone": ""},
    "kumar": {"vox14": "", "cv21": "", "heard": "largest"},
}


def _heard_lists():
    """vox14-train divided so that every test voice is in training: each speaker with several clips gives up one."""
    clips = ulimi.read_corpus(CORPUS / "vox14-train.tsv").clips
    first, last = ({clip.group: clip for clip in order} for order in (reversed(clips), clips))
    held = set(last.values()) - set(first.values())
    lists = work_folder() / "heard-train.tsv", work_folder() / "heard-test.tsv"
    for path, testing in zip(lists, (False, True), strict=True):
        rows = [(clip.path, clip.language, clip.speaker) for clip in clips if (clip in held) == testing]
        path.write_text("".join("{}\t{}\t{}\n".format(*row) for row in [("path", "language", "speaker"), *rows]))
    return lists


@functools.cache
def _lists(corpus):
    """The training list and the test list."""
    if corpus == "heard":
        return _heard_lists()
    if corpus == "telephone":
        return derived("phone", "vox14-train"), derived("phone", "vox14-test")
    return CORPUS / f"{corpus}-train.tsv", CORPUS / f"{corpus}-test.tsv"


@functools.cache
def _outcomes(plan, corpus):
    only = [table.name for table in load_plan(plan).tables if table.name.startswith(RUNS[plan][corpus])]
    folder = work_folder() / "experiments" / f"{plan}-{corpus}"
    return ulimi.experiment(plan, *_lists(corpus), folder, only=only, include_seen=corpus == "heard").outcomes


def _table(plan, name):
    return next(table for table in load_plan(plan).tables if table.name == name)


def _grid(plan, name, corpus):
    """A table's header, and its rows of figures without their intervals."""
    table = _table(plan, name)
    return grid_rows(table, _outcomes(plan, corpus)[name], lambda outcome: outcome.shown(table.show).partition(" ±")[0])


def on_vox14(plan, name):
    """One of a paper's tables. The single row of a grid with one key is named for what it shows."""
    for title, *cells in _grid(plan, name, "vox14"):
        yield title or _table(plan, name).show, *cells


def kumar_largest():
    """The largest systems, with one corpus beside another."""
    grids = {corpus: _grid("kumar", "largest", corpus) for corpus in RUNS["kumar"]}
    corner, *columns = grids["vox14"][0]
    yield corner, *(f"{corpus}: {column}" for corpus in grids for column in columns)
    for rows in zip(*(grid[1:] for grid in grids.values()), strict=True):
        yield rows[0][0], *(figure for row in rows for figure in row[1:])


def claims(plan):
    """A paper's own claims, on each corpus that runs every table. The checks are in each run's claims.csv."""
    corpora = [corpus for corpus, prefix in RUNS[plan].items() if not prefix]
    yield "Claim", *corpora
    for claim in load_plan(plan).claims:
        if not claim.text.startswith("Check:"):
            verdicts = (judge(claim, _outcomes(plan, corpus)) for corpus in corpora)
            yield claim.text, *(f"{found}: {verdict}" if found else "" for found, verdict in verdicts)


def thesis_details():
    """The totals of tables 5.6, 5.7 and 4.3, on vox14."""
    outcomes = _outcomes("thesis", "vox14")
    [(_, full)], (_, zissman) = outcomes["table-5.7"], outcomes["table-4.3"][-1]
    rows = full.confusion.items()
    count, truth, answer = max(
        (n, truth, answer) for truth, row in rows for answer, n in row.items() if answer != truth
    )
    yield "5.6: commonest confusion", "5.7: right family", "4.3: error among all", "4.3: error between pairs"
    yield (
        f"{truth} as {answer}, {count} of {sum(full.confusion[truth].values())}",
        detail_rows("families", full)[-1][-1],
        zissman.shown("error"),
        f"{100 * np.mean([*zissman.pairwise.values()]):.1f}",
    )


def _features(name, recipe):
    """Each clip's language and frames."""
    with open_executor() as executor:
        indexes = index_clips(ulimi.read_corpus(CORPUS / f"{name}.tsv").clips, recipe.speech, executor)
    return [
        (
            index.clip.language,
            np.concatenate(load_features(opening_examples(index, None, 0), [recipe.systems[0].extractor])[0]),
        )
        for index in indexes
        if index.windows
    ]


def _cell(plan_name, table_name, **labels):
    plan, table = load_plan(plan_name), _table(plan_name, table_name)
    return next(cell for cell in table.cells(plan.settings, plan.recipes) if labels.items() <= cell.labels.items())


def against_kaldi():
    """Kaldi adapts our UBM to each language and scores the test clips, all on our features."""
    recipe = _cell("kumar", "equal-speech", system="GMM-UBM from all", components="256").recipe
    models = {top: ulimi.train(CORPUS / "vox14-train.tsv", recipe, settings={"top_c": top}) for top in (5, 0)}
    [ubm], languages = unpack(unnest("0.ubm", models[0].ensemble.to_arrays())), models[0].languages
    train, (truth, test) = _features("vox14-train", recipe), zip(*_features("vox14-test", recipe), strict=True)
    yield (
        "Components scored",
        "Same best language",
        "Same order of all 14",
        "Largest gap in a score",
        "Accuracy",
        "Kaldi's",
    )
    with tempfile.TemporaryDirectory() as folder:
        own = ([rows for label, rows in train if label == language] for language in languages)
        adapted = [kaldi.adapt_means(ubm, each, recipe.systems[0].relevance, Path(folder)) for each in own]
        for top, model in models.items():
            theirs = log_softmax(kaldi.log_likelihoods(ubm, adapted, test, top, Path(folder)))
            ours = np.array([trial.logs for trial in model.evaluate(CORPUS / "vox14-test.tsv").answered])
            yield (
                f"top {top}" if top else f"all {len(ubm)}",
                percent(ours.argmax(axis=1) == theirs.argmax(axis=1)),
                percent((ours.argsort(axis=1) == theirs.argsort(axis=1)).all(axis=1)),
                f"{np.abs(ours - theirs).max():.0e}",
                *(percent(np.take(languages, logs.argmax(axis=1)) == truth) for logs in (ours, theirs)),
            )


_SHOWN = {
    "thesis": [
        *(f"table-5.{number}" for number in range(1, 6)),
        "figure-4.5",
        "figure-4.6",
        "figure-4.8",
        "figure-4.9",
    ],
    "kumar": ["table-1", "table-2"],
}
PARTS = {
    **{f"{plan}-{name}": functools.partial(on_vox14, plan, name) for plan, names in _SHOWN.items() for name in names},
    **{f"{plan}-claims": functools.partial(claims, plan) for plan in RUNS},
    "kumar-largest": kumar_largest,
    "thesis-details": thesis_details,
    "against-kaldi": against_kaldi,
}
