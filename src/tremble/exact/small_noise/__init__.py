"""The limit of a chain as its noise vanishes."""
