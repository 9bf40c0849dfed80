"""From scores to an answer: back end, fusion, calibration, rejection, candidates and turns."""
