"""`dtype`: the device has no such type of number, as mps has no float64."""
