"""Count data: the corpus, file readers and text to counts."""
