"""What an expert would write. There is one rule for each kind of error, in `rules`, over shared means."""
