"""The ways to need less of a device's memory."""
