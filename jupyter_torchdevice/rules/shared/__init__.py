"""What several rules need: the failure, the rows of a card, and the words for a plan."""
