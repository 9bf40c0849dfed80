"""Tables as people save them: their text, their columns and their times."""
