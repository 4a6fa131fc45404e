"""Plots. Importing any module here loads matplotlib."""
