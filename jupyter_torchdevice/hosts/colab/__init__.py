"""Google Colab, by its own means."""
