"""Which clips of a labelled corpus are tested, and what a reader of the figures should know about them."""

from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.labels import is_fair, is_stranger, unlabelled_notes


def clips_to_test(corpus: Corpus) -> tuple[list[Clip], list[str]]:
    """Return the labelled clips, then those that a listener called `other` or `no speech`, and notes on them."""
    strangers = [clip for clip in dict.fromkeys(corpus.unlabelled) if is_stranger(clip.language)]
    unanswered = [clip for clip in corpus.unlabelled if not is_stranger(clip.language)]
    clips, outdated = [*corpus.clips, *strangers], unlabelled_notes(corpus.unlabelled)
    notes = [note for note in corpus.notes if note not in outdated] + unlabelled_notes(unanswered)
    if doubtful := sum(not is_fair(clip) for clip in clips):
        notes.append(
            f"{doubtful} of {counted(len(clips), 'clip')} were labelled because a model was doubtful or wrong, so they "
            "are no fair sample, and the figures are not those of all your calls. Rows chosen at random are fair"
        )
    return clips, notes
