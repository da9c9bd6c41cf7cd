"""The rules that ship with Tremble, by family."""
