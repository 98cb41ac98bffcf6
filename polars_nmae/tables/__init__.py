"""Tables of scores: from rows to statistics to segments."""
