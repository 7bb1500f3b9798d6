"""Synthetic samples and corpora, each as a sparse count matrix."""
