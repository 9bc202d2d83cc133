"""Read live objects without running their code. Most of these import torch, so wait until the user has."""
