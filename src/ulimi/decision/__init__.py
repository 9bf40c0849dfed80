"""From scores to an answer: back end, fusion, calibration, rejection, candidates and smoothing over time."""
