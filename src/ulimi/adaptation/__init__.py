"""`adapt`: fitting a model to one site's own recordings, and choosing which of them are worth labelling."""
