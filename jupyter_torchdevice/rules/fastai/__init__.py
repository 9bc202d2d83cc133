"""The causes and the fixes that only fastai has."""
