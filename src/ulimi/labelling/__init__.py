"""`ulimi label`: a local page on which a person listens to clips and names their languages."""
