"""What `--collect` keeps of calls, as a corpus for labelling and adapting."""
