"""The explorer: a live page that shows one view of a cube after another."""
