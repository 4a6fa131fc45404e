"""The numerical core. It knows no files, frames or printing."""
