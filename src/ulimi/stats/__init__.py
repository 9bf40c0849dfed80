"""Pure maths on arrays: no files and no audio. `GMM`, `MAP` and `HMM` have scikit-learn's habits."""

from ulimi.stats.estimators import GMM, HMM, MAP

__all__ = ["GMM", "HMM", "MAP"]
