"""The page that `group --report` writes: a map of the clips, and some to listen to from each group."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.extras import has_extra, warn_without_extra
from ulimi.common.languages import name_of
from ulimi.corpus.clip import Clip
from ulimi.corpus.playback import Player, embedded_player, linked_player
from ulimi.curation.grouping import Grouping
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.files import write_text
from ulimi.vad.detector import Method

_MOST_POINTS = 1500
_FEWEST_FOR_TSNE = 10
_PERPLEXITY = 30
_GOLDEN_ANGLE = 137.5  # degrees of hue, which keep any number of colours apart
_UNCERTAIN_COLOUR = "#b4bac4"


def _map_positions(vectors: Floats) -> Floats:
    """Return positions (vectors, 2) from 0 to 1, by t-SNE or, for a few vectors, on their principal axes."""
    warn_without_extra("plots", "the map's t-SNE layout")
    centred = vectors - vectors.mean(axis=0)
    left, spreads, _ = np.linalg.svd(centred, full_matrices=False)
    positions = np.pad(left * spreads, [(0, 0), (0, 2)])[:, :2]
    if len(np.unique(vectors, axis=0)) >= _FEWEST_FOR_TSNE and has_extra("plots"):
        from sklearn.manifold import TSNE

        start = positions / positions[:, 0].std() * 1e-4  # as scikit-learn scales its own
        perplexity = min(_PERPLEXITY, len(vectors) / 4)
        positions = TSNE(init=start, perplexity=perplexity, random_state=0).fit_transform(vectors)
    low, size = positions.min(axis=0), np.ptp(positions, axis=0)
    return (positions - low - size / 2) / max(size.max(), 1e-9) + 0.5


def _points(grouping: Grouping, vectors: Sequence[Floats | None]) -> list[dict[str, object]]:
    spoken = [(row, vector) for row, vector in zip(grouping.rows, vectors, strict=True) if vector is not None]
    if not spoken:
        return []
    shown = [spoken[each] for each in np.sort(np.random.default_rng(0).permutation(len(spoken))[:_MOST_POINTS])]
    with one_blas_thread():
        positions = _map_positions(np.stack([vector for _, vector in shown])).tolist()
    return [{"x": x, "y": y, "row": row} for (row, _), (x, y) in zip(shown, positions, strict=True)]


def write_group_page(
    path: Path, grouping: Grouping, vectors: Sequence[Floats | None], speech: Method, *, embed_audio: bool
) -> None:
    """Write the page. `vectors` has an entry for each row of `grouping`."""
    import jinja2

    def player_of(clip: Clip) -> Player:
        return embedded_player(clip, speech) if embed_audio else linked_player(clip, path)

    hues = {each.name: number * _GOLDEN_ANGLE % 360 for number, each in enumerate(grouping.groups)}
    colours = {None: _UNCERTAIN_COLOUR} | {name: f"hsl({hue:.0f} 65% 42%)" for name, hue in hues.items()}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals.update(name_of=name_of, player_of=player_of, embed_audio=embed_audio)
    page = templates.get_template("group_page.html")
    write_text(path, page.render(grouping=grouping, points=_points(grouping, vectors), colours=colours))
