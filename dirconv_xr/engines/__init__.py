"""The numerics that turn a setting and a start into a track."""
