"""Compiled code, and the arithmetic that it is built from."""
