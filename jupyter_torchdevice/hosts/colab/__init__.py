"""The front end for Google Colab, which has callbacks and requests of its own."""
