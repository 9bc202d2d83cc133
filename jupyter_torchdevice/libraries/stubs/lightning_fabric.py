"""Another package with the names of lightning."""

from lightning import *
