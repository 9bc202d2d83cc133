"""Another package with the names of fastai."""

from fastai import *
