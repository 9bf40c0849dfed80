"""From the systems' scores to an answer: back end, fusion, calibration, unknown, timeline and metrics."""
